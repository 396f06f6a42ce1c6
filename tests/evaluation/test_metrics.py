import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV

import helpful
from helpful import InputError
from helpful import evaluation as ev

# Few distinct values, so that ties and constant columns are common.
values = st.integers(0, 4).map(lambda n: n / 5) | st.integers(0, 999).map(lambda n: n / 1000)
tables = st.lists(st.tuples(values, values, st.integers(0, 3)), min_size=2, max_size=40).map(
    lambda rows: np.array(rows).T
)
FUNCTIONS = {name: getattr(ev, name) for name in ev.METRICS}


def compute_metric(name, y, score, items, **options):
    needs_items = name in ("within_item_spearman", "ndcg")
    return FUNCTIONS[name](y, score, *[items][:needs_items], **options)


def approx(expected):
    return pytest.approx(expected, nan_ok=True, abs=1e-9)


def get_statistic(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments).statistic


@given(tables)
def test_errors_and_correlations_match_scipy_and_scikit_learn(table):
    y, score, _ = table
    assert ev.mse(y, score) == approx(sk.mean_squared_error(y, score))
    assert ev.rmsle(9 * y, 9 * score) == approx(sk.root_mean_squared_log_error(9 * y, 9 * score))
    assert ev.squared_correlation(y, score) == approx(get_statistic(stats.pearsonr, y, score) ** 2)
    assert ev.spearman(y, score) == approx(get_statistic(stats.spearmanr, y, score))
    assert ev.kendall(y, score) == approx(get_statistic(stats.kendalltau, y, score))


@given(tables, st.integers(1, 8))
def test_within_item_metrics_match_per_item_loop(table, k):
    y, score, items = table
    groups = [items == item for item in np.unique(items) if np.ptp(y[items == item]) > 0]
    if not groups:
        assert np.isnan([ev.ndcg(y, score, items), ev.within_item_spearman(y, score, items)]).all()
        return
    gains = [sk.ndcg_score([y[rows]], [score[rows]], k=k) for rows in groups]
    assert ev.ndcg(y, score, items, k) == approx(np.mean(gains))
    correlations = np.nan_to_num(
        [get_statistic(stats.spearmanr, y[rows], score[rows]) for rows in groups]
    )
    weights = [rows.sum() - 1 for rows in groups]
    assert ev.within_item_spearman(y, score, items) == approx(
        np.average(correlations, weights=weights)
    )


@given(tables)
def test_gini_of_a_binary_target_follows_from_the_auc(table):
    y, score = table[0] > 0.3, table[1]
    expected = 2 * sk.roc_auc_score(y, score) - 1 if 0 < y.sum() < len(y) else np.nan
    assert ev.normalised_gini(y, score) == approx(expected)


def test_gini_is_the_ratio_of_areas_under_lorenz_curves():
    y, score = np.random.default_rng(0).gamma(1, size=(2, 200))

    def compute_area(order):
        return (np.cumsum(y[np.argsort(-order)]) / y.sum()).sum() - (len(y) + 1) / 2

    assert ev.normalised_gini(y, y + score) == approx(compute_area(y + score) / compute_area(y))


def test_decile_lift_in_worked_examples():
    y = np.arange(20.0)
    assert ev.decile_lift(y, y) == approx(18.5 / 9.5)
    assert ev.decile_lift(y, -y) == approx(0.5 / 9.5)
    # 19 has the top score, and 16, 17 and 18 tie for the second position.
    assert ev.decile_lift(y, np.where(y == 19, 2, y >= 16)) == approx((19 + 17) / 2 / 9.5)
    # A tenth of 15 rows is the first and half of the second.
    assert ev.decile_lift(y[:15], y[:15]) == approx((14 + 13 / 2) / 1.5 / 7)
    assert np.isnan(ev.decile_lift(0 * y, y))


