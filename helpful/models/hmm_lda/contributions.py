"""The HMM-LDA's predictions on a partition, and their split by feature group and by word."""

from collections.abc import Callable

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.features import reasons
from helpful.features.aggregates import apply_by_group
from helpful.models.hmm_lda.latent import LatentModel
from helpful.models.hmm_lda.regression import Inputs, Regression
from helpful.text import Terms, Tokens, Vocabulary

_FINITE_DIFFERENCE_STEP = 0.05  # From the mean shares toward one facet.


def apply_regressions(
    tokens: Tokens,
    observed: np.ndarray,
    levels: np.ndarray,
    regression_indices: np.ndarray,
    latent: LatentModel,
    regressions: list[Regression],
    method: Callable[..., np.ndarray] = Regression.predict,
    *arguments: np.ndarray,
) -> np.ndarray:
    """Return `method` of `regressions[regression_indices[i]]` for each review of a partition."""
    inputs = Inputs(observed, latent.infer_shares(tokens, levels), levels)
    return apply_by_group(
        regression_indices,
        lambda index, rows: method(regressions[index], inputs.take(rows), *arguments),
    )


def compute_group_contributions(
    corpus: Corpus,
    row_inputs: tuple[np.ndarray, ...],
    latent: LatentModel,
    regressions: list[Regression],
    observed_groups: list[str],
) -> dict[str, np.ndarray]:
    """Return the mean review's prediction, as "baseline", and each feature group's contribution.

    `row_inputs` holds the `observed`, `levels` and `regression_indices` of `apply_regressions`.
    """
    column_groups = observed_groups + [reasons.FACETS] * latent.theta.shape[1]
    names = list(dict.fromkeys(column_groups))
    groups = np.array([names.index(group) for group in column_groups])
    arguments = latent, regressions, Regression.predict_cumulatively, groups
    cumulative = corpus.map_rows(apply_regressions, *map(corpus.split, row_inputs), *arguments)
    contributions = np.diff(cumulative, prepend=0).T
    return dict(zip(["baseline", *names, reasons.EXPERTISE], contributions, strict=True))


def compute_word_weights(latent: LatentModel, regressions: list[Regression]) -> np.ndarray:
    """Return the mean effect of each word's levels and facets: (n_words, n_regressions)."""
    counts = latent.counts
    effects = np.array([_compute_facet_effects(each, *latent.theta.shape) for each in regressions])
    token_shares = counts.sum(axis=1) / (counts.sum() or 1)
    effects -= np.einsum("rlf,lf->r", effects, token_shares)[:, None, None]
    # One pseudo-count per facet shrinks a rare word's weight toward 0.
    word_totals = counts.sum(axis=(0, 2))[:, None] + latent.theta.shape[1]
    return np.tensordot(counts, effects, ([0, 2], [1, 2])) / word_totals


def build_unigram_terms(vocabulary: Vocabulary) -> Terms:
    """Return one term for each word of `vocabulary`, in the same order."""
    keys = np.arange(1, len(vocabulary) + 1, dtype=np.uint64)
    counts = vocabulary.document_counts
    return Terms(vocabulary, keys, counts, int(counts.max(initial=0)), (1, 1), keys[:0], False)


def _compute_facet_effects(regression: Regression, n_levels: int, n_facets: int) -> np.ndarray:
    """Return the first-order prediction for a review with a single facet: (n_levels, n_facets)."""
    mean_observed, mean_shares = np.split(regression.basis.centre, [-n_facets])
    offsets = _FINITE_DIFFERENCE_STEP * (np.eye(n_facets) - mean_shares)
    shares = np.vstack([mean_shares, mean_shares + offsets])
    levels = np.repeat(np.arange(n_levels), len(shares))
    observed = np.tile(mean_observed, (len(levels), 1))
    scores = regression.predict(Inputs(observed, np.tile(shares, (n_levels, 1)), levels))
    scores = scores.reshape(n_levels, -1)
    return scores[:, :1] + (scores[:, 1:] - scores[:, :1]) / _FINITE_DIFFERENCE_STEP
