"""Level decoding: from a review's words, its author's other reviews, and their votes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from helpful.corpus.table import Table
from helpful.models.hmm_lda._chains import decode_queries
from helpful.models.hmm_lda.chains import Histories, Transitions, get_authors
from helpful.persistence.validation import check_array, check_type
from helpful.runtime.hashing import combine_hashes, find_indices

# Word scores are cross-fitted by author: each fold is scored with the other folds' counts. So no
# review's score depends on its author's words, or on the votes that determined their levels.
AUTHOR_FOLD_COUNT = 5
_MIN_WORDING_SCORE = -1e4  # Within the range of float16.


def compute_author_folds(table: Table) -> np.ndarray:
    return (combine_hashes(get_authors(table)) % np.uint64(AUTHOR_FOLD_COUNT)).astype(np.uint8)


def build_token_matrix(columns: np.ndarray, offsets: np.ndarray, n_columns: int) -> csr_array:
    """Return a CSR matrix with one row per review and an entry of 1 per token."""
    offsets = offsets.astype(np.int32) if len(columns) < 2**31 else offsets
    ones = np.ones(len(columns), np.float32)
    return csr_array((ones, columns, offsets), (len(offsets) - 1, n_columns))


def build_fold_matrix(
    words: np.ndarray, offsets: np.ndarray, author_folds: np.ndarray, n_words: int
) -> csr_array:
    """Return a token matrix whose column index is `author_fold * n_words + word`."""
    columns = words + np.repeat(author_folds.astype(np.int32) * n_words, np.diff(offsets))
    return build_token_matrix(columns, offsets, AUTHOR_FOLD_COUNT * n_words)


@dataclass(frozen=True)
class LevelModel:
    """The emission and transition parameters of the levels. All scores are log-likelihoods."""

    word_scores: np.ndarray  # float32, shape (AUTHOR_FOLD_COUNT, n_words, n_levels).
    tempered: bool  # Whether the score of n words is divided by sqrt(n + 1).
    residual_means: np.ndarray  # Shape (n_levels,), increasing.
    precision: float  # The inverse variance of a residual of weight 1.
    level_biases: np.ndarray  # Shape (2, n_levels): for background users, and for the others.
    transitions: Transitions

    def score_wording(self, fold_matrix: csr_array) -> np.ndarray:
        """Return each row's score at each level, minus its maximum, as float16."""
        scores = fold_matrix @ self.word_scores.reshape(-1, self.word_scores.shape[2])
        scores -= np.asfortranarray(scores).max(axis=1, keepdims=True)
        if self.tempered:
            scores /= np.sqrt(np.diff(fold_matrix.indptr) + 1)[:, None]
        return np.maximum(scores, _MIN_WORDING_SCORE).astype(np.float16)

    def validate_state(self) -> None:
        check_type("transitions", self.transitions, Transitions)
        n_levels = len(self.transitions.counts)
        shape = AUTHOR_FOLD_COUNT, None, n_levels
        check_array("word_scores", self.word_scores, np.float32, shape)
        check_type("tempered", self.tempered, bool)
        check_array("residual_means", self.residual_means, np.float64, (n_levels,))
        check_array("precision", np.array(self.precision), np.float64, (), low=0)
        check_array("level_biases", self.level_biases, np.float64, (2, n_levels))


@dataclass(frozen=True)
class AnnotatedTable(Table):
    """A `Table` with the per-review evidence from which levels are decoded."""

    wording: np.ndarray  # float16, shape (n_reviews, n_levels): `LevelModel.score_wording`.
    residual: np.ndarray  # float16: `y` minus its expectation; 0 where unvoted.

    def validate_state(self) -> None:
        super().validate_state()
        check_array("wording", self.wording, np.float16, (len(self), None))
        check_array("residual", self.residual, np.float16, (len(self),))


class LevelQueries(NamedTuple):
    """Reviews whose authors are in the context, sorted by `chains` and `excluded_folds`."""

    chains: np.ndarray  # Indices into `Histories.authors`.
    excluded_folds: np.ndarray
    positions: np.ndarray  # Indices into `Histories.order`; -1 for a review outside the context.
    times: np.ndarray
    wording: np.ndarray


class LevelDecoder:
    """Decodes reviews' levels from their authors' histories in a context."""

    def __init__(self, model: LevelModel, context: AnnotatedTable) -> None:
        self.model, self.context = model, context
        self.histories = Histories(context)
        self.priors = model.transitions.build_priors(np.diff(self.histories.offsets))

    def decode(self, rows: AnnotatedTable, excluded_folds: np.ndarray | int = 0) -> np.ndarray:
        """Return the level of each of `rows`, as uint8, without the votes of `excluded_folds`.

        A review in the context gets its level on its author's Viterbi path. Any other gets the
        level that it would have if it alone were added.
        """
        chains = find_indices(self.histories.authors, get_authors(rows))
        levels = np.empty(len(rows), np.uint8)
        scores = rows.wording[chains < 0] + self.model.level_biases[0]
        levels[chains < 0] = scores[:, : self.priors.n_initial_levels].argmax(axis=1)

        masks = np.broadcast_to(excluded_folds, len(rows)).astype(np.uint8)
        order = np.argsort(chains << 8 | masks)[len(scores) :]
        context_rows = find_indices(self.context.key, rows.key)[order]
        positions = np.where(context_rows >= 0, self.histories.positions[context_rows], -1)
        wording = rows.wording.take(order, axis=0)
        queries = LevelQueries(chains[order], masks[order], positions, rows.time[order], wording)
        levels[order] = decode_queries(
            self.model, self.context, self.histories, self.priors, queries
        )
        return levels
