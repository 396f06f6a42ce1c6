"""Conversions of Arrow arrays and frame columns that the readers and writers share."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from helpful.io._buffers import collect_edge_bytes, parse_digits

type Column = pa.Array | pa.ChunkedArray

STRING = pa.large_string()
_NARROW_STRINGS = (pa.string(), pa.string_view())
_SURROGATE = re.compile("[\ud800-\udfff]")
_STRING_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)
_NULLABLE_DTYPES = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}


def is_string(data_type: pa.DataType) -> bool:
    return data_type == STRING or data_type in _NARROW_STRINGS


def is_number(data_type: pa.DataType) -> bool:
    types = pa.types
    return (
        types.is_integer(data_type) or types.is_floating(data_type) or types.is_decimal(data_type)
    )


def is_all_digits(column: Column) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(column)).as_py())


def is_frame(value: Any) -> bool:
    return nw.dependencies.is_into_dataframe(value)


def combine_chunks(column: Column) -> pa.Array:
    """Return `column` as one array, without a copy if it has one chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def get_string_buffers(strings: pa.Array) -> tuple[np.ndarray, memoryview]:
    """Return the offsets of a `large_string` array, and the data that they index."""
    _, offsets, data = strings.buffers()
    offsets = np.frombuffer(offsets or bytes(8), np.int64, len(strings) + 1, 8 * strings.offset)
    return offsets, memoryview(data or b"").cast("B")


def parse_integers(column: Column) -> np.ndarray | None:
    """Return a column of unsigned integers in strings as floats, or None if it is not one."""
    if column.type != STRING:
        return None
    strings = combine_chunks(column)
    values = parse_digits(*get_string_buffers(strings))
    if values is not None and strings.null_count:
        values[strings.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return values


def may_start_with(column: Column, characters: bytes, or_end_with: bool = False) -> bool:
    """Return False only if no string of a `large_string` column starts with one of `characters`."""
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        edges = collect_edge_bytes(*get_string_buffers(chunk))
        if not all(edge.isdisjoint(characters) for edge in edges[: 1 + or_end_with]):
            return True
    return False


def wrap_string_buffers(row_count: int, offsets: Any, data: Any) -> pa.Array:
    """Return a `large_string` array over the buffers. An empty string becomes null."""
    bounds = np.frombuffer(offsets, np.int64, row_count + 1)
    is_valid = bounds[1:] > bounds[:-1]
    validity = None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(STRING, row_count, buffers)


def build_string_table(row_count: int, buffers: dict[str, tuple[Any, Any]]) -> pa.Table:
    """Return a table over the offsets and data that a scanner returns for each column."""
    return pa.table({name: wrap_string_buffers(row_count, *pair) for name, pair in buffers.items()})


def decode_column(column: Column) -> Column:
    """Return `column` without dictionary encoding, and with strings as `large_string`."""
    if not pa.types.is_dictionary(column.type):
        return column.cast(STRING) if column.type in _NARROW_STRINGS else column
    if isinstance(column, pa.Array):
        return decode_column(column.dictionary).take(column.indices)
    value_type = STRING if is_string(column.type.value_type) else column.type.value_type
    return pa.chunked_array(map(decode_column, column.chunks), value_type)


def cast_to_string(column: Column) -> Column:
    """Return any column as strings: 12.0 as `12`, nested values as JSON, other bytes in hex."""
    if column.type == STRING:
        return column
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    if not isinstance(column.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(STRING)
    return format_cells(column.to_pylist())


def cast_column(column: Column, data_type: pa.DataType) -> Column:
    if column.type == data_type:
        return column
    return cast_to_string(column) if data_type == STRING else column.cast(data_type, safe=False)


def normalize_ids(column: Column) -> Column:
    """Return identifiers as `large_string`: 12.0 becomes "12", and integers over 2^53 are exact.

    The result for a value does not depend on the other values in `column`.
    """
    column = decode_column(column)
    if not pa.types.is_floating(column.type):
        return cast_to_string(column)
    with suppress(pa.ArrowInvalid):
        return pc.if_else(pc.is_nan(column), None, column).cast(pa.int64()).cast(STRING)
    return format_cells(column.to_pylist())


def compose_accents(column: Column) -> Column:
    """Return a `large_string` column in Unicode NFC, so that equivalent strings are equal."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if all(np.asarray(get_string_buffers(chunk)[1]).max(initial=0) < 128 for chunk in chunks):
        return column
    return pc.utf8_normalize(column, "NFC")


def format_cells(values: Iterable[Any]) -> pa.Array:
    """Return Python objects as strings. A lone surrogate has no UTF-8 form and becomes U+FFFD."""
    strings = list(map(_format_cell, values))
    try:
        return pa.array(strings, STRING)
    except UnicodeError:
        return pa.array([text and _SURROGATE.sub("\ufffd", text) for text in strings], STRING)


def _format_cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, bool | dict | list | tuple | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=_convert_for_json)
    return None if pd.isna(value) else str(value)


def _convert_for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def map_distinct(column: Column, parse: Callable[[str], Any], missing: Any = np.nan) -> np.ndarray:
    """Return `parse` of each string as floats, with one call per distinct string."""
    encoded = combine_chunks(column).dictionary_encode()
    values = [*map(parse, encoded.dictionary.to_pylist()), missing]
    return np.array(values, float).take(encoded.indices.fill_null(len(values) - 1).to_numpy(), 0)


def column_to_arrow(column: Any) -> Column:
    """Return a pandas or polars column as Arrow. Objects of mixed types become strings."""
    if not isinstance(column, pd.Series):
        return nw.from_native(column, series_only=True).to_arrow()
    # Arrow would give every datetime object the time zone of the first.
    if column.dtype != object or pd.api.types.infer_dtype(column) != "datetime":
        with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            return pa.array(column, from_pandas=True)
    return format_cells(column)


def frame_to_arrow(frame: Any) -> pa.Table:
    """Return a pandas, polars or Arrow table as Arrow."""
    if isinstance(frame, pa.Table):
        return frame
    if not isinstance(frame, pd.DataFrame):
        return nw.from_native(frame, eager_only=True).to_arrow()
    columns = [column_to_arrow(column) for _, column in frame.items()]
    return pa.table(columns, names=format_cells(map(str, frame.columns)).to_pylist())


def _is_float_or_timestamp(data_type: pa.DataType) -> bool:
    return pa.types.is_floating(data_type) or pa.types.is_timestamp(data_type)


def arrow_to_frame(table: pa.Table, always_nullable: bool = False) -> pd.DataFrame:
    """Return a pandas frame in which strings, and types that NumPy lacks, stay in Arrow buffers.

    Integer and boolean columns get nullable dtypes if they have nulls or `always_nullable` is set.
    """
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        data_type = column.type
        if is_string(data_type):
            columns[name] = pd.arrays.ArrowStringArray(column.cast(STRING), dtype=_STRING_DTYPE)
        elif data_type in _NULLABLE_DTYPES and (always_nullable or column.null_count):
            columns[name] = column.to_pandas(types_mapper=_NULLABLE_DTYPES.get)
        elif data_type in _NULLABLE_DTYPES or _is_float_or_timestamp(data_type):
            columns[name] = column.to_pandas()
        else:
            columns[name] = pd.arrays.ArrowExtensionArray(column)
    return pd.DataFrame(columns, copy=False)
