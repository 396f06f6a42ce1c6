"""The default model's context features, as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.corpus.frames import get_extra_features
from helpful.corpus.table import Table
from helpful.features.aggregates import (
    FILL_SAMPLE_ROWS,
    compute_nanmean,
    fill_missing,
    stack_columns,
)
from helpful.features.base import ReviewTransformer
from helpful.features.context import (
    CHUNK_ROWS,
    CONTEXT_FEATURES,
    VOTE_FEATURES,
    ContextIndex,
    ContextStatistics,
)
from helpful.features.extra_columns import ExtraColumns
from helpful.features.validation import check_names
from helpful.persistence.validation import check_array, check_type
from helpful.runtime.threads import map_threads


class ContextFeatures(ReviewTransformer):
    """Each review relative to the other reviews of its item and its author, and their votes.

    These are the default model's strongest features: the rating and length against the item's, the
    position in the item's timeline, the author's history, and the mean ``y`` of nearby reviews
    with a similar, equal or opposite rating. ``fit_transform`` cross-fits those that read ``y``,
    and without a ``y`` they are omitted. A missing value takes the training mean.

    Parameters
    ----------
    extra_features : list of str, optional
        Other columns of ``X`` to append: numbers, booleans, categories or dates.
    as_of : date or str, optional
        The day on which ages are computed. By default, the latest date in the context.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Attributes
    ----------
    is_count_ : bool
        Whether ``y`` exceeded 1. Counts are averaged as ``log1p``, and get ``age`` for ``date``.

    Examples
    --------
    >>> import helpful
    >>> reviews = helpful.datasets.make_reviews(200)
    >>> features = ContextFeatures().set_output(transform="pandas")
    >>> "similar_helpfulness" in features.fit_transform(reviews, helpful.helpfulness(reviews))
    True
    """

    input_roles = ("user", "item", "rating", "time")

    def __init__(
        self,
        *,
        extra_features: Sequence[str] | None = None,
        as_of: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.extra_features = extra_features
        self.as_of = as_of
        self.n_jobs = n_jobs

    def transform_corpus(self, corpus: Corpus, excluded_folds: np.ndarray | int) -> np.ndarray:
        matrix = fill_missing(self._build_matrix(corpus.table, excluded_folds), self.fill_values_)
        return self.extra_.append_features(matrix, corpus, excluded_folds)

    def list_feature_names(self) -> list[str]:
        return [*self.feature_names_, *self.extra_.names]

    def validate_state(self) -> None:
        super().validate_state()
        check_type("is_count_", self.is_count_, bool)
        check_type("context_", self.context_, Table)
        check_type("statistics_", self.statistics_, ContextStatistics)
        check_type("extra_", self.extra_, ExtraColumns)
        check_names("feature_names_", self.feature_names_, CONTEXT_FEATURES | VOTE_FEATURES)
        check_array("fill_values_", self.fill_values_, np.float32, (len(self.feature_names_),))
        self.context_.get_snapshot_day(self.as_of)

    def _fit(self, corpus: Corpus) -> None:
        y = corpus.table.y
        self.is_count_ = bool((y > 1).any() and not (y < 0).any())
        corpus = self._to_fitted_scale(corpus)
        context = self.context_ = corpus.table.to_context()
        self.statistics_ = ContextStatistics.from_context(context)
        self.extra_ = ExtraColumns.fit(corpus, get_extra_features(self))
        names = CONTEXT_FEATURES | (VOTE_FEATURES if context.voted.any() else {})
        unused_name = "date" if self.is_count_ else "age"
        self.feature_names_ = [name for name in names if name != unused_name]
        # The context is sorted by hash, so its first rows are a random sample.
        sample = self._build_matrix(context.take(slice(FILL_SAMPLE_ROWS)), 0)
        self.fill_values_ = compute_nanmean(sample).astype(np.float32)

    def _update(self, corpus: Corpus) -> None:
        self.context_ = self.context_.upsert(corpus.table)

    def _to_fitted_scale(self, corpus: Corpus) -> Corpus:
        if not self.is_count_:
            return corpus
        return replace(corpus, table=replace(corpus.table, y=np.log1p(corpus.table.y)))

    def _build_matrix(self, table: Table, excluded_folds: np.ndarray | int) -> np.ndarray:
        """Return `feature_names_`, with NaN where a rating or a date is missing."""
        index, snapshot_day = self._context_index, self._snapshot_day
        fold_masks = np.full(len(table), excluded_folds, np.uint8)

        def build_chunk(start: int) -> np.ndarray:
            rows = table.take(chunk := slice(start, start + CHUNK_ROWS))
            columns = index.compute_context_features(rows, snapshot_day)
            columns |= index.compute_vote_features(rows, fold_masks[chunk])
            return stack_columns(columns, self.feature_names_, len(rows))

        starts = range(0, len(table) or 1, CHUNK_ROWS)
        return np.concatenate(map_threads(build_chunk, starts, self.n_jobs))

    @cached_property
    def _context_index(self) -> ContextIndex:
        return ContextIndex(self.context_, self.statistics_)

    @cached_property
    def _snapshot_day(self) -> float:
        return self.context_.get_snapshot_day(self.as_of)
