"""Read a text file as blocks of UTF-8, and locate parse errors by line."""

import codecs
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
lazy from charset_normalizer import from_bytes

from helpful.errors import InputError, InputWarning
from helpful.io import limits
from helpful.io.formats._scan import ParseError
from helpful.io.formats.files import InputFile

SNAP_START = re.compile(rb"\s*(product|review)/\w+:")
_UNICODE_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Decoded as Windows-1252, French has a mess ratio of up to 0.3, and Russian of 0.7 or more.
_MAX_MESS_RATIO = 0.5


class TextReader:
    """An open file, transcoded to UTF-8 without a byte-order mark.

    With `is_sample=True`, scanning stops at the last record that is complete in the first block.
    """

    def __init__(self, file: InputFile, stream: Any, is_sample: bool = False) -> None:
        self.file, self._stream, self._is_sample = file, stream, is_sample
        raw_block = stream.read(limits.BLOCK_BYTES)
        self.is_exhausted = len(raw_block) < limits.BLOCK_BYTES
        self._encoding = file.encoding = file.encoding or _detect_encoding(file, raw_block)
        try:
            self._is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
            "".encode(self._encoding)  # Raises for codecs that are not text encodings.
        except LookupError:
            raise InputError(f"`encoding` is {self._encoding!r}, not a text encoding") from None
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        block = raw_block if self._is_utf8 else self._transcode(raw_block)
        self.first_block: bytes = block.removeprefix(codecs.BOM_UTF8)
        self.offset = 0  # The number of UTF-8 bytes that have been scanned.

    def scan_blocks[T](
        self, scan: Callable[[memoryview, bool], tuple[int, T]], start: int = 0
    ) -> Iterator[T]:
        """Yield the results of `scan(data, is_last) -> (bytes consumed, result)` from `start`."""
        data, consumed, self.offset = memoryview(self.first_block)[start:], 1, start
        while data or not self.is_exhausted:
            is_short = not consumed or 2 * len(data) < limits.BLOCK_BYTES
            if is_short and not self.is_exhausted:
                if self._is_sample and 2 * self.offset > len(self.first_block):
                    return
                if not (data := self._append_block(data)):
                    continue
            try:
                consumed, result = scan(data, self.is_exhausted)
            except ParseError as error:
                raise_parse_error(self.file, self.offset + error.args[0], error.args[1])
            if consumed:
                self._validate_utf8(data[:consumed])
                yield result
            elif self.is_exhausted:
                cause = "the file ends inside this record, so it is truncated"
                raise_parse_error(self.file, self.offset, cause)
            elif len(data) > limits.MAX_RECORD_BYTES:
                megabytes = limits.MAX_RECORD_BYTES // 10**6
                cause = f"a record or an unclosed quote exceeds {megabytes} MB, the limit"
                raise_parse_error(self.file, self.offset, cause)
            data = data[consumed:]
            self.offset += consumed

    def find_line_number(self, offset: int) -> int:
        data, line_feed_count, return_count = self.first_block, 0, 0
        while True:
            line_feed_count += data.count(b"\n", 0, offset)
            return_count += data.count(b"\r", 0, offset)
            offset -= len(data)
            if offset <= 0 or self.is_exhausted:
                return 1 + (line_feed_count or return_count)
            data = bytes(self._append_block(memoryview(b"")))

    def _append_block(self, remainder: memoryview) -> memoryview:
        """Return `remainder` and the next block. Arrow's pool reuses pages, which avoids faults."""
        data = memoryview(pa.allocate_buffer(len(remainder) + limits.BLOCK_BYTES)).cast("B")
        data[: len(remainder)] = remainder
        size = self._stream.readinto(data[len(remainder) :])
        self.is_exhausted = size < limits.BLOCK_BYTES
        if self._is_utf8:
            return data[: len(remainder) + size]
        return memoryview(bytes(remainder) + self._transcode(data[len(remainder) :][:size]))

    def _transcode(self, block: Any) -> bytes:
        try:
            return self._decoder.decode(block, self.is_exhausted).encode()
        except UnicodeError as error:
            offset = self._stream.tell() - len(block) + getattr(error, "start", 0)
            raise InputError(
                f"{self.file} is not {self._encoding} text near byte {offset:,}; set `encoding`"
            ) from None

    def _validate_utf8(self, data: memoryview) -> None:
        if not _is_utf8(data):
            try:
                str(data, "utf-8")
            except UnicodeDecodeError as error:
                cause = 'this is not UTF-8 text; set the encoding, as in `encoding="cp1252"`'
                raise_parse_error(self.file, self.offset + error.start, cause)


def _is_utf8(data: memoryview) -> bool:
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _detect_encoding(file: InputFile, block: bytes) -> str:
    is_snap = SNAP_START.match(block)  # Published in Latin-1, though copies may be UTF-8.
    if is_snap and block.isascii():
        return "latin_1"
    end = len(block)
    if end == limits.BLOCK_BYTES:  # End the sample on a character boundary.
        end = next((i for i in range(end - 4, 0, -4) if block[i : i + 2].isascii()), end)
    # charset-normalizer ranks some valid UTF-8 below its misreading as Windows-1252.
    # UTF-16 can be valid UTF-8 too, but has NUL bytes in its first line.
    if b"\0" not in block[:1000].partition(b"\n")[0] and _is_utf8(memoryview(block)[:end]):
        return "utf_8"
    match = from_bytes(
        block[:end],
        cp_isolation=[*_UNICODE_ENCODINGS, "latin_1" if is_snap else "cp1252"],
        threshold=_MAX_MESS_RATIO,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(f"{file} is not Unicode or Western text; set `encoding`")
    if match.encoding == "cp1252":
        message = f"{file} is not UTF-8 and was read as Windows-1252; `encoding` selects another"
        warnings.warn(message, InputWarning, stacklevel=2)
    return match.encoding


def raise_parse_error(file: InputFile, offset: int, cause: str) -> NoReturn:
    """Raise an `InputError` that names the line at `offset` in the file's UTF-8 text."""
    with file.open() as stream:
        line_number = TextReader(file, stream).find_line_number(offset)
    raise InputError(f"{file}, line {line_number:,}: {cause}") from None
