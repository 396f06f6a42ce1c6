"""The regressors' base class: ratio and count targets, unvoted rows, and out-of-fold scores."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.metrics import r2_score

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table
from helpful.errors import InputError
from helpful.features.aggregates import apply_by_group
from helpful.features.base import ReviewEstimator
from helpful.models.context_summary import ContextSummary
from helpful.models.explanation import build_explanation
from helpful.models.hmm_lda.levels import AnnotatedTable
from helpful.models.summary import FitSummary, compute_error
from helpful.models.words import FacetWords, WordEffects
from helpful.persistence.validation import check_array, check_type
from helpful.runtime.hashing import find_indices
from helpful.schema import MIN_VOTES, get_target_kind
from helpful.text import Terms


class ReviewRegressor(RegressorMixin, ReviewEstimator):
    """A model of helpfulness, with the parameters `target` and `as_of`.

    A subclass implements `_fit`, `_update`, `_predict` and `compute_contributions` on the fitted
    scale: the ratio, or `log1p` of the count. It keeps the reviews it has seen in `context_`.
    """

    target: str
    context_: Table
    requires_votes = True  # False for a model with a prior.
    cross_fit = True  # Whether `fit` ends with the out-of-fold pass.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the reviews in `X`. A row whose `y` is NaN is context only."""
        if y is None:
            raise InputError("fit needs a target, but y is None; try helpful.helpfulness(X)")
        if self.target not in ("auto", "ratio", "count"):
            raise ValueError(f"target must be 'auto', 'ratio' or 'count', not {self.target!r}")
        corpus = self._encode_with_target(X, y, sample_weight)
        voted_y = corpus.table.y[corpus.table.voted]
        if len(corpus) and not len(voted_y) and self.requires_votes:
            raise InputError(f"none of the {len(corpus):,} reviews has enough votes to learn from")
        inferred_target = get_target_kind(y) or ("ratio" if (voted_y <= 1).all() else "count")
        self.target_ = inferred_target if self.target == "auto" else self.target
        corpus, error = self._fit_corpus(self._to_fitted_scale(corpus)), None
        if self.cross_fit:
            self.oof_prediction_ = self._predict_recognised(corpus, None)
            error = compute_error(self.oof_prediction_, corpus.table, self.target_)
        elif hasattr(self, "oof_prediction_"):
            del self.oof_prediction_
        self.min_votes_ = MIN_VOTES  # `fit_votes` replaces it, and `update_votes` reads it.
        self.fit_summary_ = FitSummary.from_context(self.context_, self.target_, error)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each review's expected share of helpful votes, or their expected count.

        For reviews that the model was fitted on this is in-sample; see `predict_out_of_fold`.
        """
        return self._from_fitted_scale(self._predict(self.encode_fitted(X), False, None))

    def predict_out_of_fold(self, X: Any, age: float | None = None) -> np.ndarray:
        """Like `predict`, but no stage has seen a review's own votes.

        A review on which the model has no votes, directly or through a copy, is scored as by
        `predict`. With `age`, in days, every review is scored as if it were that old.
        """
        return self._predict_recognised(self.encode_fitted(X), age)

    def apply_out_of_fold(
        self, function: Callable[[Corpus, bool], np.ndarray], corpus: Corpus
    ) -> np.ndarray:
        """Return `function(reviews, out_of_fold)` by row; `out_of_fold` where there are votes."""
        has_votes = find_indices(self._voted_duplicate_keys, corpus.table.duplicate_key) >= 0
        return apply_by_group(
            has_votes, lambda flag, _: function(corpus.select(has_votes == flag), bool(flag))
        )

    def explain(self, X: Any, *, out_of_fold: bool = False) -> pd.DataFrame:
        """Return why each review gets its prediction, as a pandas frame with a row for each.

        Parameters
        ----------
        X : DataFrame
        out_of_fold : bool, default=False
            Explain `predict_out_of_fold`, and not `predict`.

        Returns
        -------
        DataFrame
            The numeric columns are ``baseline`` and what each group of features adds to it. They
            sum to the prediction or, for counts, to its ``log1p``. The columns of text are
            ``main_facets``, ``words_for`` and ``words_against``.
        """
        corpus = self.encode_fitted(X)
        frame = build_explanation(self, corpus, out_of_fold)
        return frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination over the rows whose `y` is known."""
        check_is_fitted(self)
        corpus = self._encode_with_target(X, y, sample_weight)
        voted = corpus.select(corpus.table.voted)
        return r2_score(voted.table.y, self.predict(voted), sample_weight=voted.table.weight)

    def validate_state(self) -> None:
        super().validate_state()
        if self.target_ not in ("ratio", "count"):
            raise ValueError(f"target_ must be 'ratio' or 'count'; got {self.target_!r}")
        check_type("context_", self.context_, Table)
        check_type("fit_summary_", self.fit_summary_, FitSummary)
        check_type("min_votes_", self.min_votes_, int)
        if hasattr(self, "oof_prediction_"):
            check_array("oof_prediction_", self.oof_prediction_, np.float64, (None,))

    def compute_contributions(self, corpus: Corpus, out_of_fold: bool) -> dict[str, np.ndarray]:
        """Return "baseline" and some of `reasons.REASONS`, which add up to `_predict`."""
        raise NotImplementedError

    def get_word_weights(self) -> tuple[Terms, np.ndarray] | None:
        """Return terms and their weights: from all votes, and then without each fold's."""
        return None

    def _predict(self, corpus: Corpus, out_of_fold: bool, age: float | None) -> np.ndarray:
        raise NotImplementedError

    def _compute_residuals(self, table: Table) -> np.ndarray:
        """Return `AnnotatedTable.residual`, in a model whose context has that type."""
        raise NotImplementedError

    def _predict_recognised(self, corpus: Corpus, age: float | None) -> np.ndarray:
        predict = partial(self._predict, age=age)
        return self._from_fitted_scale(self.apply_out_of_fold(predict, corpus))

    def _update_corpus(self, corpus: Corpus) -> None:
        previous, summary = self.context_, self.fit_summary_
        super()._update_corpus(corpus)
        is_unchanged = all(
            np.array_equal(getattr(previous, name), getattr(self.context_, name), equal_nan=True)
            for name in ("key", "y", "weight", "text_hash", "rating")
        )
        if not is_unchanged:
            self.fit_summary_ = replace(summary, update_count=summary.update_count + 1)

    def _annotate_votes(self, rows: Table) -> Table:
        if not isinstance(rows, AnnotatedTable):
            return rows
        stored = self.context_.take(find_indices(self.context_.key, rows.key))
        residuals = self._compute_residuals(rows) if rows.voted.any() else 0
        residuals = np.where(rows.y == stored.y, rows.residual, residuals)
        return replace(rows, residual=residuals.astype(np.float16))

    @cached_property
    def word_effects(self) -> WordEffects | None:
        weighted = self.get_word_weights()
        return weighted and WordEffects.from_weights(*weighted)

    @cached_property
    def _voted_duplicate_keys(self) -> np.ndarray:
        return np.sort(self.context_.duplicate_key[self.context_.voted])

    @cached_property
    def facet_words(self) -> FacetWords:
        return FacetWords.from_latent(self.latent_)  # type: ignore[attr-defined]

    @cached_property
    def context_summary(self) -> ContextSummary:
        return ContextSummary(self.context_, self.target_)

    def _to_fitted_scale(self, corpus: Corpus) -> Corpus:
        y = corpus.table.y
        if (y < 0).any():
            raise InputError(f"y must not be negative, but holds {np.nanmin(y):g}")
        if self.target_ == "count":
            return replace(corpus, table=replace(corpus.table, y=np.log1p(y)))
        if (y > 1).any():
            raise InputError(f"this model's target is a ratio, but y holds {np.nanmax(y):g}")
        return corpus

    def _from_fitted_scale(self, values: np.ndarray) -> np.ndarray:
        values = np.maximum(values, 0, dtype=float)
        return np.expm1(values) if self.target_ == "count" else np.minimum(values, 1)
