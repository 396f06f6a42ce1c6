"""Format the JSON results of `evaluate` as blocks of Markdown. Every finding is computed."""

import platform
import textwrap
from statistics import geometric_mean

import numpy as np
from common import format_markdown_table
from papers import AMAZON_RESULTS, BASELINES, DOMAINS, YELP_RESULTS

from helpful.evaluation.formatting import format_number, format_p_value, format_with_interval
from helpful.evaluation.page_metrics import PAGE_METRICS
from helpful.runtime.threads import get_thread_count

PAPER_MODEL = "hmm-lda-paper"
SIGNIFICANCE_LEVEL = 0.05
METRIC_LABELS = {
    "mse": "MSE",
    "rmsle": "RMSLE",
    "squared_correlation": "corr²",
    "spearman": "Spearman",
    "kendall": "Kendall",
    "decile_lift": "lift",
    "normalised_gini": "Gini",
    "within_item_spearman": "Spearman within items",
    "ndcg": "NDCG@5",
    "gini": "Gini",
    "top5": "top 5",
    "no_critical": "no critical",
    "mix_error": "mix error",
    "bias": "bias",
}
TABLE_SOURCES = {
    "books": "Amazon Customer Reviews of books.",
    "music": "Amazon's Digital Music 5-core set, from He and McAuley (2016).",
    "imdb": "IMDb reviews, from Pal, Barigidad and Mustafi (2020, DOI 10.21227/zm1y-b270).",
    "instruments": "Musical instruments, from McAuley's 2014 Amazon set.",
    "yelp-phoenix": "Reviews from Yelp's 2013 Phoenix set, with their users, businesses and "
    "check-ins. The target is a count of votes. Only `default` and `trees` read side tables.",
}


def format_page(runs, yelp_runs):
    """`runs` maps (table, protocol) to a result; `yelp_runs` are those of the Yelp paper."""
    ratio_runs = {
        key: run for key, run in runs.items() if run.get("target") == "ratio" and "k" in run
    }
    forecast_runs = {key: run for key, run in ratio_runs.items() if key[1] != "latest-per-user"}
    yield "# Results"
    yield wrap_text(
        "`python benchmarks/results.py` writes this page from the tables in `HELPFUL_TEST_DATA`. "
        "Each run is `helpful evaluate` with seed 0; [Evaluate](evaluate.md) defines its "
        "protocols, metrics and baselines. Brackets hold 95% intervals from a bootstrap over "
        "items. [The default model](default-model.md) has the comparison with a LightGBM "
        "pipeline, and the ablation."
    )
    yield from format_order_comparison(runs)
    if forecast_runs:
        yield from format_paper_model_comparison(forecast_runs)
        yield from format_baseline_comparison(forecast_runs)
        yield "## Beside Mukherjee, Popat and Weikum"
        if music_run := ratio_runs.get(("music", "latest-per-user")):
            yield from format_music_reproduction(music_run)
        yield from format_amazon_claims(ratio_runs)
    if yelp_runs:
        yield "## Beside Kumar and Upadhyay"
        yield wrap_text(
            "This is their pipeline on `yelp-phoenix`. **The published figures were measured on "
            "other data:** Yelp's whole 2013 training set, of over 220,000 reviews."
        )
        yield from format_yelp_experiment(*yelp_runs)
    yield "## Every model on every table"
    yield wrap_text(
        f"Fit times are from {get_thread_count(None)} {platform.machine()} cores, one to a fit, "
        "and all to a fit with over 250,000 training reviews. They are wall times of single runs, "
        "so other work on the machine lengthens them. For counts, corr² is of `log1p`."
    )
    for table in dict.fromkeys(table for table, _ in runs):
        yield from (f"### {table}", wrap_text(TABLE_SOURCES[table]))
        for (run_table, protocol), run in runs.items():
            if run_table == table and protocol != "held-out-votes":
                yield f"#### {table}, {protocol}"
                yield from format_run(run)


