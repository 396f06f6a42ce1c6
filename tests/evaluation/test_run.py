import json
import time
from threading import Barrier

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline

import helpful
from helpful import evaluation as ev
from helpful.corpus import encoding
from helpful.errors import InputError, InputWarning
from helpful.models.voted_rows import VotedRowsRegressor
from helpful.models.votes import fit_votes
from helpful.runtime.progress import report_progress

FAST_MODELS = ["liu-2008", "mean", "newest-first"]
VOTE_COLUMNS = ["helpful_votes", "total_votes"]


@pytest.fixture(scope="module")
def reviews():
    return helpful.datasets.make_reviews(900, n_items=30)


@pytest.fixture(scope="module")
def full_result(reviews):
    """The result for all models, and the number of rows that were tokenised for it."""
    rows, tokenize = [], encoding.tokenize
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "tokenize", lambda *a: rows.append(len(a[0])) or tokenize(*a))
        return ev.evaluate(reviews, n_resamples=100), sum(rows)


def test_text_is_tokenised_once_for_all_models(reviews, full_result):
    result, tokenised = full_result
    assert tokenised == len(reviews)
    assert list(result.metrics) == list(result.to_frame().index) == list(ev.MODELS)
    assert result.comparisons["mean"].intervals["mse"][0] > 0
    assert all(name in repr(result) for name in ev.MODELS)


def test_metrics_are_weighted_by_vote_count(reviews, full_result):
    result, _ = full_result
    predictions = result.predictions
    y, items = (
        helpful.helpfulness(reviews, min_votes=1)[predictions.index],
        reviews["item"][predictions.index],
    )
    np.testing.assert_array_equal(predictions["helpfulness"], y)
    metrics = result.metrics["trees"]
    weight = (reviews["total_votes"] / (reviews["total_votes"] + 4))[predictions.index]
    errors = {name: (y - predictions[name]) ** 2 for name in ("trees", "default")}
    assert metrics["mse"] == pytest.approx(np.average(errors["trees"], weights=weight))
    assert metrics["ndcg"] == pytest.approx(
        ev.ndcg(y, predictions["trees"], items, sample_weight=weight)
    )
    assert all(low < metrics[m] < high for m, (low, high) in result.intervals["trees"].items())
    test = stats.ttest_rel(weight * errors["trees"], weight * errors["default"])
    assert result.comparisons["trees"].p_value == pytest.approx(test.pvalue)


def test_predictions_match_fit_votes_and_predict(reviews, full_result):
    ((train, test),) = ev.TimeSplit().split(reviews)
    model = fit_votes(helpful.HelpfulnessRegressor(random_state=0), reviews.iloc[train])
    test_reviews = reviews.iloc[test]
    scores = pd.Series(model.partial_fit(test_reviews).predict(test_reviews), test)
    predictions = full_result[0].predictions["default"]
    np.testing.assert_allclose(predictions, scores[predictions.index], atol=1e-6)


def test_sequential_and_concurrent_fits_agree(reviews, full_result):
    sequential = ev.evaluate(reviews, ["trees", "kim-2006"], n_resamples=0, n_jobs=2).predictions
    pd.testing.assert_frame_equal(sequential, full_result[0].predictions[sequential.columns])


def test_weighted_false_disables_all_weights(reviews):
    train, _ = next(ev.TimeSplit().split(reviews))
    unweighted_mean = pytest.approx(helpful.helpfulness(reviews, min_votes=1).iloc[train].mean())
    for weighted in True, False:
        predictions = ev.evaluate(reviews, ["mean"], weighted=weighted, n_resamples=0).predictions
        assert (predictions["mean"].iloc[0] != unweighted_mean) == weighted
        assert ("weight" in predictions) == weighted


def test_predictions_are_independent_of_test_votes(reviews, full_result):
    before = full_result[0].predictions.drop(columns="helpfulness")
    changed = reviews.copy()
    changed.loc[next(ev.TimeSplit().split(reviews))[1], "helpful_votes"] = 0
    after = ev.evaluate(changed, n_resamples=0).predictions
    pd.testing.assert_frame_equal(after.drop(columns="helpfulness"), before)


def test_json_is_strict_and_an_order_has_no_error(full_result):
    models = json.loads(json.dumps(full_result[0].to_dict(), allow_nan=False))["models"]
    assert models["mean"]["spearman"] is None
    assert models["newest-first"]["mse"] is models["newest-first"]["intervals"]["mse"] is None
    assert models["newest-first"]["against_reference"]["p_value"] is None
    assert models["newest-first"]["spearman"] < models["default"]["spearman"]


