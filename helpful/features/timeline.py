"""Each item's or user's reviews in date order, and sums of the votes around any position."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from helpful.corpus.table import FOLD_COUNT, Table, fill_missing_dates
from helpful.features import _timeline
from helpful.features.aggregates import INCLUDED_FOLDS, find_run_boundaries
from helpful.runtime.hashing import find_indices

_VOTE_RECORD = np.dtype(
    [("rank", "i4"), ("rating", "f4"), ("weight", "f4"), ("value", "f4"), ("fold", "u1")]
)
SITE_BLOCK_ROWS = 10
# Prefix sums are in fixed point, so a group's sums are exact and independent of the other groups.
SUM_UNIT = 2.0**-32
_MISSING_RATING = -9.0  # Similar only to another missing rating.


class TimelineRange(NamedTuple):
    """Timeline positions for each of some reviews. Without a group, all three are equal."""

    start: np.ndarray  # Of the group's first review.
    position: np.ndarray  # Of its first review that is not earlier.
    stop: np.ndarray  # One past its last review.


class Timeline:
    """A context's reviews sorted by group and date. Group 0 means missing, and is excluded.

    `ratings` are scaled to [0, 1].
    """

    def __init__(self, context: Table, groups: np.ndarray, ratings: np.ndarray) -> None:
        self.context, self.groups, self.ratings = context, groups, ratings
        order = np.flatnonzero(groups).astype(np.int32)
        order = order[np.argsort(context.time[order], kind="stable")]
        self.order = order[np.argsort(groups[order], kind="stable")]
        self.times = fill_missing_dates(context.time[self.order])
        sorted_groups = groups[self.order]
        self.boundaries = find_run_boundaries(sorted_groups)
        self.group_keys = sorted_groups[self.boundaries[:-1]]
        # Of each row of the context. The last entry serves the index -1.
        self.positions = np.full(len(context) + 1, -1, np.int32)
        self.positions[self.order] = np.arange(len(self.order))
        self._votes, self._voted_before = self._build_vote_records()

    def locate_reviews(self, groups: np.ndarray, time: np.ndarray) -> TimelineRange:
        group_index = find_indices(self.group_keys, groups)
        start, stop = self.boundaries[np.maximum(group_index, 0)], self.boundaries[group_index + 1]
        position = _timeline.search_ranges(self.times, start, stop, fill_missing_dates(time))
        return TimelineRange(start, position, stop)

    def find_position(self, ranges: TimelineRange, time: np.ndarray) -> np.ndarray:
        """Return the position of each group's first review that is not earlier than `time`."""
        return _timeline.search_ranges(self.times, ranges.start, ranges.stop, time)

    def get_time(self, positions: np.ndarray, ranges: TimelineRange) -> np.ndarray:
        """Return the date at each position, clipped to its group's range; NaN without a group."""
        if not len(self.order):
            return np.full(len(positions), np.nan)
        time = self.context.time[self.order[positions.clip(ranges.start, ranges.stop - 1)]]
        return np.where(ranges.stop > ranges.start, time, np.nan)

    def compute_prefix_sums(self, *columns: np.ndarray) -> np.ndarray:
        """Return the sum of each column before each position, in SUM_UNIT and skipping NaN."""
        sums = np.zeros((len(self.order) + 1, len(columns)), np.int64)
        for index, column in enumerate(columns):
            units = np.nan_to_num(column[self.order]) * np.float32(1 / SUM_UNIT)
            np.cumsum(units.astype(np.int64), out=sums[1:, index])
        return sums

    def sum_nearby_votes(
        self,
        ranges: TimelineRange,
        ratings: np.ndarray,
        excluded_folds: np.ndarray,
        horizon: np.ndarray | None,
    ) -> np.ndarray:
        """Sum the votes of the group's reviews within 10, 60, 300 and any number of positions.

        Votes of `excluded_folds`, and of reviews dated from `horizon` on, are skipped. The axes of
        the result are the review, those four windows, (weighted `y`, weight), and whether the
        other review's rating is anything, similar, equal or opposite.
        """
        stop = ranges.stop if horizon is None else self.find_position(ranges, horizon)
        bounds = [ranges.start, np.minimum(ranges.position, stop), stop]
        first, middle, end = self._voted_before[bounds].astype(int)
        ratings = np.nan_to_num(ratings, nan=_MISSING_RATING)
        ranks = ranges.position - ranges.start
        return _timeline.sum_nearby_votes(
            self._votes, first, middle, end, ranks, ratings, excluded_folds
        )

    def _build_vote_records(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the voted reviews in timeline order, and how many precede each position."""
        context, is_voted = self.context, self.context.voted[self.order]
        rows = self.order[is_voted]
        ranges = self.locate_reviews(self.groups[rows], context.time[rows])
        votes = np.empty(len(rows), _VOTE_RECORD)
        votes["rank"] = ranges.position - ranges.start
        votes["rating"] = np.nan_to_num(self.ratings[rows], nan=_MISSING_RATING)
        votes["weight"], votes["value"] = context.weight[rows], context.y[rows]
        votes["fold"] = context.fold[rows]
        return votes, np.cumsum(np.append(False, is_voted), dtype=np.int32)


class SiteTimeline:
    """Prefix sums of all votes in date order, by fold, for following a site's drift."""

    def __init__(self, context: Table) -> None:
        rows = np.flatnonzero(context.voted & ~np.isnan(context.time))
        rows = rows[np.argsort(context.time[rows], kind="stable")]
        rows = rows[: len(rows) - len(rows) % SITE_BLOCK_ROWS]
        self.block_ends = context.time[rows[SITE_BLOCK_ROWS - 1 :: SITE_BLOCK_ROWS]]
        cells = (np.arange(len(rows)) // SITE_BLOCK_ROWS + 1) * FOLD_COUNT + context.fold[rows]
        weight, size = context.weight[rows], (len(self.block_ends) + 1) * FOLD_COUNT
        sums = [np.bincount(cells, values, size) for values in (weight * context.y[rows], weight)]
        self.prefix_sums = np.reshape(sums, (2, -1, FOLD_COUNT)).cumsum(axis=1, dtype=float)

    def sum_earlier_votes(
        self, time: np.ndarray, excluded_folds: np.ndarray, *row_counts: int
    ) -> Iterator[np.ndarray]:
        """Yield the weighted `y` and weight of each of `row_counts` voted reviews before `time`."""
        stop, included_folds = self.block_ends.searchsorted(time), INCLUDED_FOLDS[excluded_folds]
        at_stop = self.prefix_sums.take(stop, axis=1)
        for row_count in row_counts:
            start = np.maximum(stop - row_count // SITE_BLOCK_ROWS, 0)
            sums = at_stop - self.prefix_sums.take(start, axis=1)
            yield np.einsum("sif,if->si", sums, included_folds)
