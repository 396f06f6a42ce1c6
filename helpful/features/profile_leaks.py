"""Find the profile columns that include the table's own votes, by their values alone.

An honest column, such as a number of fans, can follow an owner's quality. It cannot follow the
sampling noise in that owner's votes. Each of three tests looks for that in one way.
"""

import warnings
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table
from helpful.corpus.votes import VotedCorpus
from helpful.errors import InputWarning
from helpful.runtime.hashing import combine_hashes, hash_to_uniform
from helpful.schema import HALF_WEIGHT_VOTES, PROFILE_VOTES

_MAX_ROWS = 100_000  # A larger table is tested on a sample of its owners.
_MIN_OWNERS = 10
_MAX_DENOMINATOR = 20_000
_MAX_P_VALUE = 1e-4
_BOOTSTRAP_COUNT = 4
_MAX_RANK_ERROR_RATIO = 0.1  # Of a column's squared rank error to that of a bootstrap sample.
_MIN_DISTINCT_VALUES = 6
_BOUND_MARGIN = 1.25  # A total within this factor above the owner's votes is at the bound.
_MAX_VIOLATION_RATIO = 0.1  # Of observed to expected violations, for totals that are out of date.


def is_vote_column(name: str) -> bool:
    """Return whether `name` is one that the reader gives to a profile's vote totals."""
    return name.partition("__")[2].removesuffix("_per_review") in PROFILE_VOTES


def find_profile_leaks(voted: VotedCorpus) -> list[str]:
    """Return the `user__` and `item__` columns that include the table's votes; warn."""
    if voted.votes is None:
        return []
    corpus, leaks = voted.corpus.with_target(*voted.votes.compute_target(1)), []
    for owner in ("user", "item"):
        names = [name for name in corpus.side if name.startswith(f"{owner}__")]
        leaks += find_leaking_columns(corpus, owner, names)
    return leaks


def find_leaking_columns(corpus: Corpus, owner: str, names: Iterable[str]) -> list[str]:
    """Return those of the side columns `names` that include the votes of each `owner`; warn."""
    names = [name for name in names if name in corpus.side]
    if not names:
        return []
    indices = _sample_voted_rows(corpus.table, owner)
    if len(indices) < _MIN_OWNERS:
        return []
    rows = corpus.table.take(indices)
    owners, (helpful, total) = getattr(rows, owner), _recover_votes(rows)
    leaks, votes = [], None
    for name in names:
        values = _parse_numbers(corpus.side[name].iloc[indices])
        is_known = np.isfinite(values)
        if not is_known.any() or not np.ptp(values[is_known]):
            continue
        if votes is None or (votes.row_mask != is_known).any():
            votes = _OwnerVotes(owners, helpful, total, is_known)
        if votes.are_included_in(values):
            leaks.append(name)
    # If one of a profile's totals was not cleared, neither were those of other kinds of votes.
    if any(map(is_vote_column, leaks)):
        leaks = [name for name in names if name in leaks or is_vote_column(name)]
    for name in leaks:
        message = f"the column {name!r} is left out: it includes the votes to predict"
        warnings.warn(message, InputWarning, stacklevel=2)
    return leaks


