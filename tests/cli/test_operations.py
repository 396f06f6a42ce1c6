"""`inspect`, `remove`, and the options and messages of a model in production."""

import json

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful.datasets import make_reviews


@pytest.fixture(autouse=True)
def _enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_inspect_describes_the_model_and_measures_newer_votes(run_command, reviews, model_path):
    make_reviews(100, random_state=3).to_csv("new.csv", index=False)
    description = json.loads(run_command("inspect", model_path, "new.csv", "--json").stdout)
    assert description["fitted"]["voted_reviews"] == (reviews.total_votes > 0).sum()
    assert description["rating_scale"] == [1, 5] and description["updates"] == 0
    line = f"MSE {description['new_votes']['mse']:.4f}"
    text = run_command("inspect", model_path, "new.csv").stdout
    assert line in text and "1,200 reviews" in text and str(reviews.time.min().date()) in text
    text = run_command("update", model_path, "new.csv", "-o", "updated").stdout
    assert line in text and "refit" not in text
    assert "Updates:       1\n" in run_command("inspect", "updated").stdout


def test_update_says_when_a_refit_is_due(run_command, model_path):
    make_reviews(1300, random_state=3, mean_words=10).to_parquet("new.parquet")
    stdout = run_command("update", model_path, "new.parquet", "-o", "updated").stdout
    assert "A refit is due: it has grown from 1,200 to 2," in stdout


def test_votes_are_updated_and_reviews_removed_by_id(run_command, reviews):
    table = reviews[:200].assign(review_id=lambda X: X.groupby("item").cumcount() + 1)
    table.to_csv("in.csv", index=False)
    run_command("fit", "in.csv", "-o", "model")
    votes = table[["review_id", "item"]][:50].assign(helpful_votes=1, total_votes=997)
    votes.drop(columns="item").to_csv("votes.csv", index=False)
    assert "item" in run_command("update", "model", "votes.csv", "-o", "model", status=1).stderr
    votes.to_csv("votes.csv", index=False)
    assert "0 of them new" in run_command("update", "model", "votes.csv", "-o", "model").stdout
    assert (helpful.load_model("model").context_.y == 1 / 997).sum() == 50

    user, item, review_item = table.user[0], table.item[50], table.item[100]
    flags = "--user", user, "--item", item, "--review", 1, "--review-item", review_item
    is_review = (table.item == review_item) & (table.review_id == 1)
    count = ((table.user == user) | (table.item == item) | is_review).sum()
    assert f"Removed {count} " in run_command("remove", "model", *flags, "-o", "model").stdout
    assert helpful.load_model("model").n_reviews_ == len(table) - count


def test_blank_votes_in_a_file_never_replace_stored_ones(run_command, reviews):
    table = reviews[:200].drop(columns="total_votes")
    table.to_csv("in.csv", index=False)
    run_command("fit", "in.csv", "-o", "model")
    blanked = table.helpful_votes.where((table.helpful_votes > 0) & (table.index % 2 == 0))
    table.assign(helpful_votes=blanked).to_csv("blanks.csv", index=False)
    run_command("update", "model", "blanks.csv", "-o", "updated")
    stored, updated = (helpful.load_model(path).context_.y for path in ("model", "updated"))
    np.testing.assert_array_equal(updated, stored)


@pytest.mark.parametrize("estimator", ["default", "hmm-lda", "trees"])
def test_fit_options_reach_the_model(run_command, reviews, estimator):
    has_photo = np.arange(400) % 2 == 0
    table = reviews[:400].assign(has_photo=has_photo, region="north", total_votes=20)
    noise = np.random.default_rng(0).integers(0, 7, 400)
    table.assign(helpful_votes=3 + 8 * has_photo + noise).to_csv("in.csv", index=False)
    flags = "--feature", "has_photo", "--min-votes", 3, "--as-of", "2030-01-01"
    stderr = run_command("fit", "in.csv", *flags, "--estimator", estimator, "-o", "model").stderr
    assert "Features: has_photo. Missing: review_id. Unused: region" in stderr
    model = helpful.load_model("model")
    assert (model.extra_features, model.min_votes_, model.as_of) == (["has_photo"], 3, "2030-01-01")
    run_command("update", "model", "in.csv", "-o", "model")
    run_command("predict", "model", "in.csv", "-o", "out.csv")
    scores = pd.read_csv("out.csv").score
    assert scores[has_photo].mean() > scores[~has_photo].mean() + 0.25
