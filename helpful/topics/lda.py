"""Latent Dirichlet allocation on a count matrix, fitted by Gibbs sampling."""

from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from helpful.errors import InputError
from helpful.persistence.validation import check_array, check_type
from helpful.runtime import hashing
from helpful.runtime.partitions import Partitions
from helpful.runtime.progress import report_progress
from helpful.runtime.threads import get_thread_count
from helpful.topics import sampler
from helpful.topics.coherence import compute_npmi
from helpful.topics.priors import compute_count_histogram, estimate_topic_prior
from helpful.topics.sampler import MAX_TOPICS, MIN_PRIOR, Documents, TopicModel

type Prior = float | np.ndarray

MAX_TOKENS = 2**31 - 1
_MAX_PRIOR = 1e6
_INFERENCE_STEPS = 30
_PRIOR_UPDATE_INTERVAL = 4  # In sweeps.

# Work is counted in weights read; a token's fixed cost is worth about 100 of them.
_TOKEN_WORK = 100
_MIN_WORK_PER_THREAD = 1 << 25  # Several milliseconds; starting a thread pool takes up to one.
_MAX_WORK_PER_CALL = 1 << 30  # Keeps the response to Ctrl-C under a second.


class GibbsLDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Latent Dirichlet allocation by Gibbs sampling.

    It can replace scikit-learn's `LatentDirichletAllocation`. One seed gives one result, on any
    number of threads and any instruction set. A fractional count is rounded up with a probability
    equal to its fraction. A matrix may hold up to 2**31 - 1 tokens.

    Parameters
    ----------
    n_components : int, default=10
        Number of topics, at most 4,096.
    doc_topic_prior : float, array of shape (n_components,) or "auto", optional
        Dirichlet prior of a document's topic mixture. The default is `1 / n_components`. `"auto"`
        starts there and learns a value for each topic, by Minka's fixed-point iteration.
    topic_word_prior : float, optional
        Dirichlet prior of a topic's word distribution. The default is `1 / n_components`.
    max_iter : int, default=100
        Number of sweeps. The first three quarters anneal a larger word prior down
        to `topic_word_prior`; the rest are averaged.
    n_jobs : int, optional
        Number of threads. The default is all cores.
    random_state : int, RandomState or None
        Seed of the sampler.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The mean number of times that each word was assigned to each topic, plus the prior.
    doc_topic_prior_ : float or ndarray of shape (n_components,)
        The given or learned prior of a document's topic mixture.
    topic_word_prior_ : float
        The prior of a topic's word distribution.
    n_iter_ : int
        Number of sweeps made.

    Examples
    --------
    >>> counts = [[9, 8, 0, 0], [7, 9, 0, 0], [0, 0, 8, 9], [0, 0, 9, 7]]
    >>> lda = GibbsLDA(n_components=2, random_state=0).fit(counts)
    >>> lda.transform([[5, 5, 0, 0]]).max().round(2)
    np.float64(0.95)
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: Any = None,
        topic_word_prior: float | None = None,
        max_iter: int = 100,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn topics from a documents-by-words matrix of counts. `y` is ignored."""
        check_scalar(self.n_components, "n_components", Integral, min_val=1, max_val=MAX_TOPICS)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        if self.n_jobs is not None and check_scalar(self.n_jobs, "n_jobs", Integral) == 0:
            raise ValueError("`n_jobs` must be None or a non-zero integer; got 0")
        word_prior = float(self._resolve_prior("topic_word_prior"))
        topic_prior = self._resolve_prior("doc_topic_prior")
        documents = _to_documents(self._validate_counts(X, reset=True))
        counts, self.doc_topic_prior_ = self._run_sweeps(documents, word_prior, topic_prior)
        counts += word_prior
        self.components_, self.topic_word_prior_ = counts.T, word_prior
        self.n_iter_ = self.max_iter
        self._model = self._build_fitted_model()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return each document's topic shares. They involve no random draw."""
        X = self._validate_counts(X, reset=False)
        partitions = self._partition(_to_documents(X), len(self.components_), _INFERENCE_STEPS)
        blocks = partitions.map(sampler.infer_shares, None, self._model, _INFERENCE_STEPS).gather()
        shares = np.concatenate(blocks, dtype=X.dtype)
        return shares / shares.sum(axis=1, keepdims=True)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the log-likelihood of the words of `X`, by document completion.

        Each half of a document is scored under the topic shares of its other half, so the score
        of held-out documents does not rise merely because there are more topics.
        """
        return self._compute_log_likelihood(_to_documents(self._validate_counts(X, reset=False)))

    def perplexity(self, X: Any) -> float:
        """Return `exp(-score(X) / number of words)`. Lower is better."""
        documents = _to_documents(self._validate_counts(X, reset=False))
        if not len(documents.words):
            raise InputError("perplexity is undefined because `X` has no tokens")
        return float(np.exp(-self._compute_log_likelihood(documents) / len(documents.words)))

    def coherence(self, X: Any, n_top_words: int = 10) -> np.ndarray:
        """Return each topic's NPMI coherence, from -1 to 1. Higher is better.

        It is the mean normalised pointwise mutual information of the pairs of the topic's
        `n_top_words` most probable words, by their co-occurrence in the documents of `X`.
        """
        check_scalar(n_top_words, "n_top_words", Integral, min_val=2)
        occurrences = csr_array(self._validate_counts(X, reset=False) > 0)
        top_words = np.argsort(-self.components_, axis=1, kind="stable")[:, :n_top_words]
        return compute_npmi(top_words, occurrences.indptr, occurrences.indices)

    def validate_state(self) -> None:
        check_type("n_features_in_", self.n_features_in_, int)
        check_type("n_iter_", self.n_iter_, (int, np.integer))
        check_type("topic_word_prior_", self.topic_word_prior_, float)
        _check_prior("topic_word_prior_", self.topic_word_prior_, ())
        bounds: dict[str, Any] = {"low": self.topic_word_prior_, "high": MAX_TOKENS + _MAX_PRIOR}
        shape = (self.n_features_in_,)
        check_array("components_", self.components_, np.float64, (None, *shape), **bounds)
        n_topics = len(self.components_)
        check_scalar(n_topics, "len(components_)", int, min_val=1, max_val=MAX_TOPICS)
        check_type("doc_topic_prior_", self.doc_topic_prior_, (float, np.ndarray))
        prior_shape = (n_topics,) if isinstance(self.doc_topic_prior_, np.ndarray) else ()
        _check_prior("doc_topic_prior_", self.doc_topic_prior_, prior_shape)
        if hasattr(self, "feature_names_in_"):
            check_array("feature_names_in_", self.feature_names_in_, np.object_, shape)

    def _run_sweeps(
        self, documents: Documents, word_prior: float, topic_prior: Prior
    ) -> tuple[np.ndarray, Prior]:
        """Return the mean counts of the last sweeps by word and topic, and the topic prior."""
        n_topics, n_tokens = int(self.n_components), len(documents.words)
        shape, seed = (1, self.n_features_in_, n_topics), hashing.draw_seed(self.random_state)
        partitions = self._partition(documents, n_topics)
        # Each group of partitions fills a whole count table, so the number of groups is limited.
        table_size = shape[1] * min(n_topics, sampler.MIN_SPARSE_TOPICS)
        n_groups = min(partitions.concurrency, n_tokens // table_size + 1)
        groups = partitions.merge_adjacent(Documents.concatenate, n_groups)

        def count_all(topics: Partitions[np.ndarray]) -> Any:
            if len(partitions) > n_groups:
                topics = topics.with_n_jobs(1).merge_adjacent(np.concatenate, n_groups)
            return groups.map(sampler.count_topics_for_sweep, topics, None, shape).sum()

        topics = partitions.map(sampler.initialize_topics, n_topics, seed)
        counts = count_all(topics)
        total_counts: Any = 0
        warmup_sweeps = self.max_iter * 3 // 4
        for sweep_index in range(self.max_iter):
            warmup_prior = sampler.compute_warmup_prior(n_tokens, shape, sweep_index, warmup_sweeps)
            preferences = _decompose_prior(topic_prior, n_topics)
            model = sampler.build_sweep_model(counts, word_prior + warmup_prior, *preferences)
            topics = partitions.map(sampler.run_sweep, topics, None, model, seed, sweep_index)
            counts = count_all(topics)
            if sweep_index >= warmup_sweeps:
                total_counts += counts.astype(float)
            if self._is_prior_update_due(sweep_index):
                arguments = topics, n_topics, documents.max_length
                histogram = partitions.map(compute_count_histogram, *arguments).sum()
                prior = np.full(n_topics, topic_prior)
                topic_prior = estimate_topic_prior(prior, histogram, np.diff(documents.offsets))
            report_progress("Sampling topics", sweep_index + 1, self.max_iter)
        mean_counts = total_counts / (self.max_iter - warmup_sweeps)
        return mean_counts.toarray() if issparse(mean_counts) else mean_counts[0], topic_prior

    def _is_prior_update_due(self, sweep_index: int) -> bool:
        """Updates start after a quarter of the sweeps, and the last one follows the last sweep."""
        remaining_sweeps = self.max_iter - 1 - sweep_index
        return (
            isinstance(self.doc_topic_prior, str)
            and sweep_index >= self.max_iter // 4
            and remaining_sweeps % _PRIOR_UPDATE_INTERVAL == 0
        )

    def _compute_log_likelihood(self, documents: Documents) -> float:
        partitions = self._partition(documents, len(self.components_), _INFERENCE_STEPS)
        return float(
            np.concatenate(partitions.map(_score_by_completion, self._model).gather()).sum()
        )

    def _partition(
        self, documents: Documents, n_topics: int, passes: int = 1
    ) -> Partitions[Documents]:
        work = len(documents.words) * (n_topics + _TOKEN_WORK) * passes
        thread_count = min(get_thread_count(self.n_jobs), max(work // _MIN_WORK_PER_THREAD, 1))
        return Partitions(
            documents.split(thread_count * (work // (thread_count * _MAX_WORK_PER_CALL) + 1)),
            thread_count,
        )

    def _build_fitted_model(self) -> TopicModel:
        counts = np.empty((1, *self.components_.T.shape), np.float32)
        np.subtract(self.components_.T, self.topic_word_prior_, out=counts[0])
        preferences = _decompose_prior(self.doc_topic_prior_, len(self.components_))
        return TopicModel.from_counts(counts, self.topic_word_prior_, *preferences)

    _model = cached_property(_build_fitted_model)

    def _resolve_prior(self, name: str) -> Prior:
        """Return the value of a prior parameter, or its initial value if it is `"auto"`."""
        value, is_topic_prior = getattr(self, name), name == "doc_topic_prior"
        if value is None or (is_topic_prior and isinstance(value, str) and value == "auto"):
            return 1 / self.n_components
        if np.asarray(value).dtype.kind not in "iuf":
            expected = 'a number, an array or "auto"' if is_topic_prior else "a number"
            raise ValueError(f"`{name}` must be {expected}; got {value!r}")
        prior = np.array(value, float)
        _check_prior(name, prior, (self.n_components,) if is_topic_prior and prior.ndim else ())
        return prior if prior.ndim else float(prior)

    def _validate_counts(self, X: Any, reset: bool) -> Any:
        if not reset:
            check_is_fitted(self, "components_")
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_non_negative(X, type(self).__name__)
        return X

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_prior(name: str, prior: Prior, shape: tuple[int, ...]) -> None:
    check_array(name, np.asarray(prior), np.float64, shape, low=MIN_PRIOR, high=_MAX_PRIOR)


def _decompose_prior(prior: Prior, n_topics: int) -> tuple[np.ndarray, float]:
    """Return a Dirichlet prior's mean, of shape (1, n_topics), and its concentration."""
    if isinstance(prior, np.ndarray):
        return prior[None] / prior.sum(), float(prior.sum())
    return np.full((1, n_topics), 1 / n_topics), prior * n_topics


