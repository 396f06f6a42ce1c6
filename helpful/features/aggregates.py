"""Aggregates of a context by user or by item, and the array functions that features share.

Identifiers are factorised once into integer codes, and each query row is looked up once. Code 0 is
the null group: a missing identifier, or one that the context lacks. Its aggregates are all zero.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from helpful.corpus.table import FOLD_COUNT, Table
from helpful.runtime.hashing import find_indices

# `INCLUDED_FOLDS[excluded_folds, fold]` is true if bit `fold` of `excluded_folds` is clear.
INCLUDED_FOLDS = (np.arange(1 << FOLD_COUNT)[:, None] >> np.arange(FOLD_COUNT) & 1) == 0
FILL_SAMPLE_ROWS = 20_000  # The maximum number of rows that fill values are estimated on.
_CODE_BITS = 32


class GroupLookup(NamedTuple):
    """The result of looking up query rows in a `GroupIndex`. Each array has an entry per row."""

    codes: np.ndarray  # The row's group code.
    context_indices: np.ndarray  # The row's index in the context, or -1.
    is_member: np.ndarray  # Whether the group's aggregates include the row's stored version.

    def restrict(self, mask: np.ndarray) -> GroupLookup:
        """Return a lookup in which the rows outside `mask` belong to the null group."""
        return GroupLookup(self.codes * mask, self.context_indices, self.is_member & mask)


class GroupIndex:
    """The rows of `context`, grouped by `identifiers`: its `user` or its `item` column."""

    def __init__(self, context: Table, identifiers: np.ndarray) -> None:
        self.context = context
        self.identifiers, codes = np.unique(
            np.append(np.uint64(0), identifiers), return_inverse=True
        )
        self.codes = codes[1:].astype(np.int32)

    def locate_rows(self, identifiers: np.ndarray, context_indices: np.ndarray) -> GroupLookup:
        """Look up rows with these `identifiers`, at `context_indices` in the context or at -1."""
        codes = self.codes[context_indices].astype(np.intp)
        is_stored = (context_indices >= 0) & (self.identifiers[codes] == identifiers)
        codes[~is_stored] = find_indices(self.identifiers, identifiers[~is_stored]).clip(0)
        return GroupLookup(codes, context_indices, is_stored & (codes != 0))

    def sum_values(self, values: np.ndarray) -> np.ndarray:
        """Return each group's float64 sum of `values`, which has an entry per context row."""
        sums = np.bincount(self.codes, values, len(self.identifiers))
        sums[0] = 0
        return sums

    def sum_votes(
        self, codes: np.ndarray, excluded_folds: np.ndarray | int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted sum of `y`, and the weight, of each group in `codes`."""
        return sum_included_folds(self._vote_sums, codes, excluded_folds)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each group's number of rows."""
        return self.sum_values(np.ones(len(self.codes)))

    @cached_property
    def first_times(self) -> np.ndarray:
        """Each group's earliest date; NaN if it has none."""
        first_times = np.full(len(self.identifiers), np.nan)
        np.fmin.at(first_times, self.codes, self.context.time)
        first_times[0] = np.nan
        return first_times

    @cached_property
    def _vote_sums(self) -> np.ndarray:
        sums = sum_votes_by_fold(self.context, self.codes, len(self.identifiers))
        sums[:, :, 0] = 0
        return sums


class GroupMoments:
    """Each group's count, sum and sum of squares of `values`, one per context row, skipping NaN."""

    def __init__(self, index: GroupIndex, values: np.ndarray) -> None:
        self._values = values
        self._sums = [index.sum_values(term) for term in _compute_moment_terms(values)]

    def sum_other_rows(self, lookup: GroupLookup) -> list[np.ndarray]:
        """Return the count, sum and sum of squares of each row's group, without the row itself."""
        stored = np.where(lookup.is_member, self._values[lookup.context_indices], np.nan)
        terms = _compute_moment_terms(stored)
        return [sums[lookup.codes] - term for sums, term in zip(self._sums, terms, strict=True)]

    def compute_statistics(
        self, lookup: GroupLookup, own_values: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of each row's group; NaN if it has no values.

        They cover the group's other rows and, if `own_values` is given, the row's value in it.
        """
        sums = self.sum_other_rows(lookup)
        if own_values is not None:
            sums = list(map(np.add, sums, _compute_moment_terms(own_values), strict=True))
        count, total, squares = sums
        count[count == 0] = np.nan
        mean = total / count
        return mean, np.sqrt(np.maximum(squares / count - mean**2, 0))


class DistinctPairs:
    """The distinct pairs in two arrays of codes. A pair with a code of 0 is skipped."""

    def __init__(self, left_codes: np.ndarray, right_codes: np.ndarray) -> None:
        is_complete = (left_codes != 0) & (right_codes != 0)
        pairs = np.sort(_pack_pairs(left_codes, right_codes)[is_complete])
        self._pairs = pairs[find_run_boundaries(pairs)[:-1]]
        self._counts = [
            np.append(np.bincount(codes), 0) for codes in np.divmod(self._pairs, 1 << _CODE_BITS)
        ]

    def count_pairs(self, codes: np.ndarray, axis: int) -> np.ndarray:
        """Return how many pairs have each of `codes` on the left (`axis=0`) or right (`axis=1`)."""
        return self._counts[axis].take(codes, mode="clip")

    def is_new(self, left_codes: np.ndarray, right_codes: np.ndarray) -> np.ndarray:
        """Return whether each pair of codes is absent from the stored pairs."""
        return find_indices(self._pairs, _pack_pairs(left_codes, right_codes)) < 0


def sum_fold_votes(context: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted sum of `y` and the total weight, each indexed by `excluded_folds`."""
    sums = sum_votes_by_fold(context, np.zeros(len(context), np.int8), 1)[:, :, 0]
    total, weight = (sums.T[:, None] * INCLUDED_FOLDS).sum(axis=2)
    return total, weight


def compute_fold_means(context: Table) -> np.ndarray:
    """Return the weighted mean `y`, float64 and indexed by `excluded_folds`; 0 without votes."""
    total, weight = sum_fold_votes(context)
    return total / np.where(weight > 0, weight, 1)


def compute_nanmean(values: np.ndarray, default: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the mean along the first axis, skipping NaN; `default` where all values are NaN."""
    count = (~np.isnan(values)).sum(axis=0)
    return np.where(count > 0, np.nansum(values, 0, float) / np.maximum(count, 1), default)


def compute_shrunk_mean(
    total: np.ndarray, weight: np.ndarray, prior: np.ndarray | float, prior_weight: float
) -> np.ndarray:
    """Return `total / weight` after adding `prior_weight` pseudo-observations of `prior`."""
    return (total + prior_weight * prior) / (weight + prior_weight)


def fill_missing(values: np.ndarray, fill_value: np.ndarray | float) -> np.ndarray:
    """Return `values` with NaN replaced by `fill_value`."""
    return np.where(np.isnan(values), fill_value, values)


def stack_columns(
    columns: Mapping[str, np.ndarray], names: list[str], row_count: int, dtype: type = np.float32
) -> np.ndarray:
    """Return the `columns` in `names` as a matrix of shape `(row_count, len(names))`."""
    return np.array([columns[name] for name in names], dtype).reshape(len(names), row_count).T


def find_run_boundaries(*columns: np.ndarray) -> np.ndarray:
    """Return the start index of each run of equal rows, followed by the row count."""
    is_boundary = np.zeros(len(columns[0]) + 1, bool)
    is_boundary[[0, -1]] = True
    for column in columns:
        is_boundary[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(is_boundary)


def apply_by_group(
    groups: np.ndarray, function: Callable[[int, np.ndarray], np.ndarray], chunk_rows: int = 1 << 62
) -> np.ndarray:
    """Call `function(group, indices)` on chunks of each group; return the results in row order."""
    results, group_indices = [], []
    for group in np.unique(groups).tolist() or [0]:  # One call on empty input gives the shape.
        indices = np.flatnonzero(groups == group)
        chunks = np.split(indices, range(chunk_rows, len(indices), chunk_rows))
        results += [function(group, chunk) for chunk in chunks]
        group_indices.append(indices)
    return np.concatenate(results)[np.argsort(np.concatenate(group_indices))]


def sum_votes_by_fold(context: Table, codes: np.ndarray, group_count: int) -> np.ndarray:
    """Return the sums of `weight * y` and `weight`, of shape `(FOLD_COUNT, 2, group_count)`."""
    voted_indices = np.flatnonzero(context.voted)
    weight = context.weight[voted_indices].astype(float)
    bins = context.fold[voted_indices].astype(np.intp) * group_count + codes[voted_indices]
    sums = [
        np.bincount(bins, values, FOLD_COUNT * group_count).reshape(FOLD_COUNT, group_count)
        for values in (weight * context.y[voted_indices], weight)
    ]
    return np.stack(sums, axis=1, dtype=float)


def sum_included_folds(
    vote_sums: np.ndarray, codes: np.ndarray, excluded_folds: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two sums of `sum_votes_by_fold` for each of `codes`, without `excluded_folds`."""
    total, weight = sums = np.zeros((2, len(codes)))
    for fold, fold_sums in enumerate(vote_sums):
        sums += fold_sums.take(codes, axis=1) * INCLUDED_FOLDS[:, fold].take(excluded_folds)
    return total, weight


def _compute_moment_terms(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each value's term in a count, a sum and a sum of squares; NaN contributes 0."""
    is_present = ~np.isnan(values)
    values = np.where(is_present, values, np.float64(0))
    return is_present, values, values**2


def _pack_pairs(left_codes: np.ndarray, right_codes: np.ndarray) -> np.ndarray:
    return left_codes.astype(np.int64) << _CODE_BITS | right_codes
