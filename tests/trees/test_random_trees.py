import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor

from helpful.trees import _random_trees
from helpful.trees.random_trees import RandomTrees

BOOSTING = {"count": 150, "rate": 0.1, "leaves": 12, "min_leaf": 10, "penalty": 5}


def make_dataset(row_count, seed=0, n_features=20):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, n_features)).astype(np.float32)
    y = X[:, 0] * (X[:, 1] > 0) + np.sin(2 * X[:, -1])
    return X, y + rng.normal(0, 0.3, row_count), rng.random(row_count) + 0.2


def find_leaves(forest, X):
    """Traverse the last tree in plain NumPy."""
    nodes = np.full(len(X), forest.roots[-1])
    while (is_internal := forest.left[nodes] > 0).any():
        right = X[np.arange(len(X)), forest.feature[nodes]] > forest.threshold[nodes]
        nodes = np.where(is_internal, forest.left[nodes] + right, nodes)
    return nodes


@given(st.integers(1, 40), st.integers(1, 35), st.integers(0, 99))
def test_a_bin_counts_the_edges_below_it(row_count, n_features, seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([np.nan, -np.inf, np.inf, *range(9)], (row_count, n_features)).astype(np.float32)
    edges = np.sort(rng.integers(0, 9, (8, n_features)), axis=0).astype(np.float32)
    bins = _random_trees.map_to_bins(X, edges)
    np.testing.assert_array_equal(bins[:, :n_features], (X[:, None] > edges).sum(axis=1))
    assert not bins[:, n_features:].any()


@given(st.sampled_from([1, 2, 7, 9, 300, 2049, 9000]), st.integers(2, 35), st.integers(0, 99))
def test_leaf_value_is_the_regularised_mean_of_its_rows(row_count, n_features, seed):
    X, y, weight = make_dataset(row_count, seed, n_features)
    X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
    parameters = {"count": 1, "rate": 0.5, "leaves": 9, "min_leaf": 3, "penalty": 4}
    forest = RandomTrees(X, weight, seed).fit_boosted(y, **parameters)
    y_mean, weight = np.average(y, weights=weight), weight / weight.mean()
    _, leaf = np.unique(find_leaves(forest, X), return_inverse=True)
    means = np.bincount(leaf, weight * (y - y_mean)) / (np.bincount(leaf, weight) + 4)
    np.testing.assert_allclose(forest.predict(X), y_mean + 0.5 * means[leaf], atol=1e-5)
    assert leaf.max() < 9
    assert row_count < 300 or leaf.max() == 8


@pytest.mark.parametrize("row_count", [3000, 20_000])
def test_boosted_and_averaged_errors_are_close_to_scikit_learn(row_count):
    """Random thresholds smooth a discontinuity, which raises boosting's MSE by 13% to 17%."""
    (X, y, weight), (X_test, y_test, _) = make_dataset(row_count), make_dataset(3000, 1)
    trees = RandomTrees(X, weight, 0)
    forests = [
        trees.fit_boosted(y, **BOOSTING),
        trees.fit_averaged(y, np.ones(20), count=20, min_leaf=5, rows_each=row_count),
    ]
    references = [
        HistGradientBoostingRegressor(max_leaf_nodes=12, max_iter=50, random_state=0),
        ExtraTreesRegressor(20, min_samples_leaf=5, random_state=0),
    ]
    for forest, reference in zip(forests, references, strict=True):
        errors = [model.predict(X_test) - y_test for model in (forest, reference.fit(X, y, weight))]
        assert np.mean(errors[0] ** 2) < 1.25 * np.mean(errors[1] ** 2)


def test_splits_separate_nan_and_heavy_tailed_values():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([np.nan, -5, 0, 5], 2000), rng.lognormal(0, 4, 2000)])
    y = np.isnan(X[:, 0]) + 1.0 * (X[:, 1] > 1)
    assert (
        np.mean((RandomTrees(X, np.ones(2000), 0).fit_boosted(y, **BOOSTING).predict(X) - y) ** 2)
        < 0.03
    )


def test_column_mask_and_min_leaf_are_respected():
    X, y, _ = make_dataset(2000)
    forest = RandomTrees(X, np.ones(2000), 0).fit_averaged(
        y, np.arange(20) > 1, count=3, min_leaf=7, rows_each=2000
    )
    assert forest.feature[forest.left > 0].min() == 2
    assert np.unique(find_leaves(forest, X), return_counts=True)[1].min() == 7


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_error_is_invariant_to_target_and_weight_scale(scale):
    X, y, weight = make_dataset(2000)
    unscaled = RandomTrees(X, weight, 0).fit_boosted(y, **BOOSTING).predict(X)
    scaled = RandomTrees(X, weight * scale, 0).fit_boosted(y * scale, **BOOSTING).predict(X) / scale
    assert np.mean((scaled - y) ** 2) == pytest.approx(np.mean((unscaled - y) ** 2), rel=0.05)
