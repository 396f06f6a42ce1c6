import numpy as np
import polars as pl
import pytest

import helpful
from helpful.corpus.leakage import find_vote_columns, is_vote_name

REVIEWS = helpful.datasets.make_reviews(1500, mean_words=5, truth=True)
UP, TOTAL = REVIEWS.helpful_votes, REVIEWS.total_votes
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("name", ["Thumbs Down", "votes_funny", "numFoundHelpful", "dislikes"])
def test_vote_names_are_recognised(name):
    assert is_vote_name(name)


@pytest.mark.parametrize("name", ["has_photo", "playtime", "devoted", "school", "user__funny"])
def test_other_names_are_not_vote_names(name):
    assert not is_vote_name(name)


@pytest.mark.parametrize(
    "values",
    [
        TOTAL - UP,
        UP / TOTAL,
        (100 * UP / TOTAL).round().astype("Int64").astype("string") + "%",
        (UP + 1) / (TOTAL + 2),
        RNG.binomial(UP, 0.4),
    ],
    ids=["down votes", "ratio", "percentage", "smoothed ratio", "earlier count"],
)
def test_columns_derived_from_votes_are_found_by_value(values):
    assert find_vote_columns(REVIEWS.assign(x=values), ["x"]) == ["x"]


def test_causes_of_votes_are_not_taken_for_votes():
    share = REVIEWS.true_helpfulness
    table = REVIEWS.assign(a=share, b=share > share.median(), c=REVIEWS.time, d=REVIEWS.user)
    assert find_vote_columns(table, list("abcd")) == []
    assert find_vote_columns(pl.from_pandas(table), list("abcd")) == []
