"""Estimate the size of the input from the start of a few files."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from helpful.errors import InputWarning
from helpful.io import limits
from helpful.io.arrays import STRING
from helpful.io.formats.files import EmptyFileError, InputFile
from helpful.io.formats.parquet import open_parquet
from helpful.io.formats.sources import Source, find_sources, read_text_tables
from helpful.io.formats.text import TextReader
from helpful.io.side_tables.discovery import split_side_tables

_SAMPLED_FILE_COUNT = 4
_SAMPLED_PARQUET_ROWS = 2_000
# A compression ratio is measured over at least this many stored bytes, unless they expand past
# the maximum first.
_MIN_STORED_BYTES, _MAX_DECOMPRESSED_BYTES = 2 << 20, 1 << 30


class Size(NamedTuple):
    rows: int
    text_bytes: int  # Of all string columns, which is mostly the reviews.


def estimate_size(sources: Any, encoding: str | None = None, sheet: str | None = None) -> Size:
    """Return the approximate number of reviews and bytes of text in the files or the frame."""
    review_sources, _ = split_side_tables(find_sources(sources, encoding=encoding, sheet=sheet))
    sizes = [source.file.get_stored_size() if source.file else 1 for source in review_sources]
    indices = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    indices = indices[:: -(-len(indices) // _SAMPLED_FILE_COUNT)]
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        estimates = [_estimate_source(review_sources[index]) for index in indices]
    scale = sum(sizes) / max(sum(sizes[index] for index in indices), 1)
    return Size(*(round(scale * sum(values)) for values in zip(*estimates, strict=True)))


def _estimate_source(source: Source) -> tuple[float, float]:
    file = source.file
    if file is None or source.format == "workbook":
        return _measure_tables(source.read_tables())
    if source.format == "parquet":
        size = _measure_tables([next(source.read_tables(max_rows=_SAMPLED_PARQUET_ROWS))])
        with open_parquet(file) as parquet:
            scale = parquet.metadata.num_rows / max(size.rows, 1)
    else:
        size, scale = Size(0, 0), 1.0
        with file.open() as stream, suppress(EmptyFileError):
            reader = TextReader(file, stream, is_sample=True)
            size = _measure_tables(read_text_tables(reader, (), n_jobs=1))
            if not reader.is_exhausted:
                utf8_ratio = len(reader.first_block) / limits.BLOCK_BYTES
                scale = _estimate_decompressed_size(file) * utf8_ratio / reader.offset
    return size.rows * scale, size.text_bytes * scale


def _measure_tables(tables: Iterable[pa.Table]) -> Size:
    row_count = text_bytes = 0
    for table in tables:
        row_count += len(table)
        for column in table.columns:
            if column.type == STRING:
                text_bytes += pc.sum(pc.binary_length(column), min_count=0).as_py()
    return Size(row_count, text_bytes)


def _estimate_decompressed_size(file: InputFile) -> float:
    """Extrapolate the compression ratio of the file's start.

    A decompressor reads ahead, so the file offset only matches its output when it next advances.
    """
    stored_bytes = file.get_stored_size()
    with file.open_with_raw_file() as (stream, raw_file):
        if stream is raw_file:
            return stored_bytes
        start = raw_file.tell() if file.member else 0
        offset, output_bytes, ratio = raw_file.tell(), 0, 0.0
        while chunk := stream.read(1 << 16):
            output_bytes += len(chunk)
            if raw_file.tell() != offset:
                consumed, offset = offset - start, raw_file.tell()
                ratio = output_bytes / consumed if consumed else 0
                if consumed >= _MIN_STORED_BYTES:
                    return ratio * stored_bytes
            if output_bytes >= _MAX_DECOMPRESSED_BYTES:
                return max(ratio, output_bytes / (offset - start)) * stored_bytes
        return output_bytes
