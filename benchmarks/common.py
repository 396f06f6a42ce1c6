"""Shared benchmark utilities: the real tables, a timer and a table printer."""

import argparse
import os
import time
from pathlib import Path

import pandas as pd

TABLES = ("instruments", "yelp", "books", "imdb")
SITES = {
    "books": "amazon",
    "instruments": "amazon",
    "music": "amazon",
    "imdb": "imdb",
    "steam2015": "steam",
    "icecream": "icecream",
    "steam-zh": "steam",
    "drugs": "drugs",
    "yelp": "yelp",
}


def get_data_directory():
    if "HELPFUL_TEST_DATA" not in os.environ:
        raise SystemExit("Set HELPFUL_TEST_DATA to the directory of real reviews.")
    return Path(os.environ["HELPFUL_TEST_DATA"])


def load_table(name):
    """Return the table `name`, which is a key of `SITES`."""
    path = get_data_directory() / name
    return pd.read_parquet(path if path.is_dir() else path.with_suffix(".parquet"))


def use_held_out_prior(name):
    """Select a prior that has not seen the votes of the site of table `name`."""
    path = Path("build/priors", f"{SITES[name.removesuffix('-phoenix')]}.json").resolve()
    if not path.exists():
        raise SystemExit("First run: python scripts/fit_prior.py --held-out build/priors")
    os.environ["HELPFUL_PRIOR"] = str(path)


def compute_gini(items, y, weight, score):
    """Return the weighted, normalised Gini coefficient within items."""
    rows = pd.DataFrame({"item": items, "y": y, "weight": weight, "score": score})[weight > 0]

    def compute_area(column):
        ties = (
            rows.assign(total=rows.weight * rows.y)
            .groupby(["item", column])[["weight", "total"]]
            .sum()
        )
        weights = ties.weight.groupby(level=0)
        position = (2 * weights.cumsum() - ties.weight) / weights.transform("sum") - 1
        return (ties.total * position).sum()

    return compute_area("score") / compute_area("y")


def run_benchmarks(description, table_benchmarks, other_benchmarks=frozendict()):
    """Run the benchmark that the command line names, and print the rows that it yields."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=[*table_benchmarks, *other_benchmarks])
    parser.add_argument("tables", nargs="*", default=list(SITES))
    arguments = parser.parse_args()
    if arguments.benchmark in other_benchmarks:
        print_table(list(other_benchmarks[arguments.benchmark]()))
        return
    rows = []
    for name in arguments.tables:
        use_held_out_prior(name)
        rows += table_benchmarks[arguments.benchmark](name, load_table(name))
    print_table(rows)


def measure_seconds(function, repeats=1):
    """Return the minimum wall time in seconds of `repeats` calls."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def format_markdown_table(rows):
    """Return dicts with the same keys as a Markdown table."""
    lines = [list(rows[0]), ["---"] * len(rows[0])]
    for row in rows:
        lines.append(
            [f"{value:.3g}" if isinstance(value, float) else str(value) for value in row.values()]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def print_table(rows):
    print(format_markdown_table(rows), flush=True)
