"""Accuracy, facets, levels and Ctrl-C latency of the HMM-LDA on the real tables.

usage: python benchmarks/hmm_lda.py [accuracy] [facets] [levels] [latency]
"""

import signal
import sys
import time
from functools import partial

import numpy as np
from common import TABLES, load_table, measure_seconds, print_table
from sklearn.linear_model import Ridge
from sklearn.metrics import normalized_mutual_info_score

import helpful
from helpful.corpus.encoding import encode_reviews
from helpful.features.consistency import MIN_USER_REVIEWS

FACET_TABLES = ("imdb", "music", "yelp", "steam-zh")
MIN_ITEM_REVIEWS = 50
make_model = partial(helpful.HMMLDAHelpfulnessRegressor, random_state=0)


def load_with_target(name):
    """Return the frame, its corpus, and the target: a ratio of five or more votes, or a count."""
    table = load_table(name)
    y = helpful.helpfulness(table, min_votes=5 if "total_votes" in table else 1)
    return table, encode_reviews(table), y


def get_test_mask(table, y, split):
    """Return a random fifth of the rows, or those after four fifths of the voted ones."""
    if split == "time":
        return (table.time > table.time[y.notna()].quantile(0.8)).to_numpy()
    return np.random.default_rng(0).random(len(table)) < 0.2


def predict_from_six_features(train, y, test):
    features, is_voted = helpful.ConsistencyFeatures(), y.notna().to_numpy()
    ridge = Ridge().fit(features.fit_transform(train, y)[is_voted], y[is_voted])
    return ridge.predict(features.partial_fit(test).transform(test))


def compute_test_errors(table, corpus, y, split):
    """Return each model's test MSE; on log1p for counts."""
    scale = np.positive if "total_votes" in table else np.log1p
    is_test = get_test_mask(table, y, split)
    train, test = corpus.select(~is_test), corpus.select(is_test)
    predictions = {"six features": predict_from_six_features(train, scale(y[~is_test]), test)}
    for variant in ("paper", "improved"):
        model = make_model(variant=variant).fit(train, y[~is_test])
        predictions[variant] = scale(model.partial_fit(test).predict(test))
    return {name: ((scale(y[is_test]) - each) ** 2).mean() for name, each in predictions.items()}


def report_accuracy():
    rows = []
    for name in TABLES:
        dataset = load_with_target(name)
        for split in ("random", "time"):
            rows.append({"table": name, "split": split} | compute_test_errors(*dataset, split))
    print_table(rows)


def report_facets():
    """At 16 facets: the dependence on the item, coherence, and a refit without one review."""
    rows = []
    for name in FACET_TABLES:
        table, corpus, y = load_with_target(name)
        model = make_model(16).fit(corpus, y)
        is_retained = np.ones(len(table), bool)
        is_retained[y.notna().argmax()] = False
        refit = make_model(16).fit(corpus.select(is_retained), y[is_retained])
        shares, refit_shares = (corpus.map_rows(m.latent_.infer_shares) for m in (model, refit))
        is_large = (table.groupby("item").item.transform("size") >= MIN_ITEM_REVIEWS).to_numpy()
        main_facets = shares.argmax(axis=1)[is_large]
        nmi = normalized_mutual_info_score(table.item[is_large], main_facets)
        rows.append(
            {
                "table": name,
                "NMI with item": nmi if is_large.any() else np.nan,
                "NPMI": model.latent_.coherence.mean(),
                "refit: share correlation": np.corrcoef(shares.ravel(), refit_shares.ravel())[0, 1],
                "refit: same level": np.mean(
                    model.predict_levels(corpus) == refit.predict_levels(corpus)
                ),
            }
        )
        for facet, words in enumerate(model.facet_words.top_words):
            print(f"{name}, facet {facet}:", *words[:7])
    print_table(rows)


def report_levels():
    """On IMDb's random split, among users with ten or more reviews."""
    table, corpus, y = load_with_target("imdb")
    is_test = get_test_mask(table, y, "random")
    is_regular = table.groupby("user").user.transform("size") >= MIN_USER_REVIEWS
    rows = []
    for variant in ("improved", "paper"):
        model = make_model(variant=variant).fit(corpus.select(~is_test), y[~is_test])
        levels = model.partial_fit(corpus.select(is_test)).predict_levels(corpus)
        frame = table[["user", "time"]].assign(y=y.where(is_test), level=levels)[is_regular]
        by_level = frame.groupby("level")
        rows.append(
            {
                "variant": variant,
                "share by level": (by_level.size() / len(frame)).round(3).tolist(),
                "test helpfulness by level": by_level.y.mean().round(3).tolist(),
                "Spearman with date": frame.level.rank().corr(frame.time.rank()),
                "users who rise": (frame.groupby("user")["level"].nunique() > 1).mean(),
            }
        )
    print_table(rows)


def report_latency():
    """A timer's handler runs when Ctrl-C's would, so its longest interval is the latency."""
    books, one_user = load_table("books"), helpful.datasets.make_reviews(50_000, n_users=1)
    timestamps, rows = [], []
    signal.signal(signal.SIGALRM, lambda *_: timestamps.append(time.perf_counter()))
    for name, table, n_facets in [("one user", one_user, 50), ("books", books, 500)]:
        timestamps[:] = [time.perf_counter()]
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        duration = measure_seconds(
            partial(make_model(n_facets).fit, table, helpful.helpfulness(table))
        )
        signal.setitimer(signal.ITIMER_REAL, 0)
        latency = np.diff([*timestamps, time.perf_counter()]).max()
        rows.append({"table": name, "facets": n_facets, "fit, s": duration, "latency, s": latency})
    print_table(rows)


REPORTS = {
    "accuracy": report_accuracy,
    "facets": report_facets,
    "levels": report_levels,
    "latency": report_latency,
}

if __name__ == "__main__":
    for report_name in sys.argv[1:] or REPORTS:
        REPORTS[report_name]()
