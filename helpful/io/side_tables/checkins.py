"""Reduce check-ins to their mean, maximum and sum over an item's active hours of the week."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpful.errors import InputError
from helpful.io.arrays import cast_to_string, combine_chunks, is_number, is_string
from helpful.io.column_names import normalize_name
from helpful.io.inference.dates import find_order_examples, parse_time_column
from helpful.io.inference.numbers import cast_to_floats
from helpful.io.side_tables.columns import parse_numbers

_MICROSECONDS_PER_HOUR = 3_600_000_000
_HOURS_PER_WEEK = 168
_VISIT_TIME_NAMES = ("date", "time", "datetime", "timestamp", "createdat")


def summarize_checkins(keys: pa.Array, table: pa.Table) -> tuple[pa.Array, pa.Table]:
    """Return the distinct items among `keys`, and a row of statistics for each.

    `table` has counts by hour (an object per row, a column per hour, or a row per hour), or the
    times of visits (a list per row, or a row per visit).
    """
    encoded = keys.dictionary_encode(null_encoding="encode")
    item_count = len(encoded.dictionary)
    items, counts = _count_by_hour(encoded.indices.to_numpy().astype(np.int64), table)
    items, counts = items[counts > 0], counts[counts > 0]
    sums, maxima = np.bincount(items, counts, item_count).astype(float), np.zeros(item_count)
    np.maximum.at(maxima, items, counts)
    means = sums / np.maximum(np.bincount(items, minlength=item_count), 1)
    statistics = {"checkins_mean": means, "checkins_max": maxima, "checkins_sum": sums}
    return encoded.dictionary, pa.table(statistics)


def _count_by_hour(items: np.ndarray, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the item index and the count of each hour of the week that `table` lists."""
    columns = {normalize_name(name): combine_chunks(table[name]) for name in table.column_names}
    for name in ("checkininfo", "time"):
        if name not in columns:
            continue
        if pc.any(pc.starts_with(objects := cast_to_string(columns[name]), "{")).as_py():
            row_indices, entries = _split_entries(objects)
            # A count ends its entry, however deeply days and hours are nested.
            counts = pc.extract_regex(entries, r":\s*(?P<count>\d+)[\"'\]}\s]*$")
            return items[row_indices], cast_to_floats(pc.struct_field(counts, "count"))
    hourly_counts = [
        cast_to_floats(numbers)
        for name, column in columns.items()
        if name.startswith(("checkin", "count"))
        and is_number((numbers := parse_numbers(column)).type)
    ]
    if hourly_counts:
        return np.tile(items, len(hourly_counts)), np.concatenate(hourly_counts)
    for name in _VISIT_TIME_NAMES:
        if name in columns:
            return _count_visits(items, columns[name])
    raise InputError("the table of check-ins needs a column named checkin_info, checkins or date")


def _count_visits(items: np.ndarray, visits: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    if is_string(visits.type):
        row_indices, visits = _split_entries(visits)
        items = items[row_indices]
    times = parse_time_column(visits, "day" in find_order_examples(visits))[0].view(pa.int64())
    items = items[times.is_valid().to_numpy(zero_copy_only=False)]
    hours = times.drop_null().to_numpy() // _MICROSECONDS_PER_HOUR % _HOURS_PER_WEEK
    item_hours, counts = np.unique(items * _HOURS_PER_WEEK + hours, return_counts=True)
    return item_hours // _HOURS_PER_WEEK, counts


def _split_entries(strings: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Split `strings` at commas. Return each entry's row index, and the entries."""
    lists = pc.split_pattern(strings, ",")
    return pc.list_parent_indices(lists).to_numpy(), pc.utf8_trim_whitespace(lists.flatten())
