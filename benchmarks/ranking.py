"""The quality of the ranked pages.

python benchmarks/ranking.py pages        held-out votes, beside the orders that sites use
python benchmarks/ranking.py curve        the order's Gini as votes arrive, from none
python benchmarks/ranking.py stability    the first five after a refit without one unvoted row
python benchmarks/ranking.py exploration  a simulation in which readers vote on what is shown

The first three need held-out priors: see `common.use_held_out_prior`.
"""

import warnings

import numpy as np
import pandas as pd
from common import compute_gini, run_benchmarks

import helpful
from helpful.corpus.votes import encode_voted
from helpful.errors import InputWarning
from helpful.evaluation import evaluate
from helpful.models.votes import fit_votes
from helpful.ranking.page import compute_rank_columns
from helpful.schema import VOTE_COLUMNS

CURVE_SIZES = (0, 5, 20, 100, 500, 2000, 5000)
CURVE_ROWS, CURVE_SEEDS = 20_000, (1, 2)


def compare_pages(name, table):
    metrics = evaluate(table, ["default"], "held-out-votes", n_resamples=0).metrics
    ours, orders = metrics.pop("default"), pd.DataFrame(metrics).T
    best = orders.gini.idxmax()
    reference = orders.loc["wilson" if "wilson" in orders.index else "most-votes"]
    yield {
        "table": name,
        "Gini": ours["gini"],
        "best plain order": f"{orders.gini[best]:.3f} ({best})",
        "top 5": ours["top5"],
        "reference's top 5": reference.top5,
        "no critical": ours["no_critical"],
        "reference's no critical": reference.no_critical,
        "mix error": ours["mix_error"],
        "bias": ours["bias"],
    }


def measure_curve(name, table):
    """Reveal the votes of some reviews, and judge `score` on voted reviews that stay hidden."""
    columns = [column for column in VOTE_COLUMNS if column in table]
    ginis = {size: [] for size in CURVE_SIZES}
    for seed in CURVE_SEEDS:
        rows = table.sample(min(len(table), CURVE_ROWS), random_state=seed, ignore_index=True)
        y, weight = helpful.helpfulness(rows), helpful.compute_vote_weights(rows)
        y = y if "total_votes" in rows else np.log1p(y)
        is_test = rows.index % 4 == 0
        has_votes = (rows[columns[-1]] > 0) & ~is_test
        for size in (size for size in CURVE_SIZES if size <= has_votes.sum()):
            # A site whose first voters have seen only a part of its reviews.
            is_revealed = ~is_test & ((has_votes.cumsum() - has_votes) < size)
            revealed = rows.assign(**rows[columns].where(pd.Series(is_revealed), axis=0))
            model = fit_votes(helpful.HelpfulnessRegressor(random_state=seed), revealed)
            test_weight = weight * (is_test & y.notna())
            ginis[size].append(compute_gini(rows.item, y, test_weight, model.oof_prediction_))
    means = {f"{size:,}": f"{np.mean(each):.2f}" if each else "" for size, each in ginis.items()}
    yield {"table": name, **means}


def measure_stability(name, table):
    def find_first_five(reviews):
        ranks = helpful.rank_reviews(reviews)["rank"]
        return set(
            reviews.index[(ranks <= 5) & (reviews.groupby("item").item.transform("size") >= 50)]
        )

    before, kept_shares = find_first_five(table), []
    for row in table[table.total_votes == 0].sample(3, random_state=0).index:
        kept_shares.append(len(before & find_first_five(table.drop(row))) / len(before))
    yield {"table": name, "mean": np.mean(kept_shares), "worst": min(kept_shares)}


def simulate_exploration(rounds=30, votes_per_position=3):
    """Add unvoted reviews to voted ones; in each round, readers vote on each item's first five."""
    reviews = helpful.datasets.make_reviews(6000, n_items=100, random_state=1, truth=True)
    is_new = (np.random.default_rng(1).random(len(reviews)) < 0.5) | (reviews.total_votes == 0)
    reviews.loc[is_new, list(VOTE_COLUMNS)] = 0
    share = reviews.true_helpfulness.to_numpy()
    is_good_and_new = is_new & (reviews.groupby("item").true_helpfulness.rank(ascending=False) <= 3)
    model = fit_votes(helpful.HelpfulnessRegressor(random_state=0), reviews)
    for explore in (0, 1):
        voted, rng, history = encode_voted(reviews), np.random.default_rng(0), []
        was_shown = np.zeros(len(reviews), bool)
        for seed in range(rounds):
            columns = compute_rank_columns(model, voted, explore=explore, random_state=seed)
            is_shown = columns["rank"] <= 5
            voted.votes.helpful[is_shown] += rng.binomial(votes_per_position, share[is_shown])
            voted.votes.total[is_shown] += votes_per_position
            was_shown |= is_shown
            history.append((was_shown[is_good_and_new].mean(), share[is_shown].mean()))
        found, page_share = np.transpose(history)
        yield {
            "explore": explore,
            **{f"found by round {n}": found[n - 1] for n in (1, 10, rounds)},
            **{f"page's share in round {n}": page_share[n - 1] for n in (1, 10, rounds)},
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", InputWarning)
    run_benchmarks(
        __doc__,
        {"pages": compare_pages, "curve": measure_curve, "stability": measure_stability},
        {"exploration": simulate_exploration},
    )
