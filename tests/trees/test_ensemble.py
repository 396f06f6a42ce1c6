import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpful import InputError, TreeEnsembleRegressor


def make_ensemble(**parameters):
    defaults = {"n_estimators": 30, "learning_rate": 0.2, "n_extra_trees": 8, "n_jobs": 1}
    return TreeEnsembleRegressor(**defaults | {"random_state": 0} | parameters)


def make_dataset(row_count, seed):
    """Five dense columns and six sparse ones, of either sign."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 11)).astype(np.float32)
    X[:, 5:] *= rng.random((row_count, 6)) < 0.08
    return X, X[:, 0] * X[:, 1] + X[:, 2] + 3 * X[:, 7] + rng.normal(size=row_count) / 2


(X, Y), (X_TEST, Y_TEST) = make_dataset(1000, 0), make_dataset(1000, 1)


@parametrize_with_checks([make_ensemble()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("min_samples_leaf", "max_features"), [(1, 1.0), (5, 0.4)])
def test_extra_trees_match_scikit_learn_accuracy_and_importances(min_samples_leaf, max_features):
    model = make_ensemble(
        n_estimators=0,
        n_extra_trees=100,
        extra_min_samples_leaf=min_samples_leaf,
        extra_max_features=max_features,
    ).fit(X, Y)
    reference = ExtraTreesRegressor(
        100, min_samples_leaf=min_samples_leaf, max_features=max_features, random_state=0
    )
    reference.fit(X, Y)
    assert model.score(X_TEST, Y_TEST) > reference.score(X_TEST, Y_TEST) - 0.03
    np.testing.assert_allclose(
        model.feature_importances_, reference.feature_importances_, atol=0.06
    )


@given(st.integers(1, 150), st.integers(1, 6), st.integers(0, 1000))
def test_node_values_are_weighted_means_and_respect_min_samples_leaf(
    row_count, min_samples_leaf, seed
):
    X, y = make_dataset(row_count, seed)
    X = X.round(1)
    X[::7, 1] = X[::9, 6] = np.nan
    weight = np.random.default_rng(seed).integers(1, 4, row_count)
    model = make_ensemble(n_estimators=0, n_extra_trees=1, extra_min_samples_leaf=min_samples_leaf)
    tree = model.fit(sparse.csr_array(X), y, weight).forest_
    node_rows = {0: np.arange(row_count)}
    for node, left in enumerate(tree.left):
        rows = node_rows[node]
        assert tree.value[node] == pytest.approx(np.average(y[rows], weights=weight[rows]))
        assert node == 0 or weight[rows].sum() >= min_samples_leaf
        if left:
            x = X[rows, tree.feature[node]]
            goes_left = np.where(np.isnan(x), tree.missing_left[node], x <= tree.threshold[node])
            node_rows[left], node_rows[left + 1] = rows[goes_left], rows[~goes_left]
        elif min_samples_leaf == 1:
            assert len(rows) == 1


def test_learners_are_averaged_and_use_only_their_columns():
    frame = pd.DataFrame(X).add_prefix("x")
    columns = {"boosting_columns": ["x0", "x2"], "extra_columns": slice(2, 8)}
    combined, boosted, extra = (
        make_ensemble(**columns, **disabled).fit(frame, Y)
        for disabled in ({}, {"n_extra_trees": 0}, {"n_estimators": 0})
    )
    mean = (boosted.predict(frame) + extra.predict(frame)) / 2
    np.testing.assert_allclose(combined.predict(frame), mean, atol=1e-12)
    assert np.flatnonzero(boosted.feature_importances_).tolist() == [0, 2]
    assert np.flatnonzero(extra.feature_importances_).tolist() == list(range(2, 8))


def test_fit_is_independent_of_threads_layout_and_unlabelled_rows():
    expected = make_ensemble().fit(X, Y).predict(X_TEST)
    padded = np.vstack([X, X_TEST]), np.append(Y, Y_TEST * np.nan)
    for model in (
        make_ensemble(n_jobs=2).fit(sparse.csc_matrix(X), Y),
        make_ensemble().fit(*padded),
    ):
        np.testing.assert_array_equal(model.predict(X_TEST), expected)


def test_large_target_offset_loses_no_precision():
    shifted = make_ensemble().fit(X, Y + 1e9).predict(X_TEST) - 1e9
    assert np.corrcoef(shifted, make_ensemble().fit(X, Y).predict(X_TEST))[0, 1] > 0.99


def test_invalid_input_raises():
    for parameters in (
        {"subsample": 0},
        {"learning_rate": np.nan},
        {"n_extra_trees": -1},
        {"extra_columns": [99]},
    ):
        with pytest.raises(ValueError, match=next(iter(parameters))):
            make_ensemble(**parameters).fit(X, Y)
    with pytest.raises(InputError, match="no row"):
        make_ensemble().fit(X, Y * np.nan)


def test_extra_rows_fits_each_tree_on_a_disjoint_subset():
    rng = np.random.default_rng(0)
    X, y = rng.random((90, 3)), rng.random(90)
    model = TreeEnsembleRegressor(0, n_extra_trees=3, extra_min_samples_leaf=1, extra_rows=30)
    forest = model.fit(X, y).forest_
    np.testing.assert_allclose(np.sort(forest.value[forest.left == 0]) * 3, np.sort(y))
