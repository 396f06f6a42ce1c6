"""Each review's reasons and hints, model diagnostics and their plots, and the HTML report."""

from helpful.explain.displays import (
    CalibrationDisplay,
    DecileLiftDisplay,
    FacetEffectDisplay,
    FeatureImportanceDisplay,
    LevelDivergenceDisplay,
    LevelPathDisplay,
    LevelWordsDisplay,
    LogLikelihoodDisplay,
    ReasonImportanceDisplay,
    VoteDistributionDisplay,
    VotesByAgeDisplay,
)
from helpful.explain.hints import suggest_edits
from helpful.explain.importances import feature_importances, reason_importances
from helpful.explain.latent import (
    facet_effects,
    level_divergence,
    level_path,
    level_words,
    log_likelihood,
)
from helpful.explain.reasons import explain_ranking, leading_reasons
from helpful.explain.report import write_report
from helpful.explain.votes import calibration, lift_by_decile, vote_distribution, votes_by_age

__all__ = [
    "CalibrationDisplay",
    "DecileLiftDisplay",
    "FacetEffectDisplay",
    "FeatureImportanceDisplay",
    "LevelDivergenceDisplay",
    "LevelPathDisplay",
    "LevelWordsDisplay",
    "LogLikelihoodDisplay",
    "ReasonImportanceDisplay",
    "VoteDistributionDisplay",
    "VotesByAgeDisplay",
    "calibration",
    "explain_ranking",
    "facet_effects",
    "feature_importances",
    "leading_reasons",
    "level_divergence",
    "level_path",
    "level_words",
    "lift_by_decile",
    "log_likelihood",
    "reason_importances",
    "suggest_edits",
    "vote_distribution",
    "votes_by_age",
    "write_report",
]
