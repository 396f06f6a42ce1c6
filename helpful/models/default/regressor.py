"""The default model: every feature set and the HMM-LDA, stacked."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from types import NoneType
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from helpful.corpus.encoding import Corpus
from helpful.corpus.frames import get_extra_features
from helpful.corpus.sampling import sample_training_reviews
from helpful.corpus.table import FOLD_COUNT, Table
from helpful.errors import InputWarning
from helpful.features.context import ContextStatistics
from helpful.features.extra_columns import ExtraColumns
from helpful.features.horizons import draw_horizons
from helpful.features.reasons import EXTRA, REASONS, TIMING
from helpful.features.side_columns import SideColumns
from helpful.models.base import ReviewRegressor
from helpful.models.default.contributions import compute_group_contributions
from helpful.models.default.drift import DriftSample, select_newest
from helpful.models.default.ensemble import FoldEnsemble, count_evidence
from helpful.models.default.features import (
    LEVEL,
    WORD_SCORE,
    build_catalogue,
    compute_side_features,
    compute_text_features,
    concatenate_features,
    convert_to_float32,
    select_feature_names,
    stack_features,
)
from helpful.models.default.lookup import AuthorLookup, ItemLookup, LookupCache
from helpful.models.default.ngram_ridge import NgramRidge, select_fold_scores
from helpful.models.default.padding import PaddingFilter
from helpful.models.default.prior import PRIOR_FEATURES, Prior, load_coefficients
from helpful.models.default.scoring import PartitionScorer, score_partition
from helpful.models.hmm_lda.latent import LatentModel
from helpful.models.hmm_lda.levels import AnnotatedTable
from helpful.models.hmm_lda.training import fit_latent, validate_latent_sizes
from helpful.persistence.validation import check_equal, check_type
from helpful.runtime.groups import Columns, split_columns
from helpful.runtime.hashing import combine_hashes, draw_seed, find_indices
from helpful.runtime.partitions import Partitions
from helpful.runtime.progress import report_progress
from helpful.runtime.stages import run_stage
from helpful.runtime.threads import map_threads
from helpful.text import Terms, Tokens

_LATENT_SAMPLE_WORDS = 1_500_000
_LATENT_ITERATIONS = 5
_MIN_LATENT_VOTED_ROWS = 1000
_PRIOR_SAMPLE_ROWS = 3000
PRIOR_NOTICE = "the model was fitted without votes, so the scores come from the prior"


class HelpfulnessRegressor(ReviewRegressor):
    """The default model of helpfulness: the HMM-LDA and all feature sets, under trees.

    It reads each review's words, structure, facets and level; where it stands among its item's
    and its author's other reviews; how those were voted on; and any side tables. It needs no
    tuning. Only the ``text`` column is required.

    Parameters
    ----------
    n_facets : int, default=16
        Topics that reviews are about.
    n_levels : int, default=5
        Levels of expertise.
    extra_features : list of str, optional
        Other columns of ``X`` to learn from: numbers, booleans, categories or dates.
    target : {"auto", "ratio", "count"}, default="auto"
        What ``y`` is. "auto" means a ratio if every known ``y`` lies in [0, 1].
    as_of : date or str, optional
        The day on which ages are taken. By default, the latest date that the model has seen.
    n_jobs : int, optional
        Threads. By default, all cores. The result does not depend on them.
    random_state : int, optional

    Attributes
    ----------
    oof_prediction_ : ndarray of shape (n_reviews,)
        The training reviews' scores, from stages that have not seen their votes.
    target_ : {"ratio", "count"}
    is_prior_only_ : bool
        Whether it was fitted without any vote, so that its scores come from the prior.
    feature_names_ : list of str
        The columns that the trees read.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of how far the predictions move from the baseline.

    Examples
    --------
    >>> import helpful
    >>> reviews = helpful.datasets.make_reviews(1000, random_state=0)
    >>> model = HelpfulnessRegressor(random_state=0).fit(reviews, helpful.helpfulness(reviews))
    >>> model.predict(reviews[:3]).shape
    (3,)
    """

    requires_votes = False
    context_: AnnotatedTable
    # A model that was saved in format 1 has none of these three.
    padding_filter_: PaddingFilter | None
    prior_: Prior | None
    drift_: DriftSample | None

    def __init__(
        self,
        n_facets: int = 16,
        n_levels: int = 5,
        *,
        extra_features: Sequence[str] | None = None,
        target: str = "auto",
        as_of: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_facets = n_facets
        self.n_levels = n_levels
        self.extra_features = extra_features
        self.target = target
        self.as_of = as_of
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict_levels(self, X: Any) -> np.ndarray:
        """Return each review's level of expertise, from 0."""
        corpus = self.encode_fitted(X)
        authors = self._get_author_lookup(corpus.tokens)
        return authors.decode_levels(corpus.tokens, self._annotate(corpus), 0).astype(np.int64)

    @property
    def feature_importances_(self) -> np.ndarray:
        total = np.sum([ensemble.importances for ensemble in self.ensembles_], axis=0)
        return total / (total.sum() or 1)

    @property
    def is_prior_only_(self) -> bool:
        return all(len(ensemble.forest.roots) == 1 for ensemble in self.ensembles_)

    def remove_reviews(self, **identifiers: Any) -> Self:
        """Delete the reviews of `users`, `items` or `review_ids`; see `ReviewRegressor`."""
        super().remove_reviews(**identifiers)
        if self.drift_:
            self.drift_ = self.drift_.extend(self.drift_.keys, self.drift_.scores, self.context_)
        return self

    def compute_contributions(self, corpus: Corpus, out_of_fold: bool) -> dict[str, np.ndarray]:
        groups = {name: self._catalogue[name] for name in self.feature_names_}
        effects = self._apply(compute_group_contributions, corpus, out_of_fold, None, groups)
        drift = self._drift_corrections[corpus.table.fold_mask * out_of_fold]
        effects[:, 1 + REASONS.index(TIMING)] += drift
        # EXTRA is last, and absent without `extra_features`.
        return dict(zip(("baseline", *REASONS), effects.T, strict=False))

    def get_word_weights(self) -> tuple[Terms, np.ndarray]:
        return self.ngram_ridge_.terms, self.ngram_ridge_.weights

    def validate_state(self) -> None:
        super().validate_state()
        for name, expected in (
            ("context_", AnnotatedTable),
            ("side_", SideColumns),
            ("extra_", ExtraColumns),
            ("statistics_", ContextStatistics),
            ("latent_", LatentModel),
            ("ngram_ridge_", NgramRidge),
            ("feature_names_", list),
            ("padding_filter_", (PaddingFilter, NoneType)),
            ("drift_", (DriftSample, NoneType)),
            ("prior_", Prior if PRIOR_FEATURES.keys() & self.feature_names_ else NoneType),
        ):
            check_type(name, getattr(self, name), expected)
        self.latent_.validate_context(self.context_)
        if unknown := set(self.feature_names_) - set(self._catalogue):
            raise ValueError(f"feature_names_ holds the unknown feature {min(unknown)!r}")
        check_equal("the number of ensembles_", len(self.ensembles_), FOLD_COUNT)
        for ensemble in self.ensembles_:
            check_type("each of ensembles_", ensemble, FoldEnsemble)
            check_equal("n_features", ensemble.forest.n_features, len(self.feature_names_))

    def _fit(self, corpus: Corpus) -> Corpus:
        validate_latent_sizes(self.get_params())
        coefficients = load_coefficients(self.target_)
        self.padding_filter_, self.drift_ = PaddingFilter.fit(corpus), DriftSample()
        corpus = self._discount_padding(corpus)
        seed, order = draw_seed(self.random_state), corpus.table.get_context_order()
        context = corpus.table.take(order)
        if not count_evidence(context, self.target_):
            warnings.warn(PRIOR_NOTICE, InputWarning, stacklevel=4)
        self.side_ = SideColumns.fit(corpus)
        self.extra_ = ExtraColumns.fit(corpus, get_extra_features(self))
        self.statistics_ = ContextStatistics.from_context(context)
        items = ItemLookup(corpus.tokens, context, self.statistics_)
        self._item_lookups[corpus.tokens.location] = items
        residuals = items.compute_residuals(corpus.tokens, corpus.table)
        # Facets are learned from the reviews that the trees are, if there are enough of them.
        mask = corpus.table.voted | (context.voted.sum() < _MIN_LATENT_VOTED_ROWS)
        self.latent_ = fit_latent(
            corpus,
            residuals,
            mask=mask,
            n_facets=self.n_facets,
            n_levels=self.n_levels,
            max_iter=_LATENT_ITERATIONS,
            max_tokens=_LATENT_SAMPLE_WORDS,
            seed=seed,
        )
        annotated = self.latent_.annotate(corpus, residuals)
        # A local index and the annotated context share their arrays.
        annotations = {"wording": annotated.wording[order], "residual": annotated.residual[order]}
        self.context_ = AnnotatedTable(**context.get_columns(), **annotations)
        del order, residuals, mask
        self.feature_names_ = select_feature_names(self._catalogue, self.target_)
        self.prior_ = Prior.fit(
            coefficients, self.compute_prior_inputs(corpus, _PRIOR_SAMPLE_ROWS)[1]
        )
        training = sample_training_reviews(corpus, self.context_)
        with threadpool_limits(1, "blas"):
            fitted = run_stage("trees", self._fit_ensembles, training, seed)
        self.ngram_ridge_, self.ensembles_ = fitted
        return replace(corpus, table=annotated)

    def compute_prior_inputs(self, corpus: Corpus, max_rows: int) -> tuple[Table, Columns]:
        """Return a sample of the fitted reviews, and their features that no vote affects."""
        last_key = self.context_.key[:max_rows][-1]
        _, _, rows, features = self._compute_vote_free_features(
            corpus.select(corpus.table.key <= last_key)
        )
        return rows, features

    def _compute_vote_free_features(
        self, corpus: Corpus
    ) -> tuple[Partitions[Tokens], np.ndarray, AnnotatedTable, Columns]:
        """Return the filtered tokens; then, sorted by key, their indices, rows and features."""
        assert self.padding_filter_
        tokens = corpus.tokens.map(self.padding_filter_.filter_tokens)
        order = corpus.table.get_context_order()
        rows = self.context_.take(find_indices(self.context_.key, corpus.table.key[order]))
        text = concatenate_features(tokens.map(compute_text_features, self.latent_).gather())
        unordered = compute_side_features(self.side_, corpus) | text
        features = {name: column[order] for name, column in unordered.items()}
        items, authors = self._get_item_lookup(tokens), self._get_author_lookup(tokens)
        features |= items.compute_context_features(tokens, rows, self._snapshot_day)
        features |= authors.compute_context_features(tokens, rows)
        return tokens, order, rows, features

    def _fit_ensembles(self, corpus: Corpus, seed: int) -> tuple[NgramRidge, list[FoldEnsemble]]:
        """Fit the n-gram model, and for each fold an ensemble that excludes the fold's votes."""
        assert self.prior_
        tokens, order, rows, shared = self._compute_vote_free_features(corpus)
        shared |= self.prior_.compute_features(shared)
        items, authors = self._get_item_lookup(tokens), self._get_author_lookup(tokens)
        names = self.feature_names_

        report_progress("Fitting word weights")
        rating_class = np.digitize(self.statistics_.scale_ratings(rows), [0.4, 0.7, 2])
        groups = [rows.user, rows.item, combine_hashes(rows.item, rating_class) * (rows.item != 0)]
        control_names = [name for name in names if name in shared and not name.startswith("facet")]
        ngram_ridge, word_scores = NgramRidge.fit(
            tokens,
            order,
            replace(rows, weight=rows.weight / np.float32(self.statistics_.mean_weight)),
            stack_features(shared, control_names),
            groups,
            self.n_jobs,
        )
        horizon = draw_horizons(rows, seed)

        def fit_fold(fold: int) -> FoldEnsemble:
            mask = rows.fold != fold
            fold_rows = rows.take(mask)
            excluded_folds = fold_rows.fold_mask | np.uint8(1 << fold)
            features = {name: column[mask] for name, column in shared.items()}
            features |= items.compute_vote_features(
                tokens, fold_rows, excluded_folds, horizon[mask]
            )
            features |= authors.compute_vote_features(tokens, fold_rows, excluded_folds)
            features |= self.extra_.compute_features(corpus, excluded_folds, order[mask])
            features[LEVEL] = authors.decode_levels(tokens, fold_rows, excluded_folds)
            features[WORD_SCORE] = select_fold_scores(word_scores[mask], excluded_folds)
            X = stack_features(features, names)
            del features
            return FoldEnsemble.fit(X, fold_rows, names, self.target_, seed // 2 + fold)

        report_progress("Growing trees")
        return ngram_ridge, map_threads(fit_fold, range(FOLD_COUNT), self.n_jobs)

    def _compute_residuals(self, table: Table) -> np.ndarray:
        executor: Partitions[None] = Partitions((), self.n_jobs)
        return self._get_item_lookup(executor).compute_residuals(executor, table)

    def _discount_padding(self, corpus: Corpus) -> Corpus:
        """Return the corpus with each length counted without padding."""
        if not self.padding_filter_:
            return corpus
        length = corpus.map_rows(self.padding_filter_.count_words)
        return replace(corpus, table=replace(corpus.table, length=length))

    def _update(self, corpus: Corpus) -> None:
        corpus = self._discount_padding(corpus)
        residuals = None
        if corpus.table.voted.any():
            residuals = self._compute_residuals(corpus.table)
        table = self.latent_.annotate(corpus, residuals, self.context_)
        indices = find_indices(self.context_.key, table.key)
        is_newly_voted = table.voted & ((indices < 0) | ~self.context_.voted[indices])
        self.context_ = self.context_.upsert(table)
        self.side_ = self.side_.upsert(corpus)
        if self.drift_ and is_newly_voted.any():
            self._clear_caches()
            rows = np.flatnonzero(is_newly_voted)
            mask = np.isin(np.arange(len(table)), rows[select_newest(table.take(rows))])
            sample = replace(corpus, table=table).select(mask)
            scores = self._apply(FoldEnsemble.predict, sample, True, None)
            self.drift_ = self.drift_.extend(sample.table.key, scores, self.context_)

    def _predict_recognised(self, corpus: Corpus, age: float | None) -> np.ndarray:
        has_votes = find_indices(self._voted_duplicate_keys, corpus.table.duplicate_key) >= 0
        # One pass serves the rows with and without votes, so the corpus is not copied.
        return self._from_fitted_scale(self._predict(corpus, has_votes, age))

    def _predict(
        self, corpus: Corpus, out_of_fold: np.ndarray | bool, age: float | None
    ) -> np.ndarray:
        scores = self._apply(FoldEnsemble.predict, corpus, out_of_fold, age)
        return scores + self._drift_corrections[corpus.table.fold_mask * out_of_fold]

    def _apply(
        self,
        method: Callable,
        corpus: Corpus,
        out_of_fold: np.ndarray | bool,
        age: float | None,
        *args: Any,
    ) -> np.ndarray:
        """Return `method(ensemble, X, *args)` for each review."""
        if not isinstance(corpus.table, AnnotatedTable):
            corpus = self._discount_padding(corpus)
        rows = self._annotate(corpus)
        excluded_folds = rows.fold_mask * out_of_fold
        # Levels depend on whole histories, so they are decoded once and not for each batch.
        authors = self._get_author_lookup(corpus.tokens)
        levels = authors.decode_levels(corpus.tokens, rows, excluded_folds)
        scorer = PartitionScorer(
            self.padding_filter_,
            self.prior_,
            self.latent_,
            self.ngram_ridge_,
            self.ensembles_,
            self.feature_names_,
        )
        results, pending, start = [], [], 0
        for batch in corpus.iter_batches():
            span = slice(start, start := start + len(batch))
            inputs = self._look_up_features(batch, excluded_folds[span], levels[span], age)
            masks = batch.split(excluded_folds[span])
            pending.append(batch.tokens.map(score_partition, scorer, *inputs, masks, method, *args))
            del inputs
            if len(pending) > 1:  # Workers score one batch while the next is prepared.
                results += pending.pop(0).gather()
        return np.concatenate(results + pending[0].gather())

    def _annotate(self, corpus: Corpus) -> AnnotatedTable:
        table = corpus.table
        return table if isinstance(table, AnnotatedTable) else self.latent_.annotate(corpus)

    def _look_up_features(
        self, corpus: Corpus, excluded_folds: np.ndarray, levels: np.ndarray, age: float | None
    ) -> tuple[Partitions[Columns], ...]:
        """Return the item, user and other features of each partition; with `age`, at that age."""
        tokens, snapshot_day = corpus.tokens, self._snapshot_day
        others = compute_side_features(self.side_, corpus) | {LEVEL: levels}
        others |= self.extra_.compute_features(corpus, excluded_folds)
        if age is not None:
            time = np.full(len(corpus), snapshot_day - age)
            corpus = replace(corpus, table=replace(corpus.table, time=time))
        items, authors = self._get_item_lookup(tokens), self._get_author_lookup(tokens)
        return (
            items.compute_partition_features(corpus, excluded_folds, snapshot_day),
            authors.compute_partition_features(corpus, excluded_folds),
            tokens.distribute(split_columns(convert_to_float32(others), corpus.sizes)),
        )

    def _get_item_lookup(self, executor: Partitions) -> ItemLookup:
        if (location := executor.location) not in self._item_lookups:
            self._item_lookups[location] = ItemLookup(executor, self.context_, self.statistics_)
        return self._item_lookups[location]

    def _get_author_lookup(self, executor: Partitions) -> AuthorLookup:
        if (location := executor.location) not in self._author_lookups:
            state = self.context_, self.statistics_, self.latent_.level_model
            self._author_lookups[location] = AuthorLookup(executor, *state)
        return self._author_lookups[location]

    @cached_property
    def _item_lookups(self) -> LookupCache[ItemLookup]:
        return LookupCache()

    @cached_property
    def _author_lookups(self) -> LookupCache[AuthorLookup]:
        return LookupCache()

    @cached_property
    def _drift_corrections(self) -> np.ndarray:
        return (self.drift_ or DriftSample()).compute_corrections(self.context_)

    @cached_property
    def _snapshot_day(self) -> float:
        return self.context_.get_snapshot_day(self.as_of)

    @cached_property
    def _catalogue(self) -> dict[str, str]:
        catalogue = build_catalogue(self.side_, self.latent_.theta.shape[1])
        return catalogue | dict.fromkeys(self.extra_.names, EXTRA)
