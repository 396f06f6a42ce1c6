from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import helpful
from helpful import InputError
from helpful.corpus.encoding import encode_reviews
from helpful.evaluation import LatestPerUserSplit, RandomSplit, TimeSplit

COLUMNS = ["user", "item", "text", "day", "total_votes"]
SPLITS = [RandomSplit(0.4), TimeSplit(0.4), LatestPerUserSplit(1, min_train_votes=5)]


def make_table(rows):
    frame = pd.DataFrame(rows, columns=COLUMNS)
    days = pd.to_timedelta(frame.pop("day").astype(float), "D")
    return frame.assign(time=pd.Timestamp("2020-01-01") + days, helpful_votes=0)


# Few users and texts make many copies; dates tie, and some users and dates are missing.
tables = st.lists(
    st.tuples(
        st.sampled_from(["ann", "bo", "cy", None]),
        st.sampled_from("xyz"),
        st.sampled_from("abcdef"),
        st.sampled_from([*range(8), None]),
        st.sampled_from([0, 5, 19, 20]),
    ),
    min_size=12,
    max_size=40,
).map(make_table)


def split_frame(split, reviews, y=None):
    ((train, test),) = split.split(reviews, y)
    return reviews.iloc[train], reviews.iloc[test]


def split_or_reject(split, reviews):
    try:
        return split_frame(split, reviews)
    except InputError:
        reject()


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: split.name)
@given(reviews=tables, has_ids=st.booleans())
def test_no_review_or_copy_of_one_is_on_both_sides(split, reviews, has_ids):
    if has_ids:  # Rows with one id, item and author are edits of one review.
        reviews = reviews.assign(review_id=(np.arange(len(reviews)) % 30).astype(str))
    train, test = split_or_reject(split, reviews)
    assert train.index.intersection(test.index).empty
    duplicate_keys = encode_reviews(reviews).table.duplicate_key
    assert not set(duplicate_keys[train.index]) & set(duplicate_keys[test.index])
    assert not has_ids or train.dropna().merge(test, on=["review_id", "item", "user"]).empty


@pytest.mark.parametrize("split", [SPLITS[0], SPLITS[2]], ids=lambda split: split.name)
def test_copies_under_other_users_share_a_side(split):
    reviews = helpful.datasets.make_reviews(600)
    table = encode_reviews(reviews).with_target(helpful.helpfulness(reviews)).table
    table = replace(table, duplicate_key=np.tile(table.duplicate_key[:300], 2))
    masks = split.compute_masks(table, reviews["total_votes"].to_numpy(float))
    np.testing.assert_array_equal(masks.test[:300], masks.test[300:])
    np.testing.assert_array_equal(masks.train, ~masks.test)


@given(tables)
def test_time_split_trains_only_on_earlier_rows(reviews):
    train, test = split_or_reject(TimeSplit(0.4), reviews)
    assert train["time"].notna().all() and test["time"].notna().all()
    assert train["time"].max() < test["time"].min()


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: split.name)
def test_split_is_independent_of_row_order_and_frame_library(split):
    reviews = helpful.datasets.make_reviews(400)
    train, test = split_frame(split, reviews)
    for expected, actual in zip((train, test), split_frame(split, reviews.iloc[::-1]), strict=True):
        assert set(expected.index) == set(actual.index)
    assert next(split.split(pl.from_pandas(reviews)))[1].tolist() == test.index.tolist()


@pytest.mark.parametrize(("split", "share"), [(RandomSplit(), 0.15), (TimeSplit(), 0.2)])
def test_default_test_size(split, share):
    reviews = helpful.datasets.make_reviews(2000)
    y = helpful.helpfulness(reviews, min_votes=1)
    train, test = split_frame(split, reviews[["user", "text", "time"]], y)
    assert len(train) + len(test) == len(reviews)
    assert y[test.index].count() / y.count() == pytest.approx(share, abs=0.005)


def test_random_split_depends_on_seed():
    reviews = helpful.datasets.make_reviews(200)
    a, b, c = (
        set(split_frame(RandomSplit(random_state=seed), reviews)[1].index) for seed in (0, 0, 1)
    )
    assert a == b != c


def test_latest_per_user_in_a_worked_example():
    reviews = make_table(
        [
            ("ann", "x", "old and much voted", 0, 20),
            ("ann", "x", "old with few votes", 1, 19),
            ("ann", "y", "third latest", 2, 30),
            ("ann", "z", "second latest", 3, 5),
            ("ann", "x", "latest", 4, 5),
            ("ann", "y", "latest", 4, 25),
            ("ann", "x", "later but hardly voted", 5, 4),
            ("bo", "x", "his only one", 0, 50),
            (None, "x", "anonymous", 9, 20),
        ]
    )
    train, test = split_frame(LatestPerUserSplit(), reviews)
    assert (train.index.tolist(), test.index.tolist()) == ([0, 8], [2, 3, 4, 5, 7])
    train, test = split_frame(LatestPerUserSplit(1, min_votes=4, min_train_votes=5), reviews)
    assert (train.index.tolist(), test.index.tolist()) == ([0, 1, 2, 3, 4, 5, 8], [6, 7])


def test_latest_per_user_matches_pandas():
    reviews = helpful.datasets.make_reviews(3000)
    reviews["time"] += pd.to_timedelta(np.arange(len(reviews)), "s")  # No ties.
    voted = reviews[(reviews["total_votes"] >= 5) & reviews["user"].notna()]
    latest = set(voted.sort_values("time").groupby("user").tail(3).index)
    train, test = split_frame(LatestPerUserSplit(), reviews)
    assert set(test.index) == latest
    assert set(train.index) == set(reviews.index[reviews["total_votes"] >= 20]) - latest


def test_impossible_split_raises_specific_error():
    reviews = helpful.datasets.make_reviews(100)
    with pytest.raises(InputError, match=r"needs a time .* `protocol=.random.`"):
        split_frame(TimeSplit(), reviews.drop(columns="time"))
    with pytest.raises(InputError, match="needs a user"):
        split_frame(LatestPerUserSplit(), reviews.drop(columns="user"))
    with pytest.raises(InputError, match=r"of 100 have 5 or more .* 0 to test on.*random"):
        split_frame(TimeSplit(min_votes=5), reviews.assign(time=pd.Timestamp("2020")))
    with pytest.raises(ValueError, match="test_size"):
        split_frame(RandomSplit(15), reviews)
