"""Parse dates and times, as microseconds since 1970 in UTC."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import lru_cache, partial
from math import nan
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpful.errors import InputError
from helpful.io.arrays import (
    STRING,
    Column,
    cast_to_string,
    combine_chunks,
    is_all_digits,
    is_number,
    is_string,
    map_distinct,
    parse_integers,
)
from helpful.io.inference.numbers import PROBE_ROWS, UNPARSABLE, cast_to_floats, normalize_value

TIMESTAMP = pa.timestamp("us")
_MICROSECONDS_PER_DAY = 86_400e6
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = 25_569  # The serial number of 1970-01-01.
_MIN_TIME, _MAX_TIME = (
    (date(year, 1, 1).toordinal() - _EPOCH_ORDINAL) * _MICROSECONDS_PER_DAY for year in (1900, 2200)
)

# A column has few distinct days and times of day, so the two parts are parsed separately.
_DATE_AND_TIME = (
    r"(?is)^(?P<day>.*?)(?:(?:T|,? at |,?\s+)(?P<clock>\d\d?:\d\d(?::\d\d)?)"
    r"(?P<fraction>[.,]\d+)?(?P<zone>.*?)(?P<year> \d{4})?)?$"
)
_COMPACT_TIME = r"^(\d{4})(\d\d)(\d\d)[T _-](\d\d)(\d\d)(\d\d)?"
_YEAR_LAST = r"^\s*(?P<first>\d\d?)[-./ ]+(?P<second>\d\d?)[-./ ]+(?P<year>\d{4}|\d\d)\b"
_MONTH_NUMBERS = {
    name: number
    for number, names in enumerate(
        [
            "jan january januar janvier janv enero ene janeiro gennaio",
            "feb february februar février févr febrero fevereiro febbraio",
            "mar march märz mär mars marzo março",
            "apr april avril avr abril abr aprile",
            "may mai mayo maio maggio",
            "jun june juni juin junio junho giugno",
            "jul july juli juillet juil julio julho luglio",
            "aug august août agosto",
            "sep sept september septembre septiembre setembro settembre",
            "oct october okt oktober octobre octubre outubro ottobre",
            "nov november novembre noviembre novembro",
            "dec december dez dezember décembre déc diciembre dic dezembro dicembre",
        ],
        start=1,
    )
    for name in names.split()
}
_ZONE_HOURS = {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONE_HOURS |= {"cet": 1, "cest": 2, "jst": 9}
_ZONE = re.compile(
    r"(?:z|utc|gmt|(?P<name>[a-z]{3,4}))? ?(?:([-+])(\d\d?):?(\d\d)?)?(?: utc| ?\(.*\))?"
)
_RELATIVE_DATE = re.compile(r"(?:[a-z]+:? )*?(\d{1,4}|an?|one) ?([a-z]+?)s?\.? ago\b.*")
# Each unit as calendar months and seconds.
_AGE_UNITS = {
    unit: age
    for units, age in {
        "s sec second": (0, 1),
        "min minute": (0, 60),
        "h hr hour": (0, 3600),
        "d day": (0, 86_400),
        "w wk week": (0, 7 * 86_400),
        "mo month": (1, 0),
        "y yr year": (12, 0),
    }.items()
    for unit in units.split()
}
_NAMED_AGES = {"today": (0, 0), "just now": (0, 0), "yesterday": (0, 86_400)}
_NAMED_AGES |= {f"last {unit}": _AGE_UNITS[unit] for unit in ("week", "month", "year")}


def find_order_examples(column: Column) -> dict[str, str]:
    """Return up to one date each that is "day" first, "month" first, or valid "either" way."""
    if column.type != STRING or parse_integers(column) is not None:
        return {}
    if is_all_digits(pc.utf8_slice_codeunits(column[:PROBE_ROWS], 0, 3)) and is_all_digits(
        pc.binary_slice(column.cast(pa.large_binary()), 0, 3).cast(STRING, safe=False)
    ):
        return {}  # The year is first.
    dates = column.unique()
    dates = pc.utf8_ltrim_whitespace(dates.filter(pc.match_substring_regex(dates, _YEAR_LAST)))
    examples: dict[str, str] = {}
    for text in pc.utf8_slice_codeunits(dates, 0, 12).unique().to_pylist():
        if match := re.match(_YEAR_LAST, text):
            if_day_first, if_month_first = (parse_day(match[0], first) for first in (True, False))
            if if_day_first != if_month_first:
                order = "day" if if_month_first == UNPARSABLE else "either"
                examples.setdefault("month" if if_day_first == UNPARSABLE else order, match[0])
    return examples


def resolve_day_first(examples: Mapping[str, str]) -> bool:
    """Return whether the day precedes the month, given a description of each order's example."""
    if "day" in examples and "month" in examples:
        raise InputError(
            f"the date {examples['day']} has the day first, but {examples['month']} has the month "
            "first; make them agree, or pass `day_first=True` or `day_first=False` to leave the "
            "other rows without a date"
        )
    if list(examples) == ["either"]:
        raise InputError(
            f"the date {examples['either']} could have the day or the month first; "
            "pass `day_first=True` or `day_first=False`"
        )
    return "day" in examples


