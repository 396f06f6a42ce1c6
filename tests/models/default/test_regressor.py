"""What is particular to the default model. tests/test_contract.py has the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import helpful
from helpful.corpus import sampling
from helpful.corpus.encoding import encode_reviews
from helpful.features.horizons import draw_horizons
from helpful.models.default import features, ngram_ridge
from helpful.models.default.ridge import RidgeModel
from helpful.models.votes import fit_votes
from tests.estimators import create_test_estimator

REVIEWS = helpful.datasets.make_reviews(1500, mean_words=25, voted_share=0.8, truth=True)
Y = helpful.helpfulness(REVIEWS, min_votes=5)


def make_model(**settings):
    return create_test_estimator("HelpfulnessRegressor", **settings)


def test_each_column_of_the_ridge_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(ngram_ridge, "_ITERATIONS", 40)
    rng = np.random.default_rng(0)
    X = sparse.random(200, 50, 0.2, "csr", np.float32, rng)
    targets, weights = rng.random((2, 200, len(ngram_ridge.FOLD_MASKS)), np.float32)
    halves = slice(120), slice(120, None)
    solved = ngram_ridge.solve_ridge(
        [ngram_ridge.RowBlock(X[h], targets[h], weights[h]) for h in halves], 2
    )
    for actual, y, weight in zip(solved.T, targets.T, weights.T, strict=True):
        reference = Ridge(ngram_ridge._PENALTY, fit_intercept=False).fit(X.toarray(), y, weight)
        np.testing.assert_allclose(actual, reference.coef_, atol=1e-5)


def test_the_linear_fit_is_scikit_learns_on_the_visible_folds():
    rng = np.random.default_rng(0)
    X = rng.random((len(REVIEWS), 4), np.float32)
    table = encode_reviews(REVIEWS).with_target(X @ [1, 2, 0, 3], rng.random(len(X)) + 0.1).table
    (fitted,) = RidgeModel.fit_folds(X, table, np.array([np.arange(5) != 2]))
    standard, seen = (X - X.mean(axis=0)) / X.std(axis=0), table.fold != 2
    reference = Ridge(250).fit(standard[seen], table.y[seen], table.weight[seen])
    np.testing.assert_allclose(fitted.predict(X), reference.predict(standard), rtol=1e-4)


def test_out_of_fold_scores_ignore_the_votes_of_their_fold():
    # One level, since the levels' own tables are fitted once, on all folds.
    fold = encode_reviews(REVIEWS).table.fold == 3
    before, after = (make_model(n_levels=1).fit(REVIEWS, y) for y in (Y, Y.mask(fold, 1 - Y)))
    own = fold & Y.notna()
    np.testing.assert_allclose(after.oof_prediction_[own], before.oof_prediction_[own], atol=1e-6)
    assert np.abs(after.oof_prediction_ - before.oof_prediction_)[~fold].mean() > 0.01


@pytest.mark.parametrize(("voted", "min_correlation"), [(50, 0.35), (1000, 0.75)])
def test_planted_helpfulness_is_found_from_few_votes_or_many(voted, min_correlation):
    fitted = make_model().fit(REVIEWS, Y.where(Y.notna().cumsum() <= voted))
    assert np.corrcoef(fitted.oof_prediction_, REVIEWS.true_helpfulness)[0, 1] > min_correlation


def test_a_sample_of_a_large_table_fits_the_trees(monkeypatch):
    whole = make_model().fit(REVIEWS, Y).oof_prediction_
    monkeypatch.setattr(sampling, "MAX_WORDS", 20_000)
    assert 0.8 < np.corrcoef(make_model().fit(REVIEWS, Y).oof_prediction_, whole)[0, 1] < 0.999


def test_the_order_of_rows_changes_nothing():
    shuffled = REVIEWS.sample(frac=1, random_state=0)
    scores = make_model().fit(shuffled, Y[shuffled.index]).oof_prediction_
    np.testing.assert_allclose(scores, make_model().fit(REVIEWS, Y).oof_prediction_[shuffled.index])


def test_old_reviews_do_not_win_for_being_old():
    rng = np.random.default_rng(0)
    days = (REVIEWS.time.max() - REVIEWS.time).dt.days
    reviews = REVIEWS[["user", "item", "text", "time"]].assign(
        helpful_votes=rng.poisson(days / 200)
    )
    fitted = fit_votes(make_model(), reviews)
    real, common = fitted.oof_prediction_, fitted.predict_out_of_fold(reviews, age=1000)
    assert np.corrcoef(real, days)[0, 1] > 0.9
    assert abs(np.polyfit(days, common, 1)[0]) < 0.1 * np.polyfit(days, real, 1)[0]
    assert common.mean() == pytest.approx(1000 / 200, rel=0.25)
    today = fitted.predict(reviews[-100:]).mean()
    assert fitted.set_params(as_of="2030-01-01").predict(reviews[-100:]).mean() > today + 0.5


def test_importances_name_the_planted_column():
    has_photo = Y.index % 2
    y = np.random.default_rng(0).binomial(10, has_photo * 0.5 + 0.2) / 10
    fitted = make_model(extra_features=["has_photo"]).fit(REVIEWS.assign(has_photo=has_photo), y)
    importances = pd.Series(fitted.feature_importances_, fitted.feature_names_)
    assert "has_photo" in importances.idxmax()
    assert importances.sum() == pytest.approx(1)


def test_horizons_exclude_only_the_recent_past_or_everything():
    rows = encode_reviews(REVIEWS).table
    horizon = draw_horizons(rows, 0)
    lag = (rows.time - horizon)[np.isfinite(horizon)]
    assert 0 <= lag.min() < lag.max() <= rows.time.max() - np.quantile(rows.time, 0.7)
    assert 0.5 < np.isposinf(horizon).mean() < 0.6
    assert not np.isnan(draw_horizons(replace(rows, time=rows.time * np.nan), 0)).any()


@pytest.mark.parametrize("settings", [{"n_facets": 0}, {"n_levels": 2.5}, {"target": "share"}])
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        make_model(**settings).fit(REVIEWS, Y)


@pytest.mark.parametrize("name", ["instruments", "books"])
def test_real_reviews_are_scored_better_than_by_the_mean(real_data, name):
    reviews = pd.read_parquet(real_data / f"{name}.parquet")
    y = helpful.helpfulness(reviews, min_votes=5)
    scores = fit_votes(
        helpful.HelpfulnessRegressor(random_state=0), reviews, min_votes=5
    ).oof_prediction_
    assert ((scores - y) ** 2).mean() < {"instruments": 0.7, "books": 0.5}[name] * y.var()


def test_features_are_selected_by_their_stored_names(monkeypatch):
    fitted = make_model().fit(REVIEWS, Y)
    expected = fitted.predict(REVIEWS[:50])
    for name in ("CONTEXT_FEATURES", "VOTE_FEATURES"):
        monkeypatch.setattr(features, name, dict(reversed(getattr(features, name).items())))
    np.testing.assert_array_equal(fitted.set_params(as_of=None).predict(REVIEWS[:50]), expected)
    assert make_model().fit(REVIEWS, Y).feature_names_ != fitted.feature_names_


def test_an_unvoted_review_is_scored_by_all_folds_unless_it_has_a_voted_copy():
    copy = REVIEWS[Y.notna()][:1].assign(item="another item")
    reviews = pd.concat([REVIEWS, copy], ignore_index=True)
    fitted = make_model().fit(reviews, np.append(Y, np.nan))
    is_equal = np.isclose(fitted.oof_prediction_, fitted.predict(reviews), rtol=1e-6, atol=0)
    assert is_equal[:-1][Y.isna()].mean() > 0.95
    assert not is_equal[-1] and is_equal[:-1][Y.notna()].mean() < 0.05


def test_new_reviews_are_scored_for_the_latest_voters():
    rng, reviews = np.random.default_rng(0), REVIEWS.drop(columns="item")
    level = np.where(reviews.index < 700, 0.8, 0.4)
    y = pd.Series(rng.binomial(10, level) / 10)
    fitted = make_model().fit(reviews[:1200], y[:1200])
    assert fitted.predict(reviews[1200:]).mean() == pytest.approx(0.4, abs=0.06)


def test_an_update_corrects_a_drift_until_its_votes_are_withdrawn():
    old, new, latest = REVIEWS[:700], REVIEWS[700:1300], REVIEWS[1300:]
    y = REVIEWS.true_helpfulness
    fitted = make_model().fit(old, y[:700]).partial_fit(new)
    before = fitted.predict(latest)
    fitted.partial_fit(new, (y[700:1300] - 0.2).clip(0))
    assert (fitted.predict(latest) - y[1300:]).mean() == pytest.approx(-0.2, abs=0.03)
    explained = fitted.explain(latest).select_dtypes("number").sum(axis=1)
    np.testing.assert_allclose(explained, fitted.predict(latest), atol=1e-5)
    fitted.partial_fit(new, y[700:1300] * np.nan, np.zeros(len(new)))
    np.testing.assert_allclose(fitted.predict(latest), before, atol=1e-6)
    assert not len(fitted.remove_reviews(users=new.user.dropna()).drift_.keys)
