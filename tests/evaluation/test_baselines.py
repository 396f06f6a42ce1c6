import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import helpful
from helpful import evaluation as ev
from helpful.corpus.encoding import encode_reviews
from helpful.evaluation.baselines import compute_history_columns
from helpful.evaluation.tuning import Blend, cross_fit_terms
from helpful.features.consistency import ConsistencyIndex

BASELINES = [ev.OMahonyBaseline, ev.LuBaseline, ev.KimBaseline, ev.LiuBaseline]


@pytest.fixture(scope="module")
def reviews():
    return helpful.datasets.make_reviews(800, n_users=60, n_items=20)


def make_baseline(baseline_class):
    return baseline_class() if baseline_class is ev.MeanBaseline else baseline_class(n_jobs=1)


def compute_test_score(baseline_class, reviews, y):
    model = baseline_class(cross_fit=False, n_jobs=1).fit(reviews[::2], y[::2])
    return model.score(reviews[1::2], y[1::2])


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        ("user", {ev.OMahonyBaseline, ev.LiuBaseline}),
        ("word", {ev.KimBaseline}),
        ("rating", {ev.OMahonyBaseline, ev.LuBaseline, ev.KimBaseline}),
        ("time", {ev.LiuBaseline}),
    ],
)
def test_each_baseline_learns_from_its_own_features_only(signal, expected):
    rng = np.random.default_rng(0)
    user, word, rating, day = rng.integers(2, size=(4, 600))
    reviews = pd.DataFrame(
        {
            "review_id": np.arange(600),
            "user": 2 * rng.integers(20, size=600) + user,
            "item": "lamp",
            "text": [f"{'cord' if flag else 'bulb'} {i + 1000}" for i, flag in enumerate(word)],
            "rating": 1 + 4 * rating,
            "time": pd.Timestamp("2020") + pd.to_timedelta(100 * day, "D"),
        }
    )
    if signal == "user":  # Review counts and mean ratings would identify the user.
        reviews = reviews.assign(
            rating=3, user=2 * (np.arange(600) // 30) + np.arange(600) // 2 % 2
        )
        reviews = reviews[np.arange(600) % 30 < 28]
        user = reviews["user"].to_numpy() % 2
    y = 0.2 + 0.6 * {"user": user, "word": word, "rating": rating, "time": day}[signal]
    assert {
        baseline_class
        for baseline_class in BASELINES
        if compute_test_score(baseline_class, reviews, y) > 0.8
    } == expected


@pytest.mark.parametrize("baseline_class", BASELINES)
def test_baseline_fits_two_voted_rows_with_only_text(baseline_class):
    reviews = pd.DataFrame({"text": ["Good lamp.", "", "?"]})
    scores = baseline_class(n_jobs=1).fit(reviews, [1, 0, np.nan]).predict(reviews)
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize("baseline_class", [ev.MeanBaseline, ev.OMahonyBaseline, ev.KimBaseline])
def test_oof_prediction_is_independent_of_the_votes_in_its_fold(baseline_class, reviews):
    reviews = reviews[:150]
    in_fold = encode_reviews(reviews).table.fold == 2
    y = np.random.default_rng(0).uniform(0.1, 0.5, len(reviews))
    before, after = (
        make_baseline(baseline_class).fit(reviews, target).oof_prediction_
        for target in (y, y + 0.5 * in_fold)
    )
    np.testing.assert_array_equal(before[in_fold], after[in_fold])
    assert (before != after)[~in_fold].all()


@pytest.mark.parametrize("baseline_class", [ev.MeanBaseline, *BASELINES])
def test_saved_baseline_predicts_the_same(baseline_class, reviews, tmp_path):
    y = np.random.default_rng(0).random(100)
    model = make_baseline(baseline_class).fit(reviews[:100], y)
    helpful.save_model(model, tmp_path / "model")
    loaded = helpful.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(reviews), model.predict(reviews))
    np.testing.assert_array_equal(loaded.predict_out_of_fold(reviews[:100]), model.oof_prediction_)


def test_out_of_fold_scores_require_cross_fit(reviews):
    model = ev.LuBaseline(cross_fit=False, n_jobs=1).fit(reviews[:50], np.linspace(0, 1, 50))
    with pytest.raises(helpful.InputError, match="cross_fit=True"):
        model.predict_out_of_fold(reviews)


def test_history_columns_exclude_the_review_itself(reviews):
    table = encode_reviews(reviews).with_target(helpful.helpfulness(reviews)).table
    index = ConsistencyIndex(table.to_context(), 1, 1.0)
    actual = compute_history_columns(index, table, table.fold_mask)
    for row in range(0, 800, 97):
        other_reviews = reviews.drop(index=row)
        ratings = other_reviews["rating"][other_reviews["item"] == reviews["item"][row]]
        expected = len(ratings), ratings.mean(), ratings.std(ddof=0)
        names = "item_reviews", "item_rating", "item_rating_spread"
        assert [actual[name][row] for name in names] == pytest.approx(expected)


def test_blend_fits_linear_and_nonlinear_targets():
    rng = np.random.default_rng(0)
    X, weight, is_validation = (
        rng.uniform(-1, 1, (3000, 3)),
        np.ones(2000),
        np.arange(2000) % 5 == 0,
    )
    for truth, bound in (X.sum(axis=1), 0.01), (np.sign(X[:, 0] * X[:, 1]), 0.15):
        y = truth[:2000] + rng.normal(0, 0.3, 2000)
        actual = Blend.fit(X[:2000], y, weight, is_validation, 1).predict(X[2000:], 1)
        assert ev.mse(truth[2000:], actual) < bound


def test_term_scores_are_out_of_fold():
    rng = np.random.default_rng(0)
    X, y, fold = rng.normal(size=(100, 200)), rng.normal(size=100), np.arange(100) % 5
    assert Ridge(30).fit(X, y).score(X, y) > 0.9
    assert abs(ev.spearman(y, cross_fit_terms(X, y, np.ones(100), fold)[1])) < 0.3


def test_mean_and_ordering_baselines():
    times = pd.to_datetime(["2020-01-02", None, "1960-01-01"])
    reviews = pd.DataFrame({"text": ["a b", "a b c", "a"], "time": times})
    mean = ev.MeanBaseline().fit(reviews, [0, np.nan, 1], sample_weight=[3, 1, 1])
    assert mean.predict(reviews).tolist() == [0.25] * 3
    assert ev.MeanBaseline().fit(reviews, [0, 3, 15]).predict(reviews) == pytest.approx([3] * 3)
    assert np.argsort(-ev.NewestFirst().fit(reviews).predict(reviews)).tolist() == [0, 2, 1]
    assert np.argsort(-ev.LongestFirst().fit(reviews).predict(reviews)).tolist() == [1, 0, 2]
