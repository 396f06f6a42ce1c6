"""Parse ratings and vote counts, and infer the types of other string columns."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from math import inf, isfinite, nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpful.io.arrays import (
    STRING,
    Column,
    cast_to_string,
    is_all_digits,
    is_number,
    is_string,
    map_distinct,
    parse_integers,
)

UNPARSABLE = inf  # A parser's result for a value that is present but invalid; missing is NaN.
PROBE_ROWS = 20  # A failing Arrow cast is slow, so it is tried on this many rows first.
_MISSING_MARKERS = frozenset(
    ["", "-", "—", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "[]"]
)
_RATING = re.compile(
    r"(?:rated |rating:? |scored )?([-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
    r"(?: ?(?:/|of|out of|von|sur|de|su) ?\d+(?:[.,]0)?)?"
    r"[ _-]?(?:stars?(?: rating| out of \d+)?|bubbles?|sternen?|étoiles?|[★⭐*星分%])?\.?"
)
_WORDS_BY_THUMB = {
    1.0: "true|t|yes|y|recommended|recommend|recommends|thumbs up|thumb up|up|positive|pos|like|"
    "liked|fresh|👍|ja|oui|推荐",
    0.5: "neutral|mixed",
    0.0: "false|f|no|n|not recommended|do not recommend|doesn't recommend|thumbs down|thumb down|"
    "down|negative|neg|dislike|disliked|rotten|👎|nein|non|不推荐",
}
_WORDS_BY_STARS = {
    1.0: "one|terrible|awful|very poor|very bad|did not like it",
    2.0: "two|poor|bad|it was ok",
    3.0: "three|average|fair|ok|okay|liked it",
    4.0: "four|good|very good|really liked it",
    5.0: "five|excellent|it was amazing",
}
THUMB_RATINGS, _STAR_RATINGS = (
    {word: rating for rating, words in scale.items() for word in words.split("|")}
    for scale in (_WORDS_BY_THUMB, _WORDS_BY_STARS)
)
_COUNT = r"\d(?:[\d., ']*\d)?"
_VOTE_PAIRS = (
    re.compile(
        rf"({_COUNT}) ?(?:/|of|out of|von|sur|de) ?({_COUNT})"
        r"(?: (?:people|persons?|users?|customers?|found|votes?)\b.*)?"
    ),
    re.compile(r"[\[(] ?(-?[\d.]+)(?:, ?| +)(-?[\d.]+) ?[\])]"),
)
_VOTE_PHRASE = re.compile(
    rf"(?:helpful|useful|yes|likes?):? ?\(?({_COUNT})\)?"
    rf"|({_COUNT}k?|one|no) (?:(?:people|persons?|users?|customers?) found .*(?:helpful|useful).*"
    r"|(?:helpful |up)?votes?|likes?|helpful)"
)
GROUPED_NUMBER = re.compile(r"([1-9]\d{0,2}([., '])\d{3}(\2\d{3})*)([.,]00?)?")
DECIMAL_PATTERN = r"^-?(0|[1-9]\d{0,14})(\.\d+(e[-+]\d\d\d?)?|e-\d\d?\d?)?$"
# Identifiers stay strings even if all are numeric, and so does version 3.10.
IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(?i:id|ids|user|item|asin|sku|isbn)$|[a-z]I[dD]$|(?i:version)"
)


def normalize_value(value: str) -> str | None:
    """Return `value` in lower case with single spaces, or None if it marks a missing value."""
    value = " ".join(unicodedata.normalize("NFKC", value[:200]).casefold().split())
    return None if value in _MISSING_MARKERS else value


@lru_cache(1 << 12)
def parse_rating(value: str) -> float:
    """Parse `4`, `4,5`, `8/10`, `four` or `★★★★☆` on its own scale, and a thumb as 1 or 0."""
    if (text := normalize_value(value)) is None:
        return nan
    if match := _RATING.fullmatch(text):
        return float(match[1].replace(",", "."))
    if re.fullmatch("(?:[★⭐]\ufe0f?)+½?☆*", text := text.replace("1⁄2", "½")):
        return text.count("★") + text.count("⭐") + text.count("½") / 2
    text = re.sub(" stars?$", "", text.replace("_", " "))
    return THUMB_RATINGS.get(text, _STAR_RATINGS.get(text, UNPARSABLE))


@lru_cache(1 << 16)
def parse_votes(value: str) -> tuple[float, float]:
    """Return the helpful and total votes of `3/5`, `3 of 5` or `[3, 5]`; a count's total is NaN."""
    if (text := normalize_value(value)) is None:
        return nan, nan
    for pattern in _VOTE_PAIRS:
        if match := pattern.fullmatch(text):
            return _parse_count(match[1]), _parse_count(match[2])
    if match := _VOTE_PHRASE.fullmatch(text):
        text = match[1] or {"one": "1", "no": "0"}.get(match[2], match[2])
    elif re.fullmatch(r"helpful\??|no ratings yet|was this (?:review )?helpful.*", text):
        return nan, nan  # The label of a button without a count.
    return _parse_count(text), nan


