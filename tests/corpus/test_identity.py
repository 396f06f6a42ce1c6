"""Which rows of one table are the same review, and which are copies."""

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful.corpus.encoding import encode_reviews
from helpful.corpus.identity import merge_versions
from helpful.models.votes import fit_votes
from tests.estimators import create_test_estimator


def count_reviews(frame):
    return helpful.ConsistencyFeatures().fit(frame).n_reviews_


@pytest.mark.parametrize("absent", [[], ["user"], ["time"], ["user", "time"]])
def test_ids_may_count_within_each_item(reviews, absent):
    table = reviews.assign(review_id=reviews.groupby("item").cumcount()).drop(columns=absent)
    assert count_reviews(table) == len(reviews)


@pytest.mark.parametrize("absent", [[], ["user"], ["item"], ["user", "item"]])
def test_ids_may_restart_within_a_table(absent):
    table = helpful.datasets.make_reviews(500, n_users=5, n_items=3)
    table = table.assign(review_id=np.arange(500) % 50).drop(columns=absent)
    assert count_reviews(table) == len(table)


def test_restarting_ids_without_other_evidence_are_refused(reviews):
    with pytest.raises(helpful.InputError, match="review_id"):
        count_reviews(reviews[["text"]].assign(review_id=np.arange(len(reviews)) % 100))


def test_versions_in_one_table_are_one_review_in_one_fold(reviews, numbered_reviews):
    edits = numbered_reviews.assign(text="Now edited: " + reviews.text, rating=3)
    shifted = reviews.assign(time=reviews.time + pd.Timedelta(hours=1), text=reviews.text + "\n")
    for first, second in (numbered_reviews, edits), (reviews, shifted), (shifted, numbered_reviews):
        table = merge_versions(encode_reviews(pd.concat([first, second])).table)
        for column in table.key, table.duplicate_key:
            np.testing.assert_array_equal(*np.split(column, 2))
        assert len(table.to_context()) == len(reviews)


def test_equal_reviews_with_other_ids_are_kept(numbered_reviews):
    reposts = numbered_reviews.assign(review_id=numbered_reviews.review_id + 1000)
    assert count_reviews(pd.concat([numbered_reviews, reposts])) == 2 * len(reposts)


def test_a_rare_double_post_keeps_its_own_row(reviews):
    repost = reviews[:1].assign(time=reviews.time[0] + pd.Timedelta(minutes=2))
    assert count_reviews(pd.concat([reviews, repost])) == len(reviews) + 1


def test_keys_are_uniform(numbered_reviews):
    counts = np.bincount((encode_reviews(numbered_reviews).table.key >> 62).astype(int))
    assert (np.abs(counts - 150) < 45).all()


@pytest.mark.parametrize("role", ["user", "item"])
def test_copies_share_a_fold_and_leak_nothing(reviews, role):
    noise = np.random.default_rng(0).integers(0, 21, len(reviews))
    originals = reviews.assign(helpful_votes=noise, total_votes=20)
    copies = originals.assign(**{role: "other " + originals[role]}, text=originals.text.str.upper())
    table = pd.concat([originals, copies])
    np.testing.assert_array_equal(*np.split(encode_reviews(table).table.duplicate_key, 2))
    model = fit_votes(create_test_estimator("HelpfulnessRegressor"), table)
    assert model.n_reviews_ == len(table)
    assert np.corrcoef(model.oof_prediction_[: len(noise)], noise)[0, 1] < 0.12


@pytest.mark.parametrize("text", ["Great!", "", "👍"])
@pytest.mark.parametrize("has_users", [True, False])
def test_a_short_text_is_no_copy(reviews, text, has_users):
    table = reviews.drop_duplicates("user").assign(text=text)
    table = table if has_users else table.drop(columns="user")
    assert len(set(encode_reviews(table).table.duplicate_key)) == count_reviews(table) == len(table)


def test_text_hash_depends_on_the_words_and_their_order_only():
    texts = ["a b c", " A,  b<br />c!\r\n", "a c b", "a b", "👍", "👎"]
    hashes = encode_reviews(pd.DataFrame({"text": texts})).table.text_hash
    assert hashes[0] == hashes[1] and len(set(hashes)) == len(texts) - 1
