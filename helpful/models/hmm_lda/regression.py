"""Equations 5.1 and 5.2: helpfulness from the observed and the level-by-facet features."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
lazy from liblinear.liblinearutil import train

from helpful.features.aggregates import compute_nanmean
from helpful.persistence.validation import check_array, check_type

KERNELS = ("linear", "poly", "rbf")
_MAX_LANDMARKS = 300
_BLOCK_ROWS = 10_000
# Column scales. The penalty on a column's weight is inversely proportional to its squared scale.
_INTERCEPT_SCALE, _LEVEL_SCALE, _LEVEL_SHARE_SCALE = 10.0, 0.1, 0.3
_PAPER_SHARE_SCALE = 3.0  # Equation 5.10's shares have a far lower variance than a mixture's.


class Inputs(NamedTuple):
    """The regression's inputs, with one row per review."""

    observed: np.ndarray  # Shape (n_reviews, n_observed); NaN where missing.
    shares: np.ndarray  # Shape (n_reviews, n_facets).
    levels: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Inputs:
        return Inputs(*(values[rows] for values in self))


@dataclass(frozen=True)
class Basis:
    """Standardises the inputs and, for a non-linear kernel, appends their Nyström features."""

    kernel: str
    centre: np.ndarray  # Shape (n_observed + n_facets,), as is `scale`.
    scale: np.ndarray
    landmarks: np.ndarray  # Standardised inputs; no rows for the linear kernel.
    whitening: np.ndarray  # The inverse square root of the landmarks' kernel matrix.

    @classmethod
    def fit(cls, inputs: Inputs, kernel: str) -> Basis:
        """Fit on `inputs`. The first rows become the landmarks, so their order must be random."""
        mean = compute_nanmean(inputs.observed)
        std = np.sqrt(compute_nanmean((inputs.observed - mean) ** 2))
        centre = np.append(mean, inputs.shares.sum(0, float) / max(len(inputs.shares), 1))
        scale = np.append(1 / np.where(std > 1e-6, std, np.inf), np.ones(inputs.shares.shape[1]))
        basis = cls(kernel, centre, scale, np.empty((0, len(centre))), np.empty((0, 0)))
        if kernel == "linear":
            return basis
        basis = replace(basis, landmarks=basis.standardise(inputs.take(slice(_MAX_LANDMARKS))))
        eigenvalues, eigenvectors = np.linalg.eigh(basis._compute_kernel(basis.landmarks))
        whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-6)) @ eigenvectors.T
        return replace(basis, whitening=whitening)

    def standardise(self, inputs: Inputs) -> np.ndarray:
        """Return the standardised observed features and shares; a missing value becomes 0."""
        X = np.hstack([inputs.observed, inputs.shares], dtype=float)
        X -= self.centre
        X *= self.scale
        observed = X[:, : inputs.observed.shape[1]]
        observed[np.isnan(inputs.observed)] = 0
        return X

    def expand(self, X: np.ndarray) -> np.ndarray:
        """Return an intercept column, the standardised `X`, and its Nyström features."""
        columns = [np.ones((len(X), 1)), X]
        if self.kernel != "linear":
            columns.append(self._compute_kernel(X) @ self.whitening)
        return np.hstack(columns)

    def validate_state(self) -> None:
        if self.kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {KERNELS}; got {self.kernel!r}")
        n_inputs = len(check_array("centre", self.centre, np.float64, (None,)))
        check_array("scale", self.scale, np.float64, (n_inputs,))
        shape = 0 if self.kernel == "linear" else None, n_inputs
        n_landmarks = len(check_array("landmarks", self.landmarks, np.float64, shape))
        check_array("whitening", self.whitening, np.float64, (n_landmarks, n_landmarks))

    def _compute_kernel(self, X: np.ndarray) -> np.ndarray:
        squared_norms = (self.landmarks**2).sum(axis=1)
        gamma = 0.5 / max(squared_norms.mean(), 1)
        products = X @ self.landmarks.T
        if self.kernel == "poly":
            return (1 + gamma * products) ** 2
        return np.exp(-gamma * ((X**2).sum(axis=1)[:, None] - 2 * products + squared_norms))


