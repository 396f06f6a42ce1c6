"""The default model's steps on one partition of the tokens."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from helpful.features.aggregates import apply_by_group
from helpful.models.default.ensemble import FoldEnsemble
from helpful.models.default.features import WORD_SCORE, compute_text_features, stack_features
from helpful.models.default.ngram_ridge import NgramRidge
from helpful.models.default.padding import PaddingFilter
from helpful.models.default.prior import Prior
from helpful.models.hmm_lda.latent import LatentModel
from helpful.runtime.groups import Columns
from helpful.text import Tokens

_CHUNK_ROWS = 4096  # Every fold's ensemble reads a chunk while it is in cache.


@dataclass(frozen=True, eq=False)
class PartitionScorer:
    """Fitted state that is sent to each partition's worker."""

    padding_filter: PaddingFilter | None
    prior: Prior | None
    latent: LatentModel
    ngram_ridge: NgramRidge
    ensembles: list[FoldEnsemble]
    feature_names: list[str]


def score_partition(
    tokens: Tokens,
    scorer: PartitionScorer,
    item_features: Columns,
    user_features: Columns,
    other_features: Columns,
    excluded_folds: np.ndarray,
    method: Callable,
    *args: Any,
) -> np.ndarray:
    """Apply the ensemble of each review's excluded fold; with none excluded, the mean of all."""
    if scorer.padding_filter:
        tokens = scorer.padding_filter.filter_tokens(tokens)
    features = item_features | user_features | other_features
    features |= compute_text_features(tokens, scorer.latent)
    features[WORD_SCORE] = scorer.ngram_ridge.predict(tokens, excluded_folds)
    if scorer.prior:
        features |= scorer.prior.compute_features(features)
    X = stack_features(features, scorer.feature_names)

    def apply_ensembles(fold_mask: int, rows: np.ndarray) -> np.ndarray:
        chunk = X[rows]
        ensembles = scorer.ensembles
        if fold_mask:
            ensembles = [ensembles[fold_mask.bit_length() - 1]]
        return reduce(np.add, (method(each, chunk, *args) for each in ensembles)) / len(ensembles)

    return apply_by_group(excluded_folds, apply_ensembles, _CHUNK_ROWS)
