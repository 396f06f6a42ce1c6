"""Fitting the latent model: the processing scheme of the paper's section 5.6."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from operator import call
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.utils import check_scalar

from helpful.corpus.encoding import Corpus
from helpful.models.hmm_lda._sweeps import score_assignments
from helpful.models.hmm_lda.chains import MAX_LEVELS
from helpful.models.hmm_lda.latent import MAX_FACETS, LatentModel
from helpful.models.hmm_lda.level_training import (
    LevelTrainer,
    count_paper_transitions,
    fit_paper_level_model,
)
from helpful.models.hmm_lda.levels import LevelModel, build_token_matrix
from helpful.models.hmm_lda.paper_variant import compute_paper_shares
from helpful.models.hmm_lda.sample import PartitionedDocuments, Sample
from helpful.models.hmm_lda.word_selection import select_facet_words
from helpful.persistence.validation import check_array, check_type
from helpful.runtime.hashing import hash_to_uniform, sample_by_hash
from helpful.runtime.progress import report_progress
from helpful.runtime.stages import run_stage
from helpful.runtime.threads import map_threads
from helpful.topics import sampler
from helpful.topics.coherence import compute_npmi
from helpful.topics.sampler import Documents, SweepModel, TopicModel

# Maps the facet shares and levels of fixed voted reviews to Ψ, with shape (n_levels, n_facets).
type PsiEstimator = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Maps those reviews' row indices in the corpus to their estimator.
type PsiEstimatorFactory = Callable[[np.ndarray], PsiEstimator]

# `LatentModel` stores and describes these four.
WORD_PRIOR = 0.05
CONCENTRATION = 5.0
SHARING = 0.5
_INFERENCE_STEPS = 5

_MAX_VALUES = {
    "n_facets": MAX_FACETS,
    "n_levels": MAX_LEVELS,
    "max_iter": 10**6,
    "max_tokens": 10**9,
}
_MAX_FEATURES = 2500  # Of n_facets * n_levels; the regression's memory is quadratic in it.
_WARMUP_SWEEPS_PER_ITERATION, _MAX_WARMUP_SWEEPS = 9, 60
_WARMUP_TOKEN_SHARE, _MIN_WARMUP_TOKENS = 0.25, 250_000
_FOLD_IN_SWEEPS = 2
_COHERENCE_WORDS = 10
_MAX_FEEDBACK_ROWS = 10_000  # Of the regression that updates `theta` in each iteration.
_CONVERGENCE_WINDOW = 5  # The iterations over which the change in log-likelihood is averaged.
_MIN_PAPER_ITERATIONS = 20  # The fewest that the paper reports; a random start improves late.


@dataclass(frozen=True)
class SweepState:
    """The state that one iteration passes to the next, and that a checkpoint stores."""

    facets: np.ndarray  # uint16, one per token of the sample.
    levels: np.ndarray  # uint8, one per review of the sample.
    theta: np.ndarray
    level_model: LevelModel | None  # None in the paper variant, and before the first iteration.
    log_likelihoods: list[float]

    def validate_state(self) -> None:
        n_levels, n_facets = check_array("theta", self.theta, np.float64, (None, None), low=0).shape
        check_array("facets", self.facets, np.uint16, (None,), high=n_facets - 1)
        check_array("levels", self.levels, np.uint8, (None,), high=n_levels - 1)
        if self.level_model is not None:
            check_type("level_model", self.level_model, LevelModel)
            check_array("level_biases", self.level_model.level_biases, np.float64, (2, n_levels))
        check_type("log_likelihoods", self.log_likelihoods, list)
        check_array("log_likelihoods", np.array(self.log_likelihoods), np.float64, (None,))


def fit_latent(
    corpus: Corpus,
    residuals: np.ndarray,
    *,
    n_facets: int,
    n_levels: int,
    max_iter: int,
    max_tokens: int,
    seed: int,
    mask: np.ndarray | None = None,
    tol: float = 0.0,
    paper: bool = False,
    feedback: PsiEstimatorFactory | None = None,
) -> LatentModel:
    """Learn facets and levels from a sample of about `max_tokens` words of `corpus[mask]`.

    `residuals` holds each voted review's `y` minus its expectation given item, rating and date.
    Without `feedback` from a regression, `theta` stays uniform.
    """
    sample = Sample(corpus, residuals, max_tokens, seed, mask)
    trainer = LatentTrainer(sample, n_levels, n_facets, seed, paper, feedback)
    n_warmup_sweeps = min(_WARMUP_SWEEPS_PER_ITERATION * max_iter, _MAX_WARMUP_SWEEPS)
    min_iter = _MIN_PAPER_ITERATIONS if paper else _CONVERGENCE_WINDOW + 1
    state = run_stage("warm-up", trainer.initialize_state, n_warmup_sweeps)
    for iteration in range(max_iter):
        report_progress("Learning levels", iteration, max_iter)
        state = run_stage(f"iteration {iteration}", trainer.run_iteration, state)
        window = state.log_likelihoods[-1 - _CONVERGENCE_WINDOW :]
        mean_change = abs(window[-1] - window[0]) / _CONVERGENCE_WINDOW
        if iteration + 1 >= min_iter and mean_change < tol * -window[-1]:
            break
    report_progress("Learning levels", max_iter, max_iter)
    return trainer.build_model(state)


def validate_latent_sizes(params: dict[str, Any]) -> None:
    """Check those of an estimator's `params` that it passes to `fit_latent`."""
    for name, max_value in _MAX_VALUES.items():
        check_scalar(params.get(name, 1), name, Integral, min_val=1, max_val=max_value)
    n_features = params["n_facets"] * params["n_levels"]
    check_scalar(n_features, "n_facets * n_levels", Integral, max_val=_MAX_FEATURES)