def format_order_comparison(runs):
    yield "## The page against the usual orders"
    yield wrap_text(
        "Each order receives a quarter of the votes, and is scored on the other three quarters."
    )
    for (table, protocol), run in runs.items():
        if protocol == "held-out-votes" and "skipped" not in run:
            yield wrap_text(f"**{table}.** {run['verdict']}")
            yield format_markdown_table(
                [format_row(run, name, PAGE_METRICS, ("gini", "top5")) for name in run["models"]]
            )


def format_paper_model_comparison(runs):
    ratios = {key: get_mse(run, "default") / get_mse(run, PAPER_MODEL) for key, run in runs.items()}
    yield "## The default against the HMM-LDA as published"
    yield wrap_text(
        "As a geometric mean over these runs, the default's MSE is "
        f"**{geometric_mean(ratios.values()):.2f} times** that of `{PAPER_MODEL}`."
    )
    yield format_markdown_table(
        [
            {"run": ", ".join(key), "ratio of MSE": format_number(ratio)}
            for key, ratio in ratios.items()
        ]
    )


def format_baseline_comparison(runs):
    rows, inconclusive_keys = [], set()
    for key, run in runs.items():
        rows.append({"run": ", ".join(key)})
        for name in (*BASELINES, "mean"):
            comparison = run["models"][name]["against_reference"]
            change, p_value = (
                get_mse(run, "default") / get_mse(run, name) - 1,
                comparison["p_value"],
            )
            rows[-1][name] = f"{change:+.0%}, p {format_p_value(p_value)}"
            if (
                change >= 0
                or p_value >= SIGNIFICANCE_LEVEL
                or comparison["intervals"]["mse"][0] <= 0
            ):
                rows[-1][name] += " †"
                inconclusive_keys.add(key)
    significant_keys = [key for key in runs if key not in inconclusive_keys]
    yield "## The default against the baselines"
    yield wrap_text(
        "Each cell is the default's change in MSE from the baseline's, with the paired t-test. A "
        f"lead counts as significant if p is under {SIGNIFICANCE_LEVEL} and the bootstrap interval "
        "of the difference also excludes zero; † marks any other cell. The default leads every "
        f"baseline significantly in {format_run_count(significant_keys, runs)}."
    )
    yield format_markdown_table(rows)


def format_music_reproduction(run):
    yield wrap_text(
        "This is the latest-per-user protocol on `music`, beside the Music column of their tables "
        "2 and 3. **The published figures were measured on a larger table:** SNAP's 2013 Amazon "
        "set, of whose Music domain `music` is a slice."
    )
    yield from format_amazon_experiment(run, "music")


def format_amazon_claims(runs):
    def find_best(run, names):
        return min(names, key=lambda name: get_mse(run, name))

    models = *BASELINES, PAPER_MODEL
    claims = {
        "Their model has a lower MSE than all four baselines": lambda run: (
            find_best(run, models) == PAPER_MODEL
        ),
        "It has a higher Spearman correlation than all four (their table 3, except on food)": (
            lambda run: (
                max(models, key=lambda name: get_metric(run, name, "spearman")) == PAPER_MODEL
            )
        ),
        "Liu and others is the strongest baseline (their text)": lambda run: (
            find_best(run, BASELINES) == "liu-2008"
        ),
        "O'Mahony and Smyth is the strongest baseline (their table 2, except on electronics)": (
            lambda run: find_best(run, BASELINES) == "omahony-2009"
        ),
        "Kim and others is the weakest baseline (their table 2, except on food)": lambda run: (
            max(BASELINES, key=lambda name: get_mse(run, name)) == "kim-2006"
        ),
    }
    yield "### Their claims in our runs"
    yield format_markdown_table(
        [
            {
                "claim": claim,
                "holds in": format_run_count([key for key in runs if holds(runs[key])], runs),
            }
            for claim, holds in claims.items()
        ]
    )
    yield wrap_text(
        "The paper does not say which regressor its baselines had. Ours have a tuned blend of "
        "ridge regression and boosted trees, while its own model is linear. Our tables are also "
        "far smaller, with fewer reviews by each user."
    )