@dataclass(frozen=True)
class Regression:
    """A linear model on the columns of `basis`, with one weight vector per level."""

    basis: Basis
    weights: np.ndarray  # Shape (n_levels, n_columns).
    level_shares: np.ndarray  # The share of the training rows at each level.

    @classmethod
    def fit(
        cls,
        basis: Basis,
        inputs: Inputs,
        y: np.ndarray,
        weight: np.ndarray,
        n_levels: int,
        C: float,
        pooled: bool,
    ) -> Regression:
        """Minimise the weighted squared error plus the weights' squared norm over `2 * C`.

        With `pooled`, a facet's weight at a level is a shared weight plus a per-level offset.
        """
        mean = float(np.average(y, weights=weight)) if len(y) else 0.0
        sqrt_weight = np.sqrt(weight / (weight.mean(dtype=float) if len(y) else 1))
        sources, scales, targets = _build_column_map(basis, inputs, n_levels, pooled)
        gram = np.zeros((targets.max() + 1,) * 2)
        for level, level_targets in enumerate(targets):
            rows = np.flatnonzero(inputs.levels == level)
            level_gram = np.zeros((sources[-1] + 1,) * 2)
            for block in np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS)):
                columns = basis.expand(basis.standardise(inputs.take(block)))
                columns = np.column_stack([columns, y[block] - mean])
                columns *= sqrt_weight[block, None]
                level_gram += columns.T @ columns
            scaled_gram = level_gram[np.ix_(sources, sources)] * np.outer(scales, scales)
            gram[np.ix_(level_targets, level_targets)] += scaled_gram
        terms = _solve_svr(gram, C)[targets[:, :-1]] * scales[:-1]
        weights = np.array([np.bincount(sources[:-1], row) for row in terms], float)
        weights[:, 0] += mean
        level_counts = np.bincount(inputs.levels, minlength=n_levels) + 1e-9
        return cls(basis, weights, level_counts / level_counts.sum())

    def predict(self, inputs: Inputs) -> np.ndarray:
        columns = self.basis.expand(self.basis.standardise(inputs))
        return np.einsum("ij,ij->i", columns, self.weights[inputs.levels])

    def get_psi(self, n_facets: int) -> np.ndarray:
        """Return the weights of the level-by-facet features, up to a constant for each level."""
        stop = 1 + len(self.basis.centre)
        return self.weights[:, stop - n_facets : stop]

    def predict_cumulatively(self, inputs: Inputs, groups: np.ndarray) -> np.ndarray:
        """Return predictions as the groups of inputs replace their means: (n_reviews, n_steps).

        `groups` holds each input column's group index. Step 0 is the mean review, step `g + 1`
        adds group `g`, and the last step adds the level.
        """
        X, mean_weights = self.basis.standardise(inputs), self.level_shares @ self.weights
        steps = range(groups.max() + 2)
        predictions = [self.basis.expand(X * (groups < step)) @ mean_weights for step in steps]
        return np.column_stack([*predictions, self.predict(inputs)])

    def validate_state(self) -> None:
        check_type("basis", self.basis, Basis)
        check_array("level_shares", self.level_shares, np.float64, (None,), low=0, high=1)
        shape = len(self.level_shares), 1 + len(self.basis.centre) + len(self.basis.landmarks)
        check_array("weights", self.weights, np.float64, shape)


def _build_column_map(
    basis: Basis, inputs: Inputs, n_levels: int, pooled: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the map from a row of [basis columns, y] to a row of equation 5.2's [X, y].

    At `level`, column `sources[i]` times `scales[i]` becomes column `targets[level, i]`. The
    shared columns come first, then each level's, then y.
    """
    n_observed, n_facets = inputs.observed.shape[1], inputs.shares.shape[1]
    block_sizes = [1, n_observed, n_facets, len(basis.landmarks)]
    shared, per_level = np.arange(sum(block_sizes)), np.arange(1 + n_facets)
    sources = np.r_[shared, 0, n_observed + per_level[1:], len(shared)]
    scales = np.r_[
        np.repeat([_INTERCEPT_SCALE, 1, pooled, 1], block_sizes),
        _LEVEL_SCALE,
        np.full(n_facets, _LEVEL_SHARE_SCALE if pooled else _PAPER_SHARE_SCALE),
        1,
    ]
    offsets = len(shared) + len(per_level) * np.arange(n_levels + 1)
    targets = [np.r_[shared, offset + per_level, offsets[-1]] for offset in offsets[:-1]]
    return sources, scales, np.array(targets)


def _solve_svr(gram: np.ndarray, C: float) -> np.ndarray:
    """Run LIBLINEAR's Newton solver for support vector regression on the Gram matrix of [X, y].

    With epsilon 0, the loss depends on the rows only through `gram`. So its Cholesky factor, a few
    hundred rows, replaces any number of reviews.
    """
    rows = np.linalg.cholesky(gram + np.diag(1e-10 * gram.diagonal() + 1e-12)).T
    model = train(rows[:, -1].copy(), csr_matrix(rows[:, :-1]), f"-s 11 -p 0 -c {C:g} -e 1e-8 -q")
    return np.ctypeslib.as_array(model.w, (len(gram) - 1,)).copy()
