"""Model evaluation: splits, metrics, baselines and uncertainty."""

from helpful.evaluation.baselines import (
    KimBaseline,
    LiuBaseline,
    LuBaseline,
    MeanBaseline,
    OMahonyBaseline,
)
from helpful.evaluation.catalog import MODELS
from helpful.evaluation.held_out_votes import RankingComparison, VoteSplit
from helpful.evaluation.metrics import (
    METRICS,
    Scorer,
    decile_lift,
    kendall,
    mse,
    ndcg,
    normalised_gini,
    rmsle,
    spearman,
    squared_correlation,
    within_item_spearman,
)
from helpful.evaluation.orders import LongestFirst, NewestFirst
from helpful.evaluation.result import Evaluation
from helpful.evaluation.run import evaluate
from helpful.evaluation.splits import LatestPerUserSplit, RandomSplit, TimeSplit
from helpful.evaluation.uncertainty import bootstrap, interval, paired_t_test

__all__ = [
    "METRICS",
    "MODELS",
    "Evaluation",
    "KimBaseline",
    "LatestPerUserSplit",
    "LiuBaseline",
    "LongestFirst",
    "LuBaseline",
    "MeanBaseline",
    "NewestFirst",
    "OMahonyBaseline",
    "RandomSplit",
    "RankingComparison",
    "Scorer",
    "TimeSplit",
    "VoteSplit",
    "bootstrap",
    "decile_lift",
    "evaluate",
    "interval",
    "kendall",
    "mse",
    "ndcg",
    "normalised_gini",
    "paired_t_test",
    "rmsle",
    "spearman",
    "squared_correlation",
    "within_item_spearman",
]