class ColumnCheckingRegressor(RegressorMixin, BaseEstimator):
    """Asserts that it receives exactly `expected_columns`, and predicts from the rating."""

    def __init__(self, expected_columns=()):
        self.expected_columns = expected_columns

    def fit(self, X, y):
        assert list(X.columns) == self.expected_columns
        assert len(X) == len(y) and not np.isnan(y).any()
        return self

    def predict(self, X):
        assert list(X.columns) == self.expected_columns
        return np.asarray(X["rating"]) / 5


@pytest.mark.parametrize("convert", [lambda frame: frame[::-1], pl.from_pandas])
def test_external_estimator_receives_no_column_that_reveals_votes(reviews, convert):
    safe = reviews.drop(columns=VOTE_COLUMNS).assign(price=np.arange(len(reviews)) % 17)
    down_votes = reviews["total_votes"] - reviews["helpful_votes"]
    leaking = {"Thumbs Down": down_votes, "funny": 1, "x1": down_votes}
    leaking["x2"] = 100 * helpful.helpfulness(reviews, min_votes=1)
    table = convert(safe.join(reviews[VOTE_COLUMNS]).assign(**leaking))
    model = ColumnCheckingRegressor(list(safe))
    predictions = ev.evaluate(table, {"external": model}, n_resamples=0).predictions
    expected = np.asarray(table["rating"])[predictions.index] / 5
    np.testing.assert_array_equal(predictions["external"], expected)


def test_voted_rows_regressor_receives_unvoted_rows_and_weights(reviews):
    calls = []

    class RecordingRegressor(VotedRowsRegressor):
        def fit(self, X, y, sample_weight=None):
            calls.append((len(X), np.isnan(y).any(), sample_weight.max() < 1))
            return super().fit(X, y, sample_weight)

    models = {"model": make_pipeline(RecordingRegressor(DummyRegressor()))}
    result = ev.evaluate(reviews, models, "latest-per-user", n_resamples=0)
    assert calls == [(result.sizes["train"], True, True)]


@pytest.mark.parametrize("protocol", ["time", "held-out-votes"])
def test_profile_column_that_includes_held_out_votes_is_cleared(reviews, protocol):
    karma = reviews.groupby("user")["helpful_votes"].transform("sum")
    counts = []

    class RecordingBaseline(ev.MeanBaseline):
        def fit(self, X, y, sample_weight=None):
            counts.append(X.side["user__karma"].count())
            return super().fit(X, y, sample_weight)

    class RecordingRegressor(DummyRegressor):
        def fit(self, X, y):
            counts.append(X["user__karma"].count())
            return super().fit(X, y)

    models = {"internal": RecordingBaseline()}
    if protocol == "time":
        models["external"] = RecordingRegressor()
    with pytest.warns(InputWarning, match="user__karma"):
        ev.evaluate(reviews.assign(user__karma=karma), models, protocol, n_resamples=0)
    assert counts == [0] * len(models)


def test_extra_feature_reaches_the_default_model(reviews):
    y = helpful.helpfulness(reviews).fillna(0.5)
    table = reviews.assign(grade=y + np.random.default_rng(0).normal(0, 0.15, len(y)))
    without_feature, with_feature = (
        ev.evaluate(table, ["default"], extra_features=features, n_resamples=0).metrics["default"]
        for features in (None, ["grade"])
    )
    assert with_feature["mse"] < 0.7 * without_feature["mse"]


def test_external_estimator_needs_one_frame(reviews):
    with pytest.raises(InputError, match="one in-memory frame"):
        ev.evaluate(iter([reviews]), {"external": ColumnCheckingRegressor()})


@pytest.mark.parametrize("base", [helpful.HMMLDAHelpfulnessRegressor, ev.LiuBaseline])
def test_latest_per_user_keeps_reviews_below_thresholds_as_context(reviews, base):
    contexts = []

    class RecordingModel(base):
        def predict(self, X):
            contexts.append(self.context_)
            return super().predict(X)

    result = ev.evaluate(reviews, {"model": RecordingModel()}, "latest-per-user", n_resamples=0)
    train, test = next(ev.LatestPerUserSplit().split(reviews))
    (context,) = contexts
    keys = encoding.encode_reviews(reviews).table.key
    assert set(context.key) == set(keys)
    assert set(context.key[context.voted]) == set(keys[train])
    assert (reviews["total_votes"][train].min(), reviews["total_votes"][test].min()) == (20, 5)
    predictions = result.predictions
    assert predictions.index.tolist() == test.tolist()
    errors = predictions["model"] - predictions["helpfulness"]
    assert result.metrics["model"]["mse"] == pytest.approx(np.mean(errors**2))


