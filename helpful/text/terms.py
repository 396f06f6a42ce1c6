"""N-gram selection by document frequency, and the document-term matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np
import pyarrow as pa
lazy from scipy.sparse import csr_matrix
lazy from sklearn.utils import check_scalar
lazy from Stemmer import Stemmer

from helpful.persistence.validation import check_array, check_sorted, check_type
from helpful.runtime.hashing import find_indices, hash_to_uniform
from helpful.runtime.partitions import Partitions
from helpful.text._count import remap_ids
from helpful.text._ngrams import (
    WORD_BITS,
    KeyIndex,
    build_csr,
    count_sorted_keys,
    find_candidates,
    merge_counts,
)
from helpful.text.selection import StopWords, hash_stop_words, resolve_document_count
from helpful.text.tokens import Tokens, hash_strings
from helpful.text.vocabulary import Vocabulary

SAMPLE_WORDS = 100_000_000
_WORD_BITS = int(WORD_BITS)
_UNKNOWN_WORD = (1 << _WORD_BITS) - 1  # The index of an out-of-vocabulary word.

_NgramCounts = tuple[np.ndarray, np.ndarray]  # Keys and their document counts.


@dataclass(frozen=True, eq=False)
class Terms:
    """N-grams of one to three words, in order of decreasing document frequency."""

    vocabulary: Vocabulary  # The words, or stems, that terms are made of.
    keys: np.ndarray  # Each term's words; see `_ngrams.pyx`.
    document_counts: np.ndarray
    n_documents: int  # The number of documents that were counted.
    ngram_range: tuple[int, int]
    stop_word_hashes: np.ndarray  # uint64, sorted.
    stem: bool

    @classmethod
    def fit(
        cls,
        partitions: Partitions[Tokens],
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        stop_words: StopWords = None,
        stem: bool = False,
        sample_words: int = SAMPLE_WORDS,
    ) -> Terms:
        """Keep the `max_features` most frequent terms within the bounds. The result may be empty.

        Counts are exact up to `sample_words` tokens. Beyond that, counts and bounds refer to a
        sample of about that many tokens, whose reviews are selected by the hash of their text.
        """
        low, high = _check_ngram_range(ngram_range)
        if max_features is not None:
            check_scalar(max_features, "max_features", Integral, min_val=1)
        stop_word_hashes = hash_stop_words(stop_words)
        fraction = sample_words / max(1, partitions.map(_count_tokens).sum())
        partitions = partitions.map(_preprocess, fraction, stop_word_hashes, stem)
        n_documents = partitions.map(len).sum()
        min_count, max_count = (
            resolve_document_count("min_df", min_df, n_documents),
            resolve_document_count("max_df", max_df, n_documents),
        )
        vocabulary = Vocabulary.fit(partitions, min_df)
        word_indices = partitions.map(_map_to_vocabulary, vocabulary)

        # Apriori pruning: an n-gram's document count is at most that of its prefix and its suffix.
        # `min_count` rises as soon as `max_features` terms exceed it.
        level_keys = np.arange(1, len(vocabulary) + 1, dtype=np.uint64)
        level_counts = vocabulary.document_counts
        keys, counts = level_keys[:0], level_counts[:0]
        for order in range(1, high + 1):
            if order > 1:
                partial_counts = partitions.map(
                    _count_ngrams,
                    word_indices,
                    order,
                    KeyIndex(level_keys[level_counts >= min_count]),
                )
                level_keys, level_counts = _merge_counts(
                    partial_counts.merge_adjacent(_merge_counts, partitions.concurrency).gather()
                )
            if order >= low:
                in_bounds = (level_counts >= min_count) & (level_counts <= max_count)
                keys, counts = (
                    np.append(keys, level_keys[in_bounds]),
                    np.append(counts, level_counts[in_bounds]),
                )
                if max_features and len(counts) > max_features:
                    min_count = np.partition(counts, -max_features)[-max_features]
        selected = np.flatnonzero(counts >= min_count)  # Ties are broken by key order.
        selected = selected[np.argsort(-counts[selected], kind="stable")[:max_features]]
        keys = keys[selected]
        used = vocabulary.head(int(_unpack_keys(keys).max(initial=0)))
        return cls(
            used,
            keys,
            counts[selected].astype(np.int32),
            n_documents,
            (low, high),
            stop_word_hashes,
            stem,
        )

    def __len__(self) -> int:
        return len(self.keys)

    def validate_state(self) -> None:
        check_type("vocabulary", self.vocabulary, Vocabulary)
        check_array("keys", self.keys, np.uint64, (None,), low=1, high=(1 << 3 * _WORD_BITS) - 1)
        check_sorted("sorted keys", np.sort(self.keys))
        word_indices = self.get_word_indices()
        check_array("keys' words", word_indices, np.int64, (None, 3), high=len(self.vocabulary))
        check_type("n_documents", self.n_documents, int)
        check_scalar(self.n_documents, "n_documents", int, min_val=0, max_val=2**63 - 1)
        check_array("document_counts", self.document_counts, np.integer, (len(self),), low=0)
        check_type("ngram_range", self.ngram_range, tuple)
        for order in self.ngram_range:
            check_type("ngram_range's values", order, int)
        _check_ngram_range(self.ngram_range)
        check_array("stop_word_hashes", self.stop_word_hashes, np.uint64, (None,))
        check_sorted("stop_word_hashes", self.stop_word_hashes)
        check_type("stem", self.stem, (bool, np.bool_, int))

    def take(self, columns: np.ndarray) -> Terms:
        """Return the terms at `columns`."""
        return replace(self, keys=self.keys[columns], document_counts=self.document_counts[columns])

    def get_word_indices(self) -> np.ndarray:
        """Return each term's three 1-based indices in `vocabulary`; 0 pads a shorter term."""
        return _unpack_keys(self.keys)

    def get_names(self, columns: np.ndarray | slice = slice(None)) -> list[str]:
        """Return the terms' words, joined by spaces."""
        words = np.append(np.array([""], object), self.vocabulary.words)
        return [" ".join(row).lstrip() for row in words[_unpack_keys(self.keys[columns])].tolist()]

    @cached_property
    def idf(self) -> np.ndarray:
        """Each term's inverse document frequency, smoothed as in scikit-learn."""
        return (1 + np.log((1 + self.n_documents) / (1.0 + self.document_counts))).astype(
            np.float32
        )

    @cached_property
    def _ones(self) -> np.ndarray:
        return np.ones(len(self), np.float32)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    def build_matrix(
        self,
        tokens: Tokens,
        use_idf: bool = True,
        sublinear_tf: bool = True,
        normalise: bool = True,
    ) -> csr_matrix:
        """Return a float32 row for each review; with all three options off, plain counts.

        A row's columns are distinct but not sorted, which products do not need.
        """
        tokens = _preprocess(tokens, 1, self.stop_word_hashes, self.stem)
        arrays = build_csr(
            tokens.ids,
            tokens.offsets,
            _map_to_vocabulary(tokens, self.vocabulary),
            *self.ngram_range,
            self._index,
            self.idf if use_idf else self._ones,
            sublinear_tf,
            normalise,
        )
        return csr_matrix(arrays, shape=(len(tokens), len(self)))


