"""Atomic replacement of a directory of Parquet parts."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from helpful.errors import InputError

_PART_NAME = re.compile(r"helpful-\d{6,}\.parquet")


def format_part_name(index: int) -> str:
    return f"helpful-{index:06}.parquet"


def check_output_directory(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Raise `InputError` if `path` overlaps one of `inputs` or holds anything but part files."""
    directory = path.resolve()
    for input_path in map(Path.resolve, filter(None, inputs)):
        if input_path.is_relative_to(directory) or directory.is_relative_to(input_path):
            raise InputError(f"cannot overwrite {path}, which is an input; choose another name")
    if not all(_PART_NAME.fullmatch(file.name) and file.is_file() for file in directory.iterdir()):
        raise InputError(f"cannot replace the directory {path}, which holds other files")


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory that replaces `path` if the block raises no exception."""
    target = Path(os.path.realpath(path.expanduser()))
    staging = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")
    replacement, backup = staging / "new", staging / "old"
    replacement.mkdir(parents=True)
    try:
        yield replacement
        for temporary_file in replacement.glob(".*"):  # Left by a worker killed during a write.
            temporary_file.unlink()
        if target.is_dir():
            check_output_directory(target)
        if target.exists():
            target.rename(backup)
        replacement.rename(target)
    finally:
        if backup.exists() and not target.exists():
            backup.rename(target)
        shutil.rmtree(staging, ignore_errors=True)
