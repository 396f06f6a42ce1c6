import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor, StackingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import helpful
from helpful import ContextFeatures, InputError, ReviewKFold, StructuralFeatures, VotedRowsRegressor
from helpful.corpus.encoding import encode_reviews
from helpful.errors import InputWarning
from tests.estimators import create_test_estimator

X = helpful.datasets.make_reviews(400, mean_words=25, voted_share=0.7, truth=True)
TRUTH, X = X.true_helpfulness, X.drop(columns=X.filter(like="true_"))
RIDGE = make_pipeline(StandardScaler(), Ridge(100))
Y, WEIGHT = helpful.helpfulness(X), helpful.compute_vote_weights(X)
VOTED = Y.notna()
VOTE_COLUMNS = ["helpful_votes", "total_votes"]
# Fully grown trees reproduce every `y` that they were fitted on.
PIPELINE = make_pipeline(StructuralFeatures(), ExtraTreesRegressor(10, random_state=0))
MODELS = {
    "pipeline": PIPELINE,
    "search": GridSearchCV(
        make_pipeline(ContextFeatures(), StandardScaler(), Ridge()),
        {"ridge__alpha": [30, 300]},
        scoring="neg_mean_squared_error",
        cv=2,
    ),
    "stack": StackingRegressor(
        [
            ("hmm", create_test_estimator("HMMLDAHelpfulnessRegressor", max_iter=1, n_jobs=1)),
            ("ridge", VotedRowsRegressor(RIDGE, ContextFeatures())),
        ],
        VotedRowsRegressor(Ridge()),
        cv=ReviewKFold(2, test_unvoted=True),
    ),
}


class ColumnRecorder(RegressorMixin, BaseEstimator):
    def __init__(self, record):
        self.record = record

    def fit(self, X, y):
        self.is_fitted_ = True
        self.record(X)
        return self

    def predict(self, X):
        self.record(X)
        return np.full(len(X), 0.5)


@pytest.mark.parametrize("name", MODELS)
def test_unfitted_regressor_ranks(name):
    ranked = helpful.rank_reviews(X, MODELS[name])
    assert ranked.score.corr(TRUTH) > 0.25 and ranked.score.between(0, 1).all()
    assert (ranked.groupby("item")["rank"].rank() == ranked["rank"]).all()


@pytest.mark.parametrize("name", MODELS)
def test_shuffled_votes_give_no_skill(name):
    noise = X.assign(**X[VOTE_COLUMNS].sample(frac=1, random_state=0, ignore_index=True))
    y = helpful.helpfulness(noise)
    assert helpful.rank_reviews(noise, MODELS[name]).score.corr(y) < 3 / np.sqrt(y.count())


def test_score_is_the_weighted_fit_without_the_fold():
    fold = encode_reviews(X).table.fold
    is_training = VOTED.to_numpy() & (fold != np.arange(5)[:, None])
    means = np.array([np.average(Y[mask], weights=WEIGHT[mask]) for mask in is_training])
    np.testing.assert_allclose(helpful.rank_reviews(X, DummyRegressor()).score, means[fold])


def test_fitted_regressor_scores_only_unvoted_reviews():
    model = clone(PIPELINE).fit(X[VOTED], Y[VOTED])
    predictions = model.predict(X)
    unvoted_copy = X[VOTED][:1].assign(item="variant", helpful_votes=0, total_votes=0)
    reviews = pd.concat([X, unvoted_copy], ignore_index=True)
    actual, cross_fitted = (helpful.rank_reviews(reviews, each).score for each in (model, PIPELINE))
    expected = cross_fitted.mask(np.append(~VOTED, False), pd.Series(predictions))
    np.testing.assert_allclose(actual, expected)
    np.testing.assert_array_equal(model.predict(X), predictions)
    without_votes = helpful.rank_reviews(X.drop(columns=VOTE_COLUMNS), model)
    np.testing.assert_allclose(without_votes.score, predictions)


def test_polars_gives_the_same_ranking():
    actual = helpful.rank_reviews(pl.from_pandas(X), PIPELINE)
    np.testing.assert_array_equal(actual["rank"], helpful.rank_reviews(X, PIPELINE)["rank"])


def test_counts_are_scored_as_counts():
    counts = X.drop(columns="total_votes")
    score = helpful.rank_reviews(counts, PIPELINE).score
    assert score.mean() == pytest.approx(counts.helpful_votes.mean(), rel=0.2)


def test_regressor_never_gets_vote_columns():
    frames = []
    karma = X.groupby("user").helpful_votes.transform("sum")
    reviews = X.assign(votes_funny=1, quality=Y, price=2.0, user__karma=karma)
    with pytest.warns(InputWarning, match="user__karma"):
        helpful.rank_reviews(reviews, ColumnRecorder(lambda frame: frames.append(frame)))
    assert len(frames) == 10
    for frame in frames:
        assert set(frame.dropna(axis=1, how="all")) == {*X.columns.drop(VOTE_COLUMNS), "price"}


def test_model_that_cannot_be_cross_fitted_is_refused():
    frozen = FrozenEstimator(clone(PIPELINE).fit(X[VOTED], Y[VOTED]))
    for reviews, model, message in (
        (X, make_pipeline(frozen), "frozen Pipeline"),
        (X, StructuralFeatures(), "must be a scikit-learn regressor"),
        (X.drop(columns=VOTE_COLUMNS), PIPELINE, "0 voted reviews"),
    ):
        with pytest.raises(InputError, match=message):
            helpful.rank_reviews(reviews, model)
