"""Stochastic gradient boosting and extra trees, averaged (Kumar and Upadhyay, section 6)."""

from itertools import compress
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_array, check_scalar, column_or_1d
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
lazy from sklearn.metrics import r2_score

from helpful.errors import InputError
from helpful.persistence import validation
from helpful.runtime.hashing import draw_seed
from helpful.runtime.threads import get_thread_count, map_threads
from helpful.trees.boosting import fit_boosted_trees
from helpful.trees.extra_trees import fit_extra_trees
from helpful.trees.forest import Forest

_INPUT_OPTIONS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": np.float32,
    "ensure_all_finite": "allow-nan",
}
_INTEGER_MINIMUMS = {
    "n_estimators": 0,
    "max_leaf_nodes": 2,
    "min_samples_leaf": 1,
    "n_extra_trees": 0,
    "extra_min_samples_leaf": 1,
}
_FRACTION_PARAMETERS = ("learning_rate", "subsample", "max_features", "extra_max_features")
# With fewer rows, LightGBM's threads spend most of their time synchronising.
_MIN_ROWS_FOR_THREADS = 30_000


class TreeEnsembleRegressor(RegressorMixin, BaseEstimator):
    """The mean of boosted trees and extremely randomised trees, on a numeric matrix.

    ``X`` may be dense or sparse and may hold NaN. A row whose ``y`` is NaN is skipped.

    Parameters
    ----------
    n_estimators : int, default=300
        Number of boosted trees. With 0, only the extra trees are used.
    learning_rate : float, default=0.04
    max_leaf_nodes : int, default=15
        Maximum number of leaves in a boosted tree.
    min_samples_leaf : int, default=20
        Minimum number of rows in a leaf of a boosted tree.
    subsample, max_features : float, default=0.7 and 0.5
        Fractions of the rows and of the columns that each boosted tree is fitted on.
    n_extra_trees : int, default=60
        Number of extra trees. With 0, only the boosted trees are used.
    extra_min_samples_leaf : int, default=3
        Minimum number of rows in a leaf of an extra tree; a row of weight 2 counts twice. With 1,
        the trees are fully grown.
    extra_max_features : float, default=0.33
        Probability that a split of an extra tree considers a column.
    extra_rows : int, optional
        Partition the rows into subsets of at least this size, and fit each extra tree on one
        subset. By default every tree is fitted on every row.
    boosting_columns, extra_columns : slice or array of int, bool or str, optional
        The columns that each learner reads. By default, all.
    n_jobs : int, optional
        Number of threads. By default, all cores. The result does not depend on it.
    random_state : int, optional

    Attributes
    ----------
    forest_ : Forest
        All trees, as arrays. Its ``contributions`` decomposes each prediction by column.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the total split gain, averaged over the learners.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((200, 3))
    >>> model = TreeEnsembleRegressor(random_state=0).fit(X, X[:, 1] > 0.5)
    >>> int(model.feature_importances_.argmax())
    1
    """

    def __init__(
        self,
        n_estimators: int = 300,
        learning_rate: float = 0.04,
        max_leaf_nodes: int = 15,
        min_samples_leaf: int = 20,
        subsample: float = 0.7,
        max_features: float = 0.5,
        n_extra_trees: int = 60,
        extra_min_samples_leaf: int = 3,
        extra_max_features: float = 0.33,
        extra_rows: int | None = None,
        boosting_columns: Any = None,
        extra_columns: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.subsample = subsample
        self.max_features = max_features
        self.n_extra_trees = n_extra_trees
        self.extra_min_samples_leaf = extra_min_samples_leaf
        self.extra_max_features = extra_max_features
        self.extra_rows = extra_rows
        self.boosting_columns = boosting_columns
        self.extra_columns = extra_columns
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit both learners on the rows that have a `y` and a positive weight."""
        self._check_parameters()
        X = validate_data(self, X, **_INPUT_OPTIONS)
        X, y, weight = _select_labelled_rows(X, y, sample_weight)
        seed, n_features = draw_seed(self.random_state), X.shape[1]
        learners = {"boosting_columns": self._fit_boosting, "extra_columns": self._fit_extra_trees}

        def fit_learner(parameter: str) -> tuple[Forest, np.ndarray]:
            columns, importances = self._resolve_columns(parameter), np.zeros(n_features)
            X_selected = X if getattr(self, parameter) is None else X[:, columns]
            forest, gains = learners[parameter](X_selected, y, weight, seed)
            importances[columns] = gains / (gains.sum() or 1)
            return forest.remap_features(columns, n_features), importances

        enabled = compress(learners, (self.n_estimators, self.n_extra_trees))
        forests, importances = zip(*map_threads(fit_learner, enabled, self.n_jobs), strict=True)
        total_importances = np.sum(importances, axis=0)
        self.forest_ = Forest.sum(forests).scale_values(1 / len(forests))
        self.feature_importances_ = total_importances / (total_importances.sum() or 1)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the mean of the two learners' predictions."""
        check_is_fitted(self, "forest_")
        X = validate_data(self, X, reset=False, **_INPUT_OPTIONS)
        return self.forest_.predict(X, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination over the rows whose `y` is not NaN."""
        predictions, y, weight = _select_labelled_rows(self.predict(X), y, sample_weight)
        return r2_score(y, predictions, sample_weight=weight)

    def validate_state(self) -> None:
        validation.check_type("forest_", self.forest_, Forest)
        validation.check_type("n_features_in_", self.n_features_in_, int)
        validation.check_equal("forest_.n_features", self.forest_.n_features, self.n_features_in_)
        shape = (self.n_features_in_,)
        validation.check_array("feature_importances_", self.feature_importances_, np.float64, shape)
        if hasattr(self, "feature_names_in_"):
            validation.check_array("feature_names_in_", self.feature_names_in_, np.object_, shape)

    def _fit_boosting(
        self, X: Any, y: np.ndarray, weight: np.ndarray, seed: int
    ) -> tuple[Forest, np.ndarray]:
        result = fit_boosted_trees(
            X,
            y,
            weight / weight.mean(),
            self.n_estimators,
            thread_count=self._allocate_threads(len(y))[0],
            learning_rate=self.learning_rate,
            num_leaves=self.max_leaf_nodes,
            min_data_in_leaf=self.min_samples_leaf,
            bagging_fraction=self.subsample if len(y) * self.subsample >= 2 else 1.0,
            bagging_freq=1,
            feature_fraction=self.max_features,
            max_bin=127,
            seed=seed,
        )
        return result.forest, result.gains

    def _fit_extra_trees(
        self, X: Any, y: np.ndarray, weight: np.ndarray, seed: int
    ) -> tuple[Forest, np.ndarray]:
        return fit_extra_trees(
            X,
            y,
            weight,
            n_trees=self.n_extra_trees,
            min_samples_leaf=self.extra_min_samples_leaf,
            max_features=self.extra_max_features,
            min_subset_size=self.extra_rows,
            seed=seed,
            n_jobs=self._allocate_threads(len(y))[1],
        )

    def _allocate_threads(self, n_rows: int) -> tuple[int, int]:
        """Return the thread counts of boosting and of the extra trees, which run concurrently.

        LightGBM's threads synchronise at every split, so they must not compete for cores. A single
        one can, which lets the extra trees take over its core when it finishes.
        """
        total = get_thread_count(self.n_jobs)
        boosting = total // 2 if self.n_extra_trees else total
        if boosting < 2 or n_rows < _MIN_ROWS_FOR_THREADS or not self.n_estimators:
            return 1, total
        return boosting, total - boosting

    def _resolve_columns(self, parameter: str) -> np.ndarray:
        """Return the sorted column indices that the named parameter selects."""
        selector, all_columns = getattr(self, parameter), np.arange(self.n_features_in_)
        if selector is None:
            return all_columns
        try:
            if not isinstance(selector, slice):
                selector = list(selector)
                if np.asarray(selector).dtype.kind in "OU":
                    names = list(getattr(self, "feature_names_in_", ()))
                    selector = [names.index(name) for name in selector]
            columns = np.unique(all_columns[selector])
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"`{parameter}` must select columns of `X`: {error}") from None
        if not len(columns):
            raise ValueError(f"`{parameter}` must select at least one column; got {selector!r}")
        return columns

    def _check_parameters(self) -> None:
        for name, minimum in _INTEGER_MINIMUMS.items():
            check_scalar(getattr(self, name), name, Integral, min_val=minimum)
        for name in _FRACTION_PARAMETERS:
            value = getattr(self, name)
            check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="right")
            if np.isnan(value):  # NaN passes every comparison of `check_scalar`.
                raise ValueError(f"`{name}` must be in (0, 1]; got {value}")
        if self.extra_rows is not None:
            check_scalar(self.extra_rows, "extra_rows", Integral, min_val=1)
        if not self.n_estimators + self.n_extra_trees:
            raise ValueError("`n_estimators` and `n_extra_trees` cannot both be 0")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _select_labelled_rows(X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return `X`, `y` and the weights of the rows that have a target and a positive weight."""
    if y is None:
        raise InputError("this estimator requires y to be passed, but the target y is None")
    options: dict[str, Any] = {"ensure_2d": False, "dtype": float, "ensure_all_finite": "allow-nan"}
    y = column_or_1d(check_array(y, input_name="y", **options), warn=True)
    weight = np.ones(len(y)) if sample_weight is None else check_array(sample_weight, **options)
    check_consistent_length(X, y, weight)
    if weight.ndim != 1 or not (weight[~np.isnan(y)] >= 0).all():
        raise InputError(f"`sample_weight` must be non-negative and have shape {y.shape}")
    mask = ~np.isnan(y) & (weight > 0)
    if not mask.any():
        raise InputError("no row has both a `y` and a `sample_weight` above zero")
    return (X, y, weight) if mask.all() else (X[mask], y[mask], weight[mask])
