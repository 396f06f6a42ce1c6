from fractions import Fraction
from itertools import permutations
from math import floor

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from helpful.corpus.ratings import CRITICAL, POSITIVE
from helpful.ranking.order import (
    assign_positions,
    assign_positions_with_exploration,
    rank_within_groups,
)


def meets_quota(classes):
    critical, positive = (Fraction(classes.count(c), len(classes)) for c in (CRITICAL, POSITIVE))
    return all(
        classes[:k].count(CRITICAL) >= floor(k * critical + Fraction(1, 2))
        and classes[:k].count(POSITIVE) >= floor(k * positive)
        for k in range(1, len(classes) + 1)
    )


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1, max_size=30))
def test_ranks_match_pandas(rows):
    table = pd.DataFrame(rows, columns=["item", "first", "second", "key"])
    ordered = table.sort_values(["first", "second", "key"], ascending=[False, False, True])
    expected = ordered.groupby("item").cumcount().sort_index() + 1
    item, first, second, key = table.to_numpy().T
    assert rank_within_groups(item, [first, second], key).tolist() == expected.tolist()


@given(st.lists(st.integers(0, 2), min_size=1, max_size=6))
def test_the_order_is_the_first_permutation_that_meets_the_quota(classes):
    orders = permutations(range(len(classes)))
    expected = next(order for order in orders if meets_quota([classes[row] for row in order]))
    positions = assign_positions(np.zeros(len(classes)), np.array(classes, np.uint8))
    assert tuple(positions.argsort()) == expected


@given(st.integers(0, 10_000), st.integers(0, 5))
def test_every_prefix_of_every_item_meets_the_quota(seed, explore):
    rng = np.random.default_rng(seed)
    items = np.sort(rng.integers(0, 6, 200))
    classes = rng.choice(3, 200, p=rng.dirichlet([1, 1, 1])).astype(np.uint8)
    draws = np.where(rng.random(200) < 0.7, rng.random(200), np.nan)
    positions, is_explored = assign_positions_with_exploration(items, classes, draws, explore)
    assert (positions[is_explored] < 5).all() and not np.isnan(draws[is_explored]).any()
    for item in np.unique(items):
        own = items == item
        assert sorted(positions[own]) == list(range(own.sum()))
        assert meets_quota(classes[own][positions[own].argsort()].tolist())
        assert min(explore, 1) <= is_explored[own].sum() <= explore
