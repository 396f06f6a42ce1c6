"""Each review's posterior: its score as the prior, updated by its votes and by their number."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy from scipy.optimize import isotonic_regression
lazy from scipy.special import betaincinv, expit, gammaincinv, logit

from helpful.corpus.table import Table
from helpful.corpus.votes import Votes
from helpful.features.aggregates import compute_nanmean
from helpful.ranking.calibration import (
    estimate_count_strength,
    estimate_ratio_strength,
    fit_correction,
)
from helpful.runtime.hashing import combine_hashes, sample_by_hash
from helpful.runtime.threads import map_threads

_SAMPLE_ROWS = 50_000
_CHUNK_ROWS = 20_000
_MIN_SHARE = 1e-3  # A share of exactly 0 or 1 would make some votes impossible.
# A score near 0 or 1 is no certainty. Each side of the prior is worth at least this many votes, so
# that a review with a few votes has a lower bound below that of a review with hundreds.
_MIN_MEAN_VOTES, _MIN_INTERVAL_VOTES = 0.4, 1.5
_MIN_RATE = 0.05  # Added to a count's score, which may be 0.
_PENALTY = 3.0
_MAX_TRIALS = 4
_AGE_KNOTS, _AGE_KNOT_PRIOR_ROWS = 8, 2


@dataclass(frozen=True)
class BetaPosterior:
    """The distribution of each review's share of helpful votes."""

    alpha: np.ndarray
    beta: np.ndarray
    mean: np.ndarray

    def compute_quantiles(self, level: np.ndarray | float, n_jobs: int | None) -> np.ndarray:
        levels, quantiles = np.broadcast_to(level, len(self.mean)), np.empty(len(self.mean))

        def fill_chunk(start: int) -> None:
            rows = slice(start, start + _CHUNK_ROWS)
            betaincinv(self.alpha[rows], self.beta[rows], levels[rows], out=quantiles[rows])

        map_threads(fill_chunk, range(0, len(levels), _CHUNK_ROWS), n_jobs)
        return quantiles


@dataclass(frozen=True)
class GammaPosterior:
    """The distribution of each review's expected count of votes at the median age."""

    shape: np.ndarray
    mean: np.ndarray

    def compute_quantiles(self, level: np.ndarray | float, n_jobs: int | None) -> np.ndarray:
        # Few counts are distinct. A complex number holds each pair of shape and level.
        codes, pairs = pd.factorize(self.shape + 1j * level)
        return (gammaincinv(pairs.real, pairs.imag) / pairs.real)[codes] * self.mean


