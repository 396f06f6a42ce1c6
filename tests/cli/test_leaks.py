"""The votes are random, so any positive correlation between a score and them is a leak."""

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful.datasets import make_reviews

REVIEW_COUNT = 1500


def assert_no_correlation(score, y):
    has_target = y.notna()
    # One-sided: out-of-fold scores have a small negative correlation with random votes.
    assert score[has_target].corr(y[has_target]) < 3 / np.sqrt(has_target.sum())


@pytest.mark.parametrize("estimator", ["default", "hmm-lda", "trees"])
def test_rank_score_is_uncorrelated_with_shuffled_votes(
    run_command, tmp_path, monkeypatch, estimator
):
    monkeypatch.chdir(tmp_path)
    reviews = make_reviews(REVIEW_COUNT, random_state=0, mean_words=20, voted_share=0.9)
    vote_columns = ["helpful_votes", "total_votes"]
    reviews[vote_columns] = reviews[vote_columns].sample(frac=1, random_state=0).to_numpy()
    reviews.to_parquet("all.parquet")
    reviews[:1000].to_parquet("subset.parquet")
    run_command("fit", "subset.parquet", "-o", "model", "--estimator", estimator)
    for flags in (["--estimator", estimator], ["--model", "model"]):
        run_command("rank", "all.parquet", "-o", "ranked.parquet", *flags)
        ranked = pd.read_parquet("ranked.parquet")
        y = helpful.helpfulness(ranked)
        assert_no_correlation(ranked.score, y)
        assert_no_correlation(ranked.score[1000:], y[1000:])
        assert ranked.blended.corr(y) > 0.5


def test_separate_files_with_side_tables_leak_nothing(run_command, tmp_path, monkeypatch):
    """Each profile's total is the sum of the target votes, as on Yelp."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    reviews = make_reviews(REVIEW_COUNT, random_state=0, mean_words=20, target="count").assign(
        user=rng.integers(0, REVIEW_COUNT, REVIEW_COUNT).astype(str),
        helpful_votes=rng.geometric(0.2, REVIEW_COUNT) - 1,
    )
    users = reviews.groupby("user").helpful_votes.agg(useful="sum", review_count="size")
    users.rename_axis("user_id").to_csv("users.csv")
    train, test = reviews[:1000], reviews[1000:].reset_index(drop=True)
    train.to_parquet("train.parquet")
    test.to_parquet("voted.parquet")
    test.drop(columns="helpful_votes").to_parquet("unvoted.parquet")
    assert test.user.map(users.useful).corr(test.helpful_votes) > 0.5
    run_command("fit", "train.parquet", "-o", "model", "--users", "users.csv")
    for name in ("voted.parquet", "unvoted.parquet"):
        run_command("predict", "model", name, "-o", "scored.parquet", "--users", "users.csv")
        assert_no_correlation(pd.read_parquet("scored.parquet").score, test.helpful_votes)
