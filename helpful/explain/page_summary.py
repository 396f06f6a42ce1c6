"""Statistics of all items' pages: which reviews they show, and how well they are calibrated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from helpful.corpus.ratings import CRITICAL, find_rating_scale, scale_ratings
from helpful.corpus.votes import VotedCorpus
from helpful.evaluation.held_out_votes import VoteSplit
from helpful.explain.reasons import count_votes
from helpful.explain.votes import bin_vote_counts
from helpful.ranking.order import PAGE_SIZE, rank_within_groups
from helpful.ranking.page import Page
from helpful.ranking.posterior import compute_count_posterior, compute_ratio_posterior
from helpful.runtime.hashing import combine_hashes

_MIN_CRITICAL_SHARE = 0.1
_NEWEST_SHARE = 0.2
_MIN_BIN_SIZE = 20
_CALIBRATION_EDGES = np.array([0, 1, 2, 3, 5, 10, 20])


@dataclass(frozen=True)
class BaselineOrder:
    """The order that the report shows beside the model's."""

    label: str
    rank: np.ndarray

    @classmethod
    def from_corpus(cls, voted: VotedCorpus) -> BaselineOrder:
        """Sort by helpful votes; without any, by date; without dates, by length."""
        table = voted.corpus.table
        if voted.votes and (voted.votes.helpful > 0).any():
            label, values = "Most votes first", np.nan_to_num(voted.votes.helpful)
        elif not np.isnan(table.time).all():
            label, values = "Newest first", np.nan_to_num(table.time, nan=-np.inf)
        else:
            label, values = "Longest first", table.length
        return cls(label, rank_within_groups(table.item, [values], combine_hashes(table.key)))


def compute_page_shares(
    voted: VotedCorpus, page: Page, baseline: BaselineOrder
) -> dict[str, dict[str, float]]:
    """Return mean shares over the items that have more reviews than fit on a page.

    The outer keys are those of "critical", "no_critical", "newest" and "unvoted" that the table
    defines. The inner keys are "all" reviews, and the pages of the "model" and the "baseline".
    """
    table = voted.corpus.table
    codes, _ = pd.factorize(table.item)
    is_large = np.bincount(codes) > PAGE_SIZE
    if not is_large.any():
        return {}
    selections = {
        "all": np.ones(len(table), bool),
        "model": page.columns["rank"] <= PAGE_SIZE,
        "baseline": baseline.rank <= PAGE_SIZE,
    }
    date_quantiles = pd.Series(table.time).groupby(codes).rank(pct=True).to_numpy()
    flags = {
        "critical": page.rating_classes == CRITICAL,
        "newest": date_quantiles > 1 - _NEWEST_SHARE,
        "unvoted": count_votes(voted) == 0,
    }
    result = {}
    for name, flag in flags.items():
        shares = pd.DataFrame(
            {
                selection: (np.bincount(codes, flag & mask) / np.bincount(codes, mask))[is_large]
                for selection, mask in selections.items()
            }
        )
        if 0 < shares["all"].mean() < 1:
            result[name] = shares.mean().to_dict()
        if name == "critical" and (has_critics := shares["all"] >= _MIN_CRITICAL_SHARE).any():
            result["no_critical"] = (shares[has_critics] == 0).drop(columns="all").mean().to_dict()
    return result


def compute_calibration_by_votes(
    voted: VotedCorpus, score: np.ndarray, split: VoteSplit
) -> list[dict[str, Any]]:
    """Compare the posterior given the kept votes with the held-out votes, by kept vote count.

    `score` must not have seen a review's own votes. Each row has the bin's "label", its number of
    "reviews", and the "expected" and "observed" share or count of held-out helpful votes.
    """
    assert voted.votes
    table = voted.corpus.table
    kept, held_out = split.split_votes(table, voted.votes)
    if kept.total is None:
        kept_share, ages = 1 - split.test_size, np.full(len(table), np.nan)
        mean = compute_count_posterior(score * kept_share, kept, table, ages).mean
        expected = mean * split.test_size / kept_share
    else:
        ratings = scale_ratings(table.rating, *find_rating_scale(table.rating))
        expected = compute_ratio_posterior(score, kept, table, ratings).mean
    observed, weight = held_out.compute_target()
    mask = ~np.isnan(observed)
    bins, labels = bin_vote_counts(
        count_votes(VotedCorpus(voted.corpus, kept))[mask], _CALIBRATION_EDGES
    )
    total_weight, expected_sum, observed_sum = (
        np.bincount(bins, (weight * values)[mask]) for values in (1, expected, observed)
    )
    return [
        {
            "label": labels[index],
            "reviews": int(size),
            "expected": expected_sum[index] / total_weight[index],
            "observed": observed_sum[index] / total_weight[index],
        }
        for index, size in enumerate(np.bincount(bins))
        if size >= _MIN_BIN_SIZE
    ]
