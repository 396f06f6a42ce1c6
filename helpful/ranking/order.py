"""Positions within each item: by merit, under the rating quota, with room for exploration."""

import numpy as np

from helpful.corpus.ratings import CRITICAL, POSITIVE
from helpful.features.aggregates import find_run_boundaries
from helpful.ranking._kernels import apply_quota

PAGE_SIZE = 5


def sort_within_groups(groups: np.ndarray, merits: list[np.ndarray], key: np.ndarray) -> np.ndarray:
    """Return the rows sorted by group, then by each of `merits` descending, then by `key`."""
    return np.lexsort([key, *(-merit for merit in reversed(merits)), groups])


def rank_within_groups(groups: np.ndarray, merits: list[np.ndarray], key: np.ndarray) -> np.ndarray:
    """Return ranks from 1 within each group, in the order of `sort_within_groups`."""
    order = sort_within_groups(groups, merits, key)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = enumerate_runs(groups[order]) + 1
    return ranks


def enumerate_runs(sorted_groups: np.ndarray) -> np.ndarray:
    """Return each row's position from 0 within its run of equal groups."""
    boundaries = find_run_boundaries(sorted_groups)
    return np.arange(len(sorted_groups)) - boundaries[:-1].repeat(np.diff(boundaries))


def assign_positions(items: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return positions from 0 under the quota, for rows that are sorted by item and then merit.

    Of an item's first `k` positions, critical reviews get at least `floor(k * share + 0.5)` and
    positive ones at least `floor(k * share)`.
    """
    return apply_quota(classes, find_run_boundaries(items))


def assign_positions_with_exploration(
    items: np.ndarray, classes: np.ndarray, draws: np.ndarray, explore: int
) -> tuple[np.ndarray, np.ndarray]:
    """Like `assign_positions`, with `explore` of the first five going to the highest `draws`.

    A draw of NaN is no candidate. Also returns which rows were selected by their draw.
    """
    positions = assign_positions(items, classes)
    is_candidate = ~np.isnan(draws) & (positions >= PAGE_SIZE - explore)
    is_selected = _select_highest_draws(
        items, classes, np.where(is_candidate, draws, np.nan), explore
    )

    def assign_by_priority(priority: np.ndarray) -> np.ndarray:
        order = np.lexsort([priority, items])
        result = np.empty_like(positions)
        result[order] = assign_positions(items[order], classes[order])
        return result

    # First find the page's five reviews, then put the selected ones last among them.
    is_on_page = assign_by_priority(~is_selected) < PAGE_SIZE
    return assign_by_priority(np.where(is_on_page, is_selected, 2)), is_selected & is_on_page


def _select_highest_draws(
    items: np.ndarray, classes: np.ndarray, draws: np.ndarray, count: int
) -> np.ndarray:
    """Select up to `count` rows of each item, leaving room on the page for both quotas."""
    boundaries = find_run_boundaries(items)
    sizes = np.diff(boundaries)
    item_index = np.arange(len(sizes)).repeat(sizes)
    totals = np.bincount(3 * item_index + classes, minlength=3 * len(sizes)).reshape(-1, 3)
    unmet = np.zeros_like(totals)
    unmet[:, CRITICAL] = (2 * PAGE_SIZE * totals[:, CRITICAL] + sizes) // (2 * sizes)
    unmet[:, POSITIVE] = PAGE_SIZE * totals[:, POSITIVE] // sizes
    candidates = np.flatnonzero(~np.isnan(draws))
    candidates = candidates[np.lexsort([-draws[candidates], item_index[candidates]])]
    is_selected = np.zeros(len(items), bool)
    for free_positions in range(PAGE_SIZE, PAGE_SIZE - count, -1):
        is_allowed = (unmet > 0) | (unmet.sum(axis=1, keepdims=True) < free_positions)
        rows = candidates[
            is_allowed[item_index[candidates], classes[candidates]] & ~is_selected[candidates]
        ]
        rows = rows[np.unique(item_index[rows], return_index=True)[1]]
        is_selected[rows] = True
        unmet[item_index[rows], classes[rows]] -= unmet[item_index[rows], classes[rows]] > 0
    return is_selected
