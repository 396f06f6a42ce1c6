"""Write tables as CSV, JSON Lines or Parquet, one block of rows at a time."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet as pq

from helpful.errors import InputError
from helpful.io.arrays import (
    STRING,
    Column,
    cast_to_string,
    combine_chunks,
    decode_column,
    frame_to_arrow,
    get_string_buffers,
    is_frame,
    is_number,
    wrap_string_buffers,
)
from helpful.io.formats._scan import quote_json_strings
from helpful.io.formats.delimited import FORMULA_START
from helpful.io.output import check_output
from helpful.runtime.files import atomic_write
from helpful.runtime.threads import map_stream

_TEXT_BLOCK_BYTES = 4 << 20
_ROW_GROUP_BYTES = 64 << 20
_SIGNED_NUMBER = r"^[-+]\d+(\.\d+)?$"


def write_table(frames: Any, path: str | os.PathLike, n_jobs: int | None = None) -> None:
    """Write a frame, or frames with the same columns, in the format of `path`'s suffix.

    The write is atomic. In CSV, text that a spreadsheet would evaluate as a formula is prefixed
    with an apostrophe, which `read_reviews` removes.
    """
    check_output(path)
    suffix = Path(path).suffix.lower()
    block_bytes = _ROW_GROUP_BYTES if suffix == ".parquet" else _TEXT_BLOCK_BYTES
    tables = _split_blocks([frames] if is_frame(frames) else frames, block_bytes)
    if (first_table := next(tables, None)) is None:
        raise InputError(f"there is no table to write to {path}")
    schema, tables = first_table.schema, chain([first_table], tables)
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        if suffix == ".parquet":
            _write_parquet(file, schema, tables)
        elif suffix == ".csv":
            file.write(_format_csv_header(schema.names))
            file.writelines(map_stream(_format_csv_rows, tables, n_jobs))
        else:
            file.writelines(map_stream(_format_json_lines, tables, n_jobs))


def _split_blocks(frames: Iterable[Any], block_bytes: int) -> Iterator[pa.Table]:
    """Yield tables of about `block_bytes`, all with the types of the first frame."""
    schema = None
    for table in map(frame_to_arrow, frames):
        columns = list(map(decode_column, table.columns))
        if schema is None:
            types = [STRING if column.type == pa.null() else column.type for column in columns]
            schema = pa.schema(zip(table.column_names, types, strict=True))
        if table.column_names != schema.names:
            raise ValueError(f"frames differ in columns: {schema.names} and {table.column_names}")
        columns = [
            cast_to_string(column) if data_type == STRING else column.cast(data_type)
            for column, data_type in zip(columns, schema.types, strict=True)
        ]
        table = pa.Table.from_arrays(columns, schema=schema)
        row_count = block_bytes * len(table) // (table.nbytes + 1) + 1
        for start in range(0, len(table) or 1, row_count):
            yield table.slice(start, row_count)


def _write_parquet(file: IO[bytes], schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    names = [name for name in schema.names if name not in ("title", "text")]
    with pq.ParquetWriter(file, schema, use_dictionary=names, write_statistics=names) as writer:
        for table in tables:
            writer.write_table(table)


def _drop_zero_fractions(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return timestamps in seconds, if none has a fraction of a second."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.timestamp("s", column.type.tz))
    return column


def _format_csv_header(names: list[str]) -> bytes:
    header = io.StringIO()
    escaped_names = [re.sub(f"^(?={FORMULA_START})", "'", name) for name in names]
    csv.writer(header, lineterminator="\n").writerow(escaped_names)
    return header.getvalue().encode()


def _format_csv_rows(table: pa.Table) -> pa.Buffer:
    columns = []
    for column in table.columns:
        if pa.types.is_timestamp(column.type):
            column = _drop_zero_fractions(column)
        elif not (is_number(column.type) or pa.types.is_primitive(column.type)):
            column = _escape_formulas(cast_to_string(column))
        columns.append(column)
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), sink, options)
    return sink.getvalue()


def _escape_formulas(strings: Column) -> Column:
    is_formula = pc.match_substring_regex(strings, f"^{FORMULA_START}")
    if not pc.any(is_formula).as_py():
        return strings
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(strings, _SIGNED_NUMBER))
    return _concatenate([pc.if_else(is_formula, _make_scalar("'"), _make_scalar("")), strings])


def _format_json_lines(table: pa.Table) -> memoryview | bytes:
    if not len(table):
        return b""
    parts: list[Any] = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        prefix = f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:"
        parts += [_make_scalar(prefix), _format_json_values(column).fill_null("null")]
    offsets, data = get_string_buffers(combine_chunks(_concatenate([*parts, _make_scalar("}\n")])))
    return data[: offsets[-1]]


def _format_json_values(column: pa.ChunkedArray) -> Column:
    data_type = column.type
    if pa.types.is_floating(data_type):
        return pc.if_else(pc.is_finite(column), column, None).cast(STRING)
    if is_number(data_type) or pa.types.is_boolean(data_type) or pa.types.is_nested(data_type):
        return cast_to_string(column)
    if pa.types.is_timestamp(data_type):
        column = pc.replace_substring(cast_to_string(_drop_zero_fractions(column)), " ", "T")
    strings = combine_chunks(cast_to_string(column))
    quoted = wrap_string_buffers(len(strings), *quote_json_strings(*get_string_buffers(strings)))
    return pc.if_else(strings.is_valid(), quoted, None) if strings.null_count else quoted


def _make_scalar(value: str) -> pa.Scalar:
    return pa.scalar(value, STRING)


def _concatenate(parts: list[Any]) -> Column:
    return pc.binary_join_element_wise(*parts, _make_scalar(""))
