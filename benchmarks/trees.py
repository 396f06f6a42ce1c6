"""Accuracy on Yelp with its side tables, and the speed of the tree ensemble.

Usage: python benchmarks/trees.py [accuracy] [paper] [best-terms] [leak] [speed]
"""

import sys
import time
from functools import cache

import numpy as np
from common import get_data_directory, print_table
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.model_selection import train_test_split

import helpful
from helpful import FeatureTreesRegressor, HelpfulnessRegressor, TreeEnsembleRegressor

SEEDS = range(5)
SIDE_FILES = {"users": "user.csv.gz", "items": "business.csv.gz", "checkins": "checkin.json.gz"}


def read_yelp(source=None, with_sides=True, **options):
    directory = get_data_directory() / "yelp-phoenix"
    options |= {name: directory / file for name, file in SIDE_FILES.items() if with_sides}
    return helpful.read_reviews(
        directory / "review.csv.zip" if source is None else source, **options
    )


load_yelp = cache(read_yelp)


def split_rows(reviews, seed):
    return train_test_split(reviews, test_size=0.15, random_state=seed)


def evaluate_model(name, model, make_split=lambda seed: split_rows(load_yelp(), seed)):
    errors, times = [], []
    for seed in SEEDS:
        train, test = make_split(seed)
        start = time.process_time()
        model.set_params(random_state=seed).fit(train, train.helpful_votes)
        times.append(time.process_time() - start)
        predictions = model.partial_fit(test).predict(test)
        errors.append(np.sqrt(np.mean((np.log1p(predictions) - np.log1p(test.helpful_votes)) ** 2)))
    return {
        "model": name,
        "RMSLE": f"{np.mean(errors):.4f}",
        "range": f"{min(errors):.3f} to {max(errors):.3f}",
        "fit, CPU s": np.median(times),
    }


def measure_accuracy():
    yield evaluate_model("HelpfulnessRegressor", HelpfulnessRegressor())
    yield evaluate_model("FeatureTreesRegressor", FeatureTreesRegressor())


def measure_paper():
    yield evaluate_model("paper, bigram counts", FeatureTreesRegressor.paper())


def measure_best_terms():
    yield evaluate_model(
        "paper, best of six matrices", FeatureTreesRegressor.paper(choose_terms=True)
    )


def measure_leakage():
    """Measure the error under each method of joining the profiles' vote totals."""
    split_functions = {
        "no side tables": lambda seed: split_rows(load_yelp(with_sides=False), seed),
        "all reviews read together": lambda seed: split_rows(load_yelp(), seed),
        "the two sides read apart": lambda seed: map(
            read_yelp, split_rows(load_yelp(with_sides=False), seed)
        ),
        "totals left as they are": lambda seed: split_rows(
            load_yelp(subtract_own_votes=False), seed
        ),
    }
    for name, make_split in split_functions.items():
        yield evaluate_model(name, FeatureTreesRegressor(cross_fit=False), make_split)


def make_peers(ensemble):
    """Return scikit-learn's learners with the parameters of `ensemble`."""
    extra = ExtraTreesRegressor(
        ensemble.n_extra_trees,
        min_samples_leaf=ensemble.extra_min_samples_leaf,
        max_features=ensemble.extra_max_features,
        random_state=0,
    )
    param_names = (
        "n_estimators learning_rate max_leaf_nodes min_samples_leaf subsample max_features"
    )
    settings = {name: getattr(ensemble, name) for name in param_names.split()}
    boosting = GradientBoostingRegressor(max_depth=None, random_state=0, **settings)
    return [boosting, extra] if ensemble.n_estimators else [extra]


def measure_speed():
    """Time both implementations with the same parameters and matrices, on one thread."""
    reviews = load_yelp()
    y = np.log1p(reviews.helpful_votes.to_numpy())
    transformers = (
        helpful.StructuralFeatures(),
        helpful.MetaFeatures(),
        helpful.InteractionFeatures(random_state=0),
    )
    numeric = np.hstack([transformer.fit_transform(reviews) for transformer in transformers])
    terms = FeatureTreesRegressor.paper().lexical.fit_transform(reviews)
    train, test = split_rows(np.arange(len(y)), 0)
    full_tree_params = {"n_extra_trees": 5, "extra_min_samples_leaf": 1, "extra_max_features": 1.0}
    with_terms = sparse.hstack([numeric, terms], "csr")
    for name, X, settings in (
        ("defaults", numeric, {}),
        (
            "5 full extra trees alone, with bigrams",
            with_terms,
            full_tree_params | {"n_estimators": 0},
        ),
    ):
        ensemble = TreeEnsembleRegressor(n_jobs=1, random_state=0, **settings)
        for learner_name, learners in (
            ("TreeEnsembleRegressor", [ensemble]),
            ("scikit-learn", make_peers(ensemble)),
        ):
            start = time.process_time()
            for learner in learners:
                learner.fit(X[train], y[train])
            fit_end = time.process_time()
            predictions = np.mean([learner.predict(X[test]) for learner in learners], axis=0)
            yield {
                "settings": name,
                "columns": X.shape[1],
                "learner": learner_name,
                "fit, CPU s": fit_end - start,
                "predict, CPU ms": 1000 * (time.process_time() - fit_end),
                "RMSLE": f"{np.sqrt(np.mean((predictions - y[test]) ** 2)):.4f}",
            }


if __name__ == "__main__":
    benchmarks = {
        "accuracy": measure_accuracy,
        "paper": measure_paper,
        "best-terms": measure_best_terms,
        "leak": measure_leakage,
        "speed": measure_speed,
    }
    for name in sys.argv[1:] or benchmarks:
        print_table(list(benchmarks[name]()))