@dataclass(frozen=True)
class RatioCalibration:
    """How a review's number of votes corrects its score, and what the score is worth in votes.

    The features are that number, absolute and relative to the item's, crossed with the rating.
    """

    centres: tuple[np.ndarray, ...]  # Of each of `_compute_exposures`.
    coefficients: np.ndarray
    strength: float
    has_votes: bool

    @classmethod
    def fit(
        cls, score: np.ndarray, votes: Votes, table: Table, scaled_ratings: np.ndarray
    ) -> RatioCalibration:
        assert votes.total is not None
        sample = sample_by_hash(combine_hashes(table.key), _SAMPLE_ROWS, mask=votes.total > 0)
        item_exposure = _compute_item_exposure(np.nan_to_num(votes.total), table.item, sample)
        helpful, total = np.nan_to_num(votes.helpful[sample]), votes.total[sample]
        exposures = _compute_exposures(score[sample], scaled_ratings[sample], total, item_exposure)
        centres, offset = tuple(map(compute_nanmean, exposures)), exposures[0]
        # The share of n votes is worth fewer than n trials, because they have one true share.
        weight = total / (1 + (total - 1) / _MAX_TRIALS)
        X = _build_exposure_matrix(exposures, centres, total)
        coefficients = fit_correction(X, offset, helpful / total, weight, "ratio", _PENALTY)
        strength = estimate_ratio_strength(expit(offset + X @ coefficients), helpful, total)
        return cls(centres, coefficients, strength, len(sample) > 0)

    def compute_posterior(
        self, score: np.ndarray, votes: Votes, items: np.ndarray, scaled_ratings: np.ndarray
    ) -> BetaPosterior:
        """Return the posterior of rows that include every review of each of their `items`."""
        assert votes.total is not None
        is_known = ~np.isnan(votes.total)
        helpful, total = np.nan_to_num(votes.helpful), np.nan_to_num(votes.total)
        item_exposure, correction = _compute_item_exposure(total, items), np.empty(len(score))
        for start in range(0, len(score), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            # The next vote on a review with n votes is one of the votes on a review with n + 1.
            inputs = score[rows], scaled_ratings[rows], total[rows] + 1, item_exposure[rows]
            X = _build_exposure_matrix(_compute_exposures(*inputs), self.centres, total[rows] + 1)
            correction[rows] = np.einsum("ij,j->i", X, self.coefficients)
        corrected = expit(logit(score.clip(_MIN_SHARE, 1 - _MIN_SHARE)) + correction)
        share = np.where(is_known, corrected, score)

        def update_prior(min_votes: float) -> tuple[np.ndarray, np.ndarray]:
            """Return the Beta parameters, with each side of the prior raised to `min_votes`."""
            sides = self.strength * share, self.strength * (1 - share)
            up, down = ((side**4 + min_votes**4) ** 0.25 for side in sides)
            return up + helpful, down + total - helpful

        alpha, beta = update_prior(_MIN_MEAN_VOTES)
        mean = np.where(is_known & self.has_votes, alpha / (alpha + beta), score)
        return BetaPosterior(*update_prior(_MIN_INTERVAL_VOTES), mean)


@dataclass(frozen=True)
class CountCalibration:
    """The rate of votes that a score implies, what it is worth in votes, and the effect of age."""

    centre: np.ndarray  # Of the logarithm of the score.
    coefficients: np.ndarray
    strength: float = np.nan
    # The logarithm of the age factor, at some values of `log1p(age)`; None without dates.
    age_curve: tuple[np.ndarray, np.ndarray] | None = None
    median_age_effect: float = 0.0

    @classmethod
    def fit(
        cls, score: np.ndarray, votes: Votes, table: Table, ages: np.ndarray
    ) -> CountCalibration:
        hashes = combine_hashes(table.key)
        sample = sample_by_hash(hashes, _SAMPLE_ROWS, mask=~np.isnan(votes.helpful))
        # The score is fitted on the log1p scale, so it is below the mean count.
        offset, count = np.log(score[sample] + _MIN_RATE), votes.helpful[sample]
        centre, ones = compute_nanmean(offset), np.ones(len(sample))
        X = np.column_stack([ones, offset - centre])
        calibration = cls(centre, fit_correction(X, offset, count, ones, "count", _PENALTY))
        strength = estimate_count_strength(calibration._compute_rates(score[sample]), count)
        calibration = replace(calibration, strength=strength)
        if not len(sample := sample_by_hash(hashes, _SAMPLE_ROWS, mask=~np.isnan(ages))):
            return calibration
        log_ages = np.log1p(ages[sample])
        curve = _fit_age_curve(log_ages, np.log(calibration._compute_rates(score[sample])))
        median = np.interp(np.median(log_ages), *curve)
        return replace(calibration, age_curve=curve, median_age_effect=median)

    def compute_posterior(
        self, score: np.ndarray, votes: Votes, ages: np.ndarray
    ) -> GammaPosterior:
        """Update `score` by the votes at each review's real age; then remove the effect of age."""
        is_known, count = ~np.isnan(votes.helpful), np.nan_to_num(votes.helpful)
        rate, strength = self._compute_rates(score), self.strength
        mean = np.where(is_known, rate * (strength + count) / (strength + rate), rate)
        if self.age_curve:
            effects = np.interp(np.log1p(ages), *self.age_curve) - self.median_age_effect
            mean /= np.exp(np.nan_to_num(effects))
        return GammaPosterior(strength + count, mean)

    def _compute_rates(self, score: np.ndarray) -> np.ndarray:
        offset, (intercept, slope) = np.log(score + _MIN_RATE), self.coefficients
        return np.exp(offset + intercept + (offset - self.centre) * max(slope, -0.9))


def compute_ratio_posterior(
    score: np.ndarray, votes: Votes, table: Table, scaled_ratings: np.ndarray
) -> BetaPosterior:
    """Correct `score` by how many votes each review has drawn, and then update it by them."""
    calibration = RatioCalibration.fit(score, votes, table, scaled_ratings)
    return calibration.compute_posterior(score, votes, table.item, scaled_ratings)


def compute_count_posterior(
    score: np.ndarray, votes: Votes, table: Table, ages: np.ndarray
) -> GammaPosterior:
    """Return the posterior of a whole table of counts."""
    return CountCalibration.fit(score, votes, table, ages).compute_posterior(score, votes, ages)


def _compute_item_exposure(
    total: np.ndarray, items: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return, for each of `rows`, the mean of `log1p(total)` over its item's reviews."""
    codes, _ = pd.factorize(items)
    return (np.bincount(codes, np.log1p(total)) / np.bincount(codes))[codes[rows]]


def _compute_exposures(
    score: np.ndarray, scaled_ratings: np.ndarray, total: np.ndarray, item_exposure: np.ndarray
) -> tuple[np.ndarray, ...]:
    return logit(score.clip(0.02, 0.98)), scaled_ratings, np.log(total.clip(1)), item_exposure


def _build_exposure_matrix(
    exposures: tuple[np.ndarray, ...], centres: tuple[np.ndarray, ...], total: np.ndarray
) -> np.ndarray:
    log_odds, rating, exposure, item_exposure = map(np.subtract, exposures, centres, strict=True)
    factors = np.ones(len(total)), log_odds, 2 * np.nan_to_num(rating)
    terms = 1, exposure, 2 / np.sqrt(total.clip(1)) - 1.3, item_exposure, exposure * item_exposure
    return np.column_stack([factor * term for factor in factors for term in terms])


def _fit_age_curve(log_ages: np.ndarray, log_rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the knots and values of a smooth, non-decreasing curve of `log_rates`."""
    # Knots at equal shares of the reviews, and closer together among the newest.
    edges = np.unique(np.quantile(log_ages, np.linspace(0, 1, _AGE_KNOTS + 1)[1:-1] ** 2))
    _, bins, sizes = np.unique(
        edges.searchsorted(log_ages), return_inverse=True, return_counts=True
    )
    means = np.bincount(bins, log_rates - log_rates.mean()) / (sizes + _AGE_KNOT_PRIOR_ROWS)
    return np.bincount(bins, log_ages) / sizes, isotonic_regression(means, weights=sizes).x
