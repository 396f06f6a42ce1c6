"""Samples of columns, and how well their values fit each role."""

import re
from collections.abc import Callable
from functools import cached_property
from math import inf, isfinite
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpful.io.arrays import cast_to_string, is_string
from helpful.io.inference.dates import parse_age, parse_time_column
from helpful.io.inference.numbers import THUMB_RATINGS, normalize_value, parse_rating, parse_votes

SAMPLE_ROWS = 1000
MIN_EVIDENCE_ROWS = 5  # Fewer values than this show nothing about repetition or length.
# The penalty of values that are unusual for a role; only a name of 80 or more outweighs it.
UNUSUAL = 30
_PARSED_VALUE_COUNT = 50
_MAX_VALUE_LENGTH = 200
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")
_PRICE = re.compile(r".*[$€£].*|.*[.,](?!00)\d\d")
_JSON = re.compile(r"\[\]|\[?\{[\"']")
_STRUCTURED = re.compile(r"https?://\S+|\[\]|\{\}|\[?\{.*|\[[\"'].*", re.DOTALL)


class ColumnSample:
    """Up to `SAMPLE_ROWS` values of a column. Statistics are computed on first use.

    Two samples with the same `first_row` have their `cells` from the same rows.
    """

    def __init__(self, column: pa.ChunkedArray, first_row: int) -> None:
        self.first_row: int | None = first_row
        self._column = column[:SAMPLE_ROWS]
        filled = _drop_blanks(self._column)
        self.filled_share = len(filled) / max(len(self._column), 1)
        if not len(filled) and len(column) > SAMPLE_ROWS:
            filled = _drop_blanks(column)
            self.first_row, self.filled_share = None, len(filled) / len(column)
            self._column = filled = filled[:SAMPLE_ROWS]
        self._filled = filled
        self.count = len(filled)

    @cached_property
    def cells(self) -> list[str | None]:
        """The value of each sampled row, as a string."""
        return _truncate_strings(self._column)

    @cached_property
    def values(self) -> list[str]:
        """The first values that are not missing, in lower case."""
        strings = _truncate_strings(self._filled[:_PARSED_VALUE_COUNT])
        normalized = {text: normalize_value(text or "") for text in set(strings)}
        return [value for text in strings if (value := normalized[text])]

    @cached_property
    def distinct_share(self) -> float:
        return len(cast_to_string(self._filled).unique()) / max(self.count, 1)

    @cached_property
    def mean_length(self) -> float:
        return fmean(map(len, self.values or [""]))

    @cached_property
    def times(self) -> np.ndarray:
        """The time of each sampled row, under both orders of day and month; NaT if it has none."""
        column = self._column[:_PARSED_VALUE_COUNT]
        return np.array([_parse_times(column, day_first) for day_first in (False, True)])

    @cached_property
    def date_share(self) -> float:
        column = self._filled[:_PARSED_VALUE_COUNT]
        is_unparsed = np.isnat(_parse_times(column, False))
        if is_unparsed.any():
            is_unparsed &= np.isnat(_parse_times(column, True))
        return (~is_unparsed).sum() / max(len(self.values), 1)

    def compute_share(self, predicate: Callable[[str], object]) -> float:
        """Return the share of `values` for which `predicate` is true."""
        results = {value: bool(predicate(value)) for value in set(self.values)}
        return fmean([results[value] for value in self.values] or [0])

    def is_boolean(self) -> bool:
        return self.compute_share(("true", "false", "yes", "no").__contains__) == 1

    def is_numeric(self) -> bool:
        return self.compute_share(_NUMBER.fullmatch) > 0.9

    def is_structured(self) -> bool:
        """Whether the values are URLs or JSON."""
        return self.compute_share(_STRUCTURED.fullmatch) > 0.9

    def is_prose(self) -> bool:
        """Whether the values are mostly distinct sentences."""
        if self.count < MIN_EVIDENCE_ROWS or self.is_structured():
            return False
        # Scripts without spaces have about one word in three characters.
        is_sentence = re.compile(r"(?:[^\W\d]+\W+){4}|[\u3040-\u9fff]{8}").search
        return self.compute_share(is_sentence) > 0.5 and self.distinct_share > 0.5

    def has_vote_phrases(self) -> bool:
        def is_phrase(value: str) -> bool:
            return " found " in value and isfinite(parse_votes(value)[0])

        return is_string(self._column.type) and self.compute_share(is_phrase) > 0.5

    def has_repeated_keys(self, max_distinct_share: float) -> bool:
        return self.count >= 4 and self.distinct_share <= max_distinct_share


