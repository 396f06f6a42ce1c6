import json
import re
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

import helpful
from helpful import evaluation as ev


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    module = import_module("results")
    monkeypatch.setattr(module, "use_held_out_prior", lambda table: None)
    return module


def parse_table_rows(text):
    """Return the cells of every table row, keyed by the row's first cell."""
    lines = (line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|"))
    return {name: cells for name, *cells in lines}


@pytest.mark.parametrize(("domain", "votes", "published"), [("food", 5, 53), ("books", 20, 55)])
def test_the_amazon_experiment_runs_on_snaps_layout(
    script, tmp_path, capsys, domain, votes, published
):
    reviews = helpful.datasets.make_reviews(400, n_users=12, n_items=15)
    (tmp_path / "reviews.txt").write_text(
        "".join(
            f"product/productId: {review.item}\nreview/userId: {review.user}\n"
            f"review/helpfulness: {review.helpful_votes:.0f}/{review.total_votes:.0f}\n"
            f"review/score: {review.rating:.1f}\nreview/time: {review.time.timestamp():.0f}\n"
            f"review/summary: Review\nreview/text: {' '.join(review.text.split())}\n\n"
            for review in reviews.itertuples()
        )
    )
    script.main(["--amazon", f"{domain}={tmp_path / 'reviews.txt'}"])
    text = capsys.readouterr().out
    test = reviews[reviews.total_votes >= 5].sort_values("time").groupby("user").tail(3)
    train = (reviews.drop(test.index).total_votes >= votes).sum()
    assert f"{train} of them voted" in text and f"on {len(test)} voted" in text
    rows = parse_table_rows(text)
    assert list(rows)[2:] == ["hmm-lda-paper", *script.papers.BASELINES]
    assert 0 < float(rows["hmm-lda-paper"][0].split()[0]) < 0.25
    assert rows["hmm-lda-paper"][1] == f"0.0{published}"


@pytest.mark.filterwarnings("error:.*includes the votes to predict")
def test_the_yelp_experiment_runs_on_the_2013_layout(script, tmp_path, capsys):
    reviews = helpful.datasets.make_reviews(200, n_users=100, n_items=10, target="count")

    def make_votes(useful):
        return {"funny": 0, "useful": int(useful), "cool": 0}

    files = {
        "review": [
            {"review_id": f"r{review.Index}", "user_id": review.user, "business_id": review.item}
            | {"votes": make_votes(review.helpful_votes), "stars": int(review.rating)}
            | {"date": f"{review.time:%Y-%m-%d}", "text": review.text}
            for review in reviews.itertuples()
        ],
        "user": [
            {
                "user_id": user,
                "votes": make_votes(user_votes.sum()),
                "review_count": len(user_votes),
            }
            for user, user_votes in reviews.groupby("user").helpful_votes
        ],
        "business": [
            {"business_id": item, "categories": ["Food"], "review_count": 20, "stars": 3.5}
            for item in set(reviews.item)
        ],
        "checkin": [{"business_id": reviews.item[0], "checkin_info": {"9-1": 2, "13-5": 1}}],
    }
    for name, records in files.items():
        lines = (json.dumps(record | {"type": name}) + "\n" for record in records)
        (tmp_path / f"yelp_training_set_{name}.json").write_text("".join(lines))
    script.main(["--yelp", str(tmp_path)])
    rows = parse_table_rows(capsys.readouterr().out)
    errors = [float(cells[0].split()[0]) for cells in list(rows.values())[2:]]
    assert len(set(errors)) == 4
    assert errors[0] < errors[3]  # The totals leak the target unless they are subtracted.
    assert [rows[name][1] for name in script.papers.YELP_RESULTS] == ["0.4469", "0.4505", "0.4577"]


def test_the_pages_findings_follow_the_results(script):
    page = script.results_page
    names = dict.fromkeys(("default", "hmm-lda-paper", *page.BASELINES, "mean"), "mean")
    reviews = helpful.datasets.make_reviews(300)

    def make_run(default, paper, p_value):
        result = ev.evaluate(reviews, names, n_resamples=0).to_dict()
        for name, model in result["models"].items():
            model["mse"] = {"default": default, "hmm-lda-paper": paper}.get(name, 0.05)
            model["against_reference"] = {"p_value": p_value, "intervals": {"mse": [0.01, 0.1]}}
        return result

    def format_section(section, runs):
        return re.sub(r"\s+", " ", " ".join(section(runs)))

    runs = {("a", "time"): make_run(0.01, 0.04, 0.001), ("b", "time"): make_run(0.04, 0.04, 0.2)}
    assert "**0.50 times**" in format_section(page.format_paper_model_comparison, runs)
    assert "significantly in 1 of 2 runs (a, time)" in format_section(
        page.format_baseline_comparison, runs
    )
    runs["a", "time"] = make_run(0.06, 0.06, 0.001)
    assert "significantly in 0 of 2 runs" in format_section(page.format_baseline_comparison, runs)
    assert "all four baselines | 1 of 2 runs (b, time)" in format_section(
        page.format_amazon_claims, runs
    )


def test_page_sets_music_beside_published_column(script, tmp_path, monkeypatch):
    reviews = helpful.datasets.make_reviews(500, n_users=15, n_items=15, mean_words=20)
    reviews.to_parquet(tmp_path / "music.parquet")
    monkeypatch.setenv("HELPFUL_TEST_DATA", str(tmp_path))
    names = ("default", "hmm-lda-paper", *script.papers.BASELINES, "mean")
    models = dict.fromkeys(names, "mean") | {"default": "liu-2008"}
    monkeypatch.setattr(
        script, "evaluate", partial(ev.evaluate, models=models, n_resamples=20, n_jobs=1)
    )
    script.main(["--tables", "music", "-o", str(tmp_path / "results.md")])
    sections = (tmp_path / "results.md").read_text().split("\n## ")
    assert "wilson" in parse_table_rows(sections[1])
    rows = parse_table_rows(sections[4])
    assert rows["hmm-lda-paper"][1::2] == ["0.059", "0.405", "0.610", "0.440"]
    expected = ev.evaluate(reviews, ["mean"], "latest-per-user").metrics["mean"]["mse"]
    assert rows["hmm-lda-paper"][0].startswith(f"{expected:.4f}")
