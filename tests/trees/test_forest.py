import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

from helpful.errors import InputError
from helpful.trees.boosting import convert_booster, round_down_to_float32
from helpful.trees.forest import Forest


def make_dataset(rows, seed, nan_columns=slice(0, 3)):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6)).astype(np.float32)
    X[:, 1] = X[:, 1].round()
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 3]) + 3
    X[:, nan_columns][rng.random(X[:, nan_columns].shape) < 0.2] = np.nan
    return X, y + np.isnan(X[:, 2])


def train_booster(X, y, rounds=30, **params):
    params = {"verbose": -1, "num_threads": 1, **params}
    return lightgbm.train(params, lightgbm.Dataset(X, y), rounds)


def convert_sklearn_forest(ensemble):
    def convert_tree(tree):
        order, left = [0], []
        for node in order:
            children = [tree.children_left[node], tree.children_right[node]]
            left.append(len(order) if children[0] >= 0 else 0)
            order += children if children[0] >= 0 else []
        return Forest(
            n_features=tree.n_features,
            roots=np.zeros(1, np.int32),
            left=np.array(left, np.int32),
            feature=tree.feature[order].clip(min=0).astype(np.int32),
            threshold=round_down_to_float32(tree.threshold[order]),
            missing_left=tree.missing_go_to_left[order].astype(bool),
            value=tree.value[order, 0, 0] / len(ensemble),
        )

    return Forest.sum([convert_tree(estimator.tree_) for estimator in ensemble])


@pytest.fixture(scope="module")
def booster():
    return train_booster(*make_dataset(1500, 0))


@pytest.fixture(scope="module")
def forest(booster):
    return convert_booster(booster)


X_TEST = make_dataset(1300, 1, nan_columns=slice(None))[0]


def test_matches_lightgbm_with_missing_values_seen_and_unseen(booster, forest):
    np.testing.assert_array_equal(forest.predict(X_TEST), booster.predict(X_TEST, num_threads=1))


def test_matches_lightgbm_on_either_side_of_every_threshold(booster, forest):
    thresholds = forest.threshold[(forest.left > 0) & (np.abs(forest.threshold) > 1e-30)]
    thresholds = thresholds[thresholds < 1e30]
    X = np.concatenate([thresholds, np.nextafter(thresholds, np.float32(9))])[:, None].repeat(
        6, axis=1
    )
    np.testing.assert_array_equal(forest.predict(X), booster.predict(X, num_threads=1))


def test_matches_scikit_learn():
    trees = ExtraTreesRegressor(8, random_state=0).fit(*make_dataset(500, 0))
    np.testing.assert_allclose(convert_sklearn_forest(trees).predict(X_TEST), trees.predict(X_TEST))


def test_a_constant_model_is_one_leaf():
    forest = convert_booster(train_booster(X_TEST[:5], np.full(5, 2.5)))
    assert forest.predict(X_TEST[:3]).tolist() == [2.5] * 3
    assert forest.predict(sparse.csr_array(X_TEST[:3])).tolist() == [2.5] * 3
    assert not forest.contributions(X_TEST[:3])[1].any()


def test_sum_scale_and_remap_features(forest):
    X, y = make_dataset(300, 2)
    other = ExtraTreesRegressor(3, random_state=0).fit(X[:, [4, 1]], y)
    remapped = convert_sklearn_forest(other).remap_features(np.array([4, 1]), 6)
    combined = Forest.sum([forest.scale_values(0.25), remapped])
    expected = 0.25 * forest.predict(X_TEST) + other.predict(X_TEST[:, [4, 1]])
    np.testing.assert_allclose(combined.predict(X_TEST), expected)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, np.asfortranarray])
def test_prediction_is_independent_of_layout_and_threads(forest, layout):
    np.testing.assert_array_equal(forest.predict(layout(X_TEST), 3), forest.predict(X_TEST, 1))
    assert forest.predict(layout(X_TEST[:0])).shape == (0,)


