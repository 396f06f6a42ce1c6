"""Estimation of the level model on a sample, for each variant."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from helpful.features.consistency import MIN_USER_REVIEWS
from helpful.models.hmm_lda.chains import ChainPriors, Transitions
from helpful.models.hmm_lda.levels import AUTHOR_FOLD_COUNT, LevelModel, build_token_matrix
from helpful.models.hmm_lda.sample import Sample
from helpful.runtime.hashing import hash_to_uniform

_WORD_SMOOTHING = 30.0  # The pseudo-count that shrinks a level's word rate to the pooled rate.
_TREND_WEIGHT = 0.5  # Shrinks a word's counts toward a linear trend over the levels.
_SENIORITY_WEIGHT = 4.0  # Of the position in a history, in standard deviations of the residuals.
_MIN_LEVEL_SHARE = 0.7  # A level with less than this fraction of an equal share gets a bias.
_BALANCING_STEPS = 8
_BALANCING_RATE = 0.3
# Without this cap, rises become rarer in each iteration until there are none.
_MAX_TRANSITION_PENALTY = 1.0
_TEMPERATURE = 0.03  # In nats. Higher values let the middle levels merge.
_MIN_PERMUTATION_Z_SCORE = 3.0


def count_paper_transitions(sample: Sample, levels: np.ndarray, n_levels: int) -> Transitions:
    """Return the paper's transitions: a first review stays at level 0, or rises to level 1."""
    return replace(
        sample.count_transitions(levels, n_levels), n_initial_levels=min(int(n_levels), 2)
    )


def fit_paper_level_model(
    sample: Sample, levels: np.ndarray, n_levels: int, word_prior: float
) -> LevelModel:
    """Return the paper's level model: equation 5.8 with the facets marginalised out."""
    counts = _count_words_out_of_fold(sample, np.eye(n_levels)[levels]) + word_prior
    return LevelModel(
        word_scores=np.log(counts / counts.sum(axis=1, keepdims=True)).astype(np.float32),
        tempered=False,
        residual_means=np.zeros(n_levels),
        precision=0.0,
        level_biases=np.zeros((2, n_levels)),
        transitions=count_paper_transitions(sample, levels, n_levels),
    )


