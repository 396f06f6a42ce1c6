"""N-gram features of the title and text, optionally reduced by LASSO or PCA."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar
from threadpoolctl import threadpool_limits

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import FOLD_COUNT
from helpful.errors import InputError
from helpful.features import reduction
from helpful.features.base import ReviewTransformer
from helpful.persistence.validation import check_array, check_sorted, check_type
from helpful.runtime.hashing import combine_hashes, draw_seed, sample_by_hash
from helpful.runtime.progress import report_progress
from helpful.runtime.threads import map_threads
from helpful.text import Terms, Tokens
from helpful.text.selection import StopWords

MAX_REDUCTION_ROWS = 50_000  # The maximum number of reviews that a reduction is fitted on.


class LexicalFeatures(ReviewTransformer):
    """N-grams of the title and text, optionally reduced (Kumar and Upadhyay, 5.1.2 and 5.2).

    Columns are sorted by descending document frequency. Reviews without votes contribute to the
    terms and the principal components; only the LASSO reads ``y``.

    Parameters
    ----------
    ngram_range : (int, int), default=(1, 1)
        The minimum and maximum number of words in a term, from 1 to 3.
    min_df, max_df : int or float, default=1 and 1.0
        The bounds of a term's document frequency: a count, or a proportion if a float.
    max_features : int, optional
        Keep only this many terms, those with the highest document frequency.
    stop_words : "english" or list of str, optional
        Words to drop before n-grams are formed.
    stem : bool, default=False
        Whether to replace words with their Porter stems.
    use_idf, sublinear_tf : bool, default=True and False
        As in ``TfidfVectorizer``.
    norm : "l2" or None, default="l2"
        With None and ``use_idf=False``, the values are counts.
    reduce : "lasso" or "pca", optional
        ``"lasso"`` keeps the terms selected in any of five folds, each with its penalty set by five
        inner folds. In ``fit_transform`` a review's row holds only the terms that were selected
        without its votes. ``"pca"`` gives dense principal components.
    n_components : int, default=50
        The number of principal components, if the matrix has that many rows and columns.
    sparse_output : bool, default=True
        Whether to return terms as a CSR matrix. Use False with ``set_output(transform="pandas")``.
    n_jobs : int, optional
        The number of threads. By default, all cores.
    random_state : int, optional
        Seeds the reductions.

    Attributes
    ----------
    terms_ : Terms
        The terms before any reduction.
    selected_ : ndarray of int
        With the LASSO, the indices of the selected terms.
    validation_mse_ : float
        With the LASSO, its error over the outer folds, for comparing term matrices.
    components_ : ndarray of shape (n_components, n_terms)
        With PCA, the principal axes.

    Examples
    --------
    >>> import pandas as pd
    >>> reviews = pd.DataFrame({"text": ["The battery lasts.", "Batteries last, I hear"]})
    >>> lexical = LexicalFeatures(ngram_range=(2, 2), stem=True, min_df=2).fit(reviews)
    >>> lexical.get_feature_names_out().tolist()
    ['batteri last']
    """

    input_roles = ("title",)

    def __init__(
        self,
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        stop_words: StopWords = None,
        stem: bool = False,
        use_idf: bool = True,
        sublinear_tf: bool = False,
        norm: str | None = "l2",
        reduce: str | None = None,
        n_components: int = 50,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.stop_words = stop_words
        self.stem = stem
        self.use_idf = use_idf
        self.sublinear_tf = sublinear_tf
        self.norm = norm
        self.reduce = reduce
        self.n_components = n_components
        self.sparse_output = sparse_output
        self.n_jobs = n_jobs
        self.random_state = random_state

    def transform_corpus(self, corpus: Corpus, excluded_folds: np.ndarray | int) -> Any:
        weighting = self._get_weighting()
        if self.reduce == "pca":
            axes = np.ascontiguousarray(self.components_.T)
            scores = corpus.map_rows(_project_terms, self.terms_, weighting, axes)
            return scores - self.projected_mean_
        columns = self.selected_ if self.reduce == "lasso" else None
        blocks = corpus.tokens.map(_build_term_matrix, self.terms_, weighting, columns).gather()
        matrix = sparse.vstack(blocks, "csr") if len(blocks) > 1 else blocks[0]
        if self.reduce == "lasso":
            masks = np.repeat(np.broadcast_to(excluded_folds, len(corpus)), np.diff(matrix.indptr))
            if (np.bitwise_count(masks) > 1).any():
                raise ValueError('`excluded_folds` must have at most one bit with `reduce="lasso"`')
            matrix.data *= self.selection_masks_[matrix.indices] & masks == masks
            matrix.eliminate_zeros()
        return matrix if self.sparse_output else matrix.toarray()

    def list_feature_names(self) -> list[str]:
        if self.reduce == "pca":
            return [f"component{index}" for index in range(len(self.components_))]
        return self.terms_.get_names(self.selected_ if self.reduce == "lasso" else slice(None))

    def validate_state(self) -> None:
        super().validate_state()
        self._check_parameters()
        check_type("terms_", self.terms_, Terms)
        term_count = len(self.terms_)
        if self.reduce == "lasso":
            check_array("selected_", self.selected_, np.int64, (None,), low=0, high=term_count - 1)
            check_sorted("selected_", self.selected_)
            check_type("validation_mse_", self.validation_mse_, float)
            check_array("selection_masks_", self.selection_masks_, np.uint8, self.selected_.shape)
        if self.reduce == "pca":
            axes = check_array("components_", self.components_, np.floating, (None, term_count))
            check_array("projected_mean_", self.projected_mean_, np.floating, (len(axes),))

    def _check_parameters(self) -> None:
        if self.norm not in ("l2", None):
            raise ValueError(f"`norm` must be 'l2' or None; got {self.norm!r}")
        if self.reduce not in ("lasso", "pca", None):
            raise ValueError(f"`reduce` must be 'lasso', 'pca' or None; got {self.reduce!r}")
        check_scalar(self.n_components, "n_components", Integral, min_val=1)

    def _fit(self, corpus: Corpus) -> None:
        self._check_parameters()
        report_progress("Counting terms")
        self.terms_: Terms = Terms.fit(
            corpus.tokens,
            self.ngram_range,
            self.min_df,
            self.max_df,
            self.max_features,
            self.stop_words,
            self.stem,
        )
        if self.reduce == "lasso":
            self._fit_lasso(corpus)
        if self.reduce == "pca":
            self._fit_pca(corpus)

    def _fit_lasso(self, corpus: Corpus) -> None:
        report_progress("Selecting terms")
        seed = draw_seed(self.random_state)
        indices, matrix = self._sample_term_matrix(corpus, seed, corpus.table.voted)
        table = corpus.table.take(indices)
        if len(np.unique(table.fold)) < 2:
            raise InputError(f'`reduce="lasso"` needs more than {len(table)} reviews with a `y`')
        matrix, weight = reduction.scale_columns(matrix), table.weight.astype(float)
        inner_fold = combine_hashes(seed, table.duplicate_key) % np.uint64(FOLD_COUNT)

        def fit_without_fold(fold: int) -> tuple[np.ndarray, float]:
            is_training = table.fold != fold
            arrays = matrix, table.y, weight, inner_fold
            return reduction.fit_lasso(*(array[is_training] for array in arrays))

        fits = map_threads(fit_without_fold, range(FOLD_COUNT), self.n_jobs)
        coefficients, intercepts = map(np.array, zip(*fits, strict=True))
        predictions = (matrix @ coefficients.T + intercepts)[np.arange(len(table)), table.fold]
        self.validation_mse_ = float(np.average((table.y - predictions) ** 2, weights=weight))
        self.selected_ = np.flatnonzero(coefficients.any(axis=0))
        # Bit `fold` of a term's mask is set if the fit without that fold selected the term.
        is_selected = coefficients[:, self.selected_] != 0
        self.selection_masks_ = np.packbits(is_selected, axis=0, bitorder="little")[0]

    def _fit_pca(self, corpus: Corpus) -> None:
        report_progress("Finding principal components")
        seed = draw_seed(self.random_state)
        _, matrix = self._sample_term_matrix(corpus, seed)
        with threadpool_limits(1):  # BLAS rounding depends on the thread count.
            mean, axes = reduction.compute_principal_axes(matrix, self.n_components, seed)
            self.components_, self.projected_mean_ = axes.T, mean @ axes

    def _sample_term_matrix(
        self, corpus: Corpus, seed: int, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, sparse.csr_matrix]:
        """Return the indices of a sample of the rows in `mask`, in hash order, and their terms."""
        if not len(self.terms_):
            raise InputError(
                f"`reduce` needs at least one term, but no term passes `min_df={self.min_df}` "
                f"and `max_df={self.max_df}`"
            )
        hashes = combine_hashes(seed, corpus.table.key)
        indices = sample_by_hash(hashes, MAX_REDUCTION_ROWS, mask=mask)
        is_sampled = np.zeros(len(corpus), bool)
        is_sampled[indices] = True
        tokens = corpus.select(is_sampled).tokens
        blocks = tokens.map(_build_term_matrix, self.terms_, self._get_weighting(), None).gather()
        return indices, sparse.vstack(blocks, "csr")[np.argsort(np.argsort(indices))]

    def _get_weighting(self) -> tuple[bool, bool, bool]:
        """Return the weighting arguments of `Terms.build_matrix`."""
        return bool(self.use_idf), bool(self.sublinear_tf), self.norm == "l2"


def _build_term_matrix(
    tokens: Tokens, terms: Terms, weighting: tuple[bool, ...], columns: np.ndarray | None
) -> sparse.csr_matrix:
    matrix = terms.build_matrix(tokens, *weighting)
    return matrix if columns is None else matrix[:, columns]


def _project_terms(
    tokens: Tokens, terms: Terms, weighting: tuple[bool, ...], axes: np.ndarray
) -> np.ndarray:
    return terms.build_matrix(tokens, *weighting) @ axes