def _drop_blanks(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_string(column.type):
        is_filled = pc.greater(pc.binary_length(column), 0)
    elif pa.types.is_floating(column.type):
        is_filled = pc.invert(pc.is_nan(column))
    else:
        return column.drop_null()
    return column if pc.all(is_filled, skip_nulls=False).as_py() else column.filter(is_filled)


def _truncate_strings(column: pa.ChunkedArray) -> list[str | None]:
    return pc.utf8_slice_codeunits(cast_to_string(column), 0, _MAX_VALUE_LENGTH).to_pylist()


def _parse_times(column: pa.ChunkedArray, day_first: bool) -> np.ndarray:
    return parse_time_column(column, day_first)[0].to_numpy(zero_copy_only=False)


def compute_value_penalty(role: str, name_score: float, sample: ColumnSample) -> float:
    """Return what the values subtract from `name_score`: 0 if they fit, infinity if they cannot."""
    if role in ("helpful_votes", "unhelpful_votes", "total_votes"):
        return _penalize_votes(name_score, sample)
    if role == "rating":
        return _penalize_rating(name_score, sample)
    if role in ("time", "scrape_time"):
        return _penalize_time(sample)
    if role in ("review_id", "user", "item"):
        return _penalize_key(role, name_score, sample)
    if not (sample.is_boolean() or sample.is_numeric() or sample.is_structured()):
        return 0
    is_possible = role in ("text", "title") and name_score > 80
    return UNUSUAL if is_possible and sample.compute_share(_JSON.match) <= 0.9 else inf


def _penalize_key(role: str, name_score: float, sample: ColumnSample) -> float:
    if sample.is_boolean():
        return inf
    if role == "item" and name_score < 65:
        # Such a name also fits other entities, so the values must repeat as items do.
        return 0 if sample.has_repeated_keys(0.7 if name_score > 56 else 0.5) else 20
    if role == "user" and name_score < 60:
        return 20 if sample.has_repeated_keys(0.5) else 0
    return UNUSUAL if sample.compute_share(lambda value: value[0] == "{") > 0.9 else 0


def _penalize_rating(name_score: float, sample: ColumnSample) -> float:
    if name_score < 65:  # The name denotes a thumb.
        words = THUMB_RATINGS.keys() | (["0", "1", "0.0", "1.0"] if name_score > 58 else [])
        return 0 if sample.compute_share(words.__contains__) > 0.9 else inf
    ratings = np.array([rating for rating in map(parse_rating, sample.values) if isfinite(rating)])
    if 2 * len(ratings) <= len(sample.values) or ratings.min() < -2 or np.median(ratings) > 100:
        return UNUSUAL
    # A model's score or an average, such as `score` in this package's own output.
    is_continuous = (ratings.round(1) != ratings).any() or (ratings.max() < 1 and ratings.any())
    if is_continuous:
        return inf if name_score < 80 else 10
    # A bare `score` may be a count of votes, most of which are small.
    is_on_scale = ratings.max() <= 10 or (ratings.max() <= 100 and np.median(ratings) >= 30)
    return 0 if name_score >= 80 or is_on_scale else UNUSUAL


def _penalize_time(sample: ColumnSample) -> float:
    if sample.is_boolean() or sample.compute_share(_CLOCK.fullmatch) == 1:
        return inf
    if sample.date_share > 0.5:
        return 0
    relative_share = sample.compute_share(lambda value: isfinite(parse_age(value)[0]))
    return 20 if sample.date_share + relative_share > 0.5 else UNUSUAL


def _penalize_votes(name_score: float, sample: ColumnSample) -> float:
    if sample.is_boolean() or (name_score < 80 and sample.compute_share(_PRICE.fullmatch) > 0.1):
        return inf
    counts = np.array([parse_votes(value)[0] for value in sample.values])
    counts = counts[~np.isnan(counts)]
    is_count = np.isfinite(counts) & (counts == np.floor(counts)) & (counts >= 0)
    if is_count.all():
        return 0
    if ((counts >= 0) & (counts <= 1)).all() or sample.is_prose():
        return inf  # Shares of helpful votes, or what an author likes.
    return 0 if is_count.mean() > 0.5 else UNUSUAL + 10 * (name_score < 90)


def could_have_role(role: str, sample: ColumnSample) -> bool:
    """Return whether the values alone suggest `role`."""
    if sample.count < MIN_EVIDENCE_ROWS or sample.is_boolean():
        return False
    if role == "time":
        return sample.date_share > 0.9 and (not sample.is_numeric() or sample.mean_length >= 8)
    if role == "item":
        is_constant = round(sample.distinct_share * sample.count) == 1
        is_small_number = sample.is_numeric() and sample.mean_length < 3
        return sample.has_repeated_keys(0.9) and not (is_constant or is_small_number)
    if role == "rating":
        on_scale = sample.compute_share(lambda value: 0 < parse_rating(value) <= 10) == 1
        return on_scale and sample.has_repeated_keys(0.7) and len(set(sample.values)) > 1
    is_count = sample.compute_share(lambda value: parse_votes(value)[0] % 1 == 0) == 1
    return is_count and "0" in sample.values and len(set(sample.values)) > 2
