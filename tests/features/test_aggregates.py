"""Compare the group aggregates with per-row reference computations."""

import numpy as np
import pytest

from helpful.corpus.table import Table
from helpful.features.aggregates import DistinctPairs, GroupIndex, GroupMoments, compute_fold_means
from helpful.runtime.hashing import find_indices


def make_table(rng, keys, user_count):
    """Return rows with anonymous users, missing ratings and unvoted reviews."""
    size = len(keys)
    weight = (rng.random(size) * rng.integers(2, size=size)).astype(np.float32)
    return Table(
        key=keys.astype(np.uint64),
        duplicate_key=rng.integers(100, size=size, dtype=np.uint64),
        review_id=np.zeros(size, np.uint64),
        text_hash=np.zeros(size, np.uint64),
        user=rng.integers(user_count, size=size, dtype=np.uint64),
        item=np.zeros(size, np.uint64),
        rating=rng.choice([1, 2, 5, np.nan], size).astype(np.float32),
        time=np.zeros(size),
        length=np.zeros(size, np.int32),
        y=np.where(weight > 0, rng.random(size), np.nan),
        weight=weight,
    )


@pytest.mark.parametrize("seed", range(5))
def test_group_aggregates_match_per_row_sums(seed):
    rng = np.random.default_rng(seed)
    context = make_table(rng, np.arange(60), 5)
    # The queries include new keys, new users, and stored keys whose user has changed.
    rows = make_table(rng, np.arange(30, 90), 7)
    excluded_folds = rng.integers(32, size=len(rows))
    index = GroupIndex(context, context.user)
    lookup = index.locate_rows(rows.user, find_indices(context.key, rows.key))
    moments = np.transpose(GroupMoments(index, context.rating).sum_other_rows(lookup))
    votes = np.transpose(index.sum_votes(lookup.codes, excluded_folds))
    for row in range(len(rows)):
        in_group = (context.user == rows.user[row]) & (context.user != 0)
        ratings = context.rating[in_group & (context.key != rows.key[row])]
        ratings = ratings[~np.isnan(ratings)]
        assert moments[row].tolist() == [len(ratings), ratings.sum(), ratings @ ratings]
        voted = context.take(
            in_group & context.voted & (context.fold_mask & excluded_folds[row] == 0)
        )
        assert votes[row] == pytest.approx([voted.y @ voted.weight, voted.weight.sum()])


def test_fold_means_match_weighted_averages():
    context = make_table(np.random.default_rng(0), np.arange(100), 5)
    actual = compute_fold_means(context)
    for excluded_folds in range(31):
        voted = context.take(context.voted & (context.fold_mask & excluded_folds == 0))
        assert actual[excluded_folds] == pytest.approx(np.average(voted.y, weights=voted.weight))
    assert actual[31] == 0


@pytest.mark.parametrize("size", [0, 1, 40])
def test_distinct_pairs_match_a_set(size):
    left, right = np.random.default_rng(0).integers(6, size=(2, size))
    expected = {pair for pair in zip(left, right, strict=True) if all(pair)}
    pairs, codes = DistinctPairs(left, right), np.arange(8)
    for axis in (0, 1):
        counts = [sum(pair[axis] == code for pair in expected) for code in codes]
        assert pairs.count_pairs(codes, axis).tolist() == counts
    queries = np.indices((8, 8)).reshape(2, -1)
    assert pairs.is_new(*queries).tolist() == [tuple(pair) not in expected for pair in queries.T]
