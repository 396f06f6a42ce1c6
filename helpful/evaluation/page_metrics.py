"""Metrics of an order of each item's reviews, against held-out votes.

Every metric is a ratio of two sums. Each sum is stored as one term for each bootstrap unit, so a
resample costs one dot product.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from helpful.corpus.ratings import CRITICAL, classify_ratings, find_rating_scale, scale_ratings
from helpful.corpus.table import Table
from helpful.evaluation.metrics import encode_item_hashes
from helpful.evaluation.resamples import RowGroups, divide_or_nan
from helpful.evaluation.uncertainty import MIN_ITEMS, expand_confidence, for_each_batch
from helpful.ranking.order import PAGE_SIZE, rank_within_groups
from helpful.runtime.hashing import combine_hashes

PAGE_METRICS = ("gini", "top5", "no_critical", "mix_error", "bias")
MIN_ITEM_REVIEWS = 20  # The metrics of the first page skip items with fewer reviews.
_MIN_CRITICAL_SHARE = 0.1  # "no_critical" skips items with a lower share of critical reviews.
_PERIOD_COUNT = 10
# A bootstrap over reviews needs this many scored reviews, beyond the first of each stratum.
_MIN_DEGREES_OF_FREEDOM = 40


class PageScorer:
    """Scores orders of the rows of `table` against the held-out `y`, skipping weights of 0.

    With `by_period`, "gini" compares only reviews in the same decile of the table's dates.

    Attributes
    ----------
    rankable_item_count : int
        The number of items with two comparable reviews that differ in `y`.
    resampled : {"items", "reviews"}
        The bootstrap's unit.
    confidence : float
        The percentile level at which to take intervals of the resampled values.
    """

    def __init__(self, table: Table, y: np.ndarray, weight: np.ndarray, by_period: bool) -> None:
        self._y, self._weight = np.where(weight > 0, y, 0), weight
        self._items = RowGroups(encode_item_hashes(table.item))
        self._scored_rows = np.flatnonzero(weight > 0)
        strata = self._items.codes * (_PERIOD_COUNT + 1)
        if by_period:
            strata += _assign_periods(table.time)
        self._strata = RowGroups(strata[self._scored_rows])
        self._ideal_areas = self._compute_area_terms(self._y)
        self.rankable_item_count = int((self._items.sum_rows(self._ideal_areas) > 0).sum())
        self.resampled = "items" if self.rankable_item_count >= MIN_ITEMS else "reviews"
        degrees_of_freedom = len(self._scored_rows) - self._strata.count
        self._can_resample = (
            self.resampled == "items" or degrees_of_freedom >= _MIN_DEGREES_OF_FREEDOM
        )
        self.confidence = expand_confidence(
            self.rankable_item_count if self.resampled == "items" else degrees_of_freedom
        )
        # Units are numbered by their hashes, so that row order does not change the intervals.
        self._units = self._items if self.resampled == "items" else RowGroups(table.key)
        ratings = scale_ratings(table.rating, *find_rating_scale(table.rating))
        self._is_critical = classify_ratings(ratings) == CRITICAL
        self._has_ratings = not np.isnan(table.rating).all()
        self._tie_breakers = combine_hashes(table.key)

    def compute_terms(
        self,
        score: np.ndarray,
        rank: np.ndarray | None = None,
        bias_mask: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the numerator and denominator terms of `PAGE_METRICS`: shape (5, 2, units).

        `rank` is the position on the page, by default that of descending `score`. "bias" is
        defined only with `bias_mask`, the rows on which `score` is compared with `y`.
        """
        items, weight = self._items, self._weight
        if rank is None:
            rank = rank_within_groups(items.codes, [score], self._tie_breakers)
        is_large_item = items.sizes >= MIN_ITEM_REVIEWS
        is_shown = (rank <= PAGE_SIZE) & is_large_item[items.codes]
        item_share = items.sum_rows(self._is_critical) / items.sizes
        page_share = items.sum_rows(self._is_critical & is_shown) / PAGE_SIZE
        has_critics = is_large_item & (item_share >= _MIN_CRITICAL_SHARE)
        is_first = rank == 1  # An item's term is stored in one of its rows.
        weighted_means = (
            (self._y, weight * is_shown),
            ((page_share == 0)[items.codes], is_first & has_critics[items.codes]),
            (abs(page_share - item_share)[items.codes], is_first & is_shown & self._has_ratings),
            (score - self._y, weight * (False if bias_mask is None else bias_mask)),
        )
        row_terms = [(self._compute_area_terms(score), self._ideal_areas)]
        row_terms += [(values * weights, weights) for values, weights in weighted_means]
        return np.array([[self._units.sum_rows(terms) for terms in pair] for pair in row_terms])

    def resample(
        self,
        terms: Mapping[str, np.ndarray],
        n_resamples: int,
        random_state: int,
        n_jobs: int | None,
    ) -> dict[str, np.ndarray]:
        """Return each order's metrics in each resample: shape (5, `n_resamples`)."""
        samples = {name: np.full((len(PAGE_METRICS), n_resamples), np.nan) for name in terms}
        if not self._can_resample:
            return samples

        def compute_batch(batch: slice, multiplicities: np.ndarray) -> None:
            by_resample = np.ascontiguousarray(multiplicities.T)
            for name, order_terms in terms.items():
                sums = np.einsum("msu,ru->smr", order_terms, by_resample)
                samples[name][:, batch] = divide_or_nan(*sums)

        unit_count = self._units.count
        for_each_batch(compute_batch, unit_count, unit_count, n_resamples, random_state, n_jobs)
        if self.resampled == "reviews":  # Resampling reviews would change which are on the page.
            for values in samples.values():
                values[~np.isin(PAGE_METRICS, ("gini", "bias"))] = np.nan
        return samples

    def _compute_area_terms(self, score: np.ndarray) -> np.ndarray:
        """Return terms that sum, within each stratum, to the unnormalised Gini area of `score`.

        The area is the sum over pairs of `w_i * w_j * (y_i - y_j) * sign(score_i - score_j)`, over
        the stratum's weight. A row's term is the derivative of the area by the row's multiplicity,
        which makes the terms valid for a bootstrap over reviews too.
        """
        rows, strata = self._scored_rows, self._strata
        y, weight = self._y[rows], self._weight[rows]
        ties = strata.subdivide(RowGroups(score[rows]))
        net_weight, net_gain = (
            np.subtract(*strata.sum_below_and_above(ties, values))
            for values in (weight, weight * y)
        )
        weight_share = weight / strata.sum_rows(weight)[strata.codes]
        pair_sums = weight_share * (y * net_weight - net_gain)
        terms = np.zeros(len(score))
        terms[rows] = pair_sums - weight_share * strata.sum_rows(pair_sums)[strata.codes] / 2
        return terms


def compute_page_metrics(terms: np.ndarray) -> np.ndarray:
    """Return the values of `PAGE_METRICS` for a result of `PageScorer.compute_terms`."""
    return divide_or_nan(*terms.sum(axis=2).T)


def _assign_periods(time: np.ndarray) -> np.ndarray:
    """Return each date's decile, from 0. Undated rows get `_PERIOD_COUNT`."""
    quantiles = pd.Series(time).rank(pct=True).to_numpy()
    return np.nan_to_num(np.ceil(quantiles * _PERIOD_COUNT) - 1, nan=_PERIOD_COUNT).astype(int)
