import pandas as pd
import pytest

import helpful
from helpful.datasets import make_reviews, review_blocks


def test_one_seed_gives_one_table():
    pd.testing.assert_frame_equal(make_reviews(300), make_reviews(300))
    assert not make_reviews(300).equals(make_reviews(300, random_state=1))


def test_the_table_has_the_requested_shape():
    reviews = make_reviews(
        6000, n_users=50, n_items=20, mean_words=100, vocabulary_size=900, voted_share=0.2
    )
    words = reviews.text.str.lower().str.findall("[a-z]+")
    assert (len(reviews), reviews.user.nunique(), reviews.item.nunique()) == (6000, 50, 20)
    assert words.str.len().mean() == pytest.approx(100, rel=0.05)
    assert words.explode().nunique() == pytest.approx(900, rel=0.1)
    assert helpful.helpfulness(reviews, min_votes=5).notna().mean() == pytest.approx(0.2, abs=0.02)
    assert (reviews.helpful_votes <= reviews.total_votes).all()


def test_levels_are_monotonic_and_votes_follow_the_planted_effects():
    reviews = make_reviews(5000, truth=True)
    y = helpful.helpfulness(reviews, min_votes=5)
    assert set(reviews.groupby("user").true_level.diff().dropna()) == {0, 1}
    assert (y.groupby(reviews.true_level).mean().diff().dropna() > 0.05).all()
    by_facet = y.groupby(reviews.true_facet).mean()
    assert (by_facet.idxmax(), by_facet.idxmin()) == ("sound", "delivery")


def test_blocks_are_in_time_order():
    blocks = [block["time"].to_pandas() for block in review_blocks(100_500, mean_words=1)]
    assert [len(block) for block in blocks] == [100_000, 500]
    assert pd.concat(blocks).is_monotonic_increasing


@pytest.mark.parametrize("options", [{"n_reviews": 0}, {"voted_share": 2}, {"target": "stars"}])
def test_invalid_parameters_raise(options):
    with pytest.raises(ValueError, match="must"):
        review_blocks(**options)
