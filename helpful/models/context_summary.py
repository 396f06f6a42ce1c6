"""Plain statistics of a model's context, which reasons quote. Unlike features, none is shrunk."""

import copy

import numpy as np

from helpful.corpus.ratings import find_rating_scale
from helpful.corpus.table import Table
from helpful.features.aggregates import GroupIndex, GroupMoments, compute_nanmean
from helpful.runtime.hashing import combine_hashes, find_indices

_LENGTH_BITS = 32


class ContextSummary:
    """Statistics of `context` by item, by user and overall. Counts are not on the log1p scale."""

    def __init__(self, context: Table, target: str) -> None:
        self._context = context
        y = np.expm1(context.y) if target == "count" else context.y
        self._items, self._users, self._copies = (
            GroupIndex(context, identifiers) for identifiers in _list_identifiers(context)
        )
        self._item_votes, self._user_votes, self._copy_votes = (
            GroupMoments(index, y) for index in (self._items, self._users, self._copies)
        )
        self._item_ratings = GroupMoments(self._items, context.rating)
        self._set_lengths(context.length)
        self._dates = np.unique(context.time)
        self._timeline = np.sort(self._encode_dates(self._items.codes, context.time))

        ratings, times = (values[~np.isnan(values)] for values in (context.rating, context.time))
        self.rating_scale = find_rating_scale(ratings)
        self.has_binary_ratings = tuple(np.unique(ratings)) == self.rating_scale
        self.mean_rating = float(compute_nanmean(ratings, np.nan))
        self.mean_y = float(compute_nanmean(y, np.nan))
        self.median_time = float(np.median(times)) if len(times) else np.nan
        self.mean_item_size = _compute_mean_size(self._items)
        self.mean_user_size = _compute_mean_size(self._users)
        self.length_sign = self._compute_length_sign()

    def with_lengths(self, rows: Table) -> ContextSummary:
        """Return the summary with the lengths of `rows`, which a context stores without padding."""
        indices = find_indices(self._context.key, rows.key)
        is_changed = (indices >= 0) & (self._context.length[indices] != rows.length)
        if not is_changed.any():
            return self
        summary, lengths = copy.copy(self), self._context.length.copy()
        lengths[indices[is_changed]] = rows.length[is_changed]
        summary._set_lengths(lengths)
        return summary

    def look_up(self, rows: Table) -> dict[str, np.ndarray]:
        """Return statistics of each row's item and user; NaN for a mean of no values.

        Votes exclude the row's own, and the user's statistics exclude the row's copies too.
        """
        indices = find_indices(self._context.key, rows.key)
        item, user, copies = (
            index.locate_rows(identifiers, indices)
            for index, identifiers in zip(
                (self._items, self._users, self._copies),
                _list_identifiers(rows),
                strict=True,
            )
        )
        item_voted, item_sum, _ = self._item_votes.sum_other_rows(item)
        user_voted, user_sum, _ = np.subtract(
            self._user_votes.sum_other_rows(user), self._copy_votes.sum_other_rows(copies)
        )
        first, own = (
            self._timeline.searchsorted(self._encode_dates(item.codes, time))
            for time in (np.full(len(rows), -np.inf), rows.time)
        )
        is_stored_earlier = item.is_member & (self._context.time[indices] < rows.time)
        return {
            "item_size": self._items.sizes[item.codes] - item.is_member + 1,
            "item_position": own - first - is_stored_earlier + 1,
            "item_rating": self._item_ratings.compute_statistics(item, rows.rating)[0],
            "item_length": self._item_lengths[item.codes],
            "item_voted_count": item_voted,
            "item_y": item_sum / np.where(item_voted, item_voted, np.nan),
            "user_size": self._users.sizes[user.codes] - self._copies.sizes[copies.codes] + 1,
            "user_voted_count": user_voted,
            "user_y": user_sum / np.where(user_voted, user_voted, np.nan),
        }

    def _encode_dates(self, codes: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Return integers that sort by item code and then by date, with missing dates last."""
        return codes.astype(np.int64) * (len(self._dates) + 1) + self._dates.searchsorted(time)

    def _set_lengths(self, lengths: np.ndarray) -> None:
        self.median_length = float(np.median(lengths))
        codes = self._items.codes
        keys = np.sort(codes.astype(np.int64) << _LENGTH_BITS | lengths)
        lengths, sizes = keys & ((1 << _LENGTH_BITS) - 1), np.bincount(codes)
        starts = np.cumsum(sizes) - sizes
        self._item_lengths = (lengths[starts + (sizes - 1) // 2] + lengths[starts + sizes // 2]) / 2

    def _compute_length_sign(self) -> int:
        """Return -1 if shorter reviews are significantly more helpful, and otherwise 1."""
        context = self._context
        log_length, y = np.log1p(context.length[context.voted]), context.y[context.voted]
        products = (log_length - compute_nanmean(log_length)) * (y - compute_nanmean(y))
        return -1 if products.sum() < -3 * np.sqrt(np.square(products).sum()) else 1


def _list_identifiers(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the item, the user, and a key that a user's copies of one review share."""
    copy_key = np.where(table.user != 0, combine_hashes(table.user, table.duplicate_key), 0)
    return table.item, table.user, copy_key


def _compute_mean_size(index: GroupIndex) -> float:
    return float(compute_nanmean(index.sizes[1:], np.nan))
