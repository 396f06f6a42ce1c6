"""Stable 64-bit hashes. They identify users, items and reviews, and replace random draws.

A draw that is a hash of the review and the seed is independent of row order, threads and
partitions.
"""

from typing import Any

import numpy as np
lazy from sklearn.utils import check_random_state

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def draw_seed(random_state: Any) -> int:
    """Return the integer that seeds a fit's hashes and kernels."""
    return int(check_random_state(random_state).randint(2**31))


def combine_hashes(*values: np.ndarray | int) -> np.ndarray:
    """Hash integers or arrays of 64-bit integers together, element by element (SplitMix64)."""
    state = np.zeros(1, np.uint64)
    for value in values:
        state = (state ^ np.asarray(value).astype(np.uint64)) + _GOLDEN_GAMMA
        state ^= state >> np.uint64(30)
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def hash_to_uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """Return a float in [0, 1) for each key."""
    return (combine_hashes(seed, keys) >> np.uint64(11)) / 2.0**53


def sample_by_hash(
    hashes: np.ndarray,
    max_rows: int | None = None,
    *,
    mask: np.ndarray | None = None,
    costs: np.ndarray | None = None,
    max_cost: float = np.inf,
) -> np.ndarray:
    """Return the indices of a bounded random sample: the rows with the smallest `hashes`.

    The indices are in hash order. Only rows where `mask` is true are candidates. The sample has at
    most `max_rows` rows, and its `costs` sum to less than `max_cost` unless it has only one row.
    """
    indices = np.arange(len(hashes)) if mask is None else np.flatnonzero(mask)
    candidates = hashes[indices]
    if max_rows is not None and max_rows < len(indices):
        is_small = candidates <= np.partition(candidates, max_rows)[max_rows]
        indices, candidates = indices[is_small], candidates[is_small]
    indices = indices[np.argsort(candidates, kind="stable")[:max_rows]]
    if costs is None:
        return indices
    return indices[: max(int(np.searchsorted(np.cumsum(costs[indices]), max_cost)), 1)]


def find_indices(sorted_hashes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of each of `queries` in `sorted_hashes`, or -1."""
    if not len(sorted_hashes):
        return np.full(len(queries), -1)
    order = np.argsort(queries)  # Sorted queries keep a large `sorted_hashes` in cache.
    indices = np.empty(len(queries), np.intp)
    indices[order] = np.searchsorted(sorted_hashes, queries[order]).clip(max=len(sorted_hashes) - 1)
    return np.where(sorted_hashes[indices] == queries, indices, -1)
