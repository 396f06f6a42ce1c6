"""Base classes of the estimators that take a frame of reviews."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from helpful.corpus.checks import check_columns, check_rating_scale, clear_implausible_dates
from helpful.corpus.encoding import Corpus, encode_reviews, encode_with_target
from helpful.corpus.frames import get_extra_features
from helpful.corpus.identity import merge_versions
from helpful.corpus.leakage import is_copy_of_target
from helpful.corpus.matching import ReviewMatcher
from helpful.corpus.removal import Removal
from helpful.corpus.table import Table
from helpful.corpus.updates import find_vote_only_rows, merge_votes, select_known_ids
from helpful.errors import InputError
from helpful.features.side_columns import SideColumns
from helpful.persistence.validation import check_type
from helpful.runtime.hashing import find_indices
from helpful.schema import FEATURE_PREFIX, SIDE_PREFIXES

_RATING_SAMPLE_ROWS = 5000


class ReviewEstimator(BaseEstimator):
    """An estimator whose `X` is a frame of reviews or a `Corpus`, and whose `y` may be NaN.

    A subclass implements `_fit` and, if it keeps the reviews in `context_`, `_update`. Both receive
    a corpus whose table holds the target. In `_update`, a known review has its stored key and fold,
    and every row has the votes that are to be stored. Cached properties are cleared after either.
    """

    # The columns that new reviews must have, if the fitted ones had them.
    input_roles: tuple[str, ...] = ("user", "item", "rating", "title", "time")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the reviews in `X`. A row whose `y` is NaN is context only."""
        self._fit_corpus(self._encode_with_target(X, y, sample_weight))
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add reviews, and any votes, to the context. A known review replaces itself.

        It keeps its votes if its `y` is NaN, unless its `sample_weight` is 0, which withdraws them.
        To change votes alone, `X` needs only ``review_id``, and ``item`` if items share ids.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        corpus = self._encode_with_target(X, y, sample_weight)
        if y is None or not hasattr(self, "context_"):
            check_columns(["text"], corpus.columns)
        self._update_corpus(self._to_fitted_scale(corpus))
        return self

    def remove_reviews(
        self,
        *,
        users: Iterable[Any] | None = None,
        items: Iterable[Any] | None = None,
        review_ids: Iterable[Any] | None = None,
    ) -> Self:
        """Delete reviews from the context, with their votes and their owners' profiles.

        What was learned from them, such as trees and the vocabulary, stays until the next fit.

        Parameters
        ----------
        users, items : list, optional
            Delete all the reviews of these users and items.
        review_ids : list, optional
            Delete these reviews. Where items share ids, give pairs of ``(item, review_id)``.
        """
        check_is_fitted(self)
        if (context := self._get_context()) is None:
            return self
        removal = Removal.from_ids(context, self._matcher, users, items, review_ids)
        for estimator in self._iter_estimators():
            for name, value in list(vars(estimator).items()):
                if isinstance(value, Table):
                    setattr(estimator, name, value.take(find_indices(removal.keys, value.key) < 0))
                elif isinstance(value, SideColumns):
                    setattr(estimator, name, value.remove(removal.users, removal.items))
            if len(removal.keys):
                estimator.__dict__.pop("oof_prediction_", None)  # One entry per fitted review.
            estimator._clear_caches()
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn."""
        if "as_of" in params:
            self._clear_caches()
        return super().set_params(**params)

    def encode_fitted(self, X: Any) -> Corpus:
        """Return `X` as a `Corpus` in which each known review has its stored key and fold.

        Raise `InputError` if `X` lacks a fitted column, or has another rating scale.
        """
        check_is_fitted(self)
        corpus = self._encode(X)
        self._check_corpus(corpus)
        return corpus if self._get_context() is None else self._matcher.recognise(corpus)

    def validate_state(self) -> None:
        """Raise `ValueError` if the attributes that were loaded from a file are inconsistent."""
        for attribute in ("columns_", "frame_columns_"):
            check_type(attribute, getattr(self, attribute), list)
            for name in getattr(self, attribute):
                check_type(f"each of {attribute}", name, str)

    def _fit(self, corpus: Corpus) -> Corpus | None:
        """Fit. A regressor may return `corpus` with state that its out-of-fold pass reuses."""
        raise NotImplementedError

    def _update(self, corpus: Corpus) -> None:
        """An estimator without a context has nothing to update."""

    def _to_fitted_scale(self, corpus: Corpus) -> Corpus:
        """Return `corpus` with `y` on the scale of `context_.y`."""
        return corpus

    def _annotate_votes(self, rows: Table) -> Table:
        """Return context `rows` whose votes changed, with any state that depends on the votes."""
        return rows

    def _fit_corpus(self, corpus: Corpus) -> Corpus:
        check_columns(["text"], corpus.columns)
        if not len(corpus):
            raise InputError("the table has no reviews")
        for name in get_extra_features(self):
            column = corpus.side[f"{FEATURE_PREFIX}{name}"]
            if name in corpus.schema.vote_features or is_copy_of_target(column, corpus.table.y):
                raise InputError(
                    f"the column {name!r} reveals a review's own votes, "
                    "so it cannot be in `extra_features`"
                )
        corpus = _prepare_training_corpus(corpus)
        self._clear_caches()
        self.__dict__.pop("columns_", None)
        annotated = self._fit(corpus)
        self.frame_columns_: list[str] = list(corpus.schema.input_columns)
        self.columns_: list[str] = list(corpus.columns)
        return corpus if annotated is None else annotated

    def _update_corpus(self, corpus: Corpus) -> None:
        is_vote_only = find_vote_only_rows(corpus, self.columns_) & hasattr(self, "context_")
        if not is_vote_only.all():
            self._add_reviews(corpus.select(~is_vote_only))
        if is_vote_only.any():
            self._replace_votes(corpus.select(is_vote_only))

    def _add_reviews(self, corpus: Corpus) -> None:
        self._check_corpus(corpus)
        if (context := self._get_context()) is not None:
            corpus = replace(corpus, table=merge_versions(corpus.table))
            corpus = merge_votes(self._matcher.recognise(corpus, is_update=True), context)
            time = clear_implausible_dates(corpus.table.time, context.time)
            corpus = replace(corpus, table=replace(corpus.table, time=time))
        self._update(corpus)
        self._clear_caches()

    def _replace_votes(self, corpus: Corpus) -> None:
        """Store the votes of rows that have only an id."""
        context = self._get_context()
        assert context is not None
        votes = merge_votes(select_known_ids(corpus, context, self._matcher), context).table
        for estimator in self._iter_estimators():
            if (table := vars(estimator).get("context_")) is not None and len(votes):
                rows = table.take(find_indices(table.key, votes.key))
                rows = estimator._annotate_votes(replace(rows, y=votes.y, weight=votes.weight))
                estimator.__dict__["context_"] = table.upsert(rows)
            estimator._clear_caches()

    def _check_corpus(self, corpus: Corpus) -> None:
        check_columns(self._required_columns, corpus.columns)
        if (context := self._get_context()) is not None:
            # The context is sorted by a hash, so its first rows are a random sample.
            check_rating_scale(context.rating[:_RATING_SAMPLE_ROWS], corpus.table.rating)

    def _get_context(self) -> Table | None:
        return getattr(self, "context_", None)

    def _iter_estimators(self) -> Iterator[ReviewEstimator]:
        """Yield this estimator and, recursively, those among its fitted attributes."""
        yield self
        for name, value in list(vars(self).items()):
            if name.endswith("_") and isinstance(value, ReviewEstimator):
                yield from value._iter_estimators()

    @cached_property
    def _matcher(self) -> ReviewMatcher:
        return ReviewMatcher(self.context_)  # type: ignore[attr-defined]

    @cached_property
    def _required_columns(self) -> list[str]:
        states = (value for each in self._iter_estimators() for value in vars(each).values())
        prefixes = SIDE_PREFIXES if any(isinstance(each, SideColumns) for each in states) else ()
        names = (n for n in self.columns_ if n in self.input_roles or n.startswith(prefixes))
        return ["text", *names]

    def _encode(self, X: Any) -> Corpus:
        return encode_reviews(X, getattr(self, "n_jobs", None), get_extra_features(self))

    def _encode_with_target(self, X: Any, y: Any, sample_weight: Any) -> Corpus:
        n_jobs = getattr(self, "n_jobs", None)
        return encode_with_target(X, y, sample_weight, n_jobs, get_extra_features(self))

    def _clear_caches(self) -> None:
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """All the columns of the frame that the estimator was fitted on."""
        return np.array(self.frame_columns_, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.frame_columns_)

    @property
    def n_reviews_(self) -> int:
        """The number of reviews in the context."""
        return len(self.context_)  # type: ignore[attr-defined]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "columns_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags


class ReviewTransformer(TransformerMixin, ReviewEstimator):
    """A transformer. A subclass also implements `transform_corpus` and `list_feature_names`."""

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return features in which no review has seen its own votes."""
        corpus = _prepare_training_corpus(self._encode_with_target(X, y, sample_weight))
        self.fit(corpus, corpus.table.y, corpus.table.weight)
        return self.transform_corpus(corpus, corpus.table.fold_mask)

    def transform(self, X: Any) -> Any:
        """Return the features of each review, computed from all of the context's votes."""
        return self.transform_corpus(self.encode_fitted(X), 0)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns."""
        check_is_fitted(self)
        return np.array(self.list_feature_names(), object)

    def transform_corpus(self, corpus: Corpus, excluded_folds: np.ndarray | int) -> Any:
        """Return features computed without the votes of `excluded_folds`, a bit mask per row."""
        raise NotImplementedError

    def list_feature_names(self) -> list[str]:
        """Return the names of the output columns."""
        raise NotImplementedError


def _prepare_training_corpus(corpus: Corpus) -> Corpus:
    """Give the versions of each review one key and fold, and clear implausible dates."""
    table = merge_versions(corpus.table)
    return replace(corpus, table=replace(table, time=clear_implausible_dates(table.time)))
