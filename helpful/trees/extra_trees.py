"""Extremely randomised trees on a dense or sparse matrix, as a `Forest`."""

from typing import Any

import numpy as np
from scipy import sparse

from helpful.runtime.threads import map_threads
from helpful.trees import _extra_trees
from helpful.trees.forest import Forest

_MIN_DENSE_FRACTION = 0.125  # A column with more non-zero entries is faster to read as dense.
_UNIFORM_POOL_SIZE = 1 << 14


def fit_extra_trees(
    X: Any,
    y: np.ndarray,
    weight: np.ndarray,
    *,
    n_trees: int,
    min_samples_leaf: int,
    max_features: float,
    min_subset_size: int | None,
    seed: int,
    n_jobs: int | None,
) -> tuple[Forest, np.ndarray]:
    """Return the mean of `n_trees` trees, and each column's total gain, up to a constant factor.

    `weight` is positive. A row of weight 2 counts twice towards `min_samples_leaf`, and weights
    whose mean is below 1 are scaled up. A split considers each column with probability
    `max_features`. NaN is imputed with the column's mean. With `min_subset_size`, the rows are
    partitioned into subsets of at least that size, and each tree is fitted on one subset.
    """
    weight, n_features = weight.astype(float), X.shape[1]
    X, column_means = _impute_means(X, weight)
    # The kernel compares splits in float32, so `y` and `weight` are scaled to about 1.
    # A power of two keeps integer weights exact.
    weight_scale = 2 ** np.round(np.log2(weight.mean()))
    min_leaf_weight = 1e-9
    if min_samples_leaf > 1:
        min_leaf_weight = (min_samples_leaf - 0.5) * min(1, weight.mean()) / weight_scale
    y_offset, y_scale = float(y.min()), float(np.ptp(y)) or 1.0
    y, weight = (y.astype(float) - y_offset) / y_scale, weight / weight_scale
    subset_count = int(np.clip(len(y) // (min_subset_size or len(y)), 1, n_trees))
    row_subsets = [
        (_split_by_density(X[rows]), y[rows], weight[rows])
        for rows in (slice(start, None, subset_count) for start in range(subset_count))
    ]
    gains = np.zeros((n_trees, n_features))

    def fit_tree(tree_index: int) -> Forest:
        rng = np.random.default_rng([seed, tree_index])
        uniforms = rng.random(_UNIFORM_POOL_SIZE + n_features, np.float32)
        left, feature, threshold, value, gains[tree_index] = _extra_trees.grow_tree(
            *row_subsets[tree_index % subset_count],
            min_leaf_weight,
            max_features,
            uniforms,
            int(rng.integers(2**63)),
        )
        return Forest(
            n_features=n_features,
            roots=np.zeros(1, np.int32),
            left=left,
            feature=feature,
            threshold=threshold,
            missing_left=column_means[feature] <= threshold,
            value=(y_offset + y_scale * value) / n_trees,
        )

    return Forest.sum(map_threads(fit_tree, range(n_trees), n_jobs)), gains.sum(axis=0)


def _impute_means(X: Any, weight: np.ndarray) -> tuple[Any, np.ndarray]:
    """Return a float32 copy of `X` with NaN replaced by the column's mean, and the means."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float32, copy=True)
        X.sum_duplicates()
        values, missing = X.data, np.flatnonzero(np.isnan(X.data))
        rows, columns = np.searchsorted(X.indptr, missing, "right") - 1, X.indices[missing]
        values[missing] = 0
        column_sums = weight @ X
    else:
        X = np.array(X, np.float32, order="C")
        values, missing = X.ravel(), np.flatnonzero(np.isnan(X))
        rows, columns = np.divmod(missing, X.shape[1])
        values[missing] = 0
        column_sums = np.einsum("i,ij->j", weight, X)
    observed_weights = weight.sum() - np.bincount(columns, weight[rows], X.shape[1])
    means = (column_sums / np.where(observed_weights > 0, observed_weights, 1)).astype(np.float32)
    values[missing] = means[columns]
    return X, means


def _split_by_density(X: Any) -> tuple[np.ndarray, ...]:
    """Return the dense columns, the CSR arrays of the sparse ones, and their indices in `X`."""
    n_rows, n_features = X.shape
    is_csr = sparse.issparse(X)
    nonzero_counts = (
        np.bincount(X.indices, minlength=n_features) if is_csr else np.count_nonzero(X, axis=0)
    )
    is_dense = nonzero_counts > _MIN_DENSE_FRACTION * n_rows
    dense_columns, sparse_columns = np.flatnonzero(is_dense), np.flatnonzero(~is_dense)
    dense = X[:, dense_columns].toarray() if is_csr else X.take(dense_columns, axis=1)
    # The kernel reads whole vectors. Its padding columns are constant, so they are never split.
    padding = (0, -len(dense_columns) % _extra_trees.LANES)
    dense, dense_columns = np.pad(dense, [(0, 0), padding]), np.pad(dense_columns, padding)
    csr = sparse.csr_array(X[:, sparse_columns])
    columns = np.concatenate([dense_columns, sparse_columns], dtype=np.int32)
    return dense, csr.data, csr.indices.astype(np.int32), csr.indptr.astype(np.int64), columns