class _OwnerVotes:
    """The votes of the rows in `row_mask`, grouped by owner. `total` is None for counts."""

    def __init__(
        self,
        owners: np.ndarray,
        helpful: np.ndarray,
        total: np.ndarray | None,
        row_mask: np.ndarray,
    ) -> None:
        self.row_mask = row_mask
        self.keys, self.starts, self.sizes = np.unique(
            owners[row_mask], return_index=True, return_counts=True
        )
        helpful = helpful[row_mask]
        # Each is a value per row, whose sum or mean over an owner's rows a profile may hold.
        self.measures = [helpful]
        if total is not None:
            total = total[row_mask]
            surplus = helpful - total * helpful.sum() / total.sum()
            self.measures += [total, 2 * helpful - total, helpful / total, surplus]

    def are_included_in(self, values: np.ndarray) -> bool:
        """Return whether `values`, which has an entry per row, fails any of the three tests."""
        if len(self.keys) < _MIN_OWNERS:
            return False
        values = np.maximum.reduceat(values[self.row_mask], self.starts)
        sums = [self._sum(measure) for measure in self.measures[:2]]
        return (
            self._matches_ranks(values)
            or any(self._is_bounded_by(values, each) for each in (*sums, sums[0] / self.sizes))
            or self._explains_noise(values)
        )

    def _matches_ranks(self, values: np.ndarray) -> bool:
        """Return whether `values` ranks the owners as a vote aggregate does, beyond its noise."""
        if len(np.unique(values)) < _MIN_DISTINCT_VALUES:
            return False
        ranks = _compute_ranks(values)
        return any(
            min(np.mean((ranks - expected) ** 2), np.mean((ranks + expected) ** 2)) <= max_error
            for expected, max_error in self._aggregate_ranks
        )

    def _is_bounded_by(self, values: np.ndarray, sums: np.ndarray) -> bool:
        """Return whether `values` often reaches down to `sums` and almost never falls below.

        The null hypothesis pairs each value with the sum of another owner with as many rows.
        """
        counts = []
        for bounds in (sums, sums[self._matched_owners]):
            is_near = (bounds > 0) & (values <= bounds * _BOUND_MARGIN)
            counts.append((int((values < bounds)[is_near].sum()), int(is_near.sum())))
        (violations, near_count), (null_violations, null_count) = counts
        rate = null_violations / (null_count + 1)
        # An honest column that follows quality has fewer violations, so the test halves the rate.
        return bool(
            violations < _MAX_VIOLATION_RATIO * rate * near_count
            and special.bdtr(violations, near_count, rate / 2) < _MAX_P_VALUE
        )

    def _explains_noise(self, values: np.ndarray) -> bool:
        """Return whether `values` predicts an owner's mean more closely than its own rows allow.

        An honest predictor leaves at least the variance that the spread of those rows implies.
        """
        is_repeated = self.sizes > 1
        sizes, values = self.sizes[is_repeated], values[is_repeated]
        if len(sizes) < _MIN_OWNERS:
            return False
        # The first two terms are the baseline; the others read `values` as a mean or as a total.
        ranks = _compute_ranks(values)
        terms = [np.ones(len(sizes)), 1 / sizes, values, values / sizes, ranks, ranks / sizes]
        design = np.column_stack(terms) * np.sqrt(sizes)[:, None]
        basis = np.linalg.qr(design)[0]
        leverage = (basis**2).sum(axis=1).clip(max=0.99)
        term_count, free_count = len(terms) - 2, len(sizes) - len(terms)
        for measure in self.measures:
            sums = self._sum(measure)[is_repeated]
            variances = (self._sum(measure**2)[is_repeated] - sums**2 / sizes) / (sizes - 1)
            response = sums / np.sqrt(sizes)
            coefficients = basis.T @ response
            errors = (response - basis @ coefficients) ** 2 / (1 - leverage)
            error, variance, gaps = errors.mean(), variances.mean(), errors - variances
            if not error < variance > 1e-9 * np.mean(measure**2):
                continue
            gain = (coefficients[2:] ** 2).mean() / max(error, 1e-300)
            p_values = (
                special.fdtrc(term_count, free_count, gain),
                special.fdtr(free_count, (sizes - 1).sum(), error / variance),
                # The F test assumes light tails, and the t test many owners; both must agree.
                special.stdtr(free_count, gaps.mean() / gaps.std() * np.sqrt(len(gaps))) / 100,
            )
            if max(p_values) < _MAX_P_VALUE:
                return True
        return False

    def _sum(self, measure: np.ndarray) -> np.ndarray:
        return np.add.reduceat(measure, self.starts)

    def _rank_aggregates(self, indices: np.ndarray | slice) -> np.ndarray:
        """Return the owners' ranks by each aggregate of the rows at `indices`."""
        sums = [self._sum(measure[indices]) for measure in self.measures]
        shares = [sums[0] / sums[1]] if len(sums) > 1 else []
        aggregates = [*sums, *(each / self.sizes for each in sums), *shares]
        return np.array([_compute_ranks(each) for each in aggregates])

    @cached_property
    def _aggregate_ranks(self) -> list[tuple[np.ndarray, float]]:
        """The ranks by each aggregate, and the squared error up to which a column matches them."""
        ranks = self._rank_aggregates(slice(None))
        starts, sizes = np.repeat([self.starts, self.sizes], self.sizes, axis=1)
        errors = np.zeros(len(ranks))
        for seed in range(_BOOTSTRAP_COUNT):
            offsets = (hash_to_uniform(np.arange(len(sizes)), seed) * sizes).astype(int)
            errors += ((self._rank_aggregates(starts + offsets) - ranks) ** 2).mean(axis=1)
        # Owners with one row have no bootstrap error, so rounding gets a tolerance of its own.
        tolerance = 0.01 * ranks.var(axis=1) * np.mean(self.sizes == 1)
        max_errors = _MAX_RANK_ERROR_RATIO * errors / _BOOTSTRAP_COUNT + tolerance
        return [pair for pair in zip(ranks, max_errors, strict=True) if pair[1] > 0]

    @cached_property
    def _matched_owners(self) -> np.ndarray:
        """For each owner, the index of a random owner with as many rows, or the next size up."""
        order = np.argsort(self.sizes, kind="stable")
        matches = np.empty_like(order)
        matches[order] = np.append(order[1:], order[-2])
        return matches