def parse_time_column(
    column: Column, day_first: bool, scrape_times: Column | None = None
) -> tuple[pa.Array, np.ndarray]:
    """Return the timestamps, and a mask of the rows whose value is unparsable.

    A relative date such as `2 weeks ago` is subtracted from the row's entry in `scrape_times`.
    """
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return column.cast(TIMESTAMP, safe=False), np.zeros(len(column), bool)
    if is_number(column.type):
        times = _convert_numbers(cast_to_floats(column))
    else:
        column = combine_chunks(cast_to_string(column))
        times = _parse_strings(column, day_first)
        if scrape_times is not None and (is_unparsed := np.isinf(times)).any():
            origins = parse_time_column(scrape_times.filter(is_unparsed), day_first)[0]
            times[is_unparsed] = _subtract_ages(origins, column.filter(is_unparsed))
    is_valid = (times >= _MIN_TIME) & (times < _MAX_TIME)
    microseconds = np.where(is_valid, times, 0).round().astype(np.int64)
    mask = None if is_valid.all() else ~is_valid
    return pa.array(microseconds, TIMESTAMP, mask=mask), ~is_valid & ~np.isnan(times)


def parse_age(value: str) -> tuple[float, float]:
    """Return a relative date as calendar months and seconds, or NaN if `value` is not one."""
    text = normalize_value(value) or ""
    if (match := _RELATIVE_DATE.fullmatch(text)) and match[2] in _AGE_UNITS:
        count = int(match[1]) if match[1].isdigit() else 1
        months, seconds = _AGE_UNITS[match[2]]
        return count * months, count * seconds
    return _NAMED_AGES.get(text, (nan, nan))


def has_relative_dates(column: Column) -> bool:
    pattern = r"(?i)\bago\b|today|yesterday|just now|last "
    return is_string(column.type) and bool(
        pc.any(pc.match_substring_regex(column, pattern)).as_py()
    )


