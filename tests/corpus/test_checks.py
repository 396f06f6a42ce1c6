"""Dates, rating scales and columns that would silently spoil a fitted model."""

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful.corpus.checks import check_rating_scale
from helpful.corpus.table import find_latest_day
from helpful.models.votes import fit_votes
from tests.estimators import REGRESSORS, create_test_estimator

RANDOM = np.random.default_rng(0)
STARS = RANDOM.choice([1.0, 2, 3, 4, 5], 1000, p=[0.1, 0.05, 0.1, 0.25, 0.5])
OF_TEN, PERCENT = STARS * 2 - RANDOM.integers(0, 2, 1000), STARS * 20


@pytest.mark.parametrize(
    ("fitted", "ratings"),
    [
        (STARS, PERCENT),
        (STARS, PERCENT[:1]),
        (STARS, OF_TEN[:20]),
        (STARS, STARS > 3),
        (STARS > 3, STARS),
        (OF_TEN, STARS[:100]),
        (PERCENT, STARS[:1]),
        (PERCENT - 19, STARS[:20]),
        (STARS * 4, PERCENT),
    ],
)
def test_another_scale_is_refused(fitted, ratings):
    with pytest.raises(helpful.InputError, match=r"'rating' runs from .* ratings from"):
        check_rating_scale(fitted.astype(float), ratings.astype(float))


@pytest.mark.parametrize(
    ("fitted", "ratings"),
    [
        (STARS, np.ones(500)),
        (STARS, np.full(500, 5)),
        (STARS, np.append(STARS[:50], 55)),
        (np.append(STARS, [55, 55]), np.tile(STARS, 50)),
        (STARS, np.full(3, np.nan)),
        (STARS[STARS < 4], STARS),
        (OF_TEN, OF_TEN[OF_TEN <= 5][:30]),
        (OF_TEN, np.ones(1)),
        (PERCENT, PERCENT[PERCENT <= 40]),
    ],
)
def test_the_same_scale_passes(fitted, ratings):
    assert check_rating_scale(fitted, ratings.astype(float)) is None


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_fitted_model_refuses_another_scale_or_an_absent_column(get_model, reviews, name):
    model = get_model(name)
    for method in (model.predict, model.predict_out_of_fold, model.explain, model.partial_fit):
        with pytest.raises(helpful.InputError, match=r"20 to 100, .* from 1 to 5"):
            method(reviews.assign(rating=reviews.rating * 20))
        for column in ("rating", "item", "user", "time"):
            with pytest.raises(helpful.InputError, match=f"no column '{column}'"):
                method(reviews.drop(columns=column))
    assert np.isfinite(model.predict(reviews[:5].assign(rating=None, item=None))).all()


@pytest.mark.parametrize("name", ["HelpfulnessRegressor", "FeatureTreesRegressor"])
def test_an_absent_side_table_is_refused(reviews, name):
    model = fit_votes(
        create_test_estimator(name), reviews[:100].assign(item__price=reviews.item.str.len())
    )
    with pytest.raises(helpful.InputError, match=r"'item__price'.* table of items"):
        model.predict(reviews)


@pytest.mark.parametrize("dropped", [[], ["helpful_votes", "total_votes"]])
def test_a_feature_that_reveals_the_votes_is_refused(reviews, dropped):
    y = helpful.helpfulness(reviews)
    table = reviews.assign(quality=(100 * y).round(), votes_funny=1).drop(columns=dropped)
    for name in ("quality", "votes_funny"):
        with pytest.raises(helpful.InputError, match=f"'{name}' reveals"):
            create_test_estimator("HelpfulnessRegressor", extra_features=[name]).fit(table, y)


def test_the_frame_is_described_as_scikit_learn_expects(get_model, reviews):
    assert list(get_model().feature_names_in_) == list(reviews.columns)
    assert get_model().n_features_in_ == reviews.shape[1]
    with pytest.raises(ValueError, match="n_jobs"):
        fit_votes(create_test_estimator("HelpfulnessRegressor", n_jobs=0), reviews)


def test_only_isolated_late_dates_are_skipped():
    days = np.arange(1000.0)
    assert find_latest_day(np.append(days, [np.nan, 1100])) == 1100
    assert find_latest_day(np.append(days, [1500, 1501, 9000])) == 999
    assert find_latest_day(np.append(days, 1500 + days[:11])) == 1510
    assert find_latest_day(days[:10] * 300) == 2700
    assert find_latest_day(days[:1]) == 0 and np.isnan(find_latest_day(days[:0]))


@pytest.fixture(scope="module")
def counts():
    return helpful.datasets.make_reviews(500, mean_words=20, target="count")


@pytest.mark.filterwarnings("ignore:time is over 25 years")
@pytest.mark.parametrize("name", REGRESSORS)
def test_one_far_date_moves_no_other_item(counts, name):
    model = fit_votes(create_test_estimator(name), counts)
    expected = model.predict(counts)
    for index, date in enumerate(["2099-01-01", "1900-01-01", "2031-01-01"]):
        row = counts[:1].assign(user=f"new {index}", item=f"new {index}", time=pd.Timestamp(date))
        np.testing.assert_allclose(model.partial_fit(row).predict(counts), expected, 0.02, 0.01)


@pytest.mark.parametrize("date", ["2099-01-01", "1970-01-01"])
def test_an_implausible_date_is_stored_as_missing(counts, date):
    table = counts.assign(time=counts.time.mask(counts.index == 7, pd.Timestamp(date)))
    with pytest.warns(helpful.InputWarning, match="first in row 8"):
        model = helpful.ConsistencyFeatures().fit(table)
    assert np.isnan(model.context_.time).sum() == 1
    with pytest.warns(helpful.InputWarning):
        assert model.partial_fit(table).n_reviews_ == len(table)
