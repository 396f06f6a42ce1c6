import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpful.corpus.encoding import encode_reviews
from helpful.corpus.table import fill_missing_dates
from helpful.features.context import (
    CONTEXT_FEATURES,
    VOTE_FEATURES,
    ContextIndex,
    ContextStatistics,
)
from helpful.features.timeline import SITE_BLOCK_ROWS, SiteTimeline


def make_context(seed, size=150):
    """Reviews with tied and missing dates, missing ratings, items and users, and some votes."""
    rng = np.random.default_rng(seed)

    def with_missing(values):
        return pd.Series(values).mask(rng.random(size) < 0.1)

    frame = pd.DataFrame(
        {
            "user": with_missing(rng.choice(list("abcdefgh"), size)),
            "item": with_missing(rng.choice(list("xxxxyz"), size)),
            "rating": with_missing(rng.integers(1, 6, size)),
            "time": with_missing(pd.to_datetime(rng.integers(0, 60, size), unit="D")),
            "text": [f"review {n} " + "word " * rng.integers(30) for n in range(size)],
        }
    )
    y = np.where(rng.random(size) < 0.7, rng.random(size), np.nan)
    return encode_reviews(frame).with_target(y, rng.uniform(0.5, 1, size)).table.to_context()


def build_index(context):
    return ContextIndex(context, ContextStatistics.from_context(context))


@given(st.integers(0, 1000), st.integers(0, 30), st.sampled_from([np.inf, 30.0, -np.inf]))
def test_nearby_votes_match_a_plain_count(seed, excluded_folds, horizon):
    context = make_context(seed)
    index = build_index(context)
    timeline = index.items.timeline
    ratings, time = timeline.ratings, fill_missing_dates(context.time)
    actual = timeline.sum_nearby_votes(
        timeline.locate_reviews(context.item, context.time),
        ratings,
        np.full(len(context), excluded_folds, np.uint8),
        np.full(len(context), horizon),
    )
    same_item = (context.item[:, None] == context.item) & (context.item != 0)
    rank = (same_item & (time < time[:, None])).sum(axis=1)
    is_included = context.voted & (excluded_folds >> context.fold & 1 == 0) & (time < horizon)
    difference = np.abs(ratings[:, None] - ratings)
    difference[np.isnan(ratings)[:, None] & np.isnan(ratings)] = 0
    kinds = [1, np.nan_to_num(1 - 2.2 * difference).clip(0), difference < 0.05, difference > 0.45]
    for window, window_size in enumerate([10, 60, 300, np.inf]):
        is_near = same_item & is_included & (np.abs(rank[:, None] - rank) <= window_size)
        for kind, share in enumerate(kinds):
            weights = is_near * share * context.weight
            sums = np.c_[weights @ np.nan_to_num(context.y), weights.sum(axis=1)]
            np.testing.assert_allclose(actual[:, window, :, kind], sums, atol=1e-4)


@given(st.integers(0, 1000))
def test_context_features_exclude_the_review_itself(seed):
    context = make_context(seed)
    index = build_index(context)
    actual = index.compute_context_features(context, 60.0)
    assert set(actual) == set(CONTEXT_FEATURES)
    ratings, statistics = index.items.timeline.ratings, index.items.statistics
    for group, prior_weight in (("item", 2), ("user", 1)):
        names = getattr(context, group)
        others = (names[:, None] == names) & (names != 0) & ~np.eye(len(names), dtype=bool)
        total = others @ np.nan_to_num(ratings) + prior_weight * statistics.mean_rating
        mean = total / ((others & ~np.isnan(ratings)).sum(axis=1) + prior_weight)
        np.testing.assert_allclose(actual[f"{group}_rating"], mean, rtol=1e-5)
        np.testing.assert_allclose(np.expm1(actual[f"{group}_reviews"]), others.sum(axis=1))


@pytest.mark.parametrize("fold", range(5))
def test_vote_features_ignore_excluded_folds(fold):
    context = make_context(0)
    excluded_folds = np.full(len(context), 1 << fold, np.uint8)
    before = build_index(context).compute_vote_features(context, excluded_folds)
    with_all_folds = build_index(context).compute_vote_features(context, excluded_folds * 0)
    context.y[context.fold == fold] *= 0.1
    after = build_index(context).compute_vote_features(context, excluded_folds)
    for name in VOTE_FEATURES:
        np.testing.assert_array_equal(after[name], before[name])
        assert not np.array_equal(with_all_folds[name], before[name])


@given(st.integers(0, 1000), st.integers(0, 30))
def test_site_sums_match_a_plain_count(seed, excluded_folds):
    context = make_context(seed)
    rows = context.take(context.voted & ~np.isnan(context.time))
    rows = rows.take(np.argsort(rows.time, kind="stable"))
    (sums,) = SiteTimeline(context).sum_earlier_votes(np.array([45.0]), [excluded_folds], 30)
    stop = (rows.time < 45).sum() // SITE_BLOCK_ROWS * SITE_BLOCK_ROWS
    rows = rows.take(slice(stop - 30, stop))
    weight = rows.weight * (excluded_folds >> rows.fold & 1 == 0)
    np.testing.assert_allclose(sums.ravel(), [weight @ rows.y, weight.sum()], atol=1e-5)