@pytest.mark.parametrize("max_tabulated_groups", [0, 16])
def test_contributions_follow_scikit_learns_decision_paths(monkeypatch, max_tabulated_groups):
    monkeypatch.setattr("helpful.trees.forest._MAX_TABULATED_GROUPS", max_tabulated_groups)
    trees = ExtraTreesRegressor(4, max_depth=5, random_state=0).fit(*make_dataset(300, 0))
    expected, rows = np.zeros((40, 6)), np.nan_to_num(X_TEST[:40])
    for estimator in trees.estimators_:
        for row, path in enumerate(estimator.decision_path(rows).tolil().rows):
            steps = np.diff(estimator.tree_.value[path, 0, 0]) / 4
            np.add.at(expected[row], estimator.tree_.feature[path[:-1]], steps)
    _, contributions = convert_sklearn_forest(trees).contributions(rows)
    np.testing.assert_allclose(contributions, expected, atol=1e-12)


def test_contributions_sum_to_prediction_by_feature_and_by_group(forest):
    baseline, contributions = forest.contributions(X_TEST)
    np.testing.assert_allclose(
        baseline + contributions.sum(axis=1), forest.predict(X_TEST), atol=1e-12
    )
    assert baseline == pytest.approx(make_dataset(1500, 0)[1].mean(), abs=1e-3)
    _, grouped = forest.contributions(sparse.csr_array(X_TEST), groups=np.arange(6) // 3)
    np.testing.assert_allclose(grouped, contributions.reshape(-1, 2, 3).sum(axis=2), atol=1e-12)


@given(
    st.sampled_from(["roots", "left", "feature"]),
    st.integers(1, 29),
    st.sampled_from([-1, -(2**31), 10**6, 2**31 - 1]),
)
def test_out_of_range_index_raises(forest, name, index, bad_value):
    array = getattr(forest, name).copy()
    array[index] = bad_value
    with pytest.raises(ValueError, match=r"must be|must have"):
        replace(forest, **{name: array}).predict(X_TEST)


def test_unpickled_invalid_forest_and_wrong_column_count_raise(forest):
    cyclic = np.where(forest.left > 0, np.arange(len(forest.left), dtype=np.int32), 0)
    for changes in ({"left": cyclic}, {"value": forest.value[:-1]}, {"roots": forest.roots * 1.0}):
        with pytest.raises(ValueError, match=r"must be|must have"):
            pickle.loads(pickle.dumps(replace(forest, **changes))).predict(X_TEST)
    with pytest.raises(InputError, match="6 columns"):
        forest.predict(X_TEST[:, :5])


def test_unsupported_splits_raise():
    with pytest.raises(ValueError, match="numerical splits"):
        convert_booster(train_booster(*make_dataset(300, 0), 2, zero_as_missing=True))


@pytest.mark.parametrize("leaf_count", [2, 255, 256, 257])
def test_binned_and_traversed_trees_match_scikit_learn(leaf_count):
    """Trees are binned up to 256 leaves. Each feature needs several columns of 255 thresholds."""
    X, y = make_dataset(600, 0)
    trees = ExtraTreesRegressor(12, max_leaf_nodes=leaf_count, random_state=0).fit(X, y)
    forest = convert_sklearn_forest(trees)
    assert (forest.left == 0).sum() == 12 * leaf_count
    predictions = forest.predict(X_TEST)
    np.testing.assert_allclose(predictions, trees.predict(X_TEST))
    np.testing.assert_array_equal(forest.predict(X_TEST[:50]), predictions[:50])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(forest)).predict(X_TEST), predictions)


@pytest.mark.parametrize("threshold", [np.nan, np.inf, -np.inf, 0.0])
def test_non_finite_thresholds_and_values_are_independent_of_the_batch_size(forest, threshold):
    thresholds = forest.threshold.copy()
    thresholds[::3] = threshold
    forest = replace(forest, threshold=thresholds)
    X = np.where(X_TEST > 1, np.inf, np.where(X_TEST < -1, -np.inf, X_TEST))
    np.testing.assert_array_equal(forest.predict(X)[:200], forest.predict(X[:200]))


def test_a_tree_of_extreme_depth_is_traversed():
    depth = 100_000
    nodes = np.arange(2 * depth + 1, dtype=np.int32)
    left = np.where((nodes % 2 == 1) & (nodes < 2 * depth - 1), nodes + 2, 0)
    left[0] = 1
    arrays = left, nodes * 0, np.zeros(len(nodes), np.float32), nodes < 0, nodes * 1.0
    predictions = Forest(1, nodes[:1], *arrays).predict(np.arange(300.0)[:, None])
    assert predictions.tolist() == [2 * depth - 1] + [2] * 299
