import re

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful.corpus import source
from helpful.datasets import make_reviews
from helpful.runtime import memory

VOTE_COLUMNS = ["helpful_votes", "total_votes"]
RANK_COLUMNS = ["score", "blended", "blended_lower", "blended_upper", "rank"]


def read_output(path):
    if path.suffix == ".jsonl":
        return pd.read_json(path, lines=True)
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def test_rank_matches_rank_reviews_with_or_without_a_model(
    run_command, reviews, reviews_path, model_path, tmp_path
):
    result = run_command("rank", reviews_path, "-o", tmp_path / "fitted.parquet")
    run_command("rank", reviews_path, "--model", model_path, "-o", tmp_path / "loaded.parquet")
    expected = helpful.rank_reviews(reviews)
    for name in ("fitted.parquet", "loaded.parquet"):
        ranked = read_output(tmp_path / name)
        assert ranked.text.tolist() == reviews.text.tolist()
        pd.testing.assert_frame_equal(
            ranked[RANK_COLUMNS], expected[RANK_COLUMNS], check_exact=True
        )
    assert result.stderr.startswith("Columns: ") and result.stderr.count("\n") == 1
    assert "Ranked 1,200 reviews" in result.stdout and result.stdout.count("\n") < 25


def test_model_file_depends_on_seed_but_not_on_jobs(
    run_command, reviews_path, model_path, tmp_path
):
    run_command("fit", reviews_path, "-o", tmp_path / "one", "--jobs", 1)
    run_command("fit", reviews_path, "-o", tmp_path / "other", "--seed", 1)
    assert (
        (tmp_path / "one").read_bytes()
        == model_path.read_bytes()
        != (tmp_path / "other").read_bytes()
    )


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_predict_adds_the_rows_as_context_without_their_votes(
    run_command, model_path, tmp_path, suffix
):
    new_reviews = make_reviews(80, random_state=1).assign(shop="north")
    new_reviews.to_parquet(tmp_path / "new.parquet")
    run_command("predict", model_path, tmp_path / "new.parquet", "-o", tmp_path / f"out{suffix}")
    scored, X = read_output(tmp_path / f"out{suffix}"), new_reviews.drop(columns=VOTE_COLUMNS)
    assert set(scored.columns) == {*new_reviews.columns, "score"}
    np.testing.assert_allclose(
        scored.score, helpful.load_model(model_path).partial_fit(X).predict(X)
    )


def test_uncached_table_gives_the_same_output(
    run_command, reviews_path, model_path, tmp_path, monkeypatch
):
    cached_result = run_command(
        "rank", reviews_path, "--model", model_path, "-o", tmp_path / "out.csv"
    )
    expected = (tmp_path / "out.csv").read_bytes()
    monkeypatch.setattr(source, "MAX_CACHED_BYTES", 0)
    assert (
        run_command("rank", reviews_path, "--model", model_path, "-o", tmp_path / "out.csv").output
        == cached_result.output
    )
    assert (tmp_path / "out.csv").read_bytes() == expected


