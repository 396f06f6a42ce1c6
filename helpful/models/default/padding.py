"""Padding, which earns nothing: repetition, and passages of words that no other review uses."""

from dataclasses import dataclass, replace

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.models.default._padding import remove_padding
from helpful.persistence.validation import check_array, check_sorted
from helpful.runtime.hashing import find_indices
from helpful.text import COUNTS, Tokens, Vocabulary

_MAX_KNOWN_WORDS = 50_000
# With less coverage, as in a small table, ordinary text has long runs of unknown words.
_MIN_COVERAGE = 0.93
_IS_BODY_COUNT = np.array(COUNTS) != "title_characters"


@dataclass(frozen=True, eq=False)
class PaddingFilter:
    """Reduces a review to the tokens and counts that it would have without its padding."""

    known_words: np.ndarray  # Sorted hashes. If it is empty, every word counts as known.

    @classmethod
    def fit(cls, corpus: Corpus) -> PaddingFilter:
        vocabulary = Vocabulary.fit(corpus.tokens, 2, 1.0, _MAX_KNOWN_WORDS)
        is_covered = vocabulary.counts.sum() >= _MIN_COVERAGE * corpus.table.length.sum(dtype=int)
        return cls(np.sort(vocabulary.hashes if is_covered else vocabulary.hashes[:0]))

    def filter_tokens(self, tokens: Tokens) -> Tokens:
        is_unknown = find_indices(self.known_words, tokens.word_hashes) < 0
        is_unknown &= len(self.known_words) > 0
        # The title and the body are separate texts: a title may repeat the first sentence.
        offsets = tokens.offsets.repeat(2)[:-1]
        offsets[1::2] += tokens.title_lengths
        ids, new_offsets = remove_padding(tokens.ids, offsets, is_unknown.view(np.uint8))
        lengths, new_lengths = np.diff(offsets)[1::2], np.diff(new_offsets)
        counts, rows = tokens.counts.copy(), np.flatnonzero(new_lengths[1::2] < lengths)
        fractions = np.where(_IS_BODY_COUNT, (new_lengths[1::2][rows] / lengths[rows])[:, None], 1)
        counts[rows] = np.ceil(counts[rows] * fractions - 1e-6)
        return replace(
            tokens,
            ids=ids,
            offsets=new_offsets[::2].copy(),
            title_lengths=new_lengths[::2].astype(tokens.title_lengths.dtype),
            counts=counts,
        )

    def count_words(self, tokens: Tokens) -> np.ndarray:
        return np.diff(self.filter_tokens(tokens).offsets).astype(np.int32)

    def validate_state(self) -> None:
        check_sorted(
            "known_words", check_array("known_words", self.known_words, np.uint64, (None,))
        )
