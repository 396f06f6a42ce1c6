import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import helpful
from helpful import ContextFeatures, InputError, ReviewKFold, StructuralFeatures, VotedRowsRegressor
from helpful.models.voted_rows import accepts_unvoted_rows
from tests.estimators import create_test_estimator

X = helpful.datasets.make_reviews(400, mean_words=25, voted_share=0.7, truth=True)
TRUTH, X = X.true_helpfulness, X.drop(columns=X.filter(like="true_"))
RIDGE = make_pipeline(StandardScaler(), Ridge(100))
Y, WEIGHT = helpful.helpfulness(X), helpful.compute_vote_weights(X)
VOTED = Y.notna().to_numpy()


def test_transformer_sees_all_rows_and_estimator_the_voted_rows():
    features = make_union(ContextFeatures(), StructuralFeatures())
    model = VotedRowsRegressor(make_pipeline(StandardScaler(), Ridge()), features).fit(X, Y, WEIGHT)
    matrix = features.fit_transform(X, Y, sample_weight=WEIGHT)[VOTED]
    scaler = StandardScaler().fit(matrix, sample_weight=WEIGHT[VOTED])
    ridge = Ridge().fit(scaler.transform(matrix), Y[VOTED], WEIGHT[VOTED])
    expected = ridge.predict(scaler.transform(features.transform(X)))
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)
    assert model.score(X, Y) == pytest.approx(
        1 - ((expected - Y) ** 2).mean() / Y.var(ddof=0), 1e-3
    )


def test_weights_are_routed_by_default():
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(VotedRowsRegressor(DummyRegressor())).fit(X, Y, sample_weight=WEIGHT)
        actual = model.predict(X[:1]).item()
    assert actual == pytest.approx(np.average(Y[VOTED], weights=WEIGHT[VOTED]))


def test_row_of_zero_weight_is_dropped_for_an_estimator_without_weights():
    model = VotedRowsRegressor(KNeighborsRegressor(1))
    assert model.fit([[0], [1], [5]], [0.1, None, 0.9], [0, 1, 1]).predict([[0]]) == 0.9


def test_target_without_votes_is_refused():
    with pytest.raises(InputError, match="none of the 400 rows"):
        VotedRowsRegressor(Ridge(), StructuralFeatures()).fit(X, Y * np.nan)
    with pytest.raises(InputError, match="`n_splits=5`"):
        next(ReviewKFold().split(X[:3], [0.5] * 3))


@pytest.mark.parametrize("test_unvoted", [False, True])
def test_folds_keep_copies_together_and_unvoted_rows_in_training(test_unvoted):
    copies = X[VOTED][:60].assign(item="variant")
    reviews = pd.concat([X, copies], ignore_index=True)
    y = np.append(Y, [0.5, np.nan] * 30)
    splits = list(ReviewKFold(3, test_unvoted=test_unvoted).split(pl.from_pandas(reviews), y))
    tested = np.sort(np.concatenate([test for _, test in splits]))
    np.testing.assert_array_equal(tested, np.flatnonzero(~np.isnan(y) | test_unvoted))
    identity = reviews.user + reviews.title + reviews.text
    without_votes = np.flatnonzero(~identity.isin(identity[~np.isnan(y)]))
    for train, test in splits:
        assert not set(identity[train]) & set(identity[test[~np.isnan(y[test])]])
        assert set(without_votes) <= set(train)


def test_search_by_squared_error_selects_the_best_candidate():
    model = VotedRowsRegressor(RIDGE, ContextFeatures())
    grid = {"estimator__ridge__alpha": [1e9, 300]}
    search = GridSearchCV(model, grid, scoring="neg_mean_squared_error", cv=ReviewKFold(3))
    search.fit(X, Y, sample_weight=WEIGHT)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all() and search.best_index_ == 1
    assert accepts_unvoted_rows(search) and not accepts_unvoted_rows(GridSearchCV(model, grid))


def test_stack_and_cross_val_predict_take_unvoted_rows():
    cv = ReviewKFold(2, test_unvoted=True)
    ridge = VotedRowsRegressor(RIDGE, ContextFeatures())
    assert pd.Series(cross_val_predict(ridge, X, Y, cv=cv)).corr(TRUTH) > 0.3
    members = [("hmm", create_test_estimator("HMMLDAHelpfulnessRegressor")), ("ridge", ridge)]
    stack = StackingRegressor(members, VotedRowsRegressor(Ridge()), cv=cv)
    stack.fit(X[:300], Y[:300], sample_weight=WEIGHT[:300])
    assert pd.Series(stack.predict(X[300:]), X.index[300:]).corr(TRUTH) > 0.3
    assert accepts_unvoted_rows(stack) and not accepts_unvoted_rows(StackingRegressor(members))