def _subtract_ages(origins: Column, relative_dates: pa.Array) -> np.ndarray:
    months, seconds = map_distinct(relative_dates, parse_age, (nan, nan)).T
    origin = origins.to_numpy(zero_copy_only=False)
    origin_day, origin_month = origin.astype("M8[D]"), origin.astype("M8[M]")
    month = origin_month - np.nan_to_num(months).astype("m8[M]")
    last_day = (month + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    day = np.minimum(month + (origin_day - origin_month), last_day)
    times = (day + (origin - origin_day)).astype(np.int64) - seconds * 1e6
    return np.where(np.isnat(origin) | np.isnan(seconds), UNPARSABLE, times)


def _convert_numbers(numbers: np.ndarray) -> np.ndarray:
    """Interpret each number by magnitude: a year, a serial day, a compact date or Unix time."""
    if len(numbers) and 1e8 <= numbers.min() <= numbers.max() < 1e11:
        return numbers * 1e6
    times = np.where(np.isnan(numbers), nan, UNPARSABLE)
    for lower_bound, scale in ((1e8, 1e6), (1e11, 1e3), (1e14, 1), (1e17, 1e-3)):
        mask = (numbers >= lower_bound) & (numbers < 1000 * lower_bound)
        times[mask] = numbers[mask] * scale
    mask = (numbers >= 1e4) & (numbers < 1e5)
    times[mask] = ((numbers[mask] - _SPREADSHEET_EPOCH) * 86_400).round() * 1e6
    # 2019, 201905, 20190503, 201905031230 and 20190503123000. As Unix time in milliseconds, the
    # last two would be in 1976 and 2609.
    for digit_count in (4, 6, 8, 12, 14):
        years = numbers / 10 ** (digit_count - 4)
        if (mask := (years >= 1900) & (years < 2200)).any():
            padding = {4: 101_000_000, 6: 1_000_000}.get(digit_count, 0)  # Month 1 and day 1.
            times[mask] = _convert_compact(numbers[mask] * 10 ** (14 - digit_count) + padding)
    return times


def _convert_compact(numbers: np.ndarray) -> np.ndarray:
    """Convert numbers of the form YYYYMMDDhhmmss."""
    days, clocks = np.divmod(numbers.astype(np.int64), 10**6)
    hours, minutes, seconds = clocks // 10_000, clocks // 100 % 100, clocks % 100
    times = map_distinct(cast_to_string(pa.array(days)), partial(parse_day, day_first=False))
    times += (3600 * hours + 60 * minutes + seconds) * 1e6
    return np.where((hours < 24) & (minutes < 60) & (seconds < 61), times, UNPARSABLE)


def _parse_strings(column: pa.Array, day_first: bool) -> np.ndarray:
    if (numbers := parse_integers(column)) is not None:
        return _convert_numbers(numbers)
    for data_type in (TIMESTAMP, pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            column[:PROBE_ROWS].cast(data_type)
            return cast_to_floats(column.cast(data_type).view(pa.int64()))
    encoded = column.dictionary_encode()
    distinct = pc.utf8_trim_whitespace(encoded.dictionary)
    times = np.append(_parse_formatted(distinct, day_first), nan)
    return times[encoded.indices.fill_null(len(times) - 1).to_numpy()]


def _parse_formatted(strings: pa.Array, day_first: bool) -> np.ndarray:
    # Rewrite 20190503T123000Z in the extended format. Seconds of 0 stand in for absent ones.
    if pc.any(pc.match_substring_regex(strings, _COMPACT_TIME)).as_py():
        strings = pc.replace_substring_regex(strings, _COMPACT_TIME, r"\1-\2-\3 \4:\5:\6")
        strings = pc.replace_substring_regex(strings, r":(\D|$)", r":00\1")
    numeric_mask = pc.match_substring_regex(strings, r"^\d+([.,]\d+)?([eE]\+?\d+)?$")
    is_numeric = numeric_mask.to_numpy(zero_copy_only=False)
    has_clock = pc.match_substring(strings, ":").to_numpy(zero_copy_only=False)
    is_day = ~is_numeric & ~has_clock
    times = np.empty(len(strings))
    numbers = pc.replace_substring(strings.filter(numeric_mask), ",", ".")
    times[is_numeric] = _convert_numbers(cast_to_floats(numbers))
    times[is_day] = [parse_day(day, day_first) for day in strings.filter(is_day).to_pylist()]
    if has_clock.any():
        times[has_clock] = _parse_datetimes(strings.filter(has_clock), day_first)
    return times


def _parse_datetimes(strings: pa.Array, day_first: bool) -> np.ndarray:
    day, clock, fraction, zone, year = pc.extract_regex(strings, _DATE_AND_TIME).flatten()
    day = pc.binary_join_element_wise(day, year, pa.scalar("", day.type))
    seconds = map_distinct(clock, _parse_clock)
    utc_offset, meridiem = map_distinct(zone, _parse_zone, (0, nan)).T
    hours = np.floor(seconds / 3600)
    is_24_hour = np.isnan(meridiem) | (hours > 12)
    seconds += 3600 * np.select([is_24_hour, hours == 12], [0, meridiem - 12], meridiem)
    digits = pc.utf8_rpad(pc.utf8_slice_codeunits(fraction, 1, 7), 6, "0")
    microseconds = (seconds + utc_offset) * 1e6 + digits.cast(pa.int64()).to_numpy()
    return map_distinct(day, lambda text: parse_day(text, day_first)) + microseconds


def _parse_clock(text: str) -> float:
    hour, minute, second = map(int, f"{text or 0}:0:0".split(":")[:3])
    is_valid = hour < 25 and max(minute, second) < 61
    return 3600 * hour + 60 * minute + second if is_valid else UNPARSABLE


def _parse_zone(value: str) -> tuple[float, float]:
    """Return the seconds to add for UTC, and 0 for "am", 12 for "pm" or else NaN."""
    text, meridiem = normalize_value(value) or "", nan
    if match := re.match(r"([ap])\.?m\b\.? ?", text):
        text, meridiem = text[match.end() :], 12 * (match[1] == "p")
    if not (match := _ZONE.fullmatch(text)):
        return UNPARSABLE, meridiem
    name, sign, hours, minutes = match.groups()
    if sign:
        return (-60 if sign == "+" else 60) * (60 * int(hours) + int(minutes or 0)), meridiem
    return -3600 * _ZONE_HOURS.get(name, -UNPARSABLE) if name else 0, meridiem


@lru_cache(1 << 16)
def parse_day(value: str, day_first: bool) -> float:
    """Return the start of a day such as `3 May 2019`. A month or a year means its first day."""
    if (text := normalize_value(value)) is None:
        return nan
    words, numbers = re.findall(r"[^\W\d]+", text), re.findall(r"\d+", text)
    months = [_MONTH_NUMBERS[word] for word in words if word in _MONTH_NUMBERS]
    lengths = list(map(len, numbers))
    fields: list[Any]  # The year, the month and the day.
    if len(months) == 1 and lengths in ([4], [4, 1], [4, 2]):
        fields = [numbers[0], months[0], *numbers[1:]]
    elif len(months) == 1 and len(lengths) == 2:
        fields = [numbers[1], months[0], numbers[0]]
    elif re.search(r"[a-z]", text) or not numbers:
        return UNPARSABLE
    elif lengths == [8]:
        fields = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    elif lengths[0] == 4 or lengths[1:] == [4]:
        fields = numbers if lengths[0] == 4 else numbers[::-1]
    elif len(lengths) == 3:
        day_first = day_first and not re.fullmatch(r"\d\d \d\d?, \d{4}", text)  # Amazon's format.
        fields = [numbers[2], numbers[day_first], numbers[not day_first]]
    else:
        return UNPARSABLE
    if len(fields) > 3 or len(fields[0]) not in (2, 4):
        return UNPARSABLE
    year, month, day = map(int, [*fields, 1, 1][:3])
    if len(fields[0]) == 2:
        year += 1900 if year >= 69 else 2000
    try:
        return (date(year, month, day).toordinal() - _EPOCH_ORDINAL) * _MICROSECONDS_PER_DAY
    except ValueError, OverflowError:
        return UNPARSABLE