@pytest.mark.parametrize("protocol", ["time", "random", "latest-per-user"])
def test_verdict_is_first_and_orders_are_always_compared(reviews, protocol):
    y = helpful.helpfulness(reviews, min_votes=1)
    result = ev.evaluate(reviews, {"oracle": y}, protocol, n_resamples=50)
    assert repr(result).splitlines()[0] == (
        "At ordering each item's test reviews, oracle beats newest-first and longest-first."
    )


def test_no_verdict_without_resamples(reviews):
    assert repr(ev.evaluate(reviews, ["mean"], n_resamples=0)).startswith("There is no verdict")


def test_error_in_concurrent_fit_cancels_running_fits(reviews, monkeypatch):
    barrier, steps = Barrier(2), []

    def fit_or_fail(model, X, y, sample_weight=None):
        barrier.wait(30)
        if isinstance(model, ev.LuBaseline):
            raise ValueError("planted failure")
        for step in range(3000):
            report_progress("Fitting")
            steps.append(step)
            time.sleep(0.01)

    monkeypatch.setattr(ev.LuBaseline, "fit", fit_or_fail)
    monkeypatch.setattr(ev.LiuBaseline, "fit", fit_or_fail)
    with pytest.raises(ValueError, match="planted failure"):
        ev.evaluate(reviews, ["lu-2010", "liu-2008", "omahony-2009"], n_jobs=2)
    assert len(steps) < 3000


def test_given_scores_are_an_order_with_missing_values_last(reviews):
    y = helpful.helpfulness(reviews, min_votes=1)
    result = ev.evaluate(reviews, FAST_MODELS, add={"site": y.where(y > 0)}, n_resamples=50)
    assert result.metrics["site"]["spearman"] == pytest.approx(1)
    assert np.isnan(result.metrics["site"]["mse"])
    assert result.outcomes["site"] == "loses to" and "loses to site" in result.verdict


def test_count_errors_are_on_log_scale():
    reviews = helpful.datasets.make_reviews(400, target="count")
    result = ev.evaluate(reviews, FAST_MODELS, "random", n_resamples=0)
    y, predictions = result.predictions["helpfulness"], result.predictions["liu-2008"]
    assert result.metrics["liu-2008"]["mse"] == pytest.approx(
        ev.mse(np.log1p(y), np.log1p(predictions))
    )
    assert result.metrics["liu-2008"]["decile_lift"] == pytest.approx(
        ev.decile_lift(y, predictions)
    )


def test_table_without_items_is_one_item(reviews):
    text_and_votes = reviews[["text", "helpful_votes", "total_votes"]]
    result = ev.evaluate(text_and_votes, ["kim-2006", "longest-first"], "random", n_resamples=20)
    metrics = result.metrics["kim-2006"]
    assert metrics["within_item_spearman"] == pytest.approx(metrics["spearman"])
    assert result.resampled == "reviews" and "newest-first" not in result.metrics
    assert result.verdict.startswith("At ordering all test reviews")


@pytest.mark.parametrize(("min_votes", "threshold"), [(None, 1), (8, 8)])
def test_min_votes_applies_to_training_and_scoring(reviews, min_votes, threshold):
    result = ev.evaluate(reviews, ["mean"], min_votes=min_votes, weighted=False, n_resamples=0)
    y, test_rows = helpful.helpfulness(reviews, threshold), result.predictions.index
    assert result.sizes["train_voted"] + result.sizes["test_voted"] == y.count()
    assert result.predictions["mean"].iloc[0] == pytest.approx(y.drop(test_rows).mean())


@pytest.mark.parametrize("protocol", ["time", "random", "latest-per-user", "held-out-votes"])
def test_table_without_votes_raises(reviews, protocol):
    with pytest.raises(InputError, match="no votes to evaluate against"):
        ev.evaluate(reviews.drop(columns=VOTE_COLUMNS), ["mean"], protocol)
    with pytest.raises(InputError, match=r"too few voted reviews .*: 0 of 900"):
        ev.evaluate(reviews.assign(helpful_votes=0, total_votes=0), ["mean"], protocol)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["best"]}, "no model named 'best'; choose from default"),
        ({"models": []}, "no model to evaluate"),
        ({"models": FAST_MODELS, "add": {"mean": []}}, "'mean' is already in use"),
        ({"models": {"site": [1, 2]}}, "a score for each"),
        ({"protocol": "future"}, "`protocol` must be one of"),
        ({"min_votes": 9999}, "0 of 900 have 9999 or more votes.*a lower `min_votes`"),
        ({"min_votes": 2, "protocol": ev.TimeSplit()}, "pass it to the splitter"),
    ],
)
def test_invalid_arguments_raise(reviews, options, message):
    with pytest.raises(ValueError, match=message):
        ev.evaluate(reviews, **options)
