"""The implementation of every metric, vectorised over bootstrap resamples of the items.

A resample is a multiplicity for each item, so it only reweights rows that were sorted once. The
metric of the original rows is the resample in which every multiplicity is 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from helpful.evaluation._pairs import count_discordant_pairs
from helpful.ranking.order import PAGE_SIZE


class RowGroups:
    """Rows grouped by equal value. Group codes are in ascending order of the value."""

    def __init__(self, values: np.ndarray) -> None:
        distinct, self.codes = np.unique(values, return_inverse=True)
        row_count = len(values)
        self.count = len(distinct)
        self.indicator = sparse.csr_array(
            (np.ones(row_count), (self.codes, np.arange(row_count))), shape=(self.count, row_count)
        )

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.indicator.indptr)

    def subdivide(self, inner: RowGroups) -> RowGroups:
        """Return the groups of rows that are equal in both, ordered by `self` and then `inner`."""
        return RowGroups(self.codes * inner.count + inner.codes)

    def sum_rows(self, values: np.ndarray) -> np.ndarray:
        """Return each group's sum of `values`, which has one entry or one row for each row."""
        return self.indicator @ values

    def sum_below_and_above(
        self, ties: RowGroups, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each row, the sum of `values` over its group's lower and higher rows.

        `ties` is a result of `subdivide`, and defines the order. Tied rows are in neither sum.
        """
        prefix_sums = np.append(0, np.cumsum(ties.sum_rows(values)))
        boundaries = np.searchsorted(ties.indicator.indptr, self.indicator.indptr)
        below = prefix_sums[ties.codes] - prefix_sums[boundaries[self.codes]]
        return below, prefix_sums[boundaries[self.codes + 1]] - prefix_sums[ties.codes + 1]


@dataclass(frozen=True)
class ScoredRows:
    """The targets and one model's scores, with the intermediate results that resamples share."""

    y: np.ndarray
    score: np.ndarray
    weight: np.ndarray  # Positive.
    items: RowGroups
    k: int = PAGE_SIZE  # The depth of NDCG.
    log: bool = False  # Whether MSE and the squared correlation are computed on `log1p`.

    @cached_property
    def log_values(self) -> tuple[np.ndarray, np.ndarray]:
        return np.log1p(self.y), np.log1p(np.maximum(self.score, 0))

    @property
    def values(self) -> tuple[np.ndarray, np.ndarray]:
        """`y` and `score`, on the scale on which errors are computed."""
        return self.log_values if self.log else (self.y, self.score)

    @cached_property
    def item_weights(self) -> np.ndarray:
        return self.items.sum_rows(self.weight)

    @cached_property
    def item_moments(self) -> list[np.ndarray]:
        """Each item's weighted sums of y, score, y², score² and y·score."""
        # Centring on the median preserves precision, and makes a constant exactly zero.
        y, score = (values - np.median(values) for values in self.values)
        return [self.sum_by_item(terms) for terms in (y, score, y**2, score**2, y * score)]

    @cached_property
    def y_ties(self) -> RowGroups:
        return RowGroups(self.y)

    @cached_property
    def score_ties(self) -> RowGroups:
        return RowGroups(self.score)

    @cached_property
    def joint_ties(self) -> RowGroups:
        return self.score_ties.subdivide(self.y_ties)

    @cached_property
    def order(self) -> np.ndarray:
        """The row indices, sorted by `score` and then by `y`."""
        return self.joint_ties.indicator.indices.astype(np.intp)

    @cached_property
    def is_rankable(self) -> np.ndarray:
        """Whether each item has rows that differ in `y`."""
        return self.sum_by_item(self._y_ranks**2) > 0

    @cached_property
    def item_degrees_of_freedom(self) -> np.ndarray:
        """Each item's row count minus one, generalised to weights."""
        return self.item_weights - self.sum_by_item(self.weight) / self.item_weights

    @cached_property
    def item_spearman(self) -> np.ndarray:
        """Each item's correlation; 0 where all of its scores tie, as for a random order."""
        y, score = self._y_ranks, self._compute_item_ranks(self._item_score_ties)
        scale = np.sqrt(self.sum_by_item(y**2) * self.sum_by_item(score**2))
        return np.nan_to_num(divide_or_nan(self.sum_by_item(y * score), scale))

    @cached_property
    def item_ndcg(self) -> np.ndarray:
        """Each item's NDCG. A weight below 1 shrinks the row's gain toward its item's mean."""
        item_mean = (self.sum_by_item(self.y) / self.item_weights)[self.items.codes]
        gains = self.y + (1 - self.weight / max(self.weight.max(), 1)) * (item_mean - self.y)
        ideal = self._compute_dcg(gains, self.items.subdivide(RowGroups(gains)))
        return np.nan_to_num(divide_or_nan(self._compute_dcg(gains, self._item_score_ties), ideal))

    def sum_by_item(self, values: np.ndarray) -> np.ndarray:
        """Return each item's weighted sum of `values`."""
        return self.items.sum_rows(self.weight * values)

    @cached_property
    def _item_score_ties(self) -> RowGroups:
        return self.items.subdivide(self.score_ties)

    @cached_property
    def _y_ranks(self) -> np.ndarray:
        return self._compute_item_ranks(self.items.subdivide(self.y_ties))

    def _compute_item_ranks(self, ties: RowGroups) -> np.ndarray:
        """Return weighted ranks within items, averaged over ties and centred on zero."""
        return np.subtract(*self.items.sum_below_and_above(ties, self.weight)) / 2

    def _compute_dcg(self, gains: np.ndarray, ties: RowGroups) -> np.ndarray:
        """Return each item's DCG at depth `k`. Tied rows share their positions' discounts."""
        start = self.items.sum_below_and_above(ties, np.ones(len(gains)))[1].astype(int)
        stop = start + ties.sizes[ties.codes]
        depth = min(self.k, len(gains))
        prefix_sums = np.append(0, np.cumsum(1 / np.log2(np.arange(depth) + 2)))
        discounts = prefix_sums[stop.clip(max=depth)] - prefix_sums[start.clip(max=depth)]
        return self.items.sum_rows(gains * discounts / (stop - start))


class ResampledMetrics:
    """The metrics of `rows` under each column of `multiplicities`, of shape (items, resamples)."""

    def __init__(self, rows: ScoredRows, multiplicities: np.ndarray | None = None) -> None:
        self._rows = rows
        self._multiplicities = (
            np.ones((rows.items.count, 1)) if multiplicities is None else multiplicities
        )
        self._total_weight = self._sum_items(rows.item_weights)

    def compute_metric(self, metric: str) -> np.ndarray:
        """Return one value for each resample; NaN where `metric` is undefined."""
        return getattr(self, f"_compute_{metric}")()

    def _compute_mse(self) -> np.ndarray:
        return self._average_rows(np.subtract(*self._rows.values) ** 2)

    def _compute_rmsle(self) -> np.ndarray:
        return np.sqrt(self._average_rows(np.subtract(*self._rows.log_values) ** 2))

    def _compute_squared_correlation(self) -> np.ndarray:
        y, score, y_squared, score_squared, product = (
            self._sum_items(moment) / self._total_weight for moment in self._rows.item_moments
        )
        variances = (y_squared - y**2) * (score_squared - score**2)
        return divide_or_nan((product - y * score) ** 2, variances)

    def _compute_spearman(self) -> np.ndarray:
        y, score = self._y_ranks, self._score_ranks
        scale = np.sqrt(y.sum_of_squares * score.sum_of_squares)
        return divide_or_nan(_sum_products(self._weights, y.row_ranks, score.row_ranks), scale)

    def _compute_kendall(self) -> np.ndarray:
        rows = self._rows
        joint_weights = rows.joint_ties.sum_rows(self._weights)
        # The weight of the pairs that differ in `y`, in `score`, and in either.
        y_pairs, score_pairs, either_pairs = (
            (weights.sum(axis=0) ** 2 - _sum_products(weights, weights)) / 2
            for weights in (self._y_ranks.tie_weights, self._score_ranks.tie_weights, joint_weights)
        )
        discordant = count_discordant_pairs(
            rows.order, rows.y_ties.codes, self._weights, rows.y_ties.count
        )
        return divide_or_nan(
            y_pairs + score_pairs - either_pairs - 2 * discordant, np.sqrt(y_pairs * score_pairs)
        )

    def _compute_decile_lift(self) -> np.ndarray:
        ranks = self._score_ranks
        in_decile = (ranks.cumulative_weights - 0.9 * self._total_weight).clip(0, ranks.tie_weights)
        shares = np.nan_to_num(divide_or_nan(in_decile, ranks.tie_weights))
        gains = self._gains_by_score
        return divide_or_nan(10 * _sum_products(shares, gains), gains.sum(axis=0))

    def _compute_normalised_gini(self) -> np.ndarray:
        ideal = _sum_products(self._y_ranks.ranks, self._rows.y_ties.sum_rows(self._gains))
        actual = _sum_products(self._score_ranks.ranks, self._gains_by_score)
        return divide_or_nan(actual, ideal * (self._y_ranks.sum_of_squares > 0))

    def _compute_within_item_spearman(self) -> np.ndarray:
        return self._average_items(self._rows.item_spearman, self._rows.item_degrees_of_freedom)

    def _compute_ndcg(self) -> np.ndarray:
        return self._average_items(self._rows.item_ndcg, 1)

    def _sum_items(self, item_values: np.ndarray) -> np.ndarray:
        return np.einsum("i,ij->j", item_values.astype(float), self._multiplicities)

    def _average_rows(self, row_values: np.ndarray) -> np.ndarray:
        return self._sum_items(self._rows.sum_by_item(row_values)) / self._total_weight

    def _average_items(self, item_values: np.ndarray, weight: np.ndarray | int) -> np.ndarray:
        weights = self._rows.is_rankable * weight
        return divide_or_nan(self._sum_items(item_values * weights), self._sum_items(weights))

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = self._multiplicities[self._rows.items.codes]
        weights *= self._rows.weight[:, None]
        return weights

    @cached_property
    def _gains(self) -> np.ndarray:
        return self._weights * self._rows.y[:, None]

    @cached_property
    def _gains_by_score(self) -> np.ndarray:
        return self._rows.score_ties.sum_rows(self._gains)

    @cached_property
    def _y_ranks(self) -> _WeightedRanks:
        return _WeightedRanks(self._rows.y_ties, self._weights)

    @cached_property
    def _score_ranks(self) -> _WeightedRanks:
        return _WeightedRanks(self._rows.score_ties, self._weights)


class _WeightedRanks:
    """The ranks of the distinct values in each resample, averaged over ties and centred."""

    def __init__(self, ties: RowGroups, weights: np.ndarray) -> None:
        self.tie_weights = ties.sum_rows(weights)
        self.cumulative_weights = np.cumsum(self.tie_weights, axis=0)
        self.ranks = self.cumulative_weights - (self.tie_weights + self.cumulative_weights[-1]) / 2
        self.row_ranks = self.ranks[ties.codes]
        self.sum_of_squares = _sum_products(self.tie_weights, self.ranks, self.ranks)


def _sum_products(*arrays: np.ndarray) -> np.ndarray:
    """Return the column sums of the elementwise product of `arrays`."""
    return np.einsum(",".join(["ij"] * len(arrays)) + "->j", *arrays)


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, and NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
