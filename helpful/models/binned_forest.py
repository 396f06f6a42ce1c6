"""The default trees of `FeatureTreesRegressor`: boosted and extra trees on binned columns."""

import numpy as np

from helpful.trees.forest import Forest
from helpful.trees.random_trees import RandomTrees

_IMPORTANCE_ROWS = 2000
_ROWS_PER_EXTRA_TREE = 6000


def fit_binned_forest(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, boosted_column_count: int, seed: int
) -> Forest:
    """Return a weighted mean of boosted trees on the leading columns, and extra trees on all.

    The rows must be in random order, and `weight` positive. The sizes scale with the row count.
    """
    row_count, column_count = X.shape
    tree_count = int(np.clip(20_000 / row_count**0.5, 70, 200))
    boosted = RandomTrees(X[:, :boosted_column_count], weight, seed).fit_boosted(
        y,
        count=tree_count,
        rate=min(0.06 * (row_count / 5000) ** 0.25 * max(150 / tree_count, 1), 0.2),
        leaves=int(np.clip(0.85 * row_count**0.37, 4, 64)),
        min_leaf=int(np.clip(row_count**0.5 / 4, 3, 40)),
        penalty=20,
    )
    boosted = boosted.remap_features(np.arange(boosted_column_count), column_count)
    extra = RandomTrees(X, weight, seed).fit_averaged(
        y,
        np.ones(column_count, bool),
        count=int(np.clip(5000 / row_count**0.5, 16, 30)),
        min_leaf=5,
        rows_each=_ROWS_PER_EXTRA_TREE,
    )
    # Extra trees have the lower variance, so they weigh more on small tables.
    extra_weight = float(np.clip(0.45 * (8000 / row_count) ** 0.1, 0.35, 0.55))
    return Forest.sum([boosted.scale_values(1 - extra_weight), extra.scale_values(extra_weight)])


def compute_importances(forest: Forest, X: np.ndarray) -> np.ndarray:
    """Return each column's share of the variance of the contributions, on the first rows of `X`."""
    variances = forest.contributions(X[:_IMPORTANCE_ROWS], 1)[1].var(axis=0)
    return variances / (variances.sum() or 1)
