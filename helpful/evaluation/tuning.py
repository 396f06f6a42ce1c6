"""The regressors that the baselines share, tuned on one fold of the training rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
lazy from sklearn.linear_model import RidgeCV, ridge_regression
lazy from sklearn.preprocessing import StandardScaler

from helpful.corpus.table import FOLD_COUNT
from helpful.features.aggregates import compute_nanmean, compute_shrunk_mean
from helpful.persistence.validation import check_array, check_equal, check_type
from helpful.trees.boosting import fit_boosted_trees
from helpful.trees.forest import Forest

_RIDGE_PENALTIES = np.logspace(-1, 5, 13)
_TERM_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3)
_MAX_TREES = 1000
_MIN_PARALLEL_ROWS = 10_000  # With fewer rows, LightGBM's threads cost more than they save.
# The forest's weight is shrunk toward 0.5 as if by this many more validation rows.
_WEIGHT_PRIOR_ROWS = 200


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted average of a ridge regression and boosted trees.

    The ridge penalty is selected by leave-one-out error. The tree count and `forest_weight` are
    selected on validation rows.
    """

    fill_values: np.ndarray  # What the ridge regression imputes for NaN, by column.
    coefficients: np.ndarray  # Of the inverse hyperbolic sine of each column.
    intercept: float
    forest: Forest
    forest_weight: float

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        is_validation: np.ndarray,
        thread_count: int,
    ) -> Blend:
        """Tune on the `is_validation` rows, and then refit on all rows."""
        fill_values = compute_nanmean(X)
        ridge = cls._fit_ridge(X, y, weight, fill_values)
        validation_count = is_validation.sum()
        if not 0 < validation_count < len(y) - 1:
            return ridge
        fit_trees = partial(
            fit_boosted_trees,
            X,
            y,
            weight,
            thread_count=thread_count if len(y) >= _MIN_PARALLEL_ROWS else 1,
            learning_rate=0.07,
            num_leaves=int(np.clip(np.sqrt(len(y)) / 6, 4, 63)),
            min_data_in_leaf=int(np.clip(len(y) / 200, 5, 100)),
            feature_fraction=0.7,
            lambda_l2=5.0,
            max_bin=127,
            feature_pre_filter=False,
        )
        tuning_trees = fit_trees(_MAX_TREES, validation_mask=is_validation)
        is_train, X_validation = ~is_validation, X[is_validation]
        tuning_ridge = cls._fit_ridge(X[is_train], y[is_train], weight[is_train], fill_values)

        # Regress the ridge's residuals on the difference between the two predictions.
        ridge_scores = tuning_ridge.predict(X_validation, thread_count)
        differences = tuning_trees.forest.predict(X_validation, thread_count) - ridge_scores
        products = [(y[is_validation] - ridge_scores) * differences, differences**2]
        covariance, variance = np.average(products, 1, weight[is_validation])
        slope = np.clip(covariance / variance, 0, 1) if variance > 0 else 0.5
        forest_weight = compute_shrunk_mean(
            slope * validation_count, validation_count, 0.5, _WEIGHT_PRIOR_ROWS
        )
        forest = fit_trees(tuning_trees.tree_count * FOLD_COUNT // (FOLD_COUNT - 1)).forest
        return replace(ridge, forest=forest, forest_weight=float(forest_weight))

    @classmethod
    def _fit_ridge(
        cls, X: np.ndarray, y: np.ndarray, weight: np.ndarray, fill_values: np.ndarray
    ) -> Blend:
        """Return a blend whose `forest_weight` is 0."""
        empty_forest = Forest.constant(0.0, X.shape[1])
        if len(y) == 1:  # The leave-one-out error is undefined.
            return cls(fill_values, np.zeros(X.shape[1]), float(y[0]), empty_forest, 0.0)
        scaler = StandardScaler().set_output(transform="default")
        standardised = scaler.fit_transform(_impute_and_compress(X, fill_values))
        ridge = RidgeCV(_RIDGE_PENALTIES).fit(standardised, y, sample_weight=weight)
        coefficients = ridge.coef_ / scaler.scale_
        intercept = float(ridge.intercept_ - scaler.mean_ @ coefficients)
        return cls(fill_values, coefficients, intercept, empty_forest, 0.0)

    @property
    def feature_count(self) -> int:
        return len(self.coefficients)

    def predict(self, X: np.ndarray, thread_count: int) -> np.ndarray:
        # Unlike a BLAS product, einsum gives a row the same bits in any batch.
        linear = np.einsum("ij,j->i", _impute_and_compress(X, self.fill_values), self.coefficients)
        linear += self.intercept
        return linear + self.forest_weight * (self.forest.predict(X, thread_count) - linear)

    def validate_state(self) -> None:
        check_array("coefficients", self.coefficients, np.float64, (None,))
        check_array("fill_values", self.fill_values, np.float64, (self.feature_count,))
        check_type("intercept", self.intercept, float)
        check_array("intercept", np.array(self.intercept), np.float64, ())
        check_type("forest_weight", self.forest_weight, float)
        check_array("forest_weight", np.array(self.forest_weight), np.float64, (), low=0, high=1)
        check_type("forest", self.forest, Forest)
        check_equal("forest.n_features", self.forest.n_features, self.feature_count)


def cross_fit_terms(
    matrix: Any, y: np.ndarray, weight: np.ndarray, fold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress `y` on the tf-idf `matrix`, with the ridge penalty that validates best on one fold.

    Return the mean of the folds' coefficients, and each row's out-of-fold score.
    """
    centred_y = (y - np.average(y, weights=weight)).astype(matrix.dtype)

    def fit_without_fold(excluded_fold: int, penalty: float) -> np.ndarray:
        rows = fold != excluded_fold
        return ridge_regression(
            matrix[rows],
            centred_y[rows],
            penalty,
            sample_weight=weight[rows],
            solver="lsqr",
            tol=1e-3,
        )

    folds = np.unique(fold)
    if len(folds) < 2 or not matrix.shape[1]:
        return np.zeros(matrix.shape[1]), np.zeros(len(y))
    is_validation, best_error = fold == folds[0], np.inf
    for penalty in _TERM_PENALTIES:  # The error is near convex, so stop at its first increase.
        candidate = fit_without_fold(folds[0], penalty)
        residuals = (centred_y - matrix @ candidate)[is_validation]
        error = np.average(residuals**2, weights=weight[is_validation])
        if error >= best_error:
            break
        best_error, best_penalty, first_coefficients = error, penalty, candidate
    other_coefficients = (fit_without_fold(index, best_penalty) for index in folds[1:])
    coefficients = np.column_stack([first_coefficients, *other_coefficients])
    scores = (matrix @ coefficients)[np.arange(len(y)), np.searchsorted(folds, fold)]
    return coefficients.mean(axis=1), scores


def _impute_and_compress(X: np.ndarray, fill_values: np.ndarray) -> np.ndarray:
    """Impute NaN, and map long-tailed counts to about their logarithm, for the linear model."""
    return np.arcsinh(np.where(np.isnan(X), fill_values, X))
