"""The fitted HMM-LDA without its regression: the facets, the levels and their word counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_scalar

from helpful.corpus.encoding import Corpus
from helpful.models.hmm_lda.levels import (
    AnnotatedTable,
    LevelModel,
    build_fold_matrix,
    compute_author_folds,
)
from helpful.models.hmm_lda.paper_variant import compute_paper_shares
from helpful.persistence.validation import check_array, check_equal, check_type
from helpful.runtime.hashing import find_indices
from helpful.text import Tokens, Vocabulary
from helpful.topics import sampler
from helpful.topics.sampler import Documents, TopicModel

MAX_FACETS = 500
_MAX_INFERENCE_STEPS = 100
_MIN_STYLE_AUTHOR_SHARE = 0.9  # See `LatentModel.levels_describe_style`.


@dataclass(frozen=True, eq=False)
class LatentModel:
    """The result of `training.fit_latent`. It holds no state by review, user or item."""

    paper: bool  # Whether this is the paper variant.
    vocabulary: Vocabulary
    facet_word_mask: np.ndarray  # bool, shape (n_words,). The facets ignore the other words.
    sparse_counts: csr_array  # `counts`, with shape (n_levels * n_words, n_facets).
    theta: np.ndarray  # Shape (n_levels, n_facets): the prior facet mixtures of equation 5.4.
    word_prior: float  # The paper's δ.
    concentration: float  # Of a review's facet mixture around `theta`; infinite in the paper.
    sharing: float  # The weight of the other levels' counts in a level's `phi`.
    n_inference_steps: int  # Of expectation-maximisation in `infer_shares`.
    level_model: LevelModel
    log_likelihoods: np.ndarray  # log P(words | facets, levels) of the sample, by iteration.
    coherence: np.ndarray  # Shape (n_facets,): the NPMI of each facet's top words, or NaN.
    single_review_share: float  # The share of the fitted table's authors who have one review.

    @property
    def counts(self) -> np.ndarray:
        """The sample's token counts: shape (n_levels, n_words, n_facets)."""
        n_levels, n_facets = self.theta.shape
        return self.sparse_counts.toarray().reshape(n_levels, len(self.vocabulary), n_facets)

    @property
    def phi(self) -> np.ndarray:
        """The word probabilities of equation 5.9: shape (n_levels, n_words, n_facets)."""
        return self._build_facet_model(self.counts, self.theta).phi

    @property
    def levels_describe_style(self) -> bool:
        """Whether nearly all authors have one review, so that levels cannot track expertise."""
        return self.single_review_share >= _MIN_STYLE_AUTHOR_SHARE

    def infer_shares(self, tokens: Tokens, levels: np.ndarray | None = None) -> np.ndarray:
        """Return the facet shares of one partition. Only the paper variant reads `levels`."""
        words, offsets = self.vocabulary.encode(tokens)
        documents = Documents.from_words(offsets, self._facet_word_ids[words], tokens.digest)
        if self.paper:
            assert levels is not None
            return compute_paper_shares(documents, levels, self._inference_model)
        return sampler.infer_shares(documents, None, self._inference_model, self.n_inference_steps)

    def annotate(
        self,
        corpus: Corpus,
        residuals: np.ndarray | None = None,
        context: AnnotatedTable | None = None,
    ) -> AnnotatedTable:
        """Return the corpus's table with the fields that `LevelDecoder` reads.

        `residuals` matter only for rows that will be stored in a context. When updating one, pass
        it as `context`, so that a review whose `y` is unchanged keeps its residual.
        """
        table = corpus.table
        residual = np.zeros(len(table), np.float16)
        if residuals is not None:
            residual[table.voted] = residuals[table.voted]
        if context is not None:
            indices = find_indices(context.key, table.key)
            is_unchanged = (indices >= 0) & (table.y == context.y[indices])
            residual[is_unchanged] = context.residual[indices[is_unchanged]]
        author_folds = corpus.split(compute_author_folds(table))
        wording = corpus.map_rows(_score_wording, author_folds, self.vocabulary, self.level_model)
        return AnnotatedTable(**table.get_columns() | {"wording": wording, "residual": residual})

    def validate_state(self) -> None:
        check_type("paper", self.paper, bool)
        check_type("vocabulary", self.vocabulary, Vocabulary)
        check_type("level_model", self.level_model, LevelModel)
        _, n_words, n_levels = self.level_model.word_scores.shape
        check_equal("the word count of level_model", n_words, len(self.vocabulary))
        check_array("facet_word_mask", self.facet_word_mask, np.bool_, (n_words,))
        check_array("theta", self.theta, np.float64, (n_levels, None), low=0, high=1)
        n_facets = self.theta.shape[1]
        check_scalar(n_facets, "theta.shape[1]", int, min_val=1, max_val=MAX_FACETS)
        check_type("sparse_counts", self.sparse_counts, csr_array)
        check_equal("sparse_counts.shape", self.sparse_counts.shape, (n_levels * n_words, n_facets))
        check_array("sparse_counts", self.sparse_counts.data, np.int32, (None,), low=0)
        check_array("log_likelihoods", self.log_likelihoods, np.float64, (None,))
        check_array("coherence", self.coherence, np.float64, (n_facets,), allow_nan=True)
        for name in ("word_prior",) if self.paper else ("word_prior", "concentration"):
            check_array(name, np.array(getattr(self, name)), np.float64, (), low=sampler.MIN_PRIOR)
        if self.paper:
            check_equal("concentration", self.concentration, np.inf)
        for name in ("sharing", "single_review_share"):
            check_array(name, np.array(getattr(self, name)), np.float64, (), low=0, high=1)
        n_steps = self.n_inference_steps
        check_scalar(n_steps, "n_inference_steps", int, min_val=1, max_val=_MAX_INFERENCE_STEPS)

    def validate_context(self, context: Any) -> None:
        """Raise `ValueError` unless `context` has the annotations that this model produces."""
        check_type("context_", context, AnnotatedTable)
        check_equal("the level count of context_", context.wording.shape[1], len(self.theta))

    def _build_facet_model(self, counts: np.ndarray, theta: np.ndarray) -> TopicModel:
        priors = self.word_prior, theta, self.concentration, self.sharing
        return TopicModel.from_counts(counts, *priors)

    @cached_property
    def _facet_word_ids(self) -> np.ndarray:
        """Each word's index, or -1 if the facets ignore it."""
        return np.where(self.facet_word_mask, np.arange(len(self.vocabulary), dtype=np.int32), -1)

    @cached_property
    def _inference_model(self) -> TopicModel:
        """The improved variant pools the levels, so that a review's shares ignore its level."""
        if self.paper:
            return self._build_facet_model(self.counts, self.theta)
        counts = self.counts.sum(axis=0, keepdims=True)
        return self._build_facet_model(counts, self.theta.mean(axis=0, keepdims=True))


def _score_wording(
    tokens: Tokens, author_folds: np.ndarray, vocabulary: Vocabulary, model: LevelModel
) -> np.ndarray:
    matrix = build_fold_matrix(*vocabulary.encode(tokens), author_folds, len(vocabulary))
    return model.score_wording(matrix)
