"""Reputation, rating deviations and timeliness: section 4 of Mukherjee, Popat and Weikum."""

from functools import cached_property

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table
from helpful.features.aggregates import (
    FILL_SAMPLE_ROWS,
    GroupIndex,
    GroupLookup,
    GroupMoments,
    compute_fold_means,
    compute_nanmean,
    compute_shrunk_mean,
    fill_missing,
    stack_columns,
    sum_fold_votes,
)
from helpful.features.base import ReviewTransformer
from helpful.features.validation import check_fill_values, check_names, check_real
from helpful.persistence.validation import check_type
from helpful.runtime.hashing import find_indices, sample_by_hash

# The input columns that each feature requires. `fit` omits a feature if one of them is absent.
REQUIRED_COLUMNS = {
    "user_reputation": {"user"},
    "item_prominence": {"item"},
    "user_rating_deviation": {"user", "rating"},
    "item_rating_deviation": {"item", "rating"},
    "global_rating_deviation": {"rating"},
    "timeliness": {"item", "time"},
}
MIN_USER_REVIEWS = 10
_MIN_SMOOTHING = 1e-9  # Makes the mean of an empty group equal to its prior.


class ConsistencyFeatures(ReviewTransformer):
    """The six consistency features of Mukherjee, Popat and Weikum (2017).

    They are the mean helpfulness of the user's reviews and of the item's; the absolute deviation
    of the rating from the mean of the user's other ratings, the item's other ratings and all
    ratings; and ``exp(-(t - t0) / time_scale)``, where ``t0`` is the date of the item's first
    review. `fit_transform` cross-fits the first two. Where a rating or date is missing, a feature
    takes its training mean.

    Parameters
    ----------
    time_scale : float, optional
        In days. By default, the median time from an item's first review to a later one.
    min_user_reviews : int, default=10
        Users with fewer reviews, and anonymous users, take the means of one background user.
    smoothing : float, default=1.0
        The weight, in reviews, that shrinks a mean toward the background user's or the global one.
    n_jobs : int, optional
        The number of threads for tokenising. By default, all cores.

    Attributes
    ----------
    time_scale_ : float
        The time scale in use, in days.

    Examples
    --------
    >>> import helpful
    >>> reviews = helpful.datasets.make_reviews(200)
    >>> ConsistencyFeatures().fit_transform(reviews, helpful.helpfulness(reviews)).shape
    (200, 6)
    """

    input_roles = ("user", "item", "rating", "time")

    def __init__(
        self,
        *,
        time_scale: float | None = None,
        min_user_reviews: int = MIN_USER_REVIEWS,
        smoothing: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.time_scale = time_scale
        self.min_user_reviews = min_user_reviews
        self.smoothing = smoothing
        self.n_jobs = n_jobs

    def transform_corpus(self, corpus: Corpus, excluded_folds: np.ndarray | int) -> np.ndarray:
        columns = self._compute_columns(corpus.table, excluded_folds)
        for name, fill_value in self.fill_values_.items():
            columns[name] = fill_missing(columns[name], fill_value)
        return stack_columns(columns, self.feature_names_, len(corpus), float)

    def list_feature_names(self) -> list[str]:
        return self.feature_names_

    def validate_state(self) -> None:
        super().validate_state()
        self._check_parameters()
        check_type("context_", self.context_, Table)
        check_real("time_scale_", self.time_scale_, min_val=0, include_boundaries="neither")
        check_names("feature_names_", self.feature_names_, REQUIRED_COLUMNS)
        check_fill_values(self.fill_values_, REQUIRED_COLUMNS)
        check_names("feature_names_", self.feature_names_, self.fill_values_)

    def _check_parameters(self) -> None:
        check_real("min_user_reviews", self.min_user_reviews, min_val=0)
        check_real(
            "smoothing", self.smoothing, min_val=0, max_val=np.inf, include_boundaries="left"
        )

    def _fit(self, corpus: Corpus) -> None:
        self._check_parameters()
        self.context_ = corpus.table.to_context()
        self.time_scale_ = self._index.get_time_scale(self.time_scale)
        self.feature_names_ = [
            name for name, required in REQUIRED_COLUMNS.items() if required <= set(corpus.columns)
        ]
        sample = self.context_.take(sample_by_hash(self.context_.key, FILL_SAMPLE_ROWS))
        columns = self._compute_columns(sample, 0)
        self.fill_values_ = {
            name: float(compute_nanmean(columns[name])) for name in self.feature_names_
        }

    def _update(self, corpus: Corpus) -> None:
        self.context_ = self.context_.upsert(corpus.table)

    def _compute_columns(
        self, rows: Table, excluded_folds: np.ndarray | int
    ) -> dict[str, np.ndarray]:
        lookups = self._index.locate_rows(rows)
        columns = self._index.compute_signed_columns(
            rows, lookups, excluded_folds, self.time_scale_
        )
        return {
            name: np.abs(values) if name.endswith("_deviation") else values
            for name, values in columns.items()
        }

    @cached_property
    def _index(self) -> ConsistencyIndex:
        return ConsistencyIndex(self.context_, self.min_user_reviews, self.smoothing)


class ConsistencyIndex:
    """The user and item aggregates of a context that the consistency features are computed from."""

    def __init__(self, context: Table, min_user_reviews: int, smoothing: float) -> None:
        self._keys = context.key
        self._min_user_reviews = min_user_reviews
        self._smoothing = max(smoothing, _MIN_SMOOTHING)
        self.users = GroupIndex(context, context.user)
        self.items = GroupIndex(context, context.item)
        self.user_ratings = GroupMoments(self.users, context.rating)
        self.item_ratings = GroupMoments(self.items, context.rating)

        self._mean_rating = compute_nanmean(context.rating)
        self._mean_y = compute_fold_means(context)
        is_background = self.users.sizes[self.users.codes] < max(min_user_reviews, 1)
        self._background_rating = compute_nanmean(context.rating[is_background], self._mean_rating)
        background_votes = sum_fold_votes(context.take(is_background & context.voted))
        self._background_y = compute_shrunk_mean(*background_votes, self._mean_y, self._smoothing)

        delays = context.time - self.items.first_times[self.items.codes]
        self._median_delay = float(np.median(delays[delays > 0])) if (delays > 0).any() else 1.0

    def get_time_scale(self, time_scale: float | None) -> float:
        """Return `time_scale`, checked; if None, the median days since an item's first review."""
        if time_scale is None:
            return self._median_delay
        check_real("time_scale", time_scale, min_val=0, include_boundaries="neither")
        return float(time_scale)

    def locate_rows(self, rows: Table) -> tuple[GroupLookup, GroupLookup]:
        """Return the lookups of `rows` in `users` and in `items`."""
        context_indices = find_indices(self._keys, rows.key)
        return (
            self.users.locate_rows(rows.user, context_indices),
            self.items.locate_rows(rows.item, context_indices),
        )

    def compute_signed_columns(
        self,
        rows: Table,
        lookups: tuple[GroupLookup, GroupLookup],
        excluded_folds: np.ndarray | int,
        time_scale: float,
    ) -> dict[str, np.ndarray]:
        """Return the six features by name, given the `lookups` from `locate_rows`.

        A rating below the mean has a negative deviation. A missing rating or date gives NaN.
        """
        user, item = lookups
        review_count = self.users.sizes[user.codes] + (user.context_indices < 0)
        user = user.restrict(review_count >= self._min_user_reviews)
        user_rating = self._compute_mean_rating(self.user_ratings, user, self._background_rating)
        item_rating = self._compute_mean_rating(self.item_ratings, item, self._mean_rating)
        timeliness = np.exp(-self.compute_delays(rows, item) / time_scale)
        return {
            "user_reputation": compute_shrunk_mean(
                *self.users.sum_votes(user.codes, excluded_folds),
                self._background_y[excluded_folds],
                self._smoothing,
            ),
            "item_prominence": compute_shrunk_mean(
                *self.items.sum_votes(item.codes, excluded_folds),
                self._mean_y[excluded_folds],
                self._smoothing,
            ),
            "user_rating_deviation": rows.rating - user_rating,
            "item_rating_deviation": rows.rating - item_rating,
            "global_rating_deviation": rows.rating - self._mean_rating,
            "timeliness": np.where(rows.item != 0, timeliness, np.nan),
        }

    def compute_delays(self, rows: Table, item: GroupLookup) -> np.ndarray:
        """Return the days since each row's item was first reviewed; NaN without a date."""
        return rows.time - np.fmin(self.items.first_times[item.codes], rows.time)

    def _compute_mean_rating(
        self, ratings: GroupMoments, lookup: GroupLookup, prior: np.ndarray
    ) -> np.ndarray:
        count, total, _ = ratings.sum_other_rows(lookup)
        return compute_shrunk_mean(total, count, prior, self._smoothing)
