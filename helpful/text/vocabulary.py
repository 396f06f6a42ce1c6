"""One vocabulary for all the partitions of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from sklearn.utils import check_scalar

from helpful.persistence.validation import check_array, check_equal, check_sorted, check_type
from helpful.runtime.hashing import find_indices
from helpful.runtime.partitions import Partitions
from helpful.text._count import count_frequencies, remap_ids
from helpful.text.selection import StopWords, hash_stop_words, resolve_document_count
from helpful.text.tokens import Tokens

MAX_WORDS = 1_000_000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """At most MAX_WORDS words, in order of decreasing document frequency."""

    spellings: str  # Newline-separated words.
    hashes: np.ndarray
    document_counts: np.ndarray  # The number of reviews that contain each word.
    counts: np.ndarray  # The number of occurrences of each word.

    @classmethod
    def fit(
        cls,
        partitions: Partitions[Tokens],
        min_df: float = 1,
        max_df: float = 1.0,
        max_size: int | None = None,
        stop_words: StopWords = None,
    ) -> Vocabulary:
        """Keep the `max_size` most frequent words within the bounds. The result may be empty."""
        if max_size is not None:
            check_scalar(max_size, "max_size", Integral, min_val=1, max_val=MAX_WORDS)
        merged = _merge_counts(
            partitions.map(_count_words)
            .merge_adjacent(_merge_counts, partitions.concurrency)
            .gather()
        )
        document_counts, token_counts = merged.frequencies.T
        selected = np.flatnonzero(
            (
                document_counts
                >= max(1, resolve_document_count("min_df", min_df, merged.n_documents))
            )
            & (document_counts <= resolve_document_count("max_df", max_df, merged.n_documents))
            & ~np.isin(merged.hashes, hash_stop_words(stop_words))
        )
        selected = selected[np.lexsort((merged.hashes[selected], -document_counts[selected]))][
            : max_size or MAX_WORDS
        ]
        spellings = "\n".join(merged.words.take(selected).to_pylist())
        return cls(
            spellings, merged.hashes[selected], document_counts[selected], token_counts[selected]
        )

    def __len__(self) -> int:
        return len(self.hashes)

    def validate_state(self) -> None:
        check_type("spellings", self.spellings, str)
        check_array("hashes", self.hashes, np.uint64, (None,))
        check_scalar(len(self), "len(hashes)", int, max_val=MAX_WORDS)
        check_sorted("sorted hashes", np.sort(self.hashes))
        check_equal("the line count of spellings", len(self.spellings.splitlines()), len(self))
        for name in ("document_counts", "counts"):
            check_array(name, getattr(self, name), np.integer, (len(self),), low=0)

    def head(self, size: int) -> Vocabulary:
        """Return the first `size` words."""
        arrays = (array[:size].copy() for array in (self.hashes, self.document_counts, self.counts))
        return Vocabulary("\n".join(self.words[:size]), *arrays)

    @cached_property
    def words(self) -> np.ndarray:
        """The words, as an array of `str`."""
        return np.array(self.spellings.splitlines(), object)

    @cached_property
    def _sorted_index(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.hashes)
        return self.hashes[order], np.append(order, -1).astype(np.int32)

    def lookup(self, hashes: np.ndarray) -> np.ndarray:
        """Return the index of each word, given its hash, or -1."""
        sorted_hashes, indices = self._sorted_index
        return indices[find_indices(sorted_hashes, hashes)]

    def encode(self, tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
        """Return the reviews as int32 word indices and int64 offsets, without unknown words."""
        return remap_ids(tokens.ids, tokens.offsets, self.lookup(tokens.word_hashes))


class _WordCounts(NamedTuple):
    n_documents: int
    words: pa.LargeStringArray
    hashes: np.ndarray
    frequencies: np.ndarray


def _count_words(tokens: Tokens) -> _WordCounts:
    frequencies = count_frequencies(tokens.ids, tokens.offsets, len(tokens.words))
    return _WordCounts(len(tokens), tokens.words, tokens.word_hashes, frequencies)


def _merge_counts(word_counts: Sequence[_WordCounts]) -> _WordCounts:
    n_documents, words, hashes, frequencies = zip(*word_counts, strict=True)
    codes, distinct = pd.factorize(np.concatenate(hashes))
    representatives = np.empty(len(distinct), np.int64)
    representatives[codes] = np.arange(len(codes))
    sums = [np.bincount(codes, column) for column in np.concatenate(frequencies).T]
    total = np.column_stack(sums).astype(np.int64)
    return _WordCounts(
        sum(n_documents), pa.concat_arrays(words).take(representatives), distinct, total
    )
