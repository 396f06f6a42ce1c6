"""Select and normalize the columns of a table of users or items."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from math import inf, nan
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpful.io.arrays import (
    STRING,
    cast_to_string,
    combine_chunks,
    decode_column,
    format_cells,
    is_string,
    map_distinct,
)
from helpful.io.column_names import normalize_name
from helpful.io.inference.dates import parse_time_column
from helpful.io.inference.numbers import (
    DECIMAL_PATTERN,
    IDENTIFIER_NAME,
    PROBE_ROWS,
    cast_to_floats,
    normalize_value,
)
from helpful.io.side_tables.discovery import is_amazon_metadata

# These patterns and names apply to the results of `normalize_name`.
_CANONICAL_NAMES = {
    "review_count": "(?:n|num|numberof|total)?reviews(?:written)?|reviews?count",
    "categories": "(?:product|item)?categor(?:y|ies)",
    "open": "(?:is)?open",
}
_COUNTED_LISTS = ("friends", "elite")  # Only the length of these lists is used.
_IGNORED_NAMES = ("name", "address", "fulladdress", "attributes", "hours", "neighborhoods")
_AMAZON_NAMES = (
    "maincategory",
    "maincat",
    "categories",
    "category",
    "price",
    "store",
    "brand",
    "averagerating",
    "ratingnumber",
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def normalize_columns(table: pa.Table, all_names: list[str]) -> dict[str, pa.Array]:
    """Return the useful columns of `table`, in one form for every layout.

    `all_names` are the table's column names before its key was removed.
    """
    is_amazon, columns = is_amazon_metadata(all_names) and "description" in all_names, {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        key = normalize_name(name)
        if key in _IGNORED_NAMES or re.match(r"(?i)unnamed: \d|(attributes|hours)[._]", name):
            continue
        if is_amazon and key not in _AMAZON_NAMES:  # Descriptions, images and related items.
            continue
        column = combine_chunks(decode_column(column))
        if pa.types.is_nested(column.type):
            column = cast_to_string(column)
        if key == "elite" and is_string(column.type):
            column = pc.replace_substring_regex(column, r"\b20,20\b", "2020")  # As Yelp writes it.
        if not IDENTIFIER_NAME.search(name):
            column = parse_numbers(column)
        if key in _COUNTED_LISTS and _is_list_column(column):
            column = _count_entries(cast_to_string(column))
        elif is_string(column.type):
            column = _parse_strings(column)
            if key == "type" and set(column.unique().to_pylist()) <= {"user", "business"}:
                continue  # Yelp's name of the table.
        names = (new for new, pattern in _CANONICAL_NAMES.items() if re.fullmatch(pattern, key))
        columns[next(names, name)] = column
    return columns


def parse_numbers(column: pa.Array) -> pa.Array:
    """Return a string column as floats if it has only numbers such as `1,234`, and `NA`."""
    if not is_string(column.type):
        return column
    for values in (column[:PROBE_ROWS], column):
        if np.isinf(numbers := map_distinct(values, _parse_number)).any():
            return column
    return column if np.isnan(numbers).all() else pa.array(numbers, from_pandas=True)


def _parse_number(value: str) -> float:
    if (text := normalize_value(value)) is None:
        return nan
    is_number = _THOUSANDS.fullmatch(text) or re.match(DECIMAL_PATTERN, text)
    return float(text.replace(",", "")) if is_number else inf


def _is_list_column(column: pa.Array) -> bool:
    """A numeric column holds lists only if each value is one year, as `elite` may."""
    return is_string(column.type) or not (cast_to_floats(column) < 2000).any()


def _count_entries(lists: pa.Array) -> pa.Array:
    lists = lists.fill_null("")
    is_empty = pc.match_substring_regex(lists, r"^\W*(None|NA)?\W*$")
    return pc.if_else(is_empty, 0, pc.add(pc.count_substring(lists, ","), 1))


def _parse_strings(column: pa.Array) -> pa.Array:
    """Return ISO dates as timestamps, and lists as comma-separated labels."""
    dates = pc.if_else(pc.is_in(column, pa.array(["NA", "N/A"], STRING)), None, column)
    if pc.all(pc.match_substring_regex(dates, r"^\d{4}-\d\d\b")).as_py():
        return parse_time_column(dates, day_first=False)[0]
    labels = pc.replace_substring_regex(column, r"\s*[,;|]\s*", ", ")
    if (is_list := pc.match_substring_regex(column, r"^\[.*\]$")).true_count:
        lists = pc.if_else(is_list, column, None).dictionary_encode()
        # `literal_eval` warns about invalid escape sequences.
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            joined = format_cells(map(_join_labels, lists.dictionary.to_pylist()))
        labels = pc.coalesce(joined.take(lists.indices), labels)
    return pc.if_else(pc.equal(labels, ""), None, labels)


def _join_labels(text: str) -> str:
    """Join a JSON or Python list with commas. A separator inside a label becomes a space."""
    try:
        values = ast.literal_eval(text) if re.match(r"\[+u?'", text) else json.loads(text)
    except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
        values = text[1:-1].split(",")
    labels = (re.sub(r"\s*[,;|]\s*", " ", label).strip() for label in _flatten_labels(values))
    return ", ".join(labels)


def _flatten_labels(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for element in value:
            yield from _flatten_labels(element)
    elif value is not None:
        yield str(value)
