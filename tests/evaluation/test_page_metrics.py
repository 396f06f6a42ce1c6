from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from helpful.corpus.encoding import encode_reviews
from helpful.evaluation import interval
from helpful.evaluation.page_metrics import PAGE_METRICS, PageScorer, compute_page_metrics


def make_rows(seed, item_count, row_count=600):
    rng = np.random.default_rng(seed)
    y = rng.integers(5, size=row_count) / 4
    return pd.DataFrame(
        {
            "review_id": np.arange(row_count),
            "text": "",
            "item": rng.integers(item_count, size=row_count).astype(str),
            "rating": rng.choice([1, 2, 3, 4, 5], row_count, p=[0.08, 0.08, 0.14, 0.3, 0.4]),
            "time": pd.Timestamp("2020") + pd.to_timedelta(rng.permutation(row_count), "D"),
            "y": y,
            "weight": rng.choice([0, 0.2, 0.9], row_count),
            "score": y + rng.normal(0, 0.6, row_count),
        }
    )


def create_scorer(rows, by_period=False):
    table = encode_reviews(rows).table
    return PageScorer(table, rows["y"].to_numpy(), rows["weight"].to_numpy(), by_period)


def compute_metrics(scorer, *arguments):
    values = compute_page_metrics(scorer.compute_terms(*map(np.asarray, arguments)))
    return dict(zip(PAGE_METRICS, values, strict=True))


def enumerate_area(group, column):
    y, weight, score = (group[name].to_numpy() for name in ("y", "weight", column))
    pairs = np.outer(weight, weight) * (y[:, None] - y) * np.sign(score[:, None] - score)
    return pairs.sum() / (weight.sum() or 1)


@pytest.mark.parametrize("by_period", [False, True])
@pytest.mark.parametrize("item_count", [2, 25])
def test_gini_matches_pair_enumeration(item_count, by_period):
    rows = make_rows(0, item_count).round({"score": 1})
    periods = (rows["time"].rank() - 1) // 60 * by_period
    groups = [group for _, group in rows.groupby(["item", periods])]
    actual, ideal = (sum(enumerate_area(g, name) for g in groups) for name in ("score", "y"))
    metrics = compute_metrics(create_scorer(rows, by_period), rows["score"])
    assert metrics["gini"] == pytest.approx(actual / ideal)


def test_page_metrics_match_pandas():
    rows = make_rows(1, 25)
    rows = rows.assign(rank=rows.groupby("item").cumcount() + 1, critical=rows["rating"] <= 2)
    bias_mask = rows.index % 3 == 0
    metrics = compute_metrics(create_scorer(rows), rows["score"], rows["rank"], bias_mask)
    large = rows[rows.groupby("item")["item"].transform("size") >= 20]
    assert 0 < len(large) < len(rows)
    shown = large[large["rank"] <= 5]
    item_share, page_share = (part.groupby("item")["critical"].mean() for part in (large, shown))
    errors = rows["score"] - rows["y"]
    assert metrics["top5"] == pytest.approx(np.average(shown["y"], weights=shown["weight"]))
    assert metrics["no_critical"] == pytest.approx((page_share[item_share >= 0.1] == 0).mean())
    assert metrics["mix_error"] == pytest.approx((page_share - item_share).abs().mean())
    assert metrics["bias"] == pytest.approx(np.average(errors, weights=rows["weight"] * bias_mask))


def test_rating_metrics_are_undefined_without_ratings():
    rows = make_rows(0, 12).drop(columns="rating")
    metrics = compute_metrics(create_scorer(rows), rows["score"])
    undefined = [name for name, value in metrics.items() if np.isnan(value)]
    assert undefined == ["no_critical", "mix_error", "bias"]


@pytest.mark.parametrize(("item_count", "unit"), [(1, "reviews"), (40, "items")])
def test_interval_width_matches_sampling_distribution(item_count, unit):
    table = encode_reviews(make_rows(0, item_count)).table
    estimates, widths = [], []
    for seed in range(150):
        rows = make_rows(seed, item_count)
        seeded_table = replace(table, item=rows["item"].to_numpy(np.uint64) + np.uint64(1))
        scorer = PageScorer(seeded_table, rows["y"].to_numpy(), rows["weight"].to_numpy(), False)
        terms = scorer.compute_terms(rows["score"].to_numpy())
        estimates.append(compute_page_metrics(terms)[0])
        if seed < 10:
            widths.append(np.ptp(interval(scorer.resample({"a": terms}, 200, seed, 1)["a"][0])))
    assert scorer.resampled == unit
    assert np.mean(widths) == pytest.approx(2 * 1.96 * np.std(estimates), rel=0.2)


def test_few_reviews_of_few_items_give_no_interval():
    rows = make_rows(0, 6, row_count=30)
    scorer = create_scorer(rows)
    terms = scorer.compute_terms(rows["score"].to_numpy())
    assert np.isfinite(compute_page_metrics(terms)[0])
    assert np.isnan(scorer.resample({"a": terms}, 50, 0, 1)["a"]).all()
