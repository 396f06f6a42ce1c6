"""Diagnostics of the facets and levels of an HMM-LDA, alone or inside the default model."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import rel_entr
from sklearn.utils.validation import check_is_fitted

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import fill_missing_dates
from helpful.errors import InputError
from helpful.explain.importances import compute_sample_contributions
from helpful.explain.inputs import encode_with_target, require_voted_mask, sample_reviews
from helpful.features import reasons
from helpful.models.base import ReviewRegressor
from helpful.models.explanation import find_main_facets
from helpful.models.hmm_lda.contributions import build_unigram_terms
from helpful.models.hmm_lda.latent import LatentModel
from helpful.text import Terms, Tokens, hash_strings

EXPERTS, AMATEURS = "experts' most helpful", "amateurs' least helpful"
_MAX_WORD_SAMPLE_ROWS = 15_000
# The pseudocount, as a share of a group's reviews, that shrinks a rare word's ratio toward 1.
_PSEUDOCOUNT_SHARE = 0.03
_CANDIDATE_USER_COUNT = 30


def log_likelihood(model: ReviewRegressor) -> pd.DataFrame:
    """Return the ``log_likelihood`` of the sampled words after each ``iteration``, from 1."""
    values = _get_latent_model(model).log_likelihoods
    index = pd.RangeIndex(1, len(values) + 1, name="iteration")
    return pd.DataFrame({"log_likelihood": values}, index)


def level_divergence(model: ReviewRegressor, of: str = "language") -> pd.DataFrame:
    """Return the KL divergence, in nats, of each level (row) from each other level (column).

    It compares the levels' distributions over facets (``of="facets"``) or over the vocabulary
    (``of="language"``). Under ``variant="paper"`` it compares the θ of equation 5.4, or the φ of
    equation 5.9 averaged over the facets.
    """
    if of not in ("language", "facets"):
        raise ValueError(f"`of` must be 'language' or 'facets'; got {of!r}")
    latent = _get_latent_model(model)
    if latent.paper:
        weights = latent.theta if of == "facets" else latent.phi.reshape(len(latent.theta), -1)
    else:
        counts = latent.counts.sum(axis=1 if of == "facets" else 2, dtype=float)
        # Smooth toward the pooled distribution, so that no probability is 0.
        pooled = counts.sum(axis=0) + 1
        weights = counts + len(pooled) * pooled / pooled.sum()
    distributions = weights / weights.sum(axis=1, keepdims=True, dtype=float)
    values = np.array([rel_entr(row, distributions).sum(axis=1) for row in distributions]).clip(0)
    levels = pd.RangeIndex(len(values))
    return pd.DataFrame(values, levels.rename("level"), levels.rename(of))


def level_words(model: ReviewRegressor, X: Any, y: Any = None, n_words: int = 15) -> pd.DataFrame:
    """Return the words of experts' most helpful and of amateurs' least helpful reviews.

    The groups are the upper half by target of the highest level's voted reviews, and the lower
    half of the lowest level's. The columns are ``group``, ``word``, and ``ratio``: the word's
    document frequency in the group, over that expected for reviews of the same items and length.
    At most 15,000 reviews are read.
    """
    vocabulary = _get_latent_model(model).vocabulary
    corpus = encode_with_target(model, X, y).corpus
    corpus = sample_reviews(corpus, _MAX_WORD_SAMPLE_ROWS, require_voted_mask(corpus))
    table, levels = corpus.table, _predict_levels(model, corpus)
    partitions = corpus.tokens.map(_build_presence_matrix, build_unigram_terms(vocabulary))
    presence = sparse.vstack(partitions.gather(), "csr")
    term_counts = np.diff(presence.indptr)
    # Stratify by item, so that item-specific words are not attributed to a level.
    _, item_codes, item_sizes = np.unique(table.item, return_inverse=True, return_counts=True)
    strata = np.where(item_sizes[item_codes] > 2, item_codes + 1, 0)
    stratum_totals = np.maximum(np.bincount(strata, term_counts), 1)

    def compute_ratios(level: int, sign: int) -> np.ndarray:
        has_level = levels == level
        in_group = has_level & (sign * table.y >= np.median(sign * table.y[has_level]))
        group_share = np.bincount(strata, term_counts * in_group) / stratum_totals
        pseudocount = 5 + _PSEUDOCOUNT_SHARE * in_group.sum()
        return (in_group @ presence + pseudocount) / (group_share[strata] @ presence + pseudocount)

    experts, amateurs = compute_ratios(levels.max(), 1), compute_ratios(levels.min(), -1)
    is_word = np.array([not word.isdigit() for word in vocabulary.words], bool)
    frames = []
    for group, ratios, other_ratios in (EXPERTS, experts, amateurs), (AMATEURS, amateurs, experts):
        # Discount words that are overrepresented in both groups.
        contrast = ratios / np.maximum(other_ratios, 1) * is_word
        indices = np.argsort(-contrast, kind="stable")[:n_words]
        indices = indices[contrast[indices] > 1 + 1e-9]
        words = vocabulary.words[indices]
        frames.append(pd.DataFrame({"group": group, "word": words, "ratio": ratios[indices]}))
    return pd.concat(frames, ignore_index=True)


def _build_presence_matrix(tokens: Tokens, terms: Terms) -> sparse.csr_matrix:
    matrix = terms.build_matrix(tokens, False, False, False)
    matrix.data[:] = 1
    return matrix


def facet_effects(model: ReviewRegressor, X: Any, n_words: int = 8) -> pd.DataFrame:
    """Return each facet's top words and its mean effect on the score.

    The columns are ``words``; ``reviews``, the share of reviews that have it as their main facet;
    ``effect``, the mean contribution of facets and wording to those reviews minus that to all
    reviews (NaN if there is none); and ``coherence``, the NPMI of its top words. At most 5,000
    reviews are read.
    """
    return compute_facet_effects(model, *compute_sample_contributions(model, X), n_words)


def compute_facet_effects(
    model: ReviewRegressor, corpus: Corpus, group_contributions: pd.DataFrame, n_words: int = 8
) -> pd.DataFrame:
    """Return the frame of `facet_effects` from precomputed contributions."""
    coherence = _get_latent_model(model).coherence
    words = [top_words[:n_words] for top_words in model.facet_words.top_words]
    text_effects = group_contributions[reasons.FACETS] + group_contributions[reasons.WORDING]
    by_facet = (text_effects - text_effects.mean()).groupby(find_main_facets(model, corpus)[:, 0])
    frame = pd.DataFrame({"words": map(", ".join, words)}, pd.RangeIndex(len(words), name="facet"))
    frame = frame.assign(reviews=by_facet.size() / len(corpus), effect=by_facet.mean())
    return frame.fillna({"reviews": 0}).assign(coherence=coherence)


def level_path(model: ReviewRegressor, X: Any, y: Any = None, user: Any = None) -> pd.DataFrame:
    """Return the ``time``, ``level`` and ``helpfulness`` of a user's reviews, oldest first.

    The default `user` has the widest range of levels among the 30 users with the most reviews.
    """
    _get_latent_model(model)
    corpus = encode_with_target(model, X, y).corpus
    if user is None:
        users, counts = np.unique(corpus.table.user[corpus.table.user != 0], return_counts=True)
        users = users[np.argsort(-counts, kind="stable")[:_CANDIDATE_USER_COUNT]]
    else:
        users = hash_strings([str(user)])
    corpus = corpus.select(np.isin(corpus.table.user, users) & (corpus.table.user != 0))
    if not len(corpus):
        raise InputError("no review has a user" if user is None else f"no review by {user!r}")
    paths = _build_level_paths(model, corpus)
    by_user = paths.groupby("user")["level"]
    selected_user = (by_user.max() - by_user.min()).loc[users].idxmax()
    return paths[paths["user"] == selected_user].drop(columns="user").reset_index(drop=True)


def _build_level_paths(model: ReviewRegressor, corpus: Corpus) -> pd.DataFrame:
    table, levels = corpus.table, _predict_levels(model, corpus)
    time = np.rint(table.time * 86_400).astype("M8[s]")
    columns = {"user": table.user, "time": time, "level": levels, "helpfulness": table.y}
    order = np.lexsort((table.key, levels, fill_missing_dates(table.time)))
    return pd.DataFrame(columns).iloc[order]


def _predict_levels(model: Any, corpus: Corpus) -> np.ndarray:
    return model.predict_levels(corpus)


def _get_latent_model(model: ReviewRegressor) -> LatentModel:
    check_is_fitted(model)
    if not hasattr(model, "latent_"):
        raise InputError(f"a {type(model).__name__} has no facets and no levels")
    return model.latent_
