"""Kumar and Upadhyay's model (2013): four feature sets, boosted trees and extra trees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from helpful.corpus.encoding import Corpus
from helpful.corpus.frames import get_extra_features
from helpful.corpus.sampling import sample_training_reviews
from helpful.corpus.table import FOLD_COUNT, Table
from helpful.errors import InputError
from helpful.features import reasons
from helpful.features.aggregates import apply_by_group, stack_columns
from helpful.features.extra_columns import ExtraColumns
from helpful.features.interaction import COMBINATIONS, InteractionFeatures
from helpful.features.lexical import LexicalFeatures
from helpful.features.meta import MetaFeatures
from helpful.features.side_columns import MAX_LABELS
from helpful.features.structural import SENTIMENT_FEATURES, StructuralFeatures
from helpful.features.validation import check_names
from helpful.models.base import ReviewRegressor
from helpful.models.binned_forest import compute_importances, fit_binned_forest
from helpful.persistence.validation import check_array, check_equal, check_type
from helpful.runtime.hashing import draw_seed, hash_to_uniform
from helpful.runtime.progress import report_progress
from helpful.runtime.stages import run_stage
from helpful.runtime.threads import get_thread_count, map_threads
from helpful.schema import FEATURE_PREFIX
from helpful.text import Terms
from helpful.trees.ensemble import TreeEnsembleRegressor
from helpful.trees.forest import Forest

_CHUNK_ROWS = 16_384  # The number of rows in each feature matrix at prediction time.
_MAX_DENSE_TERM_RATIO = 4  # With more terms per numeric column, the matrix stays sparse.
_TERM_PREFIX = "term="
_VALIDATION_SHARE = 0.15
_MEAN_AGE_FEATURES = ("user_age_mean", "item_age_mean")
_PAPER_TERM_COUNTS = {1: 3840, 2: 6116, 3: 4281}  # By n-gram order.
_PAPER_STRUCTURAL_FEATURES = (
    *("characters", "sentences", "lines", "words", "punctuation", "numbers", "capitalised_words"),
    *("urls", "adjectives", "nouns", "verbs", "stars", "age"),
)


class FeatureTreesRegressor(ReviewRegressor):
    """Boosted trees and extra trees on structural, lexical, meta and interaction features.

    As in Kumar and Upadhyay (2013), only the extra trees read the lexical features. The defaults
    are small and fast; `paper` returns the paper's settings.

    Parameters
    ----------
    lexical : LexicalFeatures or list of them, optional
        By default, tf-idf of the 100 non-stop words with the highest document frequency. From a
        list, the one with the lowest extra-trees error on 15% of the voted reviews is selected.
    trees : TreeEnsembleRegressor, optional
        Its columns, threads and seed are set here. By default, faster trees with random thresholds
        on binned columns, whose size scales with the table.
    extra_features : list of str, optional
        Other columns of ``X`` to learn from: numbers, booleans, categories or dates.
    paper_features : bool, default=False
        Use only the paper's structural features, every category, and no feature derived from ``y``.
    cross_fit : bool, default=True
        Also fit an ensemble without each of five folds, for ``oof_prediction_`` and ranking.
        With False, `predict` returns the same values and `fit` does a fifth of the work.
    target : {"auto", "ratio", "count"}, default="auto"
    as_of : date or str, optional
        The day on which ages are computed. By default, the latest date in the context. Setting it
        on a fitted model takes effect without a refit.
    n_jobs : int, optional
        The number of threads. By default, all cores. The result does not depend on it.
    random_state : int, optional

    Attributes
    ----------
    feature_names_ : ndarray of str
        The trees' columns. A term's name starts with ``term=``.
    feature_importances_ : ndarray
        Each column's share of the variance of the contributions or, with ``trees``, of the
        reduction in squared error.
    lexical_ : LexicalFeatures
        The selected transformer.
    validation_mse_ : list of float
        The validation error of each candidate in ``lexical``; empty if there was only one.
    oof_prediction_ : ndarray of shape (n_reviews,)
        Predictions for the training reviews, each independent of the review's own votes.

    Examples
    --------
    >>> import helpful
    >>> reviews = helpful.datasets.make_reviews(500)
    >>> y = helpful.helpfulness(reviews)
    >>> model = FeatureTreesRegressor(random_state=0).fit(reviews[:400], y[:400])
    >>> model.predict(reviews[400:]).shape
    (100,)
    """

    def __init__(
        self,
        lexical: LexicalFeatures | Sequence[LexicalFeatures] | None = None,
        trees: TreeEnsembleRegressor | None = None,
        *,
        extra_features: Sequence[str] | None = None,
        paper_features: bool = False,
        cross_fit: bool = True,
        target: str = "auto",
        as_of: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.lexical = lexical
        self.trees = trees
        self.extra_features = extra_features
        self.paper_features = paper_features
        self.cross_fit = cross_fit
        self.target = target
        self.as_of = as_of
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def paper(cls, *, choose_terms: bool = False, **parameters: Any) -> Self:
        """Return the paper's pipeline, unfitted.

        Parameters
        ----------
        choose_terms : bool, default=False
            Select among the paper's six term matrices by validation, instead of bigram counts.
        **parameters
            Other parameters of this class. ``cross_fit`` defaults to False.
        """
        common_params: dict[str, Any] = {
            "min_df": 1e-4,
            "stop_words": "english",
            "stem": True,
            "norm": None,
        }
        candidates = [
            LexicalFeatures(
                (order, order), max_features=term_count, use_idf=use_idf, **common_params
            )
            for (order, term_count), use_idf in product(_PAPER_TERM_COUNTS.items(), [False, True])
        ]
        trees = TreeEnsembleRegressor(
            n_estimators=4000,
            learning_rate=0.04,
            max_leaf_nodes=8,
            min_samples_leaf=70,
            subsample=0.5,
            max_features=1.0,
            n_extra_trees=150,
            extra_min_samples_leaf=1,
            extra_max_features=1.0,
        )
        lexical = candidates if choose_terms else candidates[2]  # Bigram counts.
        return cls(lexical, trees, paper_features=True, cross_fit=False).set_params(**parameters)

    @property
    def context_(self) -> Table:  # type: ignore[override]
        return self.interaction_.context_

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn. ``as_of`` takes effect without a refit."""
        super().set_params(**params)
        if "as_of" in params and self.__sklearn_is_fitted__():
            self.structural_.set_params(as_of=self.as_of)
            self.interaction_.set_params(meta__as_of=self.as_of)
        return self

    def compute_contributions(self, corpus: Corpus, out_of_fold: bool) -> dict[str, np.ndarray]:
        """Return the baseline and each feature group's contribution to the predictions."""
        feature_reasons = list(map(_get_reason, self.feature_names_))
        groups, group_codes = np.unique(feature_reasons, return_inverse=True)

        def explain_rows(forest: Forest, X: Any) -> np.ndarray:
            baseline, contributions = forest.contributions(X, self.n_jobs, group_codes)
            return np.column_stack([np.full(len(contributions), baseline), contributions])

        matrix = self._apply_forests(corpus, out_of_fold, None, explain_rows)
        return dict(zip(["baseline", *groups.tolist()], matrix.T, strict=True))

    def get_word_weights(self) -> tuple[Terms, np.ndarray] | None:
        """Return the terms, and per forest the sum of right minus left value over their splits."""
        lexical, weights = self.lexical_, []
        if lexical.reduce == "pca":
            return None
        terms = lexical.terms_.take(lexical.selected_) if lexical.reduce else lexical.terms_
        for forest in self.forests_:
            is_split = forest.left > 0
            left_children = forest.left[is_split]
            differences = forest.value[left_children + 1] - forest.value[left_children]
            totals = np.bincount(forest.feature[is_split], differences, forest.n_features)
            weights.append(totals[forest.n_features - len(terms) :])
        return terms, np.column_stack(weights)

    def validate_state(self) -> None:
        check_type("structural_", self.structural_, StructuralFeatures)
        check_type("interaction_", self.interaction_, InteractionFeatures)
        check_type("interaction_.meta", self.interaction_.meta, MetaFeatures)
        check_type("extra_", self.extra_, ExtraColumns)
        check_type("lexical_", self.lexical_, LexicalFeatures)
        super().validate_state()
        names = check_array("feature_names_", self.feature_names_, np.object_, (None,)).tolist()
        check_names("feature_names_", names)
        numeric_names = self._list_stored_numeric_names()
        available = {*self.structural_.list_feature_names(), *self._list_context_features()}
        check_names("feature_names_", numeric_names, available)
        if names != [*numeric_names, *self._list_term_features()]:
            raise ValueError("feature_names_ must end with the features of lexical_")
        check_array("feature_importances_", self.feature_importances_, np.floating, (len(names),))
        check_type("validation_mse_", self.validation_mse_, list)
        check_type("forests_", self.forests_, list)
        if len(self.forests_) != 1:
            check_equal("len(forests_)", len(self.forests_), FOLD_COUNT + 1)
        for forest in self.forests_:
            check_type("each of forests_", forest, Forest)
            check_equal("n_features of each of forests_", forest.n_features, len(names))

    def _fit(self, corpus: Corpus) -> None:
        seed = draw_seed(self.random_state)
        report_progress("Summarising reviewers and items")
        self.structural_ = StructuralFeatures(self.as_of).fit(corpus)
        self.extra_ = ExtraColumns.fit(corpus, get_extra_features(self))
        meta = MetaFeatures(as_of=self.as_of)
        if self.paper_features:
            meta.set_params(max_labels=MAX_LABELS, use_y=False)
        self.interaction_ = InteractionFeatures(meta=meta, random_state=seed)
        self.interaction_.fit(corpus, corpus.table.y, corpus.table.weight)
        self._fit_forests(sample_training_reviews(corpus, self.context_), seed)

    def _fit_forests(self, sample: Corpus, seed: int) -> None:
        """Fit the term matrix and the forests on `sample`, whose rows are all voted."""
        # Distinct rows in key order, so that the fit does not depend on the input order.
        order = sample.table.get_context_order()
        rows = sample.table.take(order)
        structural_columns = self._compute_structural_columns(sample)
        if self.paper_features:
            structural_columns = {
                name: column
                for name, column in structural_columns.items()
                if name in _PAPER_STRUCTURAL_FEATURES
            }
        context_names = self._list_context_features()
        names = [*structural_columns, *context_names]
        structural = stack_columns(structural_columns, list(structural_columns), len(sample))[order]

        def build_matrix(terms: Any, excluded_folds: int, indices: Any = slice(None)) -> Any:
            masks = sample.table.fold_mask | excluded_folds
            columns = self._compute_context_columns(sample, masks, None)
            context = stack_columns(columns, context_names, len(sample))[order[indices]]
            return _concatenate_features([structural[indices], context], terms[indices])

        trees = self._create_trees(len(rows)).set_params(
            boosting_columns=slice(len(names)), extra_columns=None, random_state=seed
        )
        candidates = [
            clone(lexical).set_params(random_state=seed)
            for lexical in self._list_lexical_candidates()
        ]
        self.validation_mse_: list[float] = []
        for index, lexical in enumerate(candidates):
            lexical.fit(sample, sample.table.y, sample.table.weight)
            if len(candidates) > 1:
                report_progress("Comparing term matrices", index, len(candidates))
                X = build_matrix(lexical.transform_corpus(sample, sample.table.fold_mask)[order], 0)
                self.validation_mse_.append(self._compute_validation_mse(trees, X, rows, seed))
        self.lexical_ = candidates[np.argmin(self.validation_mse_ or [0])]
        self.feature_names_ = np.array([*names, *self._list_term_features()], object)
        all_terms = self.lexical_.transform_corpus(sample, 0)[order]

        def fit_forest(excluded_folds: int) -> tuple[Forest, np.ndarray | None]:
            """Return the forest and, if no fold is excluded, its importances."""
            indices = np.flatnonzero(rows.fold_mask != excluded_folds)
            if not len(indices):
                return Forest.constant(0.0, len(self.feature_names_)), None
            terms = all_terms
            if self.lexical_.reduce == "lasso":
                terms = self.lexical_.transform_corpus(sample, excluded_folds)[order]
            X = build_matrix(terms, excluded_folds, indices)
            y, weight = rows.y[indices], rows.weight[indices]
            if self.trees is None and not sparse.issparse(X):
                forest = fit_binned_forest(X, y, weight, len(names), seed)
                return forest, None if excluded_folds else compute_importances(forest, X)
            ensemble = clone(trees).fit(X, y, weight)
            return ensemble.forest_, ensemble.feature_importances_

        report_progress("Growing trees")
        fold_masks = [0, *(1 << fold for fold in range(FOLD_COUNT) if self.cross_fit)]
        trees.set_params(n_jobs=max(1, get_thread_count(self.n_jobs) // len(fold_masks)))
        results = run_stage("trees", map_threads, fit_forest, fold_masks, self.n_jobs)
        # The forest fitted on all votes, then the one fitted without each fold.
        self.forests_ = [forest for forest, _ in results]
        self.feature_importances_ = results[0][1]

    def _create_trees(self, row_count: int) -> TreeEnsembleRegressor:
        """Return `trees`, or by default the ensemble for a sparse matrix."""
        if self.trees is not None:
            return clone(self.trees)
        return TreeEnsembleRegressor(
            n_estimators=150,
            learning_rate=min(0.05 * (row_count / 5000) ** 0.3, 0.15),
            max_leaf_nodes=int(np.clip(row_count**0.3, 4, 31)),
            max_features=0.3,
            n_extra_trees=30,
            extra_min_samples_leaf=5,
            extra_rows=6000,
        )

    def _list_lexical_candidates(self) -> Sequence[LexicalFeatures]:
        if self.lexical is None:
            return [LexicalFeatures(max_features=100, stop_words="english")]
        candidates: Any = self.lexical if isinstance(self.lexical, list | tuple) else [self.lexical]
        if not candidates or not all(isinstance(value, LexicalFeatures) for value in candidates):
            raise ValueError(
                "`lexical` must be a LexicalFeatures or a non-empty list of them; "
                f"got {self.lexical!r}"
            )
        return candidates

    def _compute_validation_mse(
        self, trees: TreeEnsembleRegressor, X: Any, rows: Table, seed: int
    ) -> float:
        """Return the error of the extra trees alone on a validation split of `rows`."""
        is_validation = hash_to_uniform(rows.duplicate_key, seed) < _VALIDATION_SHARE
        if is_validation.all() or not is_validation.any():
            raise InputError(f"{len(rows)} voted reviews are too few to select among `lexical`")
        extra_trees = clone(trees).set_params(n_estimators=0, n_jobs=self.n_jobs)
        extra_trees.fit(X, rows.y, rows.weight * ~is_validation)
        errors = extra_trees.predict(X[is_validation]) - rows.y[is_validation]
        return float(np.average(errors**2, weights=rows.weight[is_validation]))

    def _update(self, corpus: Corpus) -> None:
        self.interaction_.partial_fit(corpus, corpus.table.y, corpus.table.weight)
        self.structural_.latest_time_ = self.context_.get_snapshot_day()

    def _predict(self, corpus: Corpus, out_of_fold: bool, age: float | None) -> np.ndarray:
        return self._apply_forests(
            corpus, out_of_fold, age, lambda forest, X: forest.predict(X, self.n_jobs)
        )

    def _apply_forests(
        self,
        corpus: Corpus,
        out_of_fold: bool,
        age: float | None,
        function: Callable[[Forest, Any], np.ndarray],
    ) -> np.ndarray:
        """Return `function(forest, X)` for each review, with its fold's forest if `out_of_fold`."""
        if out_of_fold and len(self.forests_) == 1:
            raise InputError("out-of-fold scores and ranking need a model with `cross_fit=True`")

        def process_batch(batch: Corpus) -> np.ndarray:
            excluded_folds = batch.table.fold_mask if out_of_fold else 0
            columns = self._compute_structural_columns(batch)
            if age is not None:
                columns["age"] = np.full(len(batch), age)
            columns |= self._compute_context_columns(batch, excluded_folds, age)
            numeric = stack_columns(columns, self._list_stored_numeric_names(), len(batch))
            terms = self.lexical_.transform_corpus(batch, excluded_folds)

            def process_chunk(forest_index: int, indices: np.ndarray) -> np.ndarray:
                X = _concatenate_features([numeric[indices]], terms[indices])
                return function(self.forests_[forest_index], X)

            return apply_by_group((batch.table.fold + 1) * out_of_fold, process_chunk, _CHUNK_ROWS)

        return np.concatenate(list(map(process_batch, corpus.iter_batches())), dtype=float)

    def _compute_structural_columns(self, corpus: Corpus) -> dict[str, np.ndarray]:
        matrix = self.structural_.transform_corpus(corpus, 0)
        return dict(zip(self.structural_.list_feature_names(), matrix.T, strict=True))

    def _compute_context_columns(
        self, corpus: Corpus, excluded_folds: np.ndarray | int, age: float | None
    ) -> dict[str, np.ndarray]:
        """Return the meta, interaction and extra features; with `age`, at that age."""
        rows, meta = corpus.table, self.interaction_.meta_
        columns = meta.compute_columns(corpus, excluded_folds, meta.list_feature_names())
        if age is not None:
            rows = replace(rows, time=np.full(len(rows), self.structural_.snapshot_ - age))
            # The mean ages are proxies for the review's own age, so they are overridden too.
            columns |= dict.fromkeys(_MEAN_AGE_FEATURES, np.full(len(rows), age))
        columns |= self.interaction_.compute_columns(rows, columns)
        return columns | self.extra_.compute_features(corpus, excluded_folds)

    def _list_context_features(self) -> list[str]:
        transformers = self.interaction_.meta_, self.interaction_
        names = [name for transformer in transformers for name in transformer.list_feature_names()]
        return names + self.extra_.names

    def _list_term_features(self) -> list[str]:
        return [_TERM_PREFIX + name for name in self.lexical_.list_feature_names()]

    def _list_stored_numeric_names(self) -> list[str]:
        """Return the entries of `feature_names_` that precede the terms."""
        return [name for name in self.feature_names_ if not name.startswith(_TERM_PREFIX)]


def _concatenate_features(blocks: list[np.ndarray], terms: Any) -> Any:
    """Stack the matrices horizontally. The result is dense unless `terms` is wide and sparse."""
    if not sparse.issparse(terms):
        return np.hstack([*blocks, terms])
    if terms.shape[1] <= _MAX_DENSE_TERM_RATIO * sum(block.shape[1] for block in blocks):
        return np.hstack([*blocks, terms.toarray()])
    return sparse.hstack([*map(sparse.csr_matrix, blocks), terms], "csr")


def _get_reason(name: str) -> str:
    """Return the group that explanations report the feature `name` under."""
    if name.startswith(FEATURE_PREFIX):
        return reasons.EXTRA
    if name in COMBINATIONS:
        return COMBINATIONS[name]
    if name.startswith(_TERM_PREFIX) or name in SENTIMENT_FEATURES:
        return reasons.WORDING
    if name.startswith(("user_", "cluster")):
        return reasons.RECORD
    if name.startswith("item_"):
        return reasons.ITEM
    return {"stars": reasons.AGREEMENT, "age": reasons.TIMING}.get(name, reasons.STRUCTURE)
