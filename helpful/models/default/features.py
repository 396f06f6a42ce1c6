"""The catalogue of the default model's features. A fitted model selects from it by name."""

from collections.abc import Sequence

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.features import reasons
from helpful.features.context import CONTEXT_FEATURES, VOTE_FEATURES
from helpful.features.side_columns import SideColumns
from helpful.features.structural import SENTIMENT_FEATURES, STATISTICS, compute_text_statistics
from helpful.models.default.prior import PRIOR_FEATURES
from helpful.models.hmm_lda.latent import LatentModel
from helpful.runtime.groups import Columns
from helpful.schema import PROFILE_VOTES, SIDE_PREFIXES
from helpful.text import COUNTS, Tokens

LEVEL, WORD_SCORE = "level", "word_score"
# These statistics enter as log1p of the count, and as log1p of the count per 100 words.
_LOG_COUNTS = ("words", "title_words")
_LOG_RATES = (*COUNTS, "adjectives", "nouns", "verbs", "adverbs")


def build_catalogue(side: SideColumns, n_facets: int) -> dict[str, str]:
    """Return the name and the explanation group of every feature that can be computed."""
    side_names = [*side.names, *_list_profile_rates(side)]
    return {
        **VOTE_FEATURES,
        LEVEL: reasons.EXPERTISE,
        **CONTEXT_FEATURES,
        **{n: reasons.RECORD if n.startswith("user__") else reasons.ITEM for n in side_names},
        **{
            n: reasons.WORDING if n in SENTIMENT_FEATURES else reasons.STRUCTURE for n in STATISTICS
        },
        **{f"facet{facet}": reasons.FACETS for facet in range(n_facets)},
        WORD_SCORE: reasons.WORDING,
        **PRIOR_FEATURES,
    }


def select_feature_names(catalogue: dict[str, str], target: str) -> list[str]:
    """Return the features that a new model reads. Counts depend on age, and ratios on the date."""
    unused = "date" if target == "count" else "age"
    return [name for name in catalogue if name != unused]


def compute_side_features(side: SideColumns, corpus: Corpus) -> Columns:
    """Return the side tables' columns, and the logarithm of each profile's votes per review."""
    features = dict(zip(side.names, side.build_matrix(corpus).T, strict=True))
    for name in _list_profile_rates(side):
        votes, review_count = (features[operand].clip(0) for operand in name.split("/"))
        features[name] = np.log1p((votes + 1) / (review_count + 2))
    return features


def _list_profile_rates(side: SideColumns) -> list[str]:
    return [
        f"{prefix}{votes}/{prefix}review_count"
        for prefix in SIDE_PREFIXES
        for votes in PROFILE_VOTES
        if {prefix + votes, f"{prefix}review_count"} <= set(side.names)
    ]


def compute_text_features(tokens: Tokens, latent: LatentModel) -> Columns:
    """Return the text statistics and facet shares, on scales that suit a linear model."""
    features = dict(zip(STATISTICS, compute_text_statistics(tokens).T, strict=True))
    hundreds_of_words = np.maximum(features["words"], 1) / 100
    features |= {name: np.log1p(features[name] / hundreds_of_words) for name in _LOG_RATES}
    features |= {name: np.log1p(features[name]) for name in _LOG_COUNTS}
    shares = np.sqrt(latent.infer_shares(tokens))
    return features | {f"facet{facet}": column for facet, column in enumerate(shares.T)}


def stack_features(features: Columns, names: Sequence[str]) -> np.ndarray:
    """Return a float32 matrix with a column for each of `names`."""
    return np.ascontiguousarray(np.stack([features[name] for name in names], dtype=np.float32).T)


def convert_to_float32(features: Columns) -> Columns:
    return {name: column.astype(np.float32, copy=False) for name, column in features.items()}


def concatenate_features(batches: Sequence[Columns]) -> Columns:
    """Concatenate the rows of batches that have the same features, as float32."""
    return {
        name: np.concatenate([batch[name] for batch in batches], dtype=np.float32)
        for name in batches[0]
    }
