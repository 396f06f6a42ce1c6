"""Parquet files, read whole, by row groups or in bounded batches."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from helpful.errors import InputError
from helpful.io import limits
from helpful.io.formats.files import InputFile
from helpful.io.output import escape_for_terminal

_BYTES_PER_VALUE = 8  # A number, or the offset of a string.
# A column chunk whose data pages are smaller than this per value stores repeats, not values.
_MAX_INDEX_BYTES = 4
_PAGE_OVERHEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class RowGroupRange:
    """Consecutive row groups, and the index of their first row in the file."""

    indices: list[int]
    row_offset: int


@contextmanager
def open_parquet(file: InputFile, **options: Any) -> Iterator[Any]:
    """Yield a `ParquetFile`. A read error in the block becomes an `InputError`."""
    source = file.load_seekable()
    try:
        with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False, **options) as parquet:
            yield parquet
    except (OSError, pa.ArrowException, UnicodeError) as error:
        cause = escape_for_terminal(error)[:200]
        raise InputError(f"{file} is truncated or corrupt: {cause}") from None


def partition_row_groups(file: InputFile) -> list[RowGroupRange]:
    """Return the row groups in ranges of about `limits.PARTITION_BYTES`."""
    ranges: list[RowGroupRange] = []
    with open_parquet(file) as parquet:
        range_bytes, row_offset = limits.PARTITION_BYTES, 0
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            if range_bytes + group.total_byte_size >= limits.PARTITION_BYTES:
                ranges.append(RowGroupRange([], row_offset))
                range_bytes = 0
            ranges[-1].indices.append(index)
            range_bytes += group.total_byte_size
            row_offset += group.num_rows
    return ranges or [RowGroupRange([], 0)]


def read_row_groups(file: InputFile, indices: list[int]) -> pa.Table:
    with open_parquet(file) as parquet:
        table = parquet.read_row_groups(indices, use_threads=False)
        table.validate(full=True)
        _check_row_count(parquet.metadata, indices, len(table))
        return table


def read_batches(file: InputFile, max_rows: int, indices: list[int] | None) -> Iterator[pa.Table]:
    """Yield at least one table, each of bounded size however large the row groups are."""
    with open_parquet(file) as parquet:
        metadata, row_count = parquet.metadata, 0
        all_indices = range(metadata.num_row_groups)
        total_bytes = sum(metadata.row_group(index).total_byte_size for index in all_indices)
        max_rows = min(
            max_rows, limits.PARTITION_BYTES * metadata.num_rows // (total_bytes + 1) + 1
        )
        for batch in (
            parquet.iter_batches(max_rows, indices, use_threads=False) if metadata.num_rows else ()
        ):
            batch.validate(full=True)
            row_count += len(batch)
            yield pa.table(batch)
        _check_row_count(metadata, indices or all_indices, row_count)
        if not row_count:
            yield parquet.schema_arrow.empty_table()


def _check_row_count(metadata: Any, indices: Iterable[int], row_count: int) -> None:
    """Arrow stops at some corrupt pages without raising an error."""
    if row_count != (expected := sum(metadata.row_group(index).num_rows for index in indices)):
        raise pa.ArrowInvalid(f"{row_count:,} of {expected:,} rows could be read")


def check_parquet_limits(file: InputFile) -> None:
    """Raise `InputError` if the file has too many columns, or would decode to too many bytes."""
    stored_bytes, decoded_bytes = file.get_stored_size(), 0
    # By column path: the most that its strings could decode to, and the size of its largest chunk.
    upper_bounds, chunk_sizes, delta_paths = dict[str, int](), dict[str, int](), set[str]()
    with open_parquet(file) as parquet:
        metadata = parquet.metadata
        limits.check_column_count(file, metadata.num_columns)
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                path, size = chunk.path_in_schema, chunk.total_uncompressed_size
                decoded_bytes += max(size, _BYTES_PER_VALUE * chunk.num_values)
                if _may_store_repeats(chunk):
                    upper_bounds[path] = upper_bounds.get(path, 0) + size * chunk.num_values
                    chunk_sizes[path] = max(chunk_sizes.get(path, 1), size)
                if "DELTA_BYTE_ARRAY" in chunk.encodings:
                    delta_paths.add(path)
    limits.check_expansion(file, stored_bytes, decoded_bytes)
    if decoded_bytes + sum(upper_bounds.values()) <= limits.get_expansion_limit(stored_bytes):
        return
    # Metadata lacks the decoded size of repeated strings, so measure it without decoding them all.
    with open_parquet(file, read_dictionary=list(upper_bounds.keys() - delta_paths)) as parquet:
        for path, size in chunk_sizes.items():
            row_count = (
                limits.PARTITION_BYTES // size + 1 if path in delta_paths else limits.BLOCK_ROWS
            )
            for batch in parquet.iter_batches(row_count, columns=[path], use_threads=False):
                decoded_bytes += sum(map(_measure_decoded_bytes, batch.columns))
                limits.check_expansion(file, stored_bytes, decoded_bytes)


def _may_store_repeats(chunk: Any) -> bool:
    if chunk.physical_type != "BYTE_ARRAY":
        return False
    data_bytes = chunk.total_compressed_size
    if chunk.has_dictionary_page:
        data_bytes -= chunk.data_page_offset - chunk.dictionary_page_offset
    elif "DELTA_BYTE_ARRAY" not in chunk.encodings:
        return False
    return data_bytes < _MAX_INDEX_BYTES * chunk.num_values + _PAGE_OVERHEAD_BYTES


def _measure_decoded_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_measure_decoded_bytes, array.flatten()))
    return _measure_decoded_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes
