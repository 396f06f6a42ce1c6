"""Measure the CPU time of explanations, and the time and size of the report.

usage: python benchmarks/explain.py [TABLE...]
"""

import sys
import tempfile
import time
import timeit
from pathlib import Path

from common import TABLES, load_table, measure_seconds, print_table

import helpful
from helpful.evaluation.catalog import create_model
from helpful.explain import leading_reasons, write_report
from helpful.models.votes import fit_votes

MODELS = ("default", "hmm-lda", "trees")
TRAINING_ROWS, TEST_ROWS = 20_000, 2000
ONE_USER_ROWS = 200_000


def measure_cpu_seconds(function):
    return min(timeit.repeat(function, timer=time.process_time, repeat=5, number=1))


def measure_explanation(name, model_name):
    """Time `explain` and `leading_reasons` against `predict`, on held-out reviews."""
    reviews = load_table(name).sample(frac=1, random_state=0)
    new_reviews = reviews[:TEST_ROWS]
    model = fit_votes(create_model(model_name), reviews[TEST_ROWS : TEST_ROWS + TRAINING_ROWS])
    predict_seconds = measure_cpu_seconds(lambda: model.predict(new_reviews))
    explain_seconds = measure_cpu_seconds(lambda: model.explain(new_reviews))
    reasons_seconds = measure_cpu_seconds(lambda: leading_reasons(model, new_reviews))
    return {
        "table": name,
        "model": model_name,
        "predict (ms)": 1000 * predict_seconds,
        "explain / predict": explain_seconds / predict_seconds,
        "leading_reasons / predict": reasons_seconds / predict_seconds,
    }


def measure_report(name, reviews):
    """Time `write_report`, which includes both fits."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "report.html"
        report_seconds = measure_seconds(lambda: write_report(reviews, path))
        size = path.stat().st_size / 1e6
    return {"table": name, "reviews": len(reviews), "seconds": report_seconds, "size (MB)": size}


if __name__ == "__main__":
    names = sys.argv[1:] or TABLES
    print_table([measure_explanation(name, model_name) for name in names for model_name in MODELS])
    print()
    one_user = helpful.datasets.make_reviews(ONE_USER_ROWS).assign(user="author")
    reports = [measure_report(name, load_table(name)) for name in names]
    print_table([*reports, measure_report("synthetic, one user", one_user)])
