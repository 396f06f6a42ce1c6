import json
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

import helpful
from helpful import InputError
from helpful.corpus.encoding import encode_reviews
from helpful.corpus.votes import Votes, encode_voted
from helpful.evaluation import VoteSplit, evaluate
from helpful.evaluation.held_out_votes import compare_rankings
from helpful.evaluation.orders import compute_vote_orders
from helpful.models.votes import fit_votes
from tests.estimators import create_test_estimator

PROTOCOL = "held-out-votes"
ORDERS = ["most-votes", "wilson", "bayesian-mean", "newest-first", "longest-first"]


@pytest.fixture(scope="module")
def reviews():
    return helpful.datasets.make_reviews(900, n_items=25, mean_words=30)


@pytest.fixture(scope="module")
def models():
    return {"model": create_test_estimator("HelpfulnessRegressor")}


@pytest.fixture(scope="module")
def result(reviews, models):
    return evaluate(reviews, models, PROTOCOL, n_resamples=100)


def test_kept_votes_are_independent_binomial_draws():
    table = encode_reviews(pd.DataFrame({"text": np.arange(20_000).astype(str)})).table
    votes = Votes(np.full(20_000, 6.0), np.full(20_000, 10.0))
    kept, held_out = VoteSplit(0.7).split_votes(table, votes)
    assert (kept.helpful + held_out.helpful == 6).all() and (
        kept.total + held_out.total == 10
    ).all()
    cells = (5 * kept.helpful + kept.total - kept.helpful).astype(int)
    expected = np.outer(*(stats.binom.pmf(np.arange(n + 1), n, 0.3) for n in (6, 4)))
    np.testing.assert_allclose(
        np.bincount(cells, minlength=35) / 20_000, expected.ravel(), atol=0.01
    )
    other_seed, _ = VoteSplit(0.7, random_state=1).split_votes(table, votes)
    assert abs(np.corrcoef(kept.helpful, other_seed.helpful)[0, 1]) < 0.03


@pytest.mark.parametrize("shared_field", ["duplicate_key", "key"])
def test_copies_and_edits_keep_the_same_votes(reviews, shared_field):
    table = encode_reviews(reviews).table
    table = replace(table, **{shared_field: np.tile(getattr(table, shared_field)[:450], 2)})
    kept, _ = VoteSplit().split_votes(table, Votes(np.full(900, 30.0), np.full(900, 50.0)))
    assert kept.helpful.std() > 1
    np.testing.assert_array_equal(kept.helpful[:450], kept.helpful[450:])
    np.testing.assert_array_equal(kept.total[:450], kept.total[450:])


def test_wilson_order_matches_scipy():
    pairs = [(0, 3), (1, 1), (7, 10), (209, 223)]
    expected = [stats.binomtest(*pair).proportion_ci(method="wilson").low for pair in pairs]
    scores = compute_vote_orders(Votes(*np.array([*pairs, (0, 0), (np.nan, np.nan)]).T))
    np.testing.assert_allclose(scores["wilson"], [*expected, 0, 0], atol=1e-4)


def test_verdict_is_first_and_all_orders_are_compared(result):
    assert list(result.metrics) == ["model", *ORDERS] and list(result.outcomes) == ORDERS
    lines = repr(result).splitlines()
    assert lines[0].startswith("On held-out votes, model beats most-votes")
    assert max(map(len, lines)) <= 100
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    low, high = data["models"]["model"]["intervals"]["gini"]
    assert low < data["models"]["model"]["gini"] < high
    assert data["models"]["wilson"]["bias"] is None


def test_model_is_scored_on_its_page_from_kept_votes(reviews, models, result):
    voted = encode_voted(reviews)
    kept, held_out = VoteSplit().split_votes(voted.corpus.table, voted.votes)
    kept_reviews = reviews.assign(helpful_votes=kept.helpful, total_votes=kept.total)
    ranked = helpful.rank_reviews(kept_reviews, models["model"])
    is_shown = (ranked["rank"] <= 5) & (ranked.groupby("item")["item"].transform("size") >= 20)
    y = held_out.helpful / np.maximum(held_out.total, 1)
    weight = held_out.total / (held_out.total + 4)
    bias = np.average(ranked["blended"] - y, weights=weight * (kept.total == 0))
    assert result.metrics["model"]["top5"] == pytest.approx(
        np.average(y, weights=weight * is_shown)
    )
    assert result.metrics["model"]["bias"] == pytest.approx(bias)


def test_result_is_independent_of_row_order_and_batches(reviews, models, result):
    batches = iter([reviews[:299:-1], reviews[299::-1]])
    streamed = evaluate(batches, models, PROTOCOL, n_resamples=100)
    pd.testing.assert_frame_equal(streamed.to_frame(), result.to_frame(), atol=1e-6)
    for name in result.metrics:
        assert streamed.intervals[name]["gini"] == pytest.approx(result.intervals[name]["gini"])


def test_dask_frame_gives_the_same_result(reviews, models, result):
    lazy_result = evaluate(dd.from_pandas(reviews, npartitions=3), models, PROTOCOL, n_resamples=0)
    pd.testing.assert_frame_equal(lazy_result.to_frame(), result.to_frame(), atol=1e-6)


def test_fitted_model_is_refitted_on_kept_votes(reviews, result):
    model = fit_votes(create_test_estimator("HelpfulnessRegressor"), reviews)
    comparison = compare_rankings(encode_voted(reviews), {"model": model}, n_resamples=0)
    pd.testing.assert_frame_equal(comparison.to_frame(), result.to_frame())


def test_random_votes_on_copied_reviews_give_no_skill(reviews, models):
    noise = reviews.assign(helpful_votes=np.random.default_rng(0).binomial(8, 0.5, 900))
    copies = pd.concat([noise, noise.assign(item=noise["item"] + " variant")], ignore_index=True)
    comparison = evaluate(copies.assign(total_votes=8), models, PROTOCOL, n_resamples=0)
    assert comparison.to_frame()["gini"].abs().max() < 0.15


def test_counts_are_compared_with_most_votes_and_a_given_order(models):
    reviews = helpful.datasets.make_reviews(600, n_items=12, mean_words=30, target="count")
    oracle = reviews["helpful_votes"]
    result = evaluate(reviews, models, PROTOCOL, add={"oracle": oracle}, n_resamples=50)
    assert list(result.outcomes) == ["oracle", "most-votes", "newest-first", "longest-first"]
    assert result.outcomes["oracle"] == "loses to" and result.metrics["oracle"]["gini"] > 0.9
    assert result.sizes["kept_votes"] + result.sizes["held_out_votes"] == oracle.sum()


def test_unsupported_input_raises(reviews):
    with pytest.raises(InputError, match="no item has two reviews"):
        evaluate(reviews.assign(item=reviews.index.astype(str)), protocol=PROTOCOL)
    with pytest.raises(InputError, match="estimator of this library; got ridge"):
        evaluate(reviews, {"ridge": Ridge()}, PROTOCOL)
    with pytest.raises(InputError, match="`test_size` must be"):
        evaluate(reviews, protocol=VoteSplit(25))
