"""Atomic file replacement, and a lock for read-modify-write cycles."""

import errno
import fcntl
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

lazy from filelock import FileLock

from helpful.errors import InputError

_MAX_PREFIX_LENGTH = 40  # Characters of the target's name; keeps derived names under NAME_MAX.
_TOKEN_BYTES = 6
_WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@contextmanager
def atomic_write(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted if not.

    The caller must write to that file in place. Temporary files that killed writers of `path` left
    are deleted first. A failed write raises an `InputError` that names `path`.
    """
    target = _resolve_path(path)
    with ExitStack() as stack:
        with _convert_os_errors(f"cannot write {path}"):
            if target.exists() and not target.is_file():
                raise InputError(f"cannot write {path}: it is not an ordinary file")
            _remove_stale_parts(target)
            temporary, file = _create_locked_part(target)
            stack.enter_context(file)
            stack.callback(temporary.unlink, missing_ok=True)
            if target.exists():
                shutil.copymode(target, temporary)
        try:
            yield temporary
        except OSError as error:
            # The block may also read its input, or write other files.
            if error.errno not in _WRITE_ERRNOS or str(error.filename or temporary) != str(
                temporary
            ):
                raise
            raise InputError(f"cannot write {path}: {os.strerror(error.errno)}") from error
        with _convert_os_errors(f"cannot write {path}"):
            os.fsync(file.fileno())
            temporary.replace(target)


@contextmanager
def lock_file(path: str | os.PathLike) -> Iterator[None]:
    """Hold an exclusive lock on `path`, waiting until any other holder releases it or exits.

    The lock is a separate file beside the symlink-resolved `path`, so it survives `atomic_write`.
    """
    target = _resolve_path(path)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    with ExitStack() as stack:
        with _convert_os_errors(f"cannot lock {path}"):
            target.parent.stat()  # FileLock would create a missing directory.
            stack.enter_context(lock)
        yield


def _resolve_path(path: str | os.PathLike) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


@contextmanager
def _convert_os_errors(message_prefix: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{message_prefix}: {error.strerror}") from error


def _format_part_prefix(target: Path) -> str:
    return f".{target.name[:_MAX_PREFIX_LENGTH]}."


def _create_locked_part(target: Path) -> tuple[Path, BinaryIO]:
    """Create a temporary file for `target`. Its `flock` marks the writer as alive."""
    while True:
        token = secrets.token_hex(_TOKEN_BYTES)
        temporary = target.with_name(f"{_format_part_prefix(target)}{token}.part")
        file = temporary.open("xb")
        fcntl.flock(file, fcntl.LOCK_EX)
        if temporary.exists():  # Another writer may delete it between `open` and `flock`.
            return temporary, file
        file.close()


def _remove_stale_parts(target: Path) -> None:
    """Delete the temporary files of `target` that no process has locked."""
    pattern = f"{glob.escape(_format_part_prefix(target))}{'[0-9a-f]' * 2 * _TOKEN_BYTES}.part"
    for part in target.parent.glob(pattern):
        with suppress(OSError), part.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            part.unlink()
