from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import helpful
from helpful.corpus.votes import Votes
from helpful.ranking.calibration import (
    estimate_count_strength,
    estimate_ratio_strength,
    fit_correction,
)
from helpful.ranking.posterior import compute_count_posterior, compute_ratio_posterior

ROW_COUNT = 20_000
TABLE = SimpleNamespace(key=np.arange(ROW_COUNT), item=np.arange(ROW_COUNT) % 50)
NO_VALUES = np.full(ROW_COUNT, np.nan)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compute_coverage(posterior, truth):
    lower, upper = (posterior.compute_quantiles(level, 2) for level in (0.1, 0.9))
    return np.mean((lower <= truth) & (truth <= upper))


@pytest.mark.parametrize("k", [1.5, 20])
def test_the_planted_strength_is_recovered(rng, k):
    score, total = rng.uniform(0.1, 0.9, ROW_COUNT), rng.integers(0, 40, ROW_COUNT)
    helpful_votes = rng.binomial(total, rng.beta(k * score, k * (1 - score)))
    counts = rng.poisson(20 * score * rng.gamma(k, 1 / k, ROW_COUNT))
    assert estimate_ratio_strength(score, helpful_votes, total) == pytest.approx(k, rel=0.06)
    assert estimate_count_strength(20 * score, counts) == pytest.approx(k, rel=0.06)


def test_the_correction_matches_logistic_regression(rng):
    X, weight = rng.normal(size=(500, 3)), rng.random(500)
    y = rng.random(500) < expit(X @ [1, -2, 0])
    reference = LogisticRegression(C=1 / 3, fit_intercept=False, tol=1e-9).fit(X, y, weight)
    actual = fit_correction(X, np.zeros(500), y, weight, "ratio", 3)
    np.testing.assert_allclose(actual, reference.coef_[0], atol=1e-4)


def test_shares_follow_the_beta_binomial_posterior(rng):
    score, total = rng.uniform(0.2, 0.8, ROW_COUNT), rng.poisson(rng.exponential(4, ROW_COUNT))
    share = rng.beta(8 * score, 8 * (1 - score))
    up = rng.binomial(total, share)
    posterior = compute_ratio_posterior(score, Votes(up * 1.0, total * 1.0), TABLE, NO_VALUES)
    exact = stats.beta(8 * score + up, 8 * (1 - score) + total - up)
    assert np.abs(posterior.mean - exact.mean()).mean() < 0.01
    assert np.abs(posterior.compute_quantiles(0.1, 1) - exact.ppf(0.1)).mean() < 0.01
    assert compute_coverage(posterior, share) == pytest.approx(0.8, abs=0.02)


def test_unvoted_reviews_are_not_overrated_where_good_reviews_draw_more_votes(rng):
    share = rng.beta(3, 3, ROW_COUNT)
    total = rng.poisson(10 * share**2)
    votes = Votes(rng.binomial(total, share) * 1.0, total * 1.0)
    score = np.full(ROW_COUNT, votes.helpful.sum() / total.sum())
    mean = compute_ratio_posterior(score, votes, TABLE, NO_VALUES).mean
    later_vote_rate = share**2 * (total == 0)
    assert np.average(score - share, weights=later_vote_rate) > 0.2
    assert abs(np.average(mean - share, weights=later_vote_rate)) < 0.03


def test_count_intervals_cover_the_true_rate(rng):
    score = rng.uniform(1, 8, ROW_COUNT)
    rate = 1.3 * score * rng.gamma(2, 1 / 2, ROW_COUNT)
    posterior = compute_count_posterior(
        score, Votes(rng.poisson(rate) * 1.0, None), TABLE, NO_VALUES
    )
    assert compute_coverage(posterior, rate) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("score", [0.0, 3.0])
def test_more_votes_never_lower_a_count(rng, score):
    scores, ages = rng.exponential(2, ROW_COUNT), rng.uniform(0, 1000, ROW_COUNT)
    counts = rng.poisson(scores * rng.gamma(1, 1, ROW_COUNT)) * 1.0
    scores[:112], ages[:112], counts[:112] = score, 900, np.arange(112)
    posterior = compute_count_posterior(scores, Votes(counts, None), TABLE, ages)
    assert (np.diff(posterior.mean[:112]) > 0).all()
    assert (np.diff(posterior.compute_quantiles(0.1, 1)[:112]) > 0).all()
    assert posterior.mean[111] > posterior.mean[counts == 0].max()


def test_the_default_models_interval_covers_known_shares():
    reviews = helpful.datasets.make_reviews(3000, random_state=5, mean_words=30, truth=True)
    ranked = helpful.rank_reviews(reviews, helpful.HelpfulnessRegressor(4, 2, random_state=0))
    coverage = ranked.true_helpfulness.between(ranked.blended_lower, ranked.blended_upper).mean()
    assert 0.75 <= coverage <= 0.85