def format_amazon_experiment(run, domain):
    yield format_sizes(run)
    rows = []
    for name in list_predictors(run):
        rows.append({"model": name})
        for metric, published in AMAZON_RESULTS.items():
            value = published[name][DOMAINS.index(domain)] if name in published else np.nan
            rows[-1][METRIC_LABELS[metric]] = format_cell(run, name, metric, metric == "mse")
            rows[-1][f"published {METRIC_LABELS[metric]}"] = format_number(value)
        p_value = run["models"][name].get("against_reference", {}).get("p_value")
        rows[-1]["p"] = format_p_value(np.nan if p_value is None else p_value)
    yield format_markdown_table(rows)


def format_yelp_experiment(leaking_run, leak_free_run):
    yield format_sizes(leaking_run)
    entries = [(name, leaking_run, name, published) for name, published in YELP_RESULTS.items()]
    entries.append(("ensemble, own votes subtracted", leak_free_run, "ensemble", {}))
    rows = []
    for label, run, name, published in entries:
        rows.append({"model": label})
        for metric in YELP_RESULTS["ensemble"]:
            rows[-1][METRIC_LABELS[metric]] = format_cell(run, name, metric, metric == "rmsle")
            rows[-1][f"published {METRIC_LABELS[metric]}"] = str(published.get(metric, "-"))
    yield format_markdown_table(rows)
    errors = {name: get_metric(leaking_run, name, "rmsle") for name in YELP_RESULTS}
    best_name = min(errors, key=errors.get)
    change = get_metric(leak_free_run, "ensemble", "rmsle") - errors["ensemble"]
    yield wrap_text(
        "They find that the ensemble beats each of its members. This run "
        f"{'agrees' if best_name == 'ensemble' else f'disagrees: the {best_name} do best'}. "
        "Their most important feature is the reviewer's total of useful votes, which includes the "
        "votes being predicted. The first three rows keep it so. Subtracting those votes, as "
        f"`helpful` does by default, changes the ensemble's RMSLE by {change:+.4f}."
    )


def format_run(run):
    if "skipped" in run:
        yield wrap_text(f"Not run: {run['skipped']}.")
        return
    metrics = (
        ("mse", "squared_correlation", "spearman", "kendall")
        if run["target"] == "ratio"
        else ("rmsle", "squared_correlation", "spearman", "decile_lift", "normalised_gini")
    )
    metrics += "within_item_spearman", "ndcg"
    interval_metrics = metrics[0], "spearman", "within_item_spearman"
    yield format_sizes(run)
    yield format_markdown_table(
        [
            format_row(run, name, metrics, interval_metrics)
            | {"fit (s)": format_number(model["fit_seconds"], 1)}
            for name, model in run["models"].items()
        ]
    )


def format_sizes(run):
    return wrap_text(
        "Of {reviews:,} reviews, {train:,} are for training, {train_voted:,} of them voted. The "
        "test is on {test_voted:,} voted reviews of {test_items:,} items.".format(**run["sizes"])
    )


def list_predictors(run):
    """Return the names of the models that predict a value, which excludes the orders."""
    return [name for name, model in run["models"].items() if model["mse"] is not None]


def get_metric(run, name, metric):
    value = run["models"][name][metric]
    return np.nan if value is None else value


def get_mse(run, name):
    return get_metric(run, name, "mse")


def format_row(run, name, metrics, interval_metrics):
    return {"model": name} | {
        METRIC_LABELS[metric]: format_cell(run, name, metric, metric in interval_metrics)
        for metric in metrics
    }


def format_cell(run, name, metric, show_interval):
    interval = run["models"][name]["intervals"][metric] if show_interval else None
    digits = 4 if metric in ("mse", "rmsle") else 3
    return format_with_interval(get_metric(run, name, metric), interval or (np.nan, np.nan), digits)


def format_run_count(keys, runs):
    """Return a string such as "2 of 6 runs (books, time; imdb, time)"."""
    names = f" ({'; '.join(', '.join(key) for key in keys)})" if 0 < len(keys) < len(runs) else ""
    return f"{len(keys)} of {len(runs)} runs{names}"


def wrap_text(text):
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
