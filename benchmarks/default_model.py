"""The default model's accuracy and time on real reviews.

python benchmarks/default_model.py peer      the commands beside the peer, from files to scores
python benchmarks/default_model.py ablation  each group of features left out in turn
python benchmarks/default_model.py unseen    users and items that the model has never seen
python benchmarks/default_model.py update    `partial_fit` beside a refit

All need held-out priors: see `common.use_held_out_prior`.
"""

import copy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import compute_gini, run_benchmarks
from peers import Peer

import helpful
from helpful.corpus.encoding import encode_reviews
from helpful.features.reasons import EXTRA, REASONS
from helpful.models.default.ensemble import FoldEnsemble
from helpful.models.default.features import build_catalogue
from helpful.models.votes import fit_votes, update_votes
from helpful.runtime.threads import map_threads
from helpful.schema import VOTE_COLUMNS


def to_fitted_scale(values, table):
    return values if "total_votes" in table else np.log1p(values)


def compute_target(table):
    return to_fitted_scale(helpful.helpfulness(table), table)


def compute_test_weights(table):
    return helpful.compute_vote_weights(table) * compute_target(table).notna()


def split_table(table, method):
    """Hold out a fifth: of the rows, of the newest voted rows, or of the users or the items."""
    if method == "random":
        is_test = np.random.default_rng(0).random(len(table)) < 0.2
    elif method == "time":
        is_test = table.time > table.time[compute_target(table).notna()].quantile(0.8)
    else:
        is_test = pd.util.hash_pandas_object(table[method], index=False) % 5 == 0
    return table[~is_test], table[is_test]


def compute_mse(test, scores):
    errors = (compute_target(test) - scores).fillna(0)
    return float(np.average(errors**2, weights=compute_test_weights(test)))


def fit_model(train):
    return fit_votes(helpful.HelpfulnessRegressor(random_state=0), train)


def predict_scores(model, test):
    corpus = encode_reviews(test)
    return to_fitted_scale(model.partial_fit(corpus).predict(corpus), test)


def predict_with_peer(train, test):
    weight = helpful.compute_vote_weights(train)
    return Peer().fit(train, compute_target(train), test, weight).predict(test)


def time_call(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def run_peer(directory):
    return predict_with_peer(
        *(pd.read_parquet(directory / f"{n}.parquet") for n in ("train", "test"))
    )


def run_commands(directory):
    for line in ("fit train.parquet -o model", "predict model test.parquet -o scores.parquet"):
        command = [sys.executable, "-m", "helpful", *line.split()]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return pd.read_parquet(directory / "scores.parquet").score.to_numpy()


def compare_with_peer(name, table):
    train, test = split_table(table, "time")
    with tempfile.TemporaryDirectory() as directory:
        train.to_parquet(f"{directory}/train.parquet")
        without_votes = test.drop(columns=list(VOTE_COLUMNS), errors="ignore")
        without_votes.to_parquet(f"{directory}/test.parquet")
        peer_scores, peer_seconds = time_call(run_peer, Path(directory))
        scores, seconds = time_call(run_commands, Path(directory))
    scores = to_fitted_scale(scores, table)
    truth = test.item, compute_target(test), compute_test_weights(test)
    yield {
        "table": name,
        "MSE": compute_mse(test, scores),
        "peer's MSE": compute_mse(test, peer_scores),
        "ratio": compute_mse(test, scores) / compute_mse(test, peer_scores),
        "Gini": compute_gini(*truth, scores),
        "peer's Gini": compute_gini(*truth, peer_scores),
        "seconds": seconds,
        "peer's seconds": peer_seconds,
    }


def measure_ablation(name, table):
    train, test = split_table(table, "random")
    with patch.object(FoldEnsemble, "fit", wraps=FoldEnsemble.fit) as recorded:
        model = fit_model(train)
    calls = sorted((call.args for call in recorded.call_args_list), key=lambda args: args[-1])
    full_mse, row = compute_mse(test, predict_scores(model, test)), {"table": name}
    groups = build_catalogue(model.side_, model.n_facets)
    for reason in (reason for reason in REASONS if reason != EXTRA):
        is_kept = np.array([groups[feature] != reason for feature in model.feature_names_])
        masked = [(np.where(is_kept, X, 0), *rest) for X, *rest in calls]
        ensembles = map_threads(lambda args: FoldEnsemble.fit(*args), masked, None)
        for ensemble in ensembles:
            ensemble.linear.coefficients[~is_kept] = 0  # The prior's offset reads its columns.
        model.ensembles_ = ensembles
        row[reason] = f"{compute_mse(test, predict_scores(model, test)) / full_mse - 1:+.1%}"
    yield row


def measure_unseen(name, table):
    for column in ("user", "item"):
        train, test = split_table(table, column)
        mse = compute_mse(test, predict_scores(fit_model(train), test))
        mean = np.average(compute_target(train).fillna(0), weights=compute_test_weights(train))
        yield {
            "table": name,
            "new": f"{column}s",
            "MSE": mse,
            "over the peer's": mse / compute_mse(test, predict_with_peer(train, test)),
            "over the mean's": mse / compute_mse(test, mean),
        }


def measure_update(name, table):
    """Fit on the oldest half, update through the next 30%, and score the rest."""
    table = table.sort_values("time", kind="stable")
    half, known = table[: len(table) // 2], table[: len(table) * 4 // 5]
    test = table[len(known) :]
    old = fit_model(half)
    updated, update_seconds = time_call(update_votes, copy.deepcopy(old), known[len(half) :])
    refitted, refit_seconds = time_call(fit_model, known)
    new_rows = test[: len(known) // 100]
    grown = pd.concat([known, new_rows])
    before = helpful.rank_reviews(known, refitted)["rank"] <= 5
    after = (
        helpful.rank_reviews(grown, update_votes(copy.deepcopy(refitted), new_rows))["rank"] <= 5
    )
    is_large = known.groupby("item").item.transform("size") > 5
    is_tracked = before & is_large & ~known.item.isin(new_rows.item)
    errors = [compute_mse(test, predict_scores(model, test)) for model in (old, updated, refitted)]
    yield {
        "table": name,
        "MSE over a refit's, without the update": errors[0] / errors[2],
        "with it": errors[1] / errors[2],
        "time over a refit's": update_seconds / refit_seconds,
        "first five kept after 1% more rows": after[known.index][is_tracked].mean(),
    }


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        {
            "peer": compare_with_peer,
            "ablation": measure_ablation,
            "unseen": measure_unseen,
            "update": measure_update,
        },
    )
