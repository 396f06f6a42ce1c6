"""Trees with random thresholds, boosted or averaged, on one binned copy of a dense matrix."""

import numpy as np

from helpful.runtime.threads import raise_if_cancelled
from helpful.trees import _random_trees
from helpful.trees.forest import Forest

_BINNING_SAMPLE_ROWS = 4000
# Uniform edges resolve a column's tails; quantile edges spread a skewed column over several bins.
_UNIFORM_EDGE_COUNT, _QUANTILE_EDGE_COUNT = 48, 15


class RandomTrees:
    """Fits trees on rows that are in random order. NaN compares as less than any number.

    `weight` is positive. A leaf's size is its total weight divided by the mean weight.
    """

    def __init__(self, X: np.ndarray, weight: np.ndarray, seed: int) -> None:
        X = np.ascontiguousarray(X, np.float32)
        self._weight = (weight / weight.mean(dtype=float)).astype(np.float32)
        self._bin_edges = _compute_bin_edges(X[:_BINNING_SAMPLE_ROWS])
        bins = _random_trees.map_to_bins(X, self._bin_edges)
        self._grower = _random_trees.Grower(bins, self._weight, seed)

    def fit_boosted(
        self, y: np.ndarray, *, count: int, rate: float, leaves: int, min_leaf: int, penalty: float
    ) -> Forest:
        """Return `count` trees, each fitted to the residuals of the previous ones.

        `rate` is the learning rate, and `penalty` the L2 penalty on leaf values, in rows.
        """
        y_mean, residuals = self._subtract_mean(y)
        self._grower.set_constraints(np.ones(self._bin_edges.shape[1]), min_leaf - 0.5, penalty)
        trees = []
        for _ in range(count):
            raise_if_cancelled()
            trees.append(self._grower.grow_tree(residuals, 0, len(y), leaves, rate))
        return self._build_forest(y_mean, trees)

    def fit_averaged(
        self, y: np.ndarray, columns: np.ndarray, *, count: int, min_leaf: int, rows_each: int
    ) -> Forest:
        """Return the mean of `count` deep trees that split only where the mask `columns` is true.

        The rows are partitioned into subsets of at least `rows_each`; each tree is fitted on one.
        """
        y_mean, residuals = self._subtract_mean(y)
        self._grower.set_constraints(columns, min_leaf - 0.5, 0)
        subset_count = int(np.clip(len(y) // rows_each, 1, count))
        subset_size = len(y) // subset_count
        max_leaves = subset_size // min_leaf + 1
        trees = [
            self._grower.grow_tree(residuals.copy(), start, subset_size, max_leaves, 1 / count)
            for start in (np.arange(count) % subset_count * subset_size).tolist()
        ]
        return self._build_forest(y_mean, trees)

    def _subtract_mean(self, y: np.ndarray) -> tuple[float, np.ndarray]:
        y_mean = float(np.average(y, weights=self._weight))
        return y_mean, (y - y_mean).astype(np.float32)

    def _build_forest(self, intercept: float, trees: list[np.ndarray]) -> Forest:
        node_counts = np.array([len(tree) for tree in trees], np.int32)
        roots = np.cumsum(node_counts, dtype=np.int32) - node_counts
        # Joined as bytes, because NumPy concatenates structured arrays field by field.
        nodes = np.frombuffer(b"".join(tree.tobytes() for tree in trees), _random_trees.NODE_DTYPE)
        n_features, feature = self._bin_edges.shape[1], nodes["column"].copy()
        forest = Forest(
            n_features=n_features,
            roots=roots,
            left=np.where(nodes["left"], nodes["left"] + roots.repeat(node_counts), 0),
            feature=feature,
            threshold=self._bin_edges[nodes["bin"], feature],
            missing_left=np.ones(len(nodes), bool),
            value=nodes["value"].copy(),
        )
        return Forest.sum([Forest.constant(intercept, n_features), forest])


def _compute_bin_edges(X: np.ndarray) -> np.ndarray:
    """Return sorted edges of shape (64, n_features). Only NaN fails to exceed the first."""
    sorted_values = np.sort(X, axis=0)
    max_rank = np.maximum((~np.isnan(X)).sum(axis=0) - 1, 0)

    def get_values(ranks: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.take_along_axis(sorted_values, np.minimum(ranks, max_rank), axis=0))

    ranks = np.arange(_QUANTILE_EDGE_COUNT)[:, None] * max_rank // _QUANTILE_EDGE_COUNT
    low, high = get_values(np.outer([0, 1], max_rank))
    fractions = (np.arange(_UNIFORM_EDGE_COUNT)[:, None] + 0.5) / _UNIFORM_EDGE_COUNT
    edges = [
        np.full_like(low, np.finfo(np.float32).min),
        (get_values(ranks) + get_values(ranks + 1)) / 2,
        low + (high - low) * fractions,
    ]
    return np.sort(np.vstack(edges, dtype=np.float32), axis=0)
