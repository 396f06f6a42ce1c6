"""Flatten nested objects into one column per key, such as `author.id`."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from helpful.io.arrays import (
    STRING,
    combine_chunks,
    decode_column,
    get_string_buffers,
    may_start_with,
)
from helpful.io.column_names import classify_words, get_role_score, normalize_name
from helpful.io.formats._scan import ParseError
from helpful.io.formats.documents import parse_objects

type _Columns = dict[str, pa.ChunkedArray]

# These objects are always flattened. Others are only if one of their keys could have a role.
_ENTITY_NAMES = ("votes", "review", "user", "author", "reviewer", "customer", "product", "item")
_MIN_PATH_SCORE = 60
_MAX_DEPTH = 4
_PROBE_ROWS = 20


def flatten_objects(table: pa.Table, is_side_table: bool) -> pa.Table:
    """Return `table` with its objects flattened. The keys of `votes` get no prefix."""
    columns: _Columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_votes = normalize_name(name) == "votes"
        is_entity = normalize_name(name) in _ENTITY_NAMES
        flattened = {name: column}
        if is_entity or not is_side_table:
            flattened = _flatten_column(name, column, is_entity, _MAX_DEPTH)
        for path, values in flattened.items():
            key = path.removeprefix(f"{name}.")
            is_bare = is_votes and key not in table.column_names and _keeps_meaning(key)
            columns[key if is_bare else path] = values
    return pa.table(columns)


def _keeps_meaning(key: str) -> bool:
    """Return whether a key of `votes` is unambiguous alone, unlike `yes`, `no` or `count`."""
    return not any(classes & {"positive", "negative", "count"} for classes in classify_words(key))


def _flatten_column(name: str, column: pa.ChunkedArray, is_forced: bool, depth: int) -> _Columns:
    def has_role(columns: _Columns) -> bool:
        return any(path != name and get_role_score(path) >= _MIN_PATH_SCORE for path in columns)

    def flatten_child(path: str, child: pa.ChunkedArray) -> _Columns:
        return _flatten_column(path, child, False, depth - 1)

    if not depth or not _may_contain_objects(column):
        return {name: column}
    is_role_name = is_forced or get_role_score(name) > 0
    if not is_role_name and not has_role(
        _expand_objects(name, _take_first_values(column), flatten_child)
    ):
        return {name: column}
    columns = _expand_objects(name, column, flatten_child)
    return columns if is_forced or has_role(columns) else {name: column}


def _take_first_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return (column[: 50 * _PROBE_ROWS].drop_null() or column.drop_null())[:_PROBE_ROWS]


def _may_contain_objects(column: pa.ChunkedArray) -> bool:
    if column.type != STRING:
        return pa.types.is_struct(column.type)
    # Where the first rows are all strings of other kinds, the column is not one of objects.
    is_mixed = column.null_count > 0 or may_start_with(column[:1], b"[")
    return may_start_with(column if is_mixed else column[:_PROBE_ROWS], b"{")


def _expand_objects(
    name: str, column: pa.ChunkedArray, flatten_child: Callable[[str, pa.ChunkedArray], _Columns]
) -> _Columns:
    """Return one column per key. Values of another type stay in a column called `name`."""
    columns: _Columns = {}
    if pa.types.is_struct(column.type):
        children = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    else:
        is_object = pc.starts_with(column, "{").fill_null(False)
        others = pc.if_else(pc.or_(is_object, pc.equal(column, "[]")), None, column)
        other_count = len(others) - others.null_count
        if other_count > pc.sum(is_object).as_py():
            return {name: column}
        offsets, data = get_string_buffers(combine_chunks(pc.if_else(is_object, column, "{}")))
        try:
            tables = parse_objects(data[offsets[0] : offsets[-1]])
        except ParseError:
            return {name: column}  # Text that starts with a brace.
        table = pa.concat_tables(tables, promote_options="default")
        if len(table) != len(column):
            return {name: column}
        children = dict(zip(table.column_names, table.columns, strict=True))
        if other_count:
            columns[name] = others
    for key, child in children.items():
        columns |= flatten_child(f"{name}.{key}", decode_column(child))
    return columns or {name: column}
