"""Features from a context: a review relative to the other reviews of its item and its author."""

from dataclasses import dataclass

import numpy as np

from helpful.corpus.ratings import (
    CRITICAL,
    POSITIVE,
    classify_ratings,
    find_rating_scale,
    scale_ratings,
)
from helpful.corpus.table import FOLD_COUNT, Table, fill_missing_dates
from helpful.features.aggregates import compute_fold_means, compute_nanmean, compute_shrunk_mean
from helpful.features.reasons import AGREEMENT, ITEM, RECORD, STRUCTURE, TIMING
from helpful.features.timeline import SUM_UNIT, SiteTimeline, Timeline
from helpful.persistence.validation import check_array, check_type
from helpful.runtime.groups import Columns
from helpful.runtime.hashing import find_indices

# Features that are independent of votes, and the explanation group of each.
CONTEXT_FEATURES = {
    "rating": AGREEMENT,
    "item_rating": ITEM,
    "item_rating_spread": ITEM,
    "item_reviews": ITEM,
    "rating_deviation": AGREEMENT,
    "rating_distance": AGREEMENT,
    "rating_score": AGREEMENT,
    "same_side_share": AGREEMENT,
    "rating_deviation_within_10": AGREEMENT,
    "rating_deviation_within_60": AGREEMENT,
    "item_rating_shift": TIMING,
    "length_against_item": STRUCTURE,
    "length_against_neighbours": STRUCTURE,
    "date": TIMING,
    "age": TIMING,
    "position": TIMING,
    "position_share": TIMING,
    "days_since_first": TIMING,
    "days_since_launch": TIMING,
    "days_since_previous": TIMING,
    "reviews_that_day": TIMING,
    "pace_within_10": TIMING,
    "pace_within_60": TIMING,
    "user_reviews": RECORD,
    "user_position": RECORD,
    "user_rating": RECORD,
    "user_length": RECORD,
}
# Features from the votes on other reviews. Helpfulness is a difference from the table's mean.
VOTE_FEATURES = {
    "user_helpfulness": RECORD,
    "user_votes": RECORD,
    "item_helpfulness": ITEM,
    "item_votes": ITEM,
    "helpfulness_within_10": TIMING,
    "votes_within_10": TIMING,
    "similar_helpfulness": AGREEMENT,
    "similar_votes": AGREEMENT,
    "similar_helpfulness_within_300": AGREEMENT,
    "similar_helpfulness_within_60": AGREEMENT,
    "similar_votes_within_60": AGREEMENT,
    "similar_helpfulness_within_10": AGREEMENT,
    "same_helpfulness": AGREEMENT,
    "same_helpfulness_within_300": AGREEMENT,
    "same_helpfulness_within_60": AGREEMENT,
    "opposite_helpfulness_within_300": AGREEMENT,
    "site_helpfulness_last_150": TIMING,
    "site_helpfulness_last_600": TIMING,
}
CHUNK_ROWS = 16_384  # Rows per lookup, so that the intermediate arrays stay in cache.
_PRIOR_WEIGHT = 5.0  # A mean of votes is shrunk toward a broader mean, with this many reviews.
_SITE_PRIOR_WEIGHT = 20.0
_SITE_WINDOWS = (150, 600)  # In voted reviews.
_ANY, _SIMILAR, _SAME, _OPPOSITE = range(4)
_WITHIN_10, _WITHIN_60, _WITHIN_300, _WHOLE_GROUP = range(4)


