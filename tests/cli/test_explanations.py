import re

import pandas as pd
import pytest

import helpful
from helpful.corpus import encoding
from helpful.datasets import make_reviews
from helpful.explain import explain_ranking, leading_reasons, suggest_edits, write_report


@pytest.mark.parametrize("top", [None, 2])
def test_rank_writes_the_reasons_of_explain_ranking(
    run_command, reviews, reviews_path, model_path, tmp_path, top
):
    flags = "--model", model_path, "--explain", *(("--top", top) if top else ())
    run_command("rank", reviews_path, *flags, "-o", tmp_path / "out.csv")
    expected = explain_ranking(reviews, helpful.load_model(model_path))
    expected = expected.reasons[expected["rank"] <= (top or len(reviews))]
    assert pd.read_csv(tmp_path / "out.csv").reasons.tolist() == expected.tolist()


def test_rank_prints_reasons_without_an_output_file(run_command, reviews, reviews_path, model_path):
    stdout = run_command("rank", reviews_path, "--model", model_path, "--explain").stdout
    blocks = re.findall(r"(?:^ {8}\S.*\n)+", stdout, re.MULTILINE)
    expected = set(explain_ranking(reviews, helpful.load_model(model_path)).reasons)
    assert sum("; ".join(map(str.strip, block.splitlines())) in expected for block in blocks) == 30


def test_predict_explains_scores_in_batches(run_command, model_path, tmp_path, monkeypatch):
    new_reviews = make_reviews(90, random_state=1).drop(columns=["helpful_votes", "total_votes"])
    new_reviews.to_parquet(tmp_path / "new.parquet")
    model = helpful.load_model(model_path).partial_fit(new_reviews)
    reasons, hints = leading_reasons(model, new_reviews), suggest_edits(model, new_reviews)
    monkeypatch.setattr(encoding, "PARTITION_ROWS", 20)
    monkeypatch.setattr(encoding, "_BATCH_ROWS", 20)
    flags = "--explain", "--hints", "-o", tmp_path / "out.parquet"
    run_command("predict", model_path, tmp_path / "new.parquet", *flags)
    actual = pd.read_parquet(tmp_path / "out.parquet")
    assert actual.reasons.tolist() == reasons.tolist() and actual.hints.tolist() == hints.tolist()


def test_report_matches_write_report(run_command, reviews, tmp_path):
    reviews[:300].to_parquet(tmp_path / "in.parquet")
    flags = "--seed", 2, "--min-votes", 2, "-o", tmp_path / "command.html"
    stdout = run_command("report", tmp_path / "in.parquet", *flags).stdout
    options = {"title": "in.parquet", "min_votes": 2, "random_state": 2}
    write_report(reviews[:300], tmp_path / "python.html", **options)
    assert (tmp_path / "command.html").read_bytes() == (tmp_path / "python.html").read_bytes()
    assert stdout.startswith("On held-out votes, this ranking")


def test_report_rejects_another_suffix_before_reading(run_command, reviews_path, tmp_path):
    result = run_command("report", reviews_path, "-o", tmp_path / "out.csv", status=1)
    assert "must end in .html" in result.stderr and "Columns" not in result.stderr


@pytest.mark.parametrize("command", ["rank", "report", "demo"])
@pytest.mark.parametrize("has_vote_columns", [False, True])
def test_table_without_votes_is_scored_by_the_prior(
    run_command, reviews, tmp_path, command, has_vote_columns
):
    table = reviews[:100].assign(helpful_votes=0, total_votes=0)
    table.drop(columns=[] if has_vote_columns else ["helpful_votes", "total_votes"]).to_parquet(
        tmp_path / "in.parquet"
    )
    flags = ("--explain",) if command == "rank" else ("-o", tmp_path / "out.html")
    result = run_command(command, tmp_path / "in.parquet", *flags)
    assert result.stderr.count("the scores come from the prior") == 1


def test_rank_passes_the_page_options(run_command, reviews, reviews_path, model_path, tmp_path):
    flags = "--model", model_path, "--no-balance", "--explore", 2, "--seed", 3
    run_command("rank", reviews_path, *flags, "-o", tmp_path / "out.csv")
    model = helpful.load_model(model_path)
    expected = helpful.rank_reviews(reviews, model, balance=False, explore=2, random_state=3)
    assert pd.read_csv(tmp_path / "out.csv")["rank"].tolist() == expected["rank"].tolist()
    assert expected["rank"].tolist() != helpful.rank_reviews(reviews, model)["rank"].tolist()