class LevelTrainer:
    """Viterbi training of the improved variant's levels, which the vote residuals order."""

    def __init__(self, sample: Sample, n_levels: int) -> None:
        self.sample, self.n_levels = sample, n_levels
        weight = sample.table.weight.astype(float)
        total_weight = weight.sum() or 1.0
        mean = float((weight * sample.residuals).sum() / total_weight)
        self.centred_residuals = sample.residuals - mean
        sum_of_squares = float((weight * self.centred_residuals**2).sum())
        self.residual_std = np.sqrt(sum_of_squares / total_weight)
        has_variance = sum_of_squares > 1e-12 * total_weight
        self.precision = np.count_nonzero(weight) / sum_of_squares if has_variance else 0.0
        self.residual_means = mean + self.residual_std * np.linspace(-1, 1, n_levels)
        errors = sample.residuals[:, None] - self.residual_means
        self.vote_scores = -0.5 * self.precision * weight[:, None] * errors**2
        self.dispersion = _compute_item_dispersion(sample)

    def initialize_levels(self, seed: int) -> np.ndarray:
        """Return equally frequent levels, by the author's mean residual and by seniority."""
        sample, chains = self.sample, self.sample.chains
        chain = np.repeat(np.arange(len(chains.lengths)), chains.lengths)
        is_voted = sample.table.voted
        residuals = is_voted * self.centred_residuals / (self.residual_std or 1)
        mean_residuals = np.bincount(chain, residuals) / (np.bincount(chain, is_voted) + 1)
        position = np.arange(len(sample)) - chains.offsets[chain]
        seniority = (position + 0.5) / chains.lengths[chain] - 0.5
        noise = 0.1 * hash_to_uniform(sample.table.key, seed)
        ranks = (mean_residuals[chain] + _SENIORITY_WEIGHT * seniority + noise).argsort().argsort()
        return (ranks * self.n_levels // len(sample)).astype(np.uint8)

    def update_levels(
        self, levels: np.ndarray, previous: LevelModel | None
    ) -> tuple[np.ndarray, LevelModel]:
        """Estimate a model from `levels`; return the Viterbi levels under it, and the model."""
        sample, n_levels = self.sample, self.n_levels
        transitions = replace(
            sample.count_transitions(levels, n_levels),
            max_transition_penalty=_MAX_TRANSITION_PENALTY,
        )
        biases = np.zeros((2, n_levels)) if previous is None else previous.level_biases
        model = LevelModel(
            word_scores=self._estimate_word_scores(self._compute_memberships(levels, previous)),
            tempered=True,
            residual_means=self.residual_means,
            precision=self.precision,
            level_biases=biases,
            transitions=transitions,
        )
        wording = model.score_wording(sample.fold_matrix).astype(float)
        priors = sample.build_priors(transitions)
        permutation = self._select_permutation(wording, priors)
        scores = wording.take(permutation, axis=1) + self.vote_scores
        bins = (sample.author_review_counts >= MIN_USER_REVIEWS) * n_levels
        for step in range(1, _BALANCING_STEPS + 1):
            levels = sample.chains.decode(scores, priors, biases)
            counts = np.bincount(bins + levels, minlength=2 * n_levels).reshape(2, n_levels) + 5
            deficit = np.log(_MIN_LEVEL_SHARE * counts.mean(axis=1, keepdims=True) / counts)
            biases = np.maximum(biases + _BALANCING_RATE * deficit / step, 0)
        word_scores = model.word_scores.take(permutation, axis=2)
        return levels, replace(model, word_scores=word_scores, level_biases=biases)

    def _compute_memberships(self, levels: np.ndarray, model: LevelModel | None) -> np.ndarray:
        """Return each review's weight at each level: one-hot, except at near-ties under `model`.

        With hard assignments, each near-tie that flips changes the word scores enough to flip
        others, and deleting one review changes the levels of a fifth of the rest.
        """
        if model is None:
            return np.eye(self.n_levels)[levels]
        sample = self.sample
        scores = model.score_wording(sample.fold_matrix) + self.vote_scores
        priors = sample.build_priors(model.transitions)
        max_marginals = sample.chains.compute_max_marginals(scores, priors, model.level_biases)
        return softmax(np.asfortranarray(max_marginals) / _TEMPERATURE, axis=1)

    def _select_permutation(self, wording: np.ndarray, priors: ChainPriors) -> np.ndarray:
        """Return the best order of the levels: unchanged, reversed, or with two adjacent swapped.

        With uninformative votes, the levels can form in an order that the histories contradict,
        which no update of single reviews corrects. Votes are scored by their covariance with the
        levels, whose expectation is 0 for noise. Only a significant gain changes the order.
        """
        sample, rows = self.sample, np.arange(len(wording))
        slopes = self.precision * self.residual_std * sample.table.weight * self.centred_residuals
        ranks = np.linspace(-1, 1, self.n_levels)

        def score_reviews(permutation: np.ndarray) -> np.ndarray:
            levels = sample.chains.decode(wording.take(permutation, axis=1), priors)
            return wording[rows, permutation[levels]] + slopes * ranks[levels]

        identity = np.arange(self.n_levels)
        swaps = [np.r_[identity[:i], i + 1, i, identity[i + 2 :]] for i in identity[:-1]]
        best, best_gain, identity_scores = identity, 0.0, score_reviews(identity)
        for permutation in (identity[::-1], *swaps):
            gains = score_reviews(permutation) - identity_scores
            if gains.sum() > max(best_gain, _MIN_PERMUTATION_Z_SCORE * np.sqrt((gains**2).sum())):
                best, best_gain = permutation, gains.sum()
        return best

    def _estimate_word_scores(self, memberships: np.ndarray) -> np.ndarray:
        """Return the log ratio of each word's rate at a level to its pooled rate."""
        counts = _count_words_out_of_fold(self.sample, memberships)
        level_totals = counts.sum(axis=1, keepdims=True) + 1
        level_shares = level_totals / level_totals.sum(axis=2, keepdims=True)
        expected = counts.sum(axis=2, keepdims=True) * level_shares
        ranks = np.arange(self.n_levels, dtype=np.float32)
        ranks = ranks - (level_shares * ranks).sum(axis=2, keepdims=True)
        slopes = _sum_over_levels(counts, ranks) / (_sum_over_levels(expected, ranks**2) + 1e-6)
        counts += _TREND_WEIGHT * (np.maximum(expected * (1 + slopes * ranks), 0) - counts)
        ratios = (counts + _WORD_SMOOTHING) / (expected + _WORD_SMOOTHING)
        scores = np.log(ratios) / self.dispersion[:, None]
        mass = (expected * np.exp(scores)).sum(axis=1, keepdims=True, dtype=float) + 1
        scores -= np.log(mass / (expected.sum(axis=1, keepdims=True, dtype=float) + 1))
        return scores


def _sum_over_levels(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("fwl,fl->fw", values, weights[:, 0])[:, :, None]


def _count_words_out_of_fold(sample: Sample, memberships: np.ndarray) -> np.ndarray:
    """Return the token counts outside each author fold: shape (n_folds, n_words, n_levels)."""
    counts = sample.fold_matrix.T @ np.ascontiguousarray(memberships, np.float32)
    counts = counts.reshape(AUTHOR_FOLD_COUNT, sample.n_words, memberships.shape[1])
    return counts.sum(axis=0) - counts


def _compute_item_dispersion(sample: Sample) -> np.ndarray:
    """Return each word's chi-squared statistic over the items, per degree of freedom; at least 1.

    Dividing a word's scores by it keeps the levels from forming around a cast or a genre.
    """
    counts = sample.item_membership @ build_token_matrix(
        sample.words, sample.offsets, sample.n_words
    )
    item_totals, word_totals = (np.maximum(counts.sum(axis).astype(float), 1) for axis in (1, 0))
    counts.data **= 2
    chi_squared = (1 / item_totals) @ counts * item_totals.sum() / word_totals - word_totals
    return np.maximum(chi_squared / max(len(item_totals) - 1, 1), 1).astype(np.float32)