def _sample_voted_rows(table: Table, owner: str) -> np.ndarray:
    """Return the indices of distinct voted rows, sorted by owner. A sampled owner has them all."""
    owners = getattr(table, owner)
    indices = np.flatnonzero(table.voted & (owners != 0))
    indices = indices[hash_to_uniform(owners[indices], 0) * len(indices) < _MAX_ROWS]
    indices = indices[np.argsort(table.key[indices], kind="stable")]
    keys = combine_hashes(owners[indices], table.duplicate_key[indices])
    indices = indices[np.unique(keys, return_index=True)[1]]
    return indices[np.argsort(owners[indices], kind="stable")]


def _recover_votes(rows: Table) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the helpful and total votes behind `rows.y`; the total is None for counts.

    The weights of `compute_vote_weights` give the totals. Without them, the denominator of each
    share in lowest terms is a lower bound.
    """
    y, weight = rows.y, rows.weight.astype(float)
    if y.max() < 50 and _are_integers(counts := np.expm1(y)):
        return np.rint(counts), None
    if y.max() > 1:
        return y, None
    if weight.max() < 1:
        total = np.rint(HALF_WEIGHT_VOTES * weight / (1 - weight)).clip(1)
        if _are_integers((y * total)[total < 1000]):
            return np.rint(y * total), total
    total = _find_denominators(y)
    return np.round(y * total, 6), total


def _are_integers(values: np.ndarray) -> bool:
    return bool((np.abs(values - np.rint(values)) < 1e-4).all())


def _find_denominators(shares: np.ndarray) -> np.ndarray:
    """Return each share's smallest denominator, by continued fractions; 1 if it has none."""
    shares, inverse = np.unique(shares, return_inverse=True)
    denominators, indices = np.ones(len(shares)), np.arange(len(shares))
    previous, current, remainder = np.zeros(len(shares)), np.ones(len(shares)), shares % 1
    while len(indices):
        products = shares[indices] * current
        is_exact = np.abs(products - np.rint(products)) < 1e-9
        denominators[indices[is_exact]] = current[is_exact]
        is_open = ~is_exact & (current < _MAX_DENOMINATOR) & (remainder > 0)
        quotient, remainder = np.divmod(1 / remainder[is_open], 1)
        previous, current = current[is_open], quotient * current[is_open] + previous[is_open]
        is_open, indices = current <= _MAX_DENOMINATOR, indices[is_open]
        indices, previous, current, remainder = (
            each[is_open] for each in (indices, previous, current, remainder)
        )
    return denominators[inverse]


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return average ranks, scaled to the range from -0.5 to 0.5."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values) - 0.5)[inverse]


def _parse_numbers(column: pd.Series) -> np.ndarray:
    """Return `column` as floats, with NaN for anything but numbers and numerals such as "85%"."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        codes, labels = pd.factorize(column.astype("str"), use_na_sentinel=False)
        numerals = labels.str.replace(r"[%,\s]", "", regex=True)
        values = pd.to_numeric(numerals, errors="coerce").to_numpy(float, na_value=np.nan)[codes]
    return np.where(np.abs(values) < 1e30, values, np.nan)