class LatentTrainer:
    """The steps of a fit on one sample. Each is a pure function of its `SweepState`."""

    def __init__(
        self,
        sample: Sample,
        n_levels: int,
        n_facets: int,
        seed: int,
        paper: bool,
        feedback: PsiEstimatorFactory | None,
    ) -> None:
        self.sample, self.n_levels, self.n_facets = sample, n_levels, n_facets
        self.seed, self.paper, self.feedback = seed, paper, feedback
        self.concentration, self.sharing = (np.inf, 0.0) if paper else (CONCENTRATION, SHARING)
        self.facet_word_mask = np.ones(sample.n_words, bool)
        if not paper:
            occurrences = build_token_matrix(sample.words, sample.offsets, sample.n_words)
            self.facet_word_mask = select_facet_words(occurrences, sample.item_membership)
        # The sampler numbers these words in hash order. A token's draws depend on its position in
        # the sorted review, and in frequency order one more review would change most positions.
        order = np.argsort(sample.vocabulary.hashes)
        self.facet_words = order[self.facet_word_mask[order]].astype(np.int32)
        self.shape = n_levels, len(self.facet_words), n_facets
        indices = np.full(sample.n_words, -1, np.int32)
        indices[self.facet_words] = np.arange(len(self.facet_words))
        documents = Documents.from_words(sample.offsets, indices[sample.words], sample.table.key)
        self.texts = PartitionedDocuments(documents, sample.n_jobs)

    def initialize_state(self, n_warmup_sweeps: int) -> SweepState:
        """Return the initial facet of each token and level of each review."""
        theta = np.full((self.n_levels, self.n_facets), 1 / self.n_facets)
        facets = self.texts.map_concatenate(sampler.initialize_topics, self.n_facets, self.seed)
        if self.paper:
            return SweepState(facets, np.zeros(len(self.sample), np.uint8), theta, None, [])
        facets = self._run_warmup(facets, theta[:1], n_warmup_sweeps)
        return SweepState(facets, self._level_trainer.initialize_levels(self.seed), theta, None, [])

    def run_iteration(self, state: SweepState) -> SweepState:
        """Update `theta` from the regression, then the levels, then the facets."""
        return (self._run_paper_iteration if self.paper else self._run_improved_iteration)(state)

    def build_model(self, state: SweepState) -> LatentModel:
        sample = self.sample
        level_model = state.level_model or fit_paper_level_model(
            sample, state.levels, self.n_levels, self.n_facets * WORD_PRIOR
        )
        documents = self.texts.documents
        token_levels = state.levels.astype(np.int32).repeat(np.diff(documents.offsets))
        rows = token_levels * sample.n_words + self.facet_words[documents.words]
        shape = self.n_levels * sample.n_words, self.n_facets
        return LatentModel(
            paper=self.paper,
            vocabulary=sample.vocabulary,
            facet_word_mask=self.facet_word_mask,
            sparse_counts=sampler.count_pairs(rows, state.facets, shape),
            theta=state.theta,
            word_prior=WORD_PRIOR,
            concentration=self.concentration,
            sharing=self.sharing,
            n_inference_steps=_INFERENCE_STEPS,
            level_model=level_model,
            log_likelihoods=np.array(state.log_likelihoods),
            coherence=self._compute_coherence(state.facets),
            single_review_share=sample.single_review_share,
        )

    def build_sweep_model(
        self, counts: np.ndarray | csr_array, theta: np.ndarray, word_prior: float = WORD_PRIOR
    ) -> SweepModel:
        """Return equation 5.9 for `counts` by level, word and facet, with the variant's priors."""
        priors = word_prior, theta, self.concentration, self.sharing
        return sampler.build_sweep_model(counts, *priors)

    def _run_warmup(self, facets: np.ndarray, theta: np.ndarray, n_sweeps: int) -> np.ndarray:
        """Fit plain LDA on a subset of the reviews, and then fold in all of them."""
        texts, shape = self.texts, (1, *self.shape[1:])
        max_tokens = max(_WARMUP_TOKEN_SHARE * len(facets), _MIN_WARMUP_TOKENS)
        draws = hash_to_uniform(texts.documents.keys, self.seed + 1)
        subset = texts.select(draws * len(facets) <= max_tokens)
        partitions, n_tokens = subset.partitions, len(subset.documents.words)
        # Starting by word, not by token, makes the local optimum depend little on single reviews.
        draws = hash_to_uniform(self.sample.vocabulary.hashes[self.facet_words], self.seed)
        word_facets = (draws * self.n_facets).astype(np.uint16)
        assigned = subset.split_tokens(word_facets[subset.documents.words])
        for sweep in range(n_sweeps + 1):
            report_progress("Finding facets", sweep, n_sweeps)
            counts = partitions.map(sampler.count_topics_for_sweep, assigned, None, shape).sum()
            prior = WORD_PRIOR + sampler.compute_warmup_prior(n_tokens, shape, sweep, n_sweeps)
            model = self.build_sweep_model(counts, theta, prior)
            assigned = partitions.map(
                sampler.run_sweep, assigned, None, model, self.seed + 1, sweep
            )
        for sweep in range(_FOLD_IN_SWEEPS):
            arguments = texts.split_tokens(facets), None, model, self.seed + 2, sweep, False
            facets = texts.map_concatenate(sampler.run_sweep, *arguments)
        return facets

    def _run_paper_iteration(self, state: SweepState) -> SweepState:
        sample, texts, theta = self.sample, self.texts, state.theta
        counts = sampler.count_topics(texts.documents, state.facets, state.levels, self.shape)
        if self._psi_estimator and state.log_likelihoods:
            model = TopicModel.from_counts(counts, WORD_PRIOR, theta, self.concentration)
            subset, levels = self._feedback_texts, state.levels[self._feedback_mask]
            shares = subset.map_concatenate(compute_paper_shares, subset.split_rows(levels), model)
            theta = compute_theta(self._psi_estimator(shares, levels))
        assignments = texts.split_tokens(state.facets), texts.split_rows(state.levels)
        totals = counts.sum(axis=1, dtype=float)
        parameters = counts, totals, theta.clip(sampler.MIN_PRIOR), WORD_PRIOR
        scores = texts.map_concatenate(score_assignments, *assignments, *parameters)
        priors = sample.build_priors(count_paper_transitions(sample, state.levels, self.n_levels))
        levels = sample.chains.decode(scores, priors, greedy=True)
        if (levels != state.levels).any():
            counts = sampler.count_topics(texts.documents, state.facets, levels, self.shape)
        return self._sample_facets(replace(state, levels=levels, theta=theta), counts)

    def _run_improved_iteration(self, state: SweepState) -> SweepState:
        tasks: list[Callable[[], Any]] = [
            partial(self._estimate_theta, state),
            partial(self._level_trainer.update_levels, state.levels, state.level_model),
        ]
        theta, (levels, level_model) = map_threads(call, tasks, self.sample.n_jobs)
        documents = self.texts.documents
        counts = sampler.count_topics_for_sweep(documents, state.facets, levels, self.shape)
        state = replace(state, levels=levels, theta=theta, level_model=level_model)
        return self._sample_facets(state, counts)

    def _estimate_theta(self, state: SweepState) -> np.ndarray:
        """Return `theta` from a regression on each voted review's own facet mixture."""
        if not self._psi_estimator:
            return state.theta
        mask, documents = self._feedback_mask, self._feedback_texts.documents
        facets = state.facets[mask.repeat(np.diff(self.texts.documents.offsets))]
        counts = sampler.count_document_topics(documents, facets, self.n_facets)
        levels = state.levels[mask]
        shares = counts + CONCENTRATION * state.theta[levels]
        shares /= shares.sum(axis=1, keepdims=True)
        return compute_theta(self._psi_estimator(shares, levels))

    def _sample_facets(self, state: SweepState, counts: np.ndarray | csr_array) -> SweepState:
        """Run one sweep of equation 5.5, given the token `counts` of `state`."""
        texts, iteration = self.texts, len(state.log_likelihoods)
        model = self.build_sweep_model(counts, state.theta)
        assignments = texts.split_tokens(state.facets), texts.split_rows(state.levels)
        facets = texts.map_concatenate(sampler.run_sweep, *assignments, model, self.seed, iteration)
        log_likelihood = sampler.compute_count_log_likelihood(counts, model)
        log_likelihoods = [*state.log_likelihoods, log_likelihood]
        return replace(state, facets=facets, log_likelihoods=log_likelihoods)

    def _compute_coherence(self, facets: np.ndarray) -> np.ndarray:
        """Return the NPMI of each facet's most frequent words, on the sample."""
        counts = sampler.count_topics(self.texts.documents, facets, None, (1, *self.shape[1:]))[0]
        if len(counts) < 2:
            return np.full(self.n_facets, np.nan)
        top_words = np.argsort(-counts.T, axis=1, kind="stable")[:, :_COHERENCE_WORDS]
        documents = self.texts.documents
        return compute_npmi(top_words, documents.offsets, documents.words)

    @cached_property
    def _psi_estimator(self) -> PsiEstimator | None:
        rows = self.sample.corpus_rows[self._feedback_mask]
        return self.feedback(rows) if self.feedback and len(rows) else None

    @cached_property
    def _feedback_mask(self) -> np.ndarray:
        table, mask = self.sample.table, np.zeros(len(self.sample), bool)
        mask[sample_by_hash(table.key, _MAX_FEEDBACK_ROWS, mask=table.voted)] = True
        return mask

    @cached_property
    def _feedback_texts(self) -> PartitionedDocuments:
        return self.texts.select(self._feedback_mask)

    @cached_property
    def _level_trainer(self) -> LevelTrainer:
        return LevelTrainer(self.sample, self.n_levels)


def compute_theta(psi: np.ndarray) -> np.ndarray:
    """Return equation 5.4. `psi` is rounded first, so that BLAS rounding cannot change a draw."""
    return softmax((psi - psi.max(axis=1, keepdims=True)).round(3), axis=1)
