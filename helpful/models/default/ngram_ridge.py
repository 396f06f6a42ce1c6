"""Ridge regression of helpfulness on n-grams, solved for every mask of excluded folds at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from helpful.corpus.table import FOLD_COUNT, Table
from helpful.features.aggregates import INCLUDED_FOLDS
from helpful.models.default import _gram
from helpful.models.default.ridge import RidgeModel
from helpful.persistence.validation import check_array, check_type
from helpful.runtime.partitions import Partitions
from helpful.runtime.threads import map_threads
from helpful.text import Terms, Tokens

# A fold's trees learn from rows that must see neither that fold's votes nor their own.
FOLD_MASKS = np.array(
    [
        sum(1 << fold for fold in folds)
        for n in range(3)
        for folds in combinations(range(FOLD_COUNT), n)
    ]
)
_MASK_COLUMNS = np.full(len(INCLUDED_FOLDS), len(FOLD_MASKS))  # Of the weights, for each mask.
_MASK_COLUMNS[FOLD_MASKS] = np.arange(len(FOLD_MASKS))

_MAX_TERMS = 40_000
_TERM_SAMPLE_WORDS = 4_000_000  # Enough to find the common terms.
_PENALTY = 8.0
_GROUP_SCALE = 0.7
_ITERATIONS = 10
_BLOCK_ENTRIES, _MAX_BLOCKS = 500_000, 8  # The blocks do not depend on the number of threads.


@dataclass(frozen=True, eq=False)
class NgramRidge:
    """Weights of words and word pairs: column 0 from all votes, then without each fold."""

    terms: Terms
    weights: np.ndarray

    @classmethod
    def fit(
        cls,
        tokens: Partitions[Tokens],
        order: np.ndarray,
        rows: Table,
        controls: np.ndarray,
        groups: list[np.ndarray],
        n_jobs: int | None,
    ) -> tuple[NgramRidge, np.ndarray]:
        """Regress on the words of `tokens[order]` what the numeric `controls` leave unexplained.

        Each of `groups` gets indicators whose coefficients are discarded. Otherwise the words
        specific to an item or an author would absorb its effect, and bias new ones. Also returns
        the rows' scores under all FOLD_MASKS.
        """
        min_document_count = min(1 + len(rows) // 100, 3)
        terms = Terms.fit(
            tokens,
            (1, 2),
            min_document_count,
            max_features=_MAX_TERMS,
            sample_words=_TERM_SAMPLE_WORDS,
        )
        matrix = sparse.vstack(tokens.map(terms.build_matrix).gather(), "csr")
        control_models = RidgeModel.fit_folds(controls, rows, INCLUDED_FOLDS[FOLD_MASKS])
        coefficients = np.array([each.coefficients for each in control_models], np.float32)
        expected = np.einsum("ij,kj->ik", control_models[0].standardise(controls), coefficients)
        expected += [each.intercept for each in control_models]
        residuals = (rows.y[:, None] - expected).astype(np.float32)
        weights = (
            rows.weight[:, None] * np.ascontiguousarray(INCLUDED_FOLDS[FOLD_MASKS].T)[rows.fold]
        )
        indicators = sparse.hstack(list(map(_encode_indicators, groups)), "csr")

        def build_block(indices: np.ndarray) -> RowBlock:
            X = sparse.hstack([matrix[order[indices]], indicators[indices]], "csr")
            return RowBlock(X, residuals[indices], weights[indices])

        block_count = min(matrix.nnz // _BLOCK_ENTRIES + 1, _MAX_BLOCKS)
        blocks = map_threads(build_block, np.array_split(np.arange(len(rows)), block_count), n_jobs)
        solution = solve_ridge(blocks, n_jobs)
        solution[len(terms) :] = 0
        scores = np.concatenate(map_threads(lambda b: b.X @ solution, blocks, n_jobs))
        return cls(terms, solution[: len(terms), : 1 + FOLD_COUNT].copy()), scores

    def predict(self, tokens: Tokens, excluded_folds: np.ndarray) -> np.ndarray:
        """Return each review's score without the fold, if any, that is excluded for it."""
        return select_fold_scores(self.terms.build_matrix(tokens) @ self.weights, excluded_folds)

    def validate_state(self) -> None:
        check_type("terms", self.terms, Terms)
        check_array("weights", self.weights, np.float32, (len(self.terms), 1 + FOLD_COUNT))


def select_fold_scores(scores: np.ndarray, excluded_folds: np.ndarray) -> np.ndarray:
    """From scores under all FOLD_MASKS, take each row's under its own."""
    return scores[np.arange(len(scores)), _MASK_COLUMNS[excluded_folds]]


class RowBlock(NamedTuple):
    """Some rows of a regression that has a column of `Y` and of `weights` for each mask."""

    X: sparse.csr_matrix
    Y: np.ndarray
    weights: np.ndarray


def solve_ridge(blocks: list[RowBlock], n_jobs: int | None) -> np.ndarray:
    """Solve a weighted ridge regression for each column, by simultaneous conjugate gradients."""

    def sum_blocks(function: Callable[[RowBlock], np.ndarray]) -> np.ndarray:
        return reduce(np.add, map_threads(function, blocks, n_jobs))

    def multiply_gram(vectors: np.ndarray) -> np.ndarray:
        return (
            sum_blocks(lambda b: _gram.multiply_gram(b.X, b.weights, vectors)) + _PENALTY * vectors
        )

    def dot_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", first, second) + np.float32(1e-30)

    squares = sum_blocks(lambda b: np.bincount(b.X.indices, b.X.data**2, b.X.shape[1]))
    # Any diagonal near the true one speeds convergence; a mask sees about 0.7 of the rows.
    inverse_diagonal = (1 / (0.7 * squares + _PENALTY)).astype(np.float32)[:, None]
    residual = sum_blocks(lambda b: b.X.T @ (b.weights * b.Y))
    solution, direction = np.zeros_like(residual), np.zeros_like(residual)
    norm = np.ones(1, np.float32)
    for _ in range(_ITERATIONS):
        scaled = residual * inverse_diagonal
        norm, previous_norm = dot_columns(residual, scaled), norm
        direction = scaled + norm / previous_norm * direction
        product = multiply_gram(direction)
        step = norm / dot_columns(direction, product)
        solution += step * direction
        residual -= step * product
    return solution


def _encode_indicators(groups: np.ndarray) -> sparse.csr_matrix:
    """Return a column for each group of two or more rows, except group 0."""
    names, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
    is_shared = (counts > 1) & (names != 0)
    rows = np.flatnonzero(is_shared[codes])
    cells = rows, (np.cumsum(is_shared) - 1)[codes[rows]]
    values = np.full(len(rows), _GROUP_SCALE, np.float32)
    return sparse.csr_matrix((values, cells), (len(groups), is_shared.sum()))
