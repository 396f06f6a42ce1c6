"""The model of Mukherjee, Popat and Weikum as a scikit-learn regressor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from helpful.corpus.encoding import Corpus
from helpful.corpus.frames import get_extra_features
from helpful.corpus.table import FOLD_COUNT, Table
from helpful.features.consistency import MIN_USER_REVIEWS, ConsistencyIndex
from helpful.features.extra_columns import ExtraColumns
from helpful.features.reasons import EXTRA
from helpful.models.base import ReviewRegressor
from helpful.models.hmm_lda.contributions import (
    apply_regressions,
    build_unigram_terms,
    compute_group_contributions,
    compute_word_weights,
)
from helpful.models.hmm_lda.latent import LatentModel
from helpful.models.hmm_lda.levels import AnnotatedTable, LevelDecoder
from helpful.models.hmm_lda.observed import (
    FEATURE_GROUPS,
    compute_observed_features,
    select_baseline_names,
    select_feature_names,
)
from helpful.models.hmm_lda.regression import KERNELS, Basis, Inputs, Regression
from helpful.models.hmm_lda.training import PsiEstimator, fit_latent, validate_latent_sizes
from helpful.persistence.validation import check_array, check_equal, check_type
from helpful.runtime.hashing import draw_seed, sample_by_hash
from helpful.runtime.progress import report_progress
from helpful.runtime.threads import map_threads
from helpful.text import Terms, Tokens

_MAX_REGRESSION_ROWS = 200_000
# The `min_user_reviews` and `smoothing` of each variant's consistency features.
_CONSISTENCY_SETTINGS = {"improved": (1, 3.0), "paper": (MIN_USER_REVIEWS, 1.0)}


class HMMLDAHelpfulnessRegressor(TransformerMixin, ReviewRegressor):
    """Helpfulness from consistency, latent facets and the reviewer's latent level of expertise.

    This is the HMM-LDA model of Mukherjee, Popat and Weikum (2017). A user's level stays or rises
    by one from review to review, and each level has its own facet preferences and wording.

    Parameters
    ----------
    n_facets : int, default=50
    n_levels : int, default=5
        At most 500 facets, 20 levels, and 2,500 for their product.
    variant : {"improved", "paper"}, default="improved"
        "paper" follows equations 5.1 to 5.10. "improved" gives each review its own mixture of
        facets, keeps item-specific words out of them, orders the levels by votes, and reads six
        more observed features.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        The form of the regression. "poly" has degree 2.
    C : float, default=0.5
        The inverse strength of the regression's penalty, as in LIBLINEAR.
    max_iter : int, default=30
        The maximum number of iterations over levels, facets and regression.
    tol : float, default=3e-3
        Stop when the log-likelihood changes by less than this share, on average over five
        iterations. The paper variant is not stopped before 20.
    max_tokens : int, default=5_000_000
        Facets and levels are learned from a sample of users with about this many words. A review
        counts as at least 80.
    time_scale : float, optional
        As in `ConsistencyFeatures`.
    extra_features : list of str, optional
        Other columns of ``X`` to learn from: numbers, booleans, categories or dates.
    target : {"auto", "ratio", "count"}, default="auto"
        "auto" means a ratio if no `y` exceeds 1. Counts are fitted as ``log1p``.
    as_of : date, optional
        For counts, the day on which ages are taken; by default the latest date seen.
    n_jobs : int, optional
        Threads; all cores by default. The result does not depend on it.
    random_state : int, RandomState or None

    Attributes
    ----------
    latent_ : LatentModel
        The vocabulary, ``theta[level, facet]``, ``phi[level, word, facet]``, and each facet's
        ``coherence`` (NPMI).
    feature_names_ : list of str
        The observed features that the regression reads, besides the level-by-facet ones.
    log_likelihood_ : ndarray of shape (n_iter_,)
    n_iter_ : int
    oof_prediction_ : ndarray of shape (n_reviews,)
        Predictions for the fitted rows, made without their own votes.

    Examples
    --------
    >>> import helpful
    >>> reviews = helpful.datasets.make_reviews(500)
    >>> model = HMMLDAHelpfulnessRegressor(n_facets=6, n_levels=3, random_state=0)
    >>> model.fit(reviews, helpful.helpfulness(reviews)).transform(reviews).shape
    (500, 18)
    """

    def __init__(
        self,
        n_facets: int = 50,
        n_levels: int = 5,
        *,
        variant: str = "improved",
        kernel: str = "linear",
        C: float = 0.5,
        max_iter: int = 30,
        tol: float = 3e-3,
        max_tokens: int = 5_000_000,
        time_scale: float | None = None,
        extra_features: Sequence[str] | None = None,
        target: str = "auto",
        as_of: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_facets = n_facets
        self.n_levels = n_levels
        self.variant = variant
        self.kernel = kernel
        self.C = C
        self.max_iter = max_iter
        self.tol = tol
        self.max_tokens = max_tokens
        self.time_scale = time_scale
        self.extra_features = extra_features
        self.target = target
        self.as_of = as_of
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict_levels(self, X: Any) -> np.ndarray:
        """Return each review's level, from 0. Along a history in the context it never decreases."""
        rows = self._annotate(self.encode_fitted(X))
        return self._level_decoder.decode(rows).astype(np.intp)

    def transform(self, X: Any) -> Any:
        """Return each review's facet shares in the columns of its level, and zeros elsewhere."""
        return self._compute_latent_features(self.encode_fitted(X), 0)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return level-by-facet features in which no review has seen its own votes."""
        corpus = self.fit(X, y, sample_weight).encode_fitted(X)
        return self._compute_latent_features(corpus, corpus.table.fold_mask)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns."""
        check_is_fitted(self)
        indices = np.ndindex(self.latent_.theta.shape)
        return np.array([f"level{level}_facet{facet}" for level, facet in indices], object)

    def compute_contributions(self, corpus: Corpus, out_of_fold: bool) -> dict[str, np.ndarray]:
        groups = [FEATURE_GROUPS[name] for name in self.feature_names_]
        groups += [EXTRA] * len(self.extra_.names)
        inputs = self._compute_row_inputs(corpus, out_of_fold)
        return compute_group_contributions(corpus, inputs, self.latent_, self.regressions_, groups)

    def get_word_weights(self) -> tuple[Terms, np.ndarray]:
        regressions = [self.regressions_[FOLD_COUNT], *self.regressions_[:FOLD_COUNT]]
        weights = compute_word_weights(self.latent_, regressions)
        return build_unigram_terms(self.latent_.vocabulary), weights

    def validate_state(self) -> None:
        super().validate_state()
        check_type("latent_", self.latent_, LatentModel)
        check_type("extra_", self.extra_, ExtraColumns)
        self.latent_.validate_context(self.context_)
        check_equal("n_iter_", self.n_iter_, len(self.latent_.log_likelihoods))
        check_array("log_likelihood_", self.log_likelihood_, np.float64, (self.n_iter_,))
        for name in ("feature_names_", "regressions_"):
            check_type(name, getattr(self, name), list)
        if unknown := set(self.feature_names_) - set(FEATURE_GROUPS):
            raise ValueError(f"feature_names_ holds the unknown feature {min(unknown)!r}")
        check_scalar(self.min_user_reviews_, "min_user_reviews_", int, min_val=1)
        check_array("smoothing_", np.array(self.smoothing_), np.float64, (), low=0)
        check_array("time_scale_", np.array(self.time_scale_), np.float64, (), low=1e-300)
        check_equal("len(regressions_)", len(self.regressions_), FOLD_COUNT + 1)
        n_levels, n_facets = self.latent_.theta.shape
        for regressions, n_inputs in (
            (self.regressions_, len(self.feature_names_) + len(self.extra_.names) + n_facets),
            ([self.baseline_regression_], len(select_baseline_names(self.feature_names_))),
        ):
            for regression in regressions:
                check_type("each regression", regression, Regression)
                check_equal("a regression's level count", len(regression.weights), n_levels)
                check_equal("a regression's input count", len(regression.basis.centre), n_inputs)

    def _fit(self, corpus: Corpus) -> Corpus:
        self._validate_parameters()
        # The matrix products are small, and idle BLAS threads would compete with the sampler's.
        with threadpool_limits(1, "blas"):
            return self._fit_jointly(corpus)

    def _fit_jointly(self, corpus: Corpus) -> Corpus:
        """Fit all stages, and return `corpus` with its annotated table."""
        table, paper = corpus.table, self.variant == "paper"
        order = table.get_context_order()
        context = table.take(order)
        self.extra_ = ExtraColumns.fit(corpus, get_extra_features(self))
        self.feature_names_ = select_feature_names(paper, self.target_)
        self.min_user_reviews_, self.smoothing_ = _CONSISTENCY_SETTINGS[self.variant]
        self._snapshot_day = context.get_snapshot_day(self.as_of)
        self._consistency_index = ConsistencyIndex(context, self.min_user_reviews_, self.smoothing_)
        self.time_scale_ = self._consistency_index.get_time_scale(self.time_scale)

        indices = sample_by_hash(context.key, _MAX_REGRESSION_ROWS, mask=context.voted)
        rows = context.take(indices)
        self.baseline_regression_ = self._fit_regression(self._compute_baseline_inputs(rows), rows)
        residuals = self._compute_residuals(table)
        self.latent_ = fit_latent(
            corpus,
            residuals,
            n_facets=self.n_facets,
            n_levels=self.n_levels,
            max_iter=self.max_iter,
            max_tokens=self.max_tokens,
            tol=self.tol,
            seed=draw_seed(self.random_state),
            paper=paper,
            feedback=partial(self._build_psi_estimator, table),
        )
        self.log_likelihood_ = self.latent_.log_likelihoods
        self.n_iter_ = len(self.log_likelihood_)

        report_progress("Fitting the regression")
        annotated = self.latent_.annotate(corpus, residuals)
        # The consistency index and the annotated context share their arrays.
        self.context_: AnnotatedTable = replace(annotated.take(order), **context.get_columns())
        corpus = replace(corpus, table=annotated)
        is_training_row = np.zeros(len(corpus), bool)
        is_training_row[order[indices]] = True
        self.regressions_ = self._fit_fold_regressions(corpus.select(is_training_row))
        return corpus

    def _build_psi_estimator(self, table: Table, indices: np.ndarray) -> PsiEstimator:
        rows = table.take(indices)
        observed = self._compute_observed(self.feature_names_, rows, rows.fold_mask)

        def estimate_psi(shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
            regression = self._fit_regression(Inputs(observed, shares, levels), rows)
            return regression.get_psi(self.n_facets)

        return estimate_psi

    def _fit_fold_regressions(self, corpus: Corpus) -> list[Regression]:
        """Return one regression without each fold's votes, and then one with all votes."""
        table = self._annotate(corpus)
        shares = self._infer_shares(corpus, self._level_decoder.decode(table, table.fold_mask))
        order = table.get_context_order()
        table, shares = table.take(order), shares[order]

        def fit_fold(fold: int) -> Regression:
            # If one fold holds every vote, its regression has no other rows to train on.
            mask = (table.fold != fold) | (table.fold == fold).all()
            rows = table.take(mask)
            excluded_folds = rows.fold_mask | np.uint8((1 << fold) % (1 << FOLD_COUNT))
            observed = self._compute_observed(self.feature_names_, rows, excluded_folds)
            observed = self.extra_.append_features(observed, corpus, excluded_folds, order[mask])
            levels = self._level_decoder.decode(rows, excluded_folds)
            return self._fit_regression(Inputs(observed, shares[mask], levels), rows, self.kernel)

        return map_threads(fit_fold, range(FOLD_COUNT + 1), self.n_jobs)

    def _fit_regression(self, inputs: Inputs, rows: Table, kernel: str = "linear") -> Regression:
        basis, pooled = Basis.fit(inputs, kernel), self.variant != "paper"
        return Regression.fit(basis, inputs, rows.y, rows.weight, self.n_levels, self.C, pooled)

    def _update(self, corpus: Corpus) -> None:
        residuals = self._compute_residuals(corpus.table) if corpus.table.voted.any() else None
        table = self.latent_.annotate(corpus, residuals, self.context_)
        self.context_ = self.context_.upsert(table)

    def _predict(self, corpus: Corpus, out_of_fold: bool, age: float | None) -> np.ndarray:
        inputs = map(corpus.split, self._compute_row_inputs(corpus, out_of_fold, age))
        return corpus.map_rows(apply_regressions, *inputs, self.latent_, self.regressions_)

    def _annotate(self, corpus: Corpus) -> AnnotatedTable:
        """Return the annotated table. Within a fit, `corpus` already holds it."""
        if isinstance(corpus.table, AnnotatedTable):
            return corpus.table
        return self.latent_.annotate(corpus)

    def _compute_row_inputs(
        self, corpus: Corpus, out_of_fold: bool, age: float | None = None
    ) -> tuple[np.ndarray, ...]:
        """Return each review's observed features, its level, and its index in `regressions_`."""
        rows = self._annotate(corpus)
        excluded_folds = rows.fold_mask if out_of_fold else 0
        observed = self._compute_observed(self.feature_names_, rows, excluded_folds, age)
        return (
            self.extra_.append_features(observed, corpus, excluded_folds),
            self._level_decoder.decode(rows, excluded_folds),
            rows.fold if out_of_fold else np.full(len(rows), FOLD_COUNT, np.uint8),
        )

    def _compute_latent_features(
        self, corpus: Corpus, excluded_folds: np.ndarray | int
    ) -> np.ndarray:
        levels = self._level_decoder.decode(self._annotate(corpus), excluded_folds)
        features = np.zeros((len(corpus), *self.latent_.theta.shape), np.float32)
        features[np.arange(len(corpus)), levels] = self._infer_shares(corpus, levels)
        return features.reshape(len(corpus), self.latent_.theta.size)

    def _infer_shares(self, corpus: Corpus, levels: np.ndarray) -> np.ndarray:
        return corpus.map_rows(_infer_partition_shares, corpus.split(levels), self.latent_)

    def _compute_observed(
        self,
        names: list[str],
        rows: Table,
        excluded_folds: np.ndarray | int,
        age: float | None = None,
    ) -> np.ndarray:
        ages = rows.compute_age(self._snapshot_day) if age is None else np.full(len(rows), age)
        index, time_scale = self._consistency_index, self.time_scale_
        return compute_observed_features(index, names, rows, excluded_folds, time_scale, ages)

    def _compute_baseline_inputs(self, rows: Table) -> Inputs:
        """Return the inputs of `baseline_regression_`, which has no facets and one level."""
        names = select_baseline_names(self.feature_names_)
        observed = self._compute_observed(names, rows, rows.fold_mask)
        return Inputs(observed, np.empty((len(rows), 0)), np.zeros(len(rows), np.uint8))

    def _compute_residuals(self, table: Table) -> np.ndarray:
        """Return `y` minus the baseline's prediction; 0 where unvoted."""
        residuals, rows = np.zeros(len(table), np.float32), table.take(table.voted)
        expected = self.baseline_regression_.predict(self._compute_baseline_inputs(rows))
        residuals[table.voted] = rows.y - expected
        return residuals

    def _validate_parameters(self) -> None:
        for name, choices in (("variant", tuple(_CONSISTENCY_SETTINGS)), ("kernel", KERNELS)):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"`{name}` must be one of {choices}; got {value!r}")
        validate_latent_sizes(self.get_params())
        check_scalar(self.C, "C", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.tol, "tol", Real, min_val=0)
        for name in ("C", "tol"):  # `check_scalar` accepts NaN.
            check_array(name, np.array(getattr(self, name), float), np.float64, ())

    @cached_property
    def _consistency_index(self) -> ConsistencyIndex:
        return ConsistencyIndex(self.context_, self.min_user_reviews_, self.smoothing_)

    @cached_property
    def _level_decoder(self) -> LevelDecoder:
        return LevelDecoder(self.latent_.level_model, self.context_)

    @cached_property
    def _snapshot_day(self) -> float:
        return self.context_.get_snapshot_day(self.as_of)


def _infer_partition_shares(tokens: Tokens, levels: np.ndarray, latent: LatentModel) -> np.ndarray:
    return latent.infer_shares(tokens, levels)
