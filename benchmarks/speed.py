"""Time and peak memory of every estimator and command, beside its peer.

    python benchmarks/speed.py                          everything; about an hour
    python benchmarks/speed.py --inputs long-1k one-item --only Lexical rank --no-peers
    python benchmarks/speed.py --inputs search          GridSearchCV on one job and on two

Each measurement runs in a separate process.
"""

import argparse
import multiprocessing
import resource
import string
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from common import load_table, measure_seconds, print_table
from peers import GroupMeans, LightGBMAndExtraTrees, Peer, StringCounts, Tfidf, Tomotopy
from sklearn.model_selection import GridSearchCV
from text import CYRILLIC

import helpful
from helpful.datasets import make_reviews


def transliterate(reviews):
    translation = str.maketrans(string.ascii_letters, CYRILLIC + CYRILLIC.upper())
    return reviews.assign(text=reviews.text.str.translate(translation))


def generate_reviews(size, words=60):
    return make_reviews(size, mean_words=words, vocabulary_size=20_000)


INPUTS = {
    "long-1k": lambda: load_table("imdb").sample(1000, random_state=0),
    "short-1k": lambda: generate_reviews(1000, 15),
    "long-250k": lambda: load_table("imdb"),
    "short-250k": lambda: generate_reviews(250_000, 15),
    "one-item": lambda: generate_reviews(100_000).assign(item="only"),
    "one-user": lambda: generate_reviews(50_000).assign(user="only"),
    "distinct-users": lambda: generate_reviews(50_000).assign(user=np.arange(50_000).astype(str)),
    "cyrillic": lambda: transliterate(load_table("books")),
    "10-facets": lambda: load_table("books"),
    "500-facets": lambda: load_table("books"),
}
PEERS = {
    "StructuralFeatures": StringCounts,
    "LexicalFeatures": Tfidf,
    "ConsistencyFeatures": GroupMeans,
    "MetaFeatures": GroupMeans,
    "InteractionFeatures": GroupMeans,
    "GibbsLDA": Tomotopy,
    "TreeEnsembleRegressor": LightGBMAndExtraTrees,
    "HMMLDAHelpfulnessRegressor": Peer,
    "FeatureTreesRegressor": Peer,
    "HelpfulnessRegressor": Peer,
}
FACET_ESTIMATORS = ("GibbsLDA", "HMMLDAHelpfulnessRegressor", "HelpfulnessRegressor")
# A child's peak memory starts at its parent's, so this small process starts each command.
MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
COMMANDS = {
    "--help": "--help",
    "demo": "demo",
    "fit": "fit in.parquet -o model",
    "predict one": "predict model one.parquet -o out.parquet",
    "predict": "predict model in.parquet -o out.parquet",
    "update": "update model in.parquet -o updated",
    "rank": "rank in.parquet -o out.parquet",
    "report": "report in.parquet -o out.html",
    "evaluate": "evaluate in.parquet",
}


def create_estimator(name, facet_count):
    estimator = getattr(helpful, name)()
    parameters = {"random_state": 0} | dict.fromkeys(
        ["n_facets", "n_components"] * bool(facet_count), facet_count
    )
    if name == "LexicalFeatures":
        parameters = Tfidf.PARAMETERS
    return estimator.set_params(
        **{k: v for k, v in parameters.items() if k in estimator.get_params()}
    )


def prepare_inputs(name, reviews):
    """Return the `X` and `y` that the estimator `name` and its peer take."""
    y = helpful.helpfulness(reviews)
    if name == "GibbsLDA":
        words = helpful.LexicalFeatures(
            (1, 1), use_idf=False, norm=None, sublinear_tf=False, stop_words="english", min_df=5
        )
        return words.fit_transform(reviews), None
    if name == "TreeEnsembleRegressor":
        return helpful.StructuralFeatures().fit_transform(reviews[y.notna()]), y.dropna()
    return reviews, y


def write_input(name, directory):
    reviews = INPUTS[name]()
    reviews.to_parquet(f"{directory}/in.parquet")
    reviews[:1].to_parquet(f"{directory}/one.parquet")


