"""Fit the prior's coefficients on the tables in HELPFUL_TEST_DATA.

usage: python scripts/fit_prior.py                  rewrites the built-in prior
       python scripts/fit_prior.py --held-out DIR   writes DIR/SITE.json without each site
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import helpful
from helpful.corpus.encoding import encode_reviews
from helpful.models.default.prior import BUILT_IN_PRIOR, TERMS, Prior, compute_prior_unit

SITES = {
    "amazon": ("books.parquet", "instruments.parquet", "music.parquet"),
    "imdb": ("imdb",),
    "steam": ("steam2015.parquet", "steam-zh.parquet"),
    "icecream": ("icecream.parquet",),
    "drugs": ("drugs.parquet",),
    "yelp": ("yelp.parquet",),
}
MAX_ROWS = 40_000
PENALTY = 0.1  # On standardised terms, with weights that sum to 1.


def build_designs(path):
    """Return, for each target, a table's terms and target, centred by item, and its weights."""
    reviews = helpful.read_reviews(path)
    corpus = encode_reviews(reviews)
    model = helpful.HelpfulnessRegressor(1, 1, random_state=0)
    model.cross_fit = False
    model.fit(corpus, np.full(len(corpus), np.nan))
    rows, features = model.compute_prior_inputs(corpus, MAX_ROWS)
    terms = pd.DataFrame(Prior.fit(dict.fromkeys(TERMS, 0.0), features).compute_terms(features))
    sample = reviews.set_index(corpus.table.key)
    sample = sample[~sample.index.duplicated()].loc[rows.key].reset_index(drop=True)
    targets = {"count": (np.log1p(sample.helpful_votes), np.ones(len(sample)))}
    if "total_votes" in sample:
        targets["ratio"] = helpful.helpfulness(sample), helpful.compute_vote_weights(sample)
    designs = {}
    for target, (y, weight) in targets.items():
        is_known = y.notna().to_numpy()
        y, weight, items = y[is_known], np.asarray(weight)[is_known], rows.item[is_known]
        values = terms[is_known].assign(
            y=y / compute_prior_unit(np.average(y, weights=weight), target)
        )
        totals = values.mul(weight, axis=0).groupby(items).transform("sum")
        item_weights = pd.Series(weight).groupby(items).transform("sum").to_numpy()
        designs[target] = (values - totals.div(item_weights, axis=0)).assign(
            weight=weight / weight.sum()
        )
    return designs


def fit_coefficients(designs_by_site, target):
    """Fit a ridge regression in which every site has the same total weight."""
    frames = []
    for tables in designs_by_site.values():
        designs = [table[target] for table in tables if target in table]
        frames += [design.assign(weight=design.weight / len(designs)) for design in designs]
    rows = pd.concat(frames)
    X, weight = rows[list(TERMS)], rows.weight / rows.weight.sum()
    deviations = np.sqrt((X**2).mul(weight, axis=0).sum()).clip(lower=1e-3)
    ridge = Ridge(PENALTY, fit_intercept=False).fit(X / deviations, rows.y, weight)
    return (ridge.coef_ / deviations).round(4).to_dict()


def write_prior(designs_by_site, path):
    prior = {target: fit_coefficients(designs_by_site, target) for target in ("ratio", "count")}
    path.write_text(json.dumps(prior, indent=2) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--held-out", type=Path, metavar="DIR")
    directory = parser.parse_args().held_out
    data = Path(os.environ["HELPFUL_TEST_DATA"])
    designs = {site: [build_designs(data / name) for name in SITES[site]] for site in SITES}
    if directory is None:
        write_prior(designs, BUILT_IN_PRIOR)
        return
    directory.mkdir(parents=True, exist_ok=True)
    for held_out in SITES:
        others = {site: tables for site, tables in designs.items() if site != held_out}
        write_prior(others, directory / f"{held_out}.json")


if __name__ == "__main__":
    main()