def _parse_count(text: str) -> float:
    if re.fullmatch(r"\d{1,3}(\.\d)?k", text):
        return round(1000 * float(text[:-1]))
    # A count is an integer, so a mark before three digits is a thousands separator.
    grouped = GROUPED_NUMBER.fullmatch(text)
    text = re.sub(r"\D", "", grouped[1]) if grouped else text.replace(",", ".")
    try:
        return number if isfinite(number := float(text)) else UNPARSABLE
    except ValueError:
        return UNPARSABLE


def strip_zero_decimals(column: Column, suffix: str) -> Column:
    """Remove `suffix`, such as `.0`, if every value has it: the values were integers."""
    for values in (column[:PROBE_ROWS], column):
        if pc.all(pc.ends_with(values, suffix)).as_py() is False:
            return column
    return pc.replace_substring_regex(column, rf"^(\d+){re.escape(suffix)}$", r"\1")


def cast_to_floats(column: Column) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def parse_rating_column(column: Column) -> np.ndarray:
    if (ratings := parse_integers(column)) is not None:
        return ratings
    if is_number(column.type) or is_string(column.type):
        with suppress(pa.ArrowInvalid):
            cast_to_floats(column[:PROBE_ROWS])
            return cast_to_floats(column)
    return map_distinct(cast_to_string(column), parse_rating)


def parse_vote_column(column: Column) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the counts and, if any value is a pair, the totals."""
    if is_number(column.type):
        return cast_to_floats(column), None
    if (counts := parse_integers(column)) is not None:
        return counts, None
    # Among other counts, 5.000 is five thousand.
    column = strip_zero_decimals(cast_to_string(column), ".000")
    counts, totals = map_distinct(column, parse_votes, (nan, nan)).T
    return counts, None if np.isnan(totals).all() else totals


def infer_type(name: str, column: pa.ChunkedArray) -> pa.DataType:
    """Return the type that a string column can take without loss: `007` is not a number."""
    if column.null_count == len(column):
        return pa.null()
    if IDENTIFIER_NAME.search(name) and not name.startswith("Unnamed"):
        return STRING
    first_value = column[0].as_py() or column[pc.index(column.is_valid(), True).as_py()].as_py()
    if first_value.lower() in ("true", "false"):
        values = {value.lower() for value in column.unique().drop_null()[:7].to_pylist()}
        return pa.bool_() if values <= {"true", "false"} else STRING
    if not re.match(DECIMAL_PATTERN, first_value):
        return STRING
    if is_all_digits(column):
        lengths = pc.binary_length(column)
        is_zero_padded = pc.and_(pc.starts_with(column, "0"), pc.greater(lengths, 1))
        is_lossy = pc.any(is_zero_padded).as_py() or pc.max(lengths).as_py() > 15
        return STRING if is_lossy else pa.int64()
    values = column.unique()
    if not pc.all(pc.match_substring_regex(values, DECIMAL_PATTERN)).as_py():
        return STRING
    return pa.float64() if pc.any(pc.match_substring_regex(values, "[.e]")).as_py() else pa.int64()


def unify_types(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return a type that holds the values of both types."""
    if first == second:
        return first
    try:
        schemas = [pa.schema({"": first}), pa.schema({"": second})]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return STRING
