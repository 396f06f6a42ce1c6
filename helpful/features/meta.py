"""Aggregates of each review's user and item, and the columns of their side tables."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table
from helpful.features.aggregates import (
    FILL_SAMPLE_ROWS,
    INCLUDED_FOLDS,
    DistinctPairs,
    GroupIndex,
    GroupLookup,
    GroupMoments,
    compute_fold_means,
    compute_nanmean,
    compute_shrunk_mean,
    fill_missing,
    stack_columns,
)
from helpful.features.base import ReviewTransformer
from helpful.features.side_columns import SideColumns
from helpful.features.validation import check_fill_values, check_names, check_real
from helpful.persistence.validation import check_array, check_type
from helpful.runtime.hashing import find_indices, sample_by_hash

# The per-review values that are aggregated, and the input column that each requires.
MEASURES = {"length": "text", "age": "time", "stars": "rating"}
PRIOR_WEIGHT = 3.0  # In reviews: shrinks a group's mean `y` toward the global mean.


class MetaFeatures(ReviewTransformer):
    """Aggregates of the reviewer and the item, and their side tables (Kumar and Upadhyay, 5.1.3).

    For the reviewer (``user_``) and the item (``item_``) there are the number of ``reviews``, the
    mean and standard deviation (``spread``) of their ``length`` in words, ``age`` in days and
    ``stars``, and the distinct counts ``user_items``, ``user_categories`` and ``item_users``. These
    cover the reviews passed to ``fit`` or ``partial_fit`` and the review itself, so an anonymous
    reviewer has one review.

    The ``user__`` and ``item__`` columns of `read_reviews` follow: profile votes, check-ins and
    other numbers, and an indicator for each frequent category or other label. A missing number
    takes the mean over the users or items that have one, and ``user_private`` marks a reviewer
    without a profile. A feature is omitted if the table lacks its input column.

    Parameters
    ----------
    max_labels : int, default=20
        The number of item labels, and of user labels, that get an indicator. At most 2,000 do.
    use_y : bool, default=True
        If there is a ``y``, add ``user_helpfulness`` and ``item_helpfulness``: the shrunk mean
        ``y`` of their reviews, minus the global mean. ``fit_transform`` cross-fits them.
    as_of : date or str, optional
        The day on which ages are computed. By default, the latest date in the context.
    n_jobs : int, optional
        The number of threads for tokenising. By default, all cores.

    Examples
    --------
    >>> import pandas as pd
    >>> reviews = pd.DataFrame({"user": ["a", "a", "b"], "text": ["Fine", "Not so good", "Bad"]})
    >>> features = MetaFeatures().set_output(transform="pandas").fit_transform(reviews)
    >>> features[["user_reviews", "user_length_mean"]].to_numpy().tolist()
    [[2.0, 2.0], [2.0, 2.0], [1.0, 1.0]]
    """

    context_: Table
    side_: SideColumns
    input_columns_: list[str]  # The columns of the training table.
    mean_y_: np.ndarray | None  # Indexed by `excluded_folds`; None if no feature reads `y`.
    prior_weight_: float
    feature_names_: list[str]
    fill_values_: dict[str, float]  # The replacement for NaN in each feature that can be missing.

    def __init__(
        self,
        max_labels: int = 20,
        *,
        use_y: bool = True,
        as_of: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_labels = max_labels
        self.use_y = use_y
        self.as_of = as_of
        self.n_jobs = n_jobs

    def transform_corpus(self, corpus: Corpus, excluded_folds: np.ndarray | int) -> np.ndarray:
        columns = self.compute_columns(corpus, excluded_folds, self.feature_names_)
        return stack_columns(columns, self.feature_names_, len(corpus))

    def list_feature_names(self) -> list[str]:
        return self.feature_names_

    def compute_columns(
        self, corpus: Corpus, excluded_folds: np.ndarray | int, names: list[str]
    ) -> dict[str, np.ndarray]:
        """Return the features in `names`, without NaN. Unrequested aggregates are skipped."""
        requested, lookups = set(names), self._locate_rows(corpus.table)
        columns = self._compute_summaries(corpus.table, lookups, requested)
        if requested & {"user_items", "item_users"}:
            columns |= self._count_distinct_pairs(lookups["user"], lookups["item"])
        if "user_categories" in requested:
            columns["user_categories"] = self._count_user_categories(corpus, lookups["user"])
        for owner, lookup in lookups.items():
            if self.mean_y_ is not None and (name := f"{owner}_helpfulness") in requested:
                total, weight = self._group_indexes[owner].sum_votes(lookup.codes, excluded_folds)
                centred_total = total - weight * self.mean_y_[excluded_folds]
                columns[name] = compute_shrunk_mean(centred_total, weight, 0, self.prior_weight_)
        if requested - columns.keys():
            side_matrix = self.side_.build_matrix(corpus)
            user_numbers = side_matrix[:, : len(self.side_.users.numeric_columns)]
            columns["user_private"] = np.isnan(user_numbers).all(axis=1)
            columns |= zip(self.side_.names, side_matrix.T, strict=True)
        for name in requested & self.fill_values_.keys():
            columns[name] = fill_missing(columns[name], self.fill_values_[name])
        return {name: columns[name] for name in names}

    def compute_measures(self, rows: Table) -> dict[str, np.ndarray]:
        """Return each row's own float64 length, age and stars; NaN where missing."""
        return {
            "length": rows.length.astype(float),
            "age": rows.compute_age(self._snapshot_day),
            "stars": rows.rating.astype(float),
        }

    def list_measures(self) -> list[str]:
        """Return the measures whose input column the training table had."""
        return [name for name, column in MEASURES.items() if column in self.input_columns_]

    def validate_state(self) -> None:
        super().validate_state()
        check_type("context_", self.context_, Table)
        check_type("side_", self.side_, SideColumns)
        check_names("input_columns_", self.input_columns_)
        if self.mean_y_ is not None:
            check_array("mean_y_", self.mean_y_, np.float64, (len(INCLUDED_FOLDS),))
        check_real("prior_weight_", self.prior_weight_, min_val=0, include_boundaries="neither")
        self.context_.get_snapshot_day(self.as_of)
        available = set(self._list_available_features())
        check_names("feature_names_", self.feature_names_, available)
        check_fill_values(self.fill_values_, available)

    def _fit(self, corpus: Corpus) -> None:
        check_scalar(self.max_labels, "max_labels", Integral, min_val=0)
        context = self.context_ = corpus.table.to_context()
        self.side_ = SideColumns.fit(corpus, int(self.max_labels))
        self.input_columns_ = sorted(corpus.columns)
        self.mean_y_ = compute_fold_means(context) if self.use_y and context.voted.any() else None
        self.prior_weight_ = PRIOR_WEIGHT
        self.feature_names_ = self._list_available_features()
        sample = context.take(sample_by_hash(context.key, FILL_SAMPLE_ROWS))
        lookups = self._locate_rows(sample)
        summaries = self._compute_summaries(sample, lookups, set(self.feature_names_))
        self.fill_values_ = self.side_.compute_means() | {
            name: float(compute_nanmean(values)) for name, values in summaries.items()
        }

    def _update(self, corpus: Corpus) -> None:
        self.context_ = self.context_.upsert(corpus.table)
        self.side_ = self.side_.upsert(corpus)

    def _list_owners(self) -> list[str]:
        return [owner for owner in ("user", "item") if owner in self.input_columns_]

    def _list_available_features(self) -> list[str]:
        """Return the features that the fitted state can compute, in the default order."""
        owners, names = self._list_owners(), []
        for owner in owners:
            names.append(f"{owner}_reviews")
            for measure in self.list_measures():
                names += [f"{owner}_{measure}_mean", f"{owner}_{measure}_spread"]
        if owners == ["user", "item"]:
            names += ["user_items", "item_users"]
        if "user" in owners and len(self.side_.items.category_indices):
            names.append("user_categories")
        if self.mean_y_ is not None:
            names += [f"{owner}_helpfulness" for owner in owners]
        if self.side_.users.numeric_columns:
            names.append("user_private")
        return list(dict.fromkeys([*names, *self.side_.names]))

    def _locate_rows(self, rows: Table) -> dict[str, GroupLookup]:
        context_indices = find_indices(self.context_.key, rows.key)
        return {
            owner: index.locate_rows(getattr(rows, owner), context_indices)
            for owner, index in self._group_indexes.items()
        }

    def _compute_summaries(
        self, rows: Table, lookups: dict[str, GroupLookup], requested: set[str]
    ) -> dict[str, np.ndarray]:
        """Return review counts, means and standard deviations; NaN for a group without values."""
        measures, columns = self.compute_measures(rows), {}
        for owner, lookup in lookups.items():
            sizes = self._group_indexes[owner].sizes
            columns[f"{owner}_reviews"] = sizes[lookup.codes] + ~lookup.is_member
            for measure, moments in self._group_moments[owner].items():
                names = f"{owner}_{measure}_mean", f"{owner}_{measure}_spread"
                if requested.intersection(names):
                    statistics = moments.compute_statistics(lookup, measures[measure])
                    columns |= zip(names, statistics, strict=True)
        return columns

    def _count_distinct_pairs(self, user: GroupLookup, item: GroupLookup) -> dict[str, np.ndarray]:
        """Count each user's distinct items and each item's distinct users, with the row's own."""
        pairs, is_new = self._user_item_pairs, ~(user.is_member & item.is_member)
        is_new[is_new] = pairs.is_new(user.codes[is_new], item.codes[is_new])
        return {
            "user_items": pairs.count_pairs(user.codes, axis=0) + is_new,
            "item_users": pairs.count_pairs(item.codes, axis=1) + is_new,
        }

    def _count_user_categories(self, corpus: Corpus, user: GroupLookup) -> np.ndarray:
        """Count the distinct categories of each user's items, with those of the row's own item."""
        pairs, items = self._user_category_pairs, self.side_.items
        entries = items.build_label_matrix(corpus)[:, items.category_indices].tocoo()
        is_new = pairs.is_new(user.codes[entries.row], entries.col + 1)
        new_counts = np.bincount(entries.row[is_new], minlength=len(corpus))
        return pairs.count_pairs(user.codes, axis=0) + new_counts

    @cached_property
    def _snapshot_day(self) -> float:
        return self.context_.get_snapshot_day(self.as_of)

    @cached_property
    def _group_indexes(self) -> dict[str, GroupIndex]:
        context = self.context_
        return {
            owner: GroupIndex(context, getattr(context, owner)) for owner in self._list_owners()
        }

    @cached_property
    def _group_moments(self) -> dict[str, dict[str, GroupMoments]]:
        measures = self.compute_measures(self.context_)
        return {
            owner: {name: GroupMoments(index, measures[name]) for name in self.list_measures()}
            for owner, index in self._group_indexes.items()
        }

    @cached_property
    def _user_item_pairs(self) -> DistinctPairs:
        return DistinctPairs(self._group_indexes["user"].codes, self._group_indexes["item"].codes)

    @cached_property
    def _user_category_pairs(self) -> DistinctPairs:
        items = self.side_.items
        profile_indices = find_indices(items.keys, self.context_.item)
        entries = items.label_matrix[:, items.category_indices][profile_indices].tocoo()
        return DistinctPairs(self._group_indexes["user"].codes[entries.row], entries.col + 1)
