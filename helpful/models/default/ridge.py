"""Ridge regression on a few dense columns that may hold NaN and outliers."""

from dataclasses import dataclass, replace

import numpy as np

from helpful.corpus.table import FOLD_COUNT, Table
from helpful.features.aggregates import compute_nanmean
from helpful.persistence.validation import check_array, check_type

_PENALTY = 250.0
_SCALING_ROWS = 10_000
_MAX_DEVIATIONS = 4.0  # Standardised values are clipped here.


@dataclass(frozen=True, eq=False)
class RidgeModel:
    """Coefficients on standardised columns. NaN is replaced by the column's mean."""

    centre: np.ndarray
    scale: np.ndarray
    intercept: float
    coefficients: np.ndarray
    limits: np.ndarray  # The lower and upper bounds of the standardised values, as two rows.

    @classmethod
    def fit_folds(
        cls,
        X: np.ndarray,
        rows: Table,
        included_folds: np.ndarray,
        column_mask: np.ndarray | bool = True,
    ) -> list[RidgeModel]:
        """Fit one model for each row of `included_folds`, a boolean array by model and fold.

        The rows of `X` must be in random order. Columns outside `column_mask` get coefficient 0.
        """
        sample, column_count = X[:_SCALING_ROWS], X.shape[1]
        centre = compute_nanmean(sample).astype(np.float32)
        spread = np.sqrt(compute_nanmean(np.square(sample - centre, dtype=float)))
        is_used = column_mask & (spread > 1e-6 * (1 + np.abs(centre)))
        scale = (1 / np.where(is_used, spread, np.inf)).astype(np.float32)
        # Counts of reviews grow with the table, so no column is extrapolated beyond its range.
        extremes = [bound.reduce(sample, initial=np.nan) for bound in (np.fmin, np.fmax)]
        limits = np.nan_to_num((np.array(extremes, np.float32) - centre) * scale)
        limits = limits.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        scaler = cls(centre, scale, 0.0, np.zeros(column_count), limits)
        grams = np.zeros((FOLD_COUNT, column_count + 2, column_count + 2))
        for fold, gram in enumerate(grams):
            mask = rows.fold == fold
            Z = np.column_stack([np.ones(mask.sum()), scaler.standardise(X[mask]), rows.y[mask]])
            Z *= np.sqrt(rows.weight[mask])[:, None]
            gram += Z.T @ Z
        penalty = np.diag([1e-9, *[_PENALTY] * column_count])
        models = []
        for folds in included_folds:
            gram = grams[folds].sum(axis=0)
            # Rounded, because the last bits depend on the BLAS and would change the trees.
            solution = np.linalg.solve(gram[:-1, :-1] + penalty, gram[:-1, -1]).round(8)
            models.append(replace(scaler, intercept=float(solution[0]), coefficients=solution[1:]))
        return models

    def multiply(self, factor: float) -> RidgeModel:
        return replace(
            self, intercept=self.intercept * factor, coefficients=self.coefficients * factor
        )

    def add_terms(self, intercept: float, raw_coefficients: np.ndarray) -> RidgeModel:
        """Return this model plus `intercept + X @ raw_coefficients`.

        The columns with a non-zero coefficient are no longer standardised or clipped.
        """
        is_raw, slopes = raw_coefficients != 0, self.coefficients * self.scale
        unbounded = np.finfo(np.float32).max * np.array([[-1], [1]], np.float32)
        return RidgeModel(
            np.where(is_raw, np.float32(0), self.centre),
            np.where(is_raw, np.float32(1), self.scale),
            self.intercept + intercept - float((slopes * self.centre)[is_raw].sum()),
            np.where(is_raw, slopes + raw_coefficients, self.coefficients),
            np.where(is_raw, unbounded, self.limits),
        )

    def standardise(self, X: np.ndarray) -> np.ndarray:
        standardised = X - self.centre
        standardised *= self.scale
        standardised.clip(*self.limits, out=standardised)
        standardised[np.isnan(standardised)] = 0
        return standardised

    def predict(self, X: np.ndarray) -> np.ndarray:
        # Unlike a BLAS product, einsum gives a row the same bits in any batch.
        return np.einsum("ij,j->i", self.standardise(X), self.coefficients) + self.intercept

    def validate_state(self) -> None:
        check_type("intercept", self.intercept, float)
        shape = check_array("centre", self.centre, np.float32, (None,)).shape
        limit_count = 1 if np.shape(self.limits) == (2, 1) else shape[0]
        check_array("limits", self.limits, np.float32, (2, limit_count))
        check_array("scale", self.scale, np.float32, shape)
        check_array("coefficients", self.coefficients, np.floating, shape)
