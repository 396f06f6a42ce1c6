"""The manual's `StackingRegressor` beside its members and the default model.

Usage: python benchmarks/stack.py {random,time} books music icecream

A fifth of the reviews is held out. A share of n votes weighs n / (n + 4) in fitting and in the MSE.
"""

import re
from functools import partial
from pathlib import Path

import numpy as np
from common import run_benchmarks

import helpful

MANUAL_PAGE = Path(__file__).parent.parent / "docs" / "scikit-learn.md"


def create_stack():
    """Run the code block of the manual that defines `stack`."""
    blocks = re.findall(r"```python\n(.*?)```", MANUAL_PAGE.read_text(), re.DOTALL)
    namespace = {"helpful": helpful}
    exec(next(block for block in blocks if "stack = " in block), namespace)
    return namespace["stack"]


def measure_errors(split, name, reviews):
    y, weights = helpful.helpfulness(reviews), helpful.compute_vote_weights(reviews)
    if split == "time":
        is_test = reviews.time > reviews.time[y.notna()].quantile(0.8)
    else:
        is_test = np.random.default_rng(0).random(len(reviews)) < 0.2
    is_scored = is_test & y.notna()
    stack, default = create_stack(), helpful.HelpfulnessRegressor(random_state=0)
    for model in (stack, default):
        model.fit(reviews[~is_test], y[~is_test], sample_weight=weights[~is_test])
    models = {**stack.named_estimators_, "stack": stack, "default": default}
    errors = {
        model_name: np.average(
            (model.predict(reviews[is_scored]) - y[is_scored]) ** 2, weights=weights[is_scored]
        )
        for model_name, model in models.items()
    }
    errors["stack / default"] = errors["stack"] / errors["default"]
    yield {"table": name} | {key: f"{error:.4f}" for key, error in errors.items()}


if __name__ == "__main__":
    run_benchmarks(__doc__, {split: partial(measure_errors, split) for split in ("random", "time")})
