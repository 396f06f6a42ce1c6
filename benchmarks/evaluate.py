"""Measure the run time of `evaluate`, relative to one fit of the default model.

usage: python benchmarks/evaluate.py [ROUNDS]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import get_data_directory, measure_seconds, print_table

import helpful
from helpful.evaluation import evaluate
from helpful.models.votes import fit_votes

MAX_TIME_RATIO = 3  # Evaluating every model on the time split, over one fit.


def run_command(*arguments):
    subprocess.run([sys.executable, "-m", "helpful", *arguments], check=True, capture_output=True)


def measure_calls(interface, calls, round_count):
    """Interleave `calls`, so that a change in machine load affects all of them."""
    rounds = [[measure_seconds(call) for call in calls] for _ in range(round_count)]
    fit, time_split, vote_split = map(min, zip(*rounds, strict=True))
    return {
        "interface": interface,
        "fit (s)": fit,
        "time (s)": time_split,
        "time / fit": time_split / fit,
        "held-out-votes (s)": vote_split,
        "held-out-votes / fit": vote_split / fit,
    }


def main():
    round_count = int(sys.argv[1]) if sys.argv[1:] else 3
    path = get_data_directory() / "books.parquet"
    reviews = helpful.read_reviews(path)
    evaluate(reviews[:3000], n_resamples=0)  # Imports every library.
    with tempfile.TemporaryDirectory() as directory:
        calls_by_interface = {
            "command": (
                lambda: run_command("fit", path, "-o", Path(directory) / "model"),
                lambda: run_command("evaluate", path),
                lambda: run_command("evaluate", path, "--protocol", "held-out-votes"),
            ),
            "API": (
                lambda: fit_votes(helpful.HelpfulnessRegressor(random_state=0), reviews),
                lambda: evaluate(reviews),
                lambda: evaluate(reviews, protocol="held-out-votes"),
            ),
        }
        rows = [measure_calls(*entry, round_count) for entry in calls_by_interface.items()]
    print_table(rows)
    if any(row["time / fit"] > MAX_TIME_RATIO for row in rows):
        raise SystemExit(f"Evaluating took more than {MAX_TIME_RATIO} times as long as fitting.")


if __name__ == "__main__":
    main()