def test_file_modified_between_passes_is_rejected(reviews, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_CACHED_BYTES", 0)
    reviews.to_csv(tmp_path / "in.csv", index=False)
    review_source = source.ReviewSource([tmp_path / "in.csv"])
    review_source.encode()
    reviews[1:].to_csv(tmp_path / "in.csv", index=False)
    with pytest.raises(helpful.InputError, match="changed while it was in use"):
        review_source.write({"score": np.zeros(len(reviews))}, tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_top_keeps_the_best_of_each_item(run_command, reviews, reviews_path, model_path, tmp_path):
    run_command("rank", reviews_path, "--model", model_path, "--top", 2, "-o", tmp_path / "top.csv")
    top = read_output(tmp_path / "top.csv")
    assert set(top["rank"]) == {1, 2}
    assert len(top) == reviews.item.value_counts().clip(upper=2).sum()


def test_update_may_replace_its_model(run_command, model_path, tmp_path):
    (tmp_path / "model").write_bytes(model_path.read_bytes())
    make_reviews(100, random_state=2).to_csv(tmp_path / "new.csv", index=False)
    for new_count in (100, 0):
        result = run_command(
            "update", tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / "model"
        )
        assert f"100 reviews, {new_count} of them new" in result.stdout
    original, updated = (
        helpful.load_model(path).context_ for path in (model_path, tmp_path / "model")
    )
    assert len(updated) == 1300 and updated.voted.sum() > original.voted.sum()


@pytest.mark.parametrize("estimator", ["default", "hmm-lda", "trees"])
def test_every_estimator_ranks_counts(run_command, tmp_path, estimator):
    make_reviews(300, random_state=0, target="count").to_csv(tmp_path / "in.csv", index=False)
    run_command("rank", tmp_path / "in.csv", "--estimator", estimator, "-o", tmp_path / "out.csv")
    ranked = read_output(tmp_path / "out.csv")
    assert np.isfinite(ranked[RANK_COLUMNS]).all(axis=None) and ranked.score.max() > 1


def test_column_mapping_is_printed_and_colliding_column_is_renamed(
    run_command, reviews, model_path, tmp_path
):
    table = reviews[:50].rename(columns={"text": "Remark"}).assign(blended="original")
    table.to_csv(tmp_path / "in.csv", index=False)
    flags = "--model", model_path, "--column", "text=Remark", "-o", tmp_path / "out.csv"
    result = run_command("rank", tmp_path / "in.csv", *flags)
    assert "text=Remark" in result.stderr
    assert "Warning: the input's own 'blended' column is kept as 'input_blended'" in result.stderr
    assert set(read_output(tmp_path / "out.csv").input_blended) == {"original"}


def test_review_text_is_escaped_for_the_terminal(run_command, reviews, model_path, tmp_path):
    texts = ["[bold red]loud[/] [/oops]", "\x1b[2Jwiped\x07\u202e", ""]
    reviews[:3].assign(text=texts, title="", item="\x1b]0;x\x07").to_parquet(
        tmp_path / "in.parquet"
    )
    stdout = run_command("rank", tmp_path / "in.parquet", "--model", model_path).stdout
    assert texts[0] in stdout and r"\x1b[2Jwiped" in stdout and "(no text)" in stdout
    assert not set(stdout) & set("\x1b\x07\u202e")


@pytest.mark.parametrize(
    ("command_line", "expected_pattern"),
    [
        ("rank absent.csv", "absent.csv"),
        ("rank unvoted.csv --estimator trees", "no votes"),
        ("rank zeros.csv --estimator trees", "enough votes"),
        ("rank empty.csv", "empty.csv|no reviews"),
        ("rank header.csv", "no reviews"),
        ("rank good.csv --column text", "NAME=COLUMN"),
        ("rank good.csv --column text=Absent", "Absent"),
        ("rank textless.csv", "--column text="),
        ("rank good.csv --scheduler nonsense", "--scheduler must be 'local'"),
        ("evaluate good.csv --latest 2", "--latest does not apply to --protocol time"),
        ("rank good.csv -o good.csv", "is an input"),
        ("rank good.csv -o out.txt", "must end in"),
        ("rank good.csv -o absent/out.csv", "absent"),
        ("rank good.csv --model good.csv", "not a model file"),
        ("rank counts.csv --model model", "but the table has counts"),
        ("fit good.csv -o good.csv", "is an input"),
        ("fit good.csv -o out --checkpoint good.csv", "good.csv"),
        ("predict absent good.csv -o out.csv", "cannot open the model absent"),
        ("predict model header.csv -o out.csv", "no reviews"),
        ("predict model good.csv -o out.csv --estimator trees", "does not match --estimator trees"),
        ("fit good.csv -o out --feature absent", "no column 'absent', which --feature names"),
        ("fit good.csv -o out --feature total_votes", "'total_votes' reveals .* --feature"),
        ("predict model good.csv -o out.csv --feature rating", "other features"),
        ("predict model itemless.csv -o out.csv", "no column 'item'"),
        ("update model percent.csv -o model", "'rating' runs from .* to 100, .* from 1 to 5"),
        ("update model good.csv -o model --min-votes 3", "fitted with --min-votes 1"),
        ("remove model -o model", "nothing to remove"),
        ("remove model --user= -o model", "must not be empty"),
        ("inspect good.csv", "not a model file"),
        ("update model counts.csv -o model", "but the table has counts"),
    ],
)
def test_input_error_prints_one_line_and_writes_nothing(
    run_command, reviews, model_path, tmp_path, monkeypatch, command_line, expected_pattern
):
    monkeypatch.chdir(tmp_path)
    sample = reviews[:30]
    tables = {
        "good": sample,
        "unvoted": sample.drop(columns=VOTE_COLUMNS),
        "zeros": sample.assign(helpful_votes=0, total_votes=0),
        "counts": sample.drop(columns="total_votes"),
        "itemless": sample.drop(columns="item"),
        "percent": sample.assign(rating=sample.rating * 20),
        "header": sample[:0],
        "textless": sample[["rating", *VOTE_COLUMNS]],
    }
    for name, frame in tables.items():
        frame.to_csv(f"{name}.csv", index=False)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "model").write_bytes(model_path.read_bytes())
    original = {path: path.read_bytes() for path in tmp_path.glob("*") if path.suffix != ".lock"}
    result = run_command(*command_line.split(), status=1)
    (message,) = [line for line in result.stderr.splitlines() if not line.startswith("Columns: ")]
    assert message.startswith("Error: ") and re.search(expected_pattern, message)
    assert not result.stdout
    assert {
        path: path.read_bytes() for path in tmp_path.glob("*") if path.suffix != ".lock"
    } == original


def test_table_exceeding_memory_is_rejected_before_reading(run_command, reviews_path, monkeypatch):
    monkeypatch.setattr(memory, "BYTES_PER_REVIEW", 10**12)
    result = run_command("rank", reviews_path, status=1)
    assert "--scheduler" in result.stderr and "Columns" not in result.stderr


def test_demo_labels_its_reviews_as_synthetic(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stdout = run_command("demo").stdout
    assert "synthetic" in stdout and stdout.count("blended") == 3
    assert "Synthetic reviews" in (tmp_path / "demo-report.html").read_text("utf-8")
