"""Find the input files, and open them through any compression or zip archive."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal
from urllib.parse import unquote

import pyarrow as pa

from helpful.errors import InputError
from helpful.io import limits
from helpful.io.output import escape_for_terminal, walk_directory

_COMPRESSION_SUFFIX = r"\.(gz|bz2|xz|zst|zip)"
_DATA_SUFFIX = re.compile(
    r"(\.(csv|tsv|tab|txt|json|jsonl|ndjson|parquet|pq|xls[xmb]?|ods)"
    rf"({_COMPRESSION_SUFFIX})?|{_COMPRESSION_SUFFIX})$",
    re.IGNORECASE,
)
_IGNORED_NAME = re.compile(r"[._]|~\$|(readme|licen[cs]e)\.", re.IGNORECASE)
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_READ_ERRORS = (
    OSError,
    EOFError,
    NotImplementedError,
    pa.ArrowInvalid,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)
_PARQUET_MAGIC = (b"PAR1\x15", b"PAR1\x00")
_ZIP_MAGIC = b"PK\3\4"
# These formats keep the files of deleted rows, and only their log tells which files are current.
_TABLE_LOGS = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}


class EmptyFileError(InputError):
    """The file has neither rows nor a header."""


@dataclass
class InputFile:
    """A file on disk, or one member of a zip archive."""

    path: Path
    member: str | None = None
    partition_keys: tuple[tuple[str, str], ...] = ()  # From parent directories named `key=value`.
    encoding: str | None = None
    sheet: str | None = None

    def __str__(self) -> str:
        return escape_for_terminal(f"{self.path} ({self.member})" if self.member else self.path)

    @property
    def name(self) -> str:
        return Path(self.member or self.path).name

    @property
    def stem(self) -> str:
        return _DATA_SUFFIX.sub("", self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed stream. A read error in the block becomes an `InputError`."""
        with self.open_with_raw_file() as (stream, _):
            yield stream

    @contextmanager
    def open_with_raw_file(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yield the decompressed stream and the underlying file."""
        with ExitStack() as stack:
            try:
                stream: Any = stack.enter_context(self.path.open("rb"))
            except OSError as error:
                raise InputError(f"cannot read {self}: {error.strerror}") from None
            raw_file = stream
            try:
                if self.member:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(archive.open(self.member))
                for magic, decompress in _DECOMPRESSORS.items():
                    if stream.peek(8).startswith(magic):
                        stream = stack.enter_context(decompress(stream))
                        break
                yield stream, raw_file
            except _READ_ERRORS as error:
                offset = 0 if raw_file.closed else raw_file.tell()
                location = f" near byte {offset:,}" if offset else ""
                cause = escape_for_terminal(error)[:200]
                raise InputError(f"{self} is truncated or corrupt{location}: {cause}") from None

    def load_seekable(self) -> str | IO[bytes]:
        """Return the path or, for a compressed file, its decompressed bytes in memory."""
        with self.open_with_raw_file() as (stream, raw_file):
            if stream is raw_file:
                return str(self.path)
            buffer, stored_bytes = io.BytesIO(), self.get_stored_size()
            while buffer.write(stream.read(1 << 20)):
                limits.check_expansion(self, stored_bytes, buffer.tell())
            buffer.seek(0)
            return buffer

    def get_stored_size(self) -> int:
        if not self.member:
            return self.path.stat().st_size
        with zipfile.ZipFile(self.path) as archive:
            return archive.getinfo(self.member).compress_size

    def detect_format(self) -> Literal["parquet", "workbook", "text"]:
        with self.open() as stream:
            header = stream.read(262)
        if header[257:] == b"ustar" and b"\0" in header:
            raise InputError(f"{self} is a tar archive; extract it and pass the directory")
        if header.startswith(b"SQLite format 3\0"):
            raise InputError(
                f"{self} is a SQLite database; load the reviews with pandas.read_sql and pass the "
                "frame, as docs/production.md shows"
            )
        if header.startswith((_ZIP_MAGIC, b"\xd0\xcf\x11\xe0")):
            return "workbook"
        has_parquet_suffix = bool(header) and self.name.lower().endswith((".parquet", ".pq"))
        return "parquet" if has_parquet_suffix or header.startswith(_PARQUET_MAGIC) else "text"


def find_files(
    sources: Any, encoding: str | None = None, sheet: str | None = None
) -> list[InputFile]:
    """Return each file in the paths and directories of `sources` once, in order."""
    is_single = isinstance(sources, str | os.PathLike | io.IOBase | dict)
    files: dict[tuple[Path, str | None], InputFile] = {}
    for source in [sources] if is_single or not isinstance(sources, Iterable) else sources:
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"expected paths or one frame, not {type(source).__name__}")
        root = Path(source).expanduser()
        for path in _list_directory(root) if os.path.isdir(root) else [root]:
            if not os.path.isfile(path):
                cause = (
                    "not a regular file" if os.path.exists(path) else "no such file or directory"
                )
                raise InputError(f"{escape_for_terminal(path)}: {cause}")
            parts = (part.partition("=") for part in path.relative_to(root).parts[:-1])
            keys = tuple((key, unquote(value)) for key, equals_sign, value in parts if equals_sign)
            for member in _list_members(path):
                file = InputFile(path, member, keys, encoding, sheet)
                files.setdefault((path.resolve(), member), file)
    if not files:
        raise InputError("`sources` is empty: there are no files to read")
    return list(files.values())


def _list_directory(directory: Path) -> list[Path]:
    """Return the data files in and below `directory`, with part-2 before part-10."""
    partition = directory.resolve()
    while "=" in partition.name:
        _check_table_log(partition := partition.parent)
    paths: list[Path] = []
    for parent, subdirectories, names in walk_directory(directory):
        _check_table_log(Path(parent))
        subdirectories[:] = [name for name in subdirectories if not _IGNORED_NAME.match(name)]
        paths += filter(_is_data_file, (Path(parent, name) for name in names))
    if not paths:
        raise _build_no_data_error(directory)
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _check_table_log(directory: Path) -> None:
    for pattern, format_name in _TABLE_LOGS.items():
        if any(directory.glob(pattern)):
            raise InputError(
                f"{escape_for_terminal(directory)} is {format_name} table, whose files include "
                "deleted rows; load it with that format's own reader and pass the frame"
            )


def _is_data_file(path: Path) -> bool:
    if _IGNORED_NAME.match(path.name):
        return False
    if _DATA_SUFFIX.search(path.name):
        return True
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:  # Hive and Athena write Parquet parts without a suffix.
        return file.read(5) in _PARQUET_MAGIC


def _list_members(path: Path) -> list[str | None]:
    """Return the data files in a zip archive, or [None] for any other file."""
    with InputFile(path).open_with_raw_file() as (_, raw_file):
        raw_file.seek(0)
        if raw_file.read(4) != _ZIP_MAGIC:
            return [None]
        members = zipfile.ZipFile(raw_file).infolist()
    names = [member.filename for member in members]
    if "[Content_Types].xml" in names or "mimetype" in names:
        return [None]  # A workbook.
    label = escape_for_terminal(path)
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{label} needs a password; extract it and pass the directory")
    if any(_TABLE_LOGS.keys() & Path(name).parts for name in names):
        raise InputError(
            f"{label} contains a Delta or Hudi table, whose files include deleted rows"
        )
    data_names: list[str | None] = [
        name
        for name in names
        if _DATA_SUFFIX.search(name) and not any(map(_IGNORED_NAME.match, Path(name).parts))
    ]
    if not data_names:
        raise _build_no_data_error(path)
    return data_names


def _build_no_data_error(path: Path) -> InputError:
    return InputError(f"{escape_for_terminal(path)} contains no CSV, JSON, Parquet or Excel files")