def _check_ngram_range(ngram_range: tuple[int, int]) -> tuple[int, int]:
    if np.shape(ngram_range) == (2,):
        low, high = ngram_range
        if low in (1, 2, 3) and high in (1, 2, 3) and low <= high:
            return int(low), int(high)
    raise ValueError(
        f"`ngram_range` must be (low, high) with 1 <= low <= high <= 3; got {ngram_range!r}"
    )


def _unpack_keys(keys: np.ndarray) -> np.ndarray:
    """Return three word indices for each key, left-padded with 0."""
    return keys.astype(np.int64)[:, None] >> _WORD_BITS * np.arange(2, -1, -1) & _UNKNOWN_WORD


def _count_tokens(tokens: Tokens) -> int:
    return len(tokens.ids)


def _preprocess(
    tokens: Tokens, fraction: float, stop_word_hashes: np.ndarray, stem: bool
) -> Tokens:
    """Sample `fraction` of the reviews, remove stop words and stem. Only the ids are updated."""
    if fraction < 1:
        tokens = tokens.take(np.flatnonzero(hash_to_uniform(tokens.digest, 0) < fraction))
    if not (stem or len(stop_word_hashes)):
        return tokens
    is_stop_word = find_indices(stop_word_hashes, tokens.word_hashes) >= 0
    id_map = np.arange(len(is_stop_word), dtype=np.int32)
    if stem:
        words = [word.removesuffix("'s") or word for word in tokens.words.to_pylist()]
        stems = [
            stemmed or word
            for stemmed, word in zip(Stemmer("porter", 0).stemWords(words), words, strict=True)
        ]
        encoded = pa.array(stems, pa.large_string()).dictionary_encode()
        tokens = replace(
            tokens, words=encoded.dictionary, word_hashes=hash_strings(encoded.dictionary)
        )
        id_map = encoded.indices.to_numpy()
    ids, offsets = remap_ids(tokens.ids, tokens.offsets, np.where(is_stop_word, -1, id_map))
    return replace(tokens, ids=ids.view(np.uint32), offsets=offsets)


def _map_to_vocabulary(tokens: Tokens, vocabulary: Vocabulary) -> np.ndarray:
    indices = vocabulary.lookup(tokens.word_hashes)
    return np.where(indices < 0, _UNKNOWN_WORD, indices + 1)


def _count_ngrams(
    tokens: Tokens, word_indices: np.ndarray, order: int, shorter_ngrams: KeyIndex
) -> _NgramCounts:
    keys = find_candidates(tokens.ids, tokens.offsets, word_indices, order, shorter_ngrams)
    keys.sort()
    return count_sorted_keys(keys)


def _merge_counts(partial_counts: Sequence[_NgramCounts]) -> _NgramCounts:
    if len(partial_counts) == 1:
        return partial_counts[0]
    half = len(partial_counts) // 2
    return merge_counts(
        *_merge_counts(partial_counts[:half]), *_merge_counts(partial_counts[half:])
    )
