"""Validate output paths, and escape users' text for a terminal."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from helpful.errors import InputError

TABLE_SUFFIXES = (".csv", ".jsonl", ".ndjson", ".parquet")
# Control characters, line separators, and bidirectional formatting characters.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_for_terminal(text: object) -> str:
    r"""Return text for one line of a terminal: line breaks as spaces, other controls as `\x1b`."""
    return _UNPRINTABLE.sub(
        lambda match: " " if match[0] in "\t\n\r" else ascii(match[0])[1:-1], str(text)
    )


def check_output(
    path: str | os.PathLike,
    inputs: Iterable[str | os.PathLike | None] = (),
    suffixes: Collection[str] | None = TABLE_SUFFIXES,
) -> None:
    """Raise `InputError` if `path` cannot be written, or would overwrite one of `inputs`.

    `inputs` are files or directories. With `suffixes=None`, any suffix is accepted.
    """
    path = Path(path).expanduser()
    directory = Path(os.path.realpath(path)).parent
    if path.is_dir():
        raise InputError(f"{path} is a directory; name a file to write")
    if suffixes is not None and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output's name must end in {' or '.join(suffixes)}")
    if not directory.is_dir():
        raise InputError(f"cannot write {path}: there is no directory {directory}")
    if not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"cannot write {path}: permission denied")
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    for source in (Path(entry).expanduser() for entry in inputs if entry is not None):
        files = _walk_files(source) if source.is_dir() else [source]
        if any(file.exists() and file.samefile(path) for file in files):
            raise InputError(f"will not overwrite {path}, which is an input; choose another name")


def _walk_files(directory: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in walk_directory(directory) for name in names)


def walk_directory(directory: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, but follow symlinks and visit each directory once."""
    visited = set[str]()
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        if (real_path := os.path.realpath(parent)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories.sort()
        yield parent, subdirectories, names
