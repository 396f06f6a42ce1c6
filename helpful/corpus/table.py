"""The narrow table: every per-review value except the text."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from helpful.errors import InputError
from helpful.persistence.validation import check_array, check_sorted
from helpful.runtime.hashing import find_indices

FOLD_COUNT = 5
_MISSING_DATE = 1e9  # In days since 1970: later than any date.
# See `find_latest_day`.
_MIN_GAP_DAYS, _MAX_ISOLATED_DATES, _PRECEDING_DATES = 180, 100, 20


def fill_missing_dates(time: np.ndarray) -> np.ndarray:
    """Return `time` with NaN replaced by one value that sorts last."""
    return np.where(np.isnan(time), _MISSING_DATE, time)


def convert_as_of(as_of: Any) -> float:
    """Return the parameter `as_of` in days since 1970."""
    try:
        return pd.Timestamp(as_of).timestamp() / 86_400
    except (TypeError, ValueError) as error:
        raise InputError(f"`as_of` must be a date; got {as_of!r}") from error


def find_latest_day(time: np.ndarray) -> float:
    """Return the latest of `time`, without isolated late dates; NaN if there is no date.

    The latest 1% of the dates, at least one and at most 100, are isolated if they follow a gap
    longer than both 180 days and the span of the 20 dates before it.
    """
    days = time[~np.isnan(time)]
    if not len(days):
        return np.nan
    isolated_count = min(max(len(days) // 100, 1), _MAX_ISOLATED_DATES)
    start = max(len(days) - isolated_count - _PRECEDING_DATES, 0)
    days = np.sort(np.partition(days, start)[start:])
    indices = np.arange(len(days) - 1)[-isolated_count:]
    spans = days[indices] - days[np.maximum(indices - _PRECEDING_DATES + 1, 0)]
    is_gap = days[indices + 1] - days[indices] > np.maximum(spans, _MIN_GAP_DAYS)
    return float(days[indices[is_gap][0] if is_gap.any() else -1])


@dataclass(frozen=True)
class Table:
    """One entry per review in every array. Identifiers are uint64 hashes; 0 means missing.

    A model's *context* is the table of the reviews that it has seen, sorted by `key`. A subclass
    adds fields for the per-review state of one model.
    """

    key: np.ndarray  # The review's identity; see `identity.compute_keys`.
    duplicate_key: np.ndarray  # Shared by copies of one review, under any user or item.
    review_id: np.ndarray
    text_hash: np.ndarray  # `identity.compute_text_hashes`; 0 in a row from format 1.
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray  # float32; NaN where missing.
    time: np.ndarray  # Days since 1970; NaN where missing.
    length: np.ndarray  # int32, in words.
    y: np.ndarray  # NaN where unvoted.
    weight: np.ndarray  # float32; positive where voted, else 0.

    def __len__(self) -> int:
        return len(self.key)

    @cached_property
    def fold(self) -> np.ndarray:
        """Each review's cross-fitting fold. Copies share one, and every estimator agrees on it."""
        return (self.duplicate_key % np.uint64(FOLD_COUNT)).astype(np.uint8)

    @property
    def fold_mask(self) -> np.ndarray:
        """Each review's fold as a bit: the `excluded_folds` value that excludes its own votes."""
        return np.uint8(1) << self.fold

    @property
    def voted(self) -> np.ndarray:
        return self.weight > 0

    def get_snapshot_day(self, as_of: Any = None) -> float:
        """Return the day on which ages are computed: `as_of`, or else `find_latest_day`."""
        if as_of is not None:
            return convert_as_of(as_of)
        # A model from format 1 was fitted with its latest date, isolated or not.
        format_1_days = self.time[self.text_hash == 0]
        return float(np.fmax.reduce(format_1_days, initial=find_latest_day(self.time)))

    def compute_age(self, snapshot_day: float) -> np.ndarray:
        """Return each review's age in days: never negative, and NaN without a date."""
        return np.maximum(snapshot_day - self.time, 0)

    def get_columns(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: values[rows] for name, values in self.get_columns().items()})

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        if len(tables) == 1:
            return tables[0]
        names = [field.name for field in fields(cls)]
        return cls(**{name: np.concatenate([getattr(t, name) for t in tables]) for name in names})

    def get_context_order(self) -> np.ndarray:
        """Return one row index per distinct key, sorted by key.

        Of rows with the same key, the last with votes is selected, or else the last.
        """
        order = np.argsort(self.key)
        keys = self.key[order]
        is_last = np.append(keys[1:] != keys[:-1], True)[: len(self)]
        if not is_last.all():
            order = np.lexsort((self.voted, self.key))
        return order[is_last]

    def to_context(self) -> Self:
        """Return the distinct reviews, sorted by key."""
        return self.take(self.get_context_order())

    def upsert(self, new_rows: Self) -> Self:
        """Return this context with `new_rows` inserted. Each replaces the row with its key."""
        new_rows = new_rows.to_context()
        is_retained = find_indices(new_rows.key, self.key) < 0
        return self.concatenate([self.take(is_retained), new_rows]).to_context()

    def validate_state(self) -> None:
        check_sorted("key", check_array("key", self.key, np.uint64, (None,)))
        if not len(self):
            raise ValueError("the context must have at least one row")
        for name in ("duplicate_key", "review_id", "text_hash", "user", "item"):
            check_array(name, getattr(self, name), np.uint64, (len(self),))
        for name, dtype in (("rating", np.float32), ("time", np.float64), ("y", np.float64)):
            check_array(name, getattr(self, name), dtype, (len(self),), allow_nan=True)
        check_array("length", self.length, np.int32, (len(self),), low=0)
        check_array("weight", self.weight, np.float32, (len(self),), low=0)
        check_array("y of voted rows", self.y[self.voted], np.float64, (None,))