def time_estimator(name, directory, facet_count, use_peer):
    """Return the seconds to fit, to apply to all rows and to one, and the peak memory in GB."""
    factory = partial(create_estimator, name, facet_count)
    if use_peer:
        factory = partial(Tomotopy, factory()) if name == "GibbsLDA" else PEERS[name]
    method = "predict" if "Regressor" in name else "transform"
    X, y = prepare_inputs(name, generate_reviews(300))
    getattr(factory().fit(X, y), method)(X)  # The commands' times include imports; these do not.
    X, y = prepare_inputs(name, pd.read_parquet(f"{directory}/in.parquet"))
    estimator = factory()
    fit, apply = measure_seconds(lambda: estimator.fit(X, y)), getattr(estimator, method)
    times = (
        fit,
        measure_seconds(lambda: apply(X)),
        measure_seconds(lambda: apply(X[:1]), repeats=9) * 1000,
    )
    return *times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def benchmark_estimators(input_name, directory, names, with_peers):
    facet_count = int(input_name.split("-")[0]) if "facets" in input_name else None
    columns, peer_results = ("fit, s", "transform or predict, s", "one review, ms", "peak GB"), {}
    for name in names:
        if facet_count and name not in FACET_ESTIMATORS:
            continue
        results = run_in_subprocess(time_estimator, name, directory, facet_count, False)
        cells = [f"{result:.3g}" for result in results]
        if with_peers:
            peer = PEERS[name]
            peer_results[peer] = peer_results.get(peer) or run_in_subprocess(
                time_estimator, name, directory, facet_count, True
            )
            for index, peer_result in enumerate(peer_results[peer]):
                if index or peer is not StringCounts:  # That peer has nothing to fit.
                    cells[index] += f" ({peer_result / results[index]:.1f}×)"
        yield {input_name: name, **dict(zip(columns, cells, strict=True))}


def benchmark_commands(input_name, directory, names):
    if any("model" in COMMANDS[name] for name in names):
        names = dict.fromkeys(["fit", *names])
    for name in names:
        command = [sys.executable, "-c", MEASURE_SCRIPT, sys.executable, "-m", "helpful"]
        output = subprocess.check_output(
            [*command, *COMMANDS[name].split()], cwd=directory, text=True
        )
        elapsed, peak = map(float, output.split()[-2:])
        yield {input_name: f"helpful {name}", "seconds": elapsed, "peak GB": peak / 1e6}


def benchmark_search():
    reviews = load_table("books")
    for name in ("HelpfulnessRegressor", "HMMLDAHelpfulnessRegressor"):
        grid = {"n_facets": [10, 20], "n_levels": [3, 5]}
        serial_seconds, parallel_seconds = (
            measure_seconds(
                partial(
                    GridSearchCV(create_estimator(name, None), grid, cv=3, n_jobs=n_jobs).fit,
                    reviews,
                    helpful.helpfulness(reviews),
                )
            )
            for n_jobs in (1, 2)
        )
        yield {
            "search": name,
            "one job, s": serial_seconds,
            "two jobs, s": parallel_seconds,
            "ratio": parallel_seconds / serial_seconds,
        }


def print_rows(rows):
    if rows := list(rows):
        print_table(rows)
        print()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--inputs", nargs="+", choices=[*INPUTS, "search"], default=[*INPUTS, "search"]
    )
    parser.add_argument("--only", nargs="+", default=[""], help="name prefixes")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    estimators, commands = (
        [name for name in names if name.startswith(tuple(arguments.only))]
        for names in (PEERS, COMMANDS)
    )
    for input_name in arguments.inputs:
        if input_name == "search":
            print_rows(benchmark_search())
            continue
        with tempfile.TemporaryDirectory() as directory:
            run_in_subprocess(write_input, input_name, directory)
            with_peers = not arguments.no_peers
            print_rows(benchmark_estimators(input_name, directory, estimators, with_peers))
            if "facets" not in input_name:
                print_rows(benchmark_commands(input_name, directory, commands))


if __name__ == "__main__":
    main()