@dataclass(frozen=True)
class ContextStatistics:
    """Statistics of the fitted table. They stay fixed as the context grows."""

    lowest_rating: float
    highest_rating: float
    mean_rating: float  # Scaled to [0, 1].
    mean_log_length: float
    mean_weight: float
    mean_y: np.ndarray  # Indexed by `excluded_folds`.

    @classmethod
    def from_context(cls, context: Table) -> ContextStatistics:
        lowest, highest = find_rating_scale(context.rating)
        weights = context.weight[context.voted]
        return cls(
            lowest,
            highest,
            float(compute_nanmean(scale_ratings(context.rating, lowest, highest))),
            float(np.log1p(context.length).mean()),
            float(weights.mean(dtype=float)) if len(weights) else 1.0,
            compute_fold_means(context).astype(np.float32),
        )

    def scale_ratings(self, table: Table) -> np.ndarray:
        """Return the ratings of `table`, scaled to [0, 1]."""
        return scale_ratings(table.rating, self.lowest_rating, self.highest_rating)

    def validate_state(self) -> None:
        for name, value in vars(self).items():
            check_type(name, value, np.ndarray if name == "mean_y" else float)
        check_array("mean_y", self.mean_y, np.float32, (1 << FOLD_COUNT,))


class _GroupIndex:
    """The timeline of `groups`: a context's users or items. Every sum excludes the review itself.

    A query needs only the rows of its own group in `context`.
    """

    def __init__(self, context: Table, groups: np.ndarray, statistics: ContextStatistics) -> None:
        self.context, self.statistics = context, statistics
        self.timeline = Timeline(context, groups, statistics.scale_ratings(context))
        self._prefix_sums = self.timeline.compute_prefix_sums(*self._list_summed_columns())

    def _list_summed_columns(self) -> list[np.ndarray]:
        ratings = self.timeline.ratings
        return [~np.isnan(ratings), ratings, np.log1p(self.context.length, dtype=np.float32)]

    def _sum_other_reviews(
        self, first: np.ndarray, end: np.ndarray, indices: np.ndarray
    ) -> np.ndarray:
        """Return the count and sums in `[first, end)`, without context row `indices` (or -1)."""
        own = self.timeline.positions[indices]
        is_inside = (first <= own) & (own < end)
        own *= is_inside
        at_end, at_first, after_own, at_own = (
            self._prefix_sums.take(each, axis=0) for each in (end, first, own + is_inside, own)
        )
        total = (at_end - at_first - (after_own - at_own)) * SUM_UNIT
        return np.vstack([end - first - is_inside, total.T])

    def _sum_votes(
        self,
        groups: np.ndarray,
        rows: Table,
        excluded_folds: np.ndarray,
        horizon: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return sums of centred `y` and of weights, by kind of rating, window and review."""
        statistics, ranges = self.statistics, self.timeline.locate_reviews(groups, rows.time)
        ratings = statistics.scale_ratings(rows)
        sums = self.timeline.sum_nearby_votes(ranges, ratings, excluded_folds, horizon)
        total, weight = sums.transpose(2, 3, 1, 0) / np.float32(statistics.mean_weight)
        return total - weight * statistics.mean_y[excluded_folds], weight


class UserIndex(_GroupIndex):
    """Features from the other reviews of a review's user."""

    def __init__(self, context: Table, statistics: ContextStatistics) -> None:
        super().__init__(context, context.user, statistics)

    def compute_context_features(self, rows: Table) -> Columns:
        """Return the CONTEXT_FEATURES that depend on the user."""
        statistics, indices = self.statistics, find_indices(self.context.key, rows.key)
        start, position, stop = self.timeline.locate_reviews(rows.user, rows.time)
        count, rated_count, ratings, lengths = self._sum_other_reviews(start, stop, indices)
        return {
            "user_reviews": np.log1p(count),
            "user_position": np.log1p(position - start),
            "user_rating": compute_shrunk_mean(ratings, rated_count, statistics.mean_rating, 1),
            "user_length": compute_shrunk_mean(lengths, count, statistics.mean_log_length, 1),
        }

    def compute_vote_features(self, rows: Table, excluded_folds: np.ndarray) -> Columns:
        """Return the VOTE_FEATURES that depend on the user, without `excluded_folds`."""
        total, weight = self._sum_votes(rows.user, rows, excluded_folds, None)
        total, weight = total[_ANY, _WHOLE_GROUP], weight[_ANY, _WHOLE_GROUP]
        return {
            "user_helpfulness": compute_shrunk_mean(total, weight, 0, _PRIOR_WEIGHT / 2),
            "user_votes": np.log1p(weight),
        }


class ItemIndex(_GroupIndex):
    """Features from the other reviews of a review's item, and from the whole `site_timeline`."""

    def __init__(
        self, context: Table, statistics: ContextStatistics, site_timeline: SiteTimeline
    ) -> None:
        super().__init__(context, context.item, statistics)
        self._site_timeline = site_timeline

    def compute_context_features(self, rows: Table, snapshot_day: float) -> Columns:
        """Return the CONTEXT_FEATURES that do not depend on the user."""
        indices = find_indices(self.context.key, rows.key)
        statistics, items, time = self.statistics, self.timeline, rows.time
        rating, length = statistics.scale_ratings(rows), np.log1p(rows.length, dtype=np.float32)
        start, day_start, stop = ranges = items.locate_reviews(rows.item, time)

        def sum_others(first: np.ndarray, end: np.ndarray) -> np.ndarray:
            return self._sum_other_reviews(first, end, indices)

        def compare_length(total: np.ndarray, count: np.ndarray) -> np.ndarray:
            return length - compute_shrunk_mean(total, count, statistics.mean_log_length, 1)

        count, rated_count, ratings, lengths, squares, critical, positive = sum_others(start, stop)
        mean = compute_shrunk_mean(ratings, rated_count, statistics.mean_rating, 2)
        prior_square = statistics.mean_rating**2 + 0.05
        spread = np.sqrt(compute_shrunk_mean(squares, rated_count, prior_square, 2) - mean**2)
        sides = critical + 0.3, rated_count - critical - positive + 0.2, positive + 1.5
        same_side_share = np.choose(classify_ratings(rating), sides) / (rated_count + 2)
        day_stop = items.find_position(ranges, fill_missing_dates(time) + 1)
        position = (day_start + day_stop - (indices >= 0)).clip(2 * start) / 2 - start
        launch_days = time - items.get_time(start + (stop - start) // 20, ranges)
        features = {
            "date": time,
            "age": np.log1p(rows.compute_age(snapshot_day)),
            "rating": rating,
            "item_rating": mean,
            "item_rating_spread": spread,
            "item_reviews": np.log1p(count),
            "rating_deviation": rating - mean,
            "rating_distance": np.abs(rating - mean),
            "rating_score": (rating - mean) / (spread + 0.05),
            "same_side_share": np.where(np.isnan(rating), np.nan, same_side_share),
            "length_against_item": compare_length(lengths, count),
            "position": np.log1p(position),
            "position_share": (position + 0.5) / (count + 1),
            "days_since_first": _compute_log_days(items.get_time(start, ranges), time),
            "days_since_launch": np.sign(launch_days) * np.log1p(np.abs(launch_days)),
            "days_since_previous": _compute_log_days(items.get_time(day_start - 3, ranges), time),
            "reviews_that_day": np.log1p(sum_others(day_start, day_stop)[0]),
        }
        for window in (10, 60):
            first, end = np.maximum(day_start - window, start), np.minimum(day_stop + window, stop)
            count, rated_count, ratings, lengths, *_ = sum_others(first, end)
            local_mean = compute_shrunk_mean(ratings, rated_count, mean, 3)
            days = _compute_log_days(items.get_time(first, ranges), items.get_time(end - 1, ranges))
            features[f"rating_deviation_within_{window}"] = rating - local_mean
            features[f"pace_within_{window}"] = np.log1p(count) - days
        features["item_rating_shift"] = local_mean - mean
        features["length_against_neighbours"] = compare_length(lengths, count)
        return features

    def compute_vote_features(
        self, rows: Table, excluded_folds: np.ndarray, horizon: np.ndarray | None = None
    ) -> Columns:
        """Return the other VOTE_FEATURES, without `excluded_folds` or reviews from `horizon` on."""
        features = self._summarize_item_votes(rows, excluded_folds, horizon)
        return features | self._summarize_site_votes(rows, excluded_folds)

    def compute_residuals(self, rows: Table) -> np.ndarray:
        """Return the `y` of voted `rows` minus the mean of nearby reviews with a similar rating."""
        features = self._summarize_item_votes(rows, rows.fold_mask, None)
        expected = features["similar_helpfulness_within_60"]
        return (rows.y - self.statistics.mean_y[0] - expected).astype(np.float32)

    def _list_summed_columns(self) -> list[np.ndarray]:
        ratings, sides = self.timeline.ratings, classify_ratings(self.timeline.ratings)
        return [*super()._list_summed_columns(), ratings**2, sides == CRITICAL, sides == POSITIVE]

    def _summarize_item_votes(
        self, rows: Table, excluded_folds: np.ndarray, horizon: np.ndarray | None
    ) -> Columns:
        total, weight = self._sum_votes(rows.item, rows, excluded_folds, horizon)

        def compute_mean(kind: int, window: int, prior: np.ndarray | float) -> np.ndarray:
            sums = total[kind, window], weight[kind, window]
            return compute_shrunk_mean(*sums, prior, _PRIOR_WEIGHT)

        item = compute_mean(_ANY, _WHOLE_GROUP, 0)
        similar = compute_mean(_SIMILAR, _WHOLE_GROUP, item / 2)
        similar_300 = compute_mean(_SIMILAR, _WITHIN_300, similar)
        similar_60 = compute_mean(_SIMILAR, _WITHIN_60, similar_300)
        same = compute_mean(_SAME, _WHOLE_GROUP, similar)
        same_300 = compute_mean(_SAME, _WITHIN_300, similar_300 + same - similar)
        same_60 = compute_mean(_SAME, _WITHIN_60, same_300 + similar_60 - similar_300)
        return {
            "item_helpfulness": item,
            "item_votes": np.log1p(weight[_ANY, _WHOLE_GROUP]),
            "helpfulness_within_10": compute_mean(_ANY, _WITHIN_10, item),
            "votes_within_10": np.log1p(weight[_ANY, _WITHIN_10]),
            "similar_helpfulness": similar,
            "similar_votes": np.log1p(weight[_SIMILAR, _WHOLE_GROUP]),
            "similar_helpfulness_within_300": similar_300,
            "similar_helpfulness_within_60": similar_60,
            "similar_votes_within_60": np.log1p(weight[_SIMILAR, _WITHIN_60]),
            "similar_helpfulness_within_10": compute_mean(_SIMILAR, _WITHIN_10, similar_60),
            "same_helpfulness": same,
            "same_helpfulness_within_300": same_300,
            "same_helpfulness_within_60": same_60,
            "opposite_helpfulness_within_300": compute_mean(_OPPOSITE, _WITHIN_300, 0),
        }

    def _summarize_site_votes(self, rows: Table, excluded_folds: np.ndarray) -> Columns:
        features, statistics = {}, self.statistics
        windows = self._site_timeline.sum_earlier_votes(rows.time, excluded_folds, *_SITE_WINDOWS)
        for row_count, sums in zip(_SITE_WINDOWS, windows, strict=True):
            total, weight = sums / statistics.mean_weight
            centred = total - weight * statistics.mean_y[excluded_folds]
            mean = compute_shrunk_mean(centred, weight, 0, _SITE_PRIOR_WEIGHT)
            features[f"site_helpfulness_last_{row_count}"] = mean.astype(np.float32)
        return features


class ContextIndex:
    """Both indexes of a whole context."""

    def __init__(self, context: Table, statistics: ContextStatistics) -> None:
        self.items = ItemIndex(context, statistics, SiteTimeline(context))
        self.users = UserIndex(context, statistics)

    def compute_context_features(self, rows: Table, snapshot_day: float) -> Columns:
        """Return CONTEXT_FEATURES, with NaN where a rating or a date is missing."""
        features = self.items.compute_context_features(rows, snapshot_day)
        return features | self.users.compute_context_features(rows)

    def compute_vote_features(self, rows: Table, excluded_folds: np.ndarray) -> Columns:
        """Return VOTE_FEATURES without `excluded_folds`."""
        features = self.items.compute_vote_features(rows, excluded_folds)
        return features | self.users.compute_vote_features(rows, excluded_folds)


def _compute_log_days(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    return np.log1p(np.maximum(last - first, 0))