def _to_documents(X: Any) -> Documents:
    """Expand a count matrix into tokens."""
    X = csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    repeats = np.floor(X.data)
    if len(fractional := np.flatnonzero(repeats != X.data)):
        values = X.data[fractional].astype(np.float32)
        draws = hashing.hash_to_uniform(
            hashing.combine_hashes(X.indices[fractional], values.view(np.uint32)), 0
        )
        repeats[fractional] += draws < values - repeats[fractional]
    if (total := repeats.sum(dtype=float)) > MAX_TOKENS:
        raise InputError(f"`X` has {total:.3g} tokens, but the limit is {MAX_TOKENS:,}")
    repeats = repeats.astype(np.int64)
    offsets = np.concatenate([[0], repeats.cumsum()])[X.indptr]
    words = np.repeat(X.indices.astype(np.int32, copy=False), repeats)
    return Documents(offsets, words, np.arange(X.shape[0], dtype=np.uint64))


def _score_by_completion(documents: Documents, model: TopicModel) -> np.ndarray:
    """Return each document's log-likelihood, with each random half predicted from the other."""
    halves = sampler.initialize_topics(documents, 2, seed=0)
    first, second = (
        Documents.from_words(
            documents.offsets, np.where(halves == half, documents.words, -1), documents.keys
        )
        for half in (0, 1)
    )

    def score_half(observed: Documents, held_out: Documents) -> np.ndarray:
        shares = sampler.infer_shares(observed, None, model, _INFERENCE_STEPS)
        return sampler.compute_log_likelihoods(held_out, None, shares, model)

    return score_half(first, second) + score_half(second, first)