def test_constant_prediction_has_no_skill():
    y, score, items = np.arange(7.0), np.full(7, 0.1), np.zeros(7)
    assert np.isnan([f(y, score) for f in (ev.spearman, ev.kendall, ev.squared_correlation)]).all()
    assert ev.decile_lift(y, score) == approx(1)
    assert ev.normalised_gini(y, score) == approx(0)
    assert ev.within_item_spearman(y, score, items) == 0


def test_squared_correlation_is_not_the_coefficient_of_determination():
    y = np.array([0.1, 0.5, 0.6, 0.9])
    assert ev.squared_correlation(y, 1 - y) == approx(1)
    assert sk.r2_score(y, 1 - y) < 0


@pytest.mark.parametrize("name", ev.METRICS)
def test_unvoted_rows_are_skipped(name):
    rng = np.random.default_rng(0)
    (y, score), items, is_voted = (
        rng.random((2, 60)),
        rng.integers(4, size=60),
        rng.random(60) < 0.6,
    )
    y_with_missing = pd.Series(y, dtype="Float64").where(is_voted)
    expected = compute_metric(name, y[is_voted], score[is_voted], items[is_voted])
    assert compute_metric(name, y_with_missing, np.where(is_voted, score, np.nan), items) == approx(
        expected
    )
    assert np.isnan(compute_metric(name, y * np.nan, score, items))


@pytest.mark.parametrize("name", [name for name in ev.METRICS if name != "ndcg"])
@given(table=tables, seed=st.integers(0, 99))
def test_weights_are_proportional_to_row_multiplicities(name, table, seed):
    y, score, _ = table
    counts = np.random.default_rng(seed).integers(4, size=len(y))
    expected = compute_metric(name, y.repeat(counts), score.repeat(counts), np.zeros(counts.sum()))
    actual = compute_metric(name, y, score, np.zeros(len(y)), sample_weight=counts / 7)
    assert actual == pytest.approx(expected, nan_ok=True, abs=1e-7)


def test_weighted_ndcg_shrinks_gains_toward_item_mean():
    y, score, weight = np.random.default_rng(0).random((3, 30))
    gains = weight * y + (1 - weight) * np.average(y, weights=weight)
    actual = ev.ndcg(y, score, np.zeros(30), sample_weight=weight)
    assert actual == approx(sk.ndcg_score([gains], [score], k=5))


def test_rows_without_item_are_not_grouped():
    y, items = [0.1, 0.2, 0.3, 0.4], ["a", "a", None, None]
    assert ev.within_item_spearman(y, [1, 2, 4, 3], items) == 1


def test_invalid_arguments_raise():
    with pytest.raises(InputError, match="3 predictions for 2 reviews"):
        ev.mse([0, 1], [0, 1, 1])
    with pytest.raises(InputError, match="NaN or infinite"):
        ev.spearman([0, 1], [0, np.nan])
    with pytest.raises(InputError, match="`sample_weight` must be finite"):
        ev.mse([0, 1], [0, 1], sample_weight=[1, -1])
    with pytest.raises(ValueError, match="one of mse"):
        ev.Scorer("r2")


@pytest.mark.parametrize("name", ev.METRICS)
def test_scorer_equals_metric_with_errors_negated(name):
    reviews = helpful.datasets.make_reviews(300)
    y, model = helpful.helpfulness(reviews), ev.LongestFirst().fit(reviews)
    expected = compute_metric(name, y, model.predict(reviews), reviews["item"])
    sign = -1 if name in ("mse", "rmsle") else 1
    assert ev.Scorer(name)(model, reviews, y) == sign * expected


def test_grid_search_accepts_scorer_and_splitter():
    reviews = helpful.datasets.make_reviews(300, target="count")
    grid = {"constant": [0, 2, 1000]}
    model = DummyRegressor(strategy="constant")
    search = GridSearchCV(model, grid, scoring=ev.Scorer("rmsle"), cv=ev.TimeSplit())
    assert search.fit(reviews, helpful.helpfulness(reviews)).best_params_ == {"constant": 2}
