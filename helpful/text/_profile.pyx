"""Per-review counts of grammatical roles, syllables and sentiment, from a per-word table."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

import numpy as np

ctypedef fused Id:
    uint16_t
    uint32_t

cdef enum:
    MAX_ROLES = 32

cdef struct Word:
    float polarity, subjectivity
    uint8_t role, syllables, rated, negates
    int32_t last_review

WORD_DTYPE = np.dtype([
    ("polarity", "f4"), ("subjectivity", "f4"),
    ("role", "u1"), ("syllables", "u1"), ("rated", "u1"), ("negates", "u1"),
    ("last_review", "i4"),
])
SUMS = tuple(
    "distinct syllables polysyllables rated positive negative polarity subjectivity".split()
)


cdef uint8_t VOWELS[256]
for letter in "aeiouy":
    VOWELS[ord(letter)] = 1


def count_syllables(const uint8_t[::1] data, const int64_t[::1] byte_offsets):
    """Count each word's vowel groups, minus a silent ending as in `make`, `makes` or `liked`."""
    cdef uint8_t[::1] counts = np.empty(byte_offsets.shape[0] - 1, np.uint8)
    cdef int64_t word, index, last
    cdef int group_count, previous_is_vowel
    with nogil:
        for word in range(counts.shape[0]):
            group_count = previous_is_vowel = 0
            for index in range(byte_offsets[word], byte_offsets[word + 1]):
                group_count += VOWELS[data[index]] > previous_is_vowel
                previous_is_vowel = VOWELS[data[index]]
            if group_count > 1:
                last = byte_offsets[word + 1] - 1
                index = last - (data[last] in b"sd")  # The position of a silent e.
                if (
                    index - byte_offsets[word] >= 2
                    and data[index] == c"e"
                    and not VOWELS[data[index - 1]]
                ):
                    group_count -= not (
                        (data[index - 1] == c"l" and data[index - 2] not in b"aeiouyl")
                        or (data[last] == c"d" and data[index - 1] in b"td")
                        or (data[last] == c"s" and data[index - 1] in b"cgsxzh")
                    )
            counts[word] = max(group_count, 1)
    return counts.base


def compute_profiles(
    const Id[::1] ids,
    const int64_t[::1] offsets,
    const int32_t[::1] title_lengths,
    Word[::1] words,
    const uint8_t[:, ::1] context_rules,
):
    """Return SUMS and then the count of each role, for each review's text. Overwrites `words`.

    `context_rules[previous role, default role]` is a word's role.
    """
    cdef int role_count = context_rules.shape[0], role
    cdef float[:, ::1] out = np.empty((len(SUMS) + role_count, title_lengths.shape[0]), np.float32)
    cdef int32_t role_counts[MAX_ROLES]
    cdef int32_t distinct, syllables, polysyllables, rated, positive, negative
    cdef int64_t row, index
    cdef uint32_t negations  # A bit for each word before this one.
    cdef float polarity, subjectivity, value
    cdef float[2] negation_factors = [1, -0.5]  # Negation reverses and halves the polarity.
    cdef Word* word
    assert role_count <= MAX_ROLES
    memset(role_counts, 0, sizeof(role_counts))
    with nogil:
        for row in range(title_lengths.shape[0]):
            distinct = syllables = polysyllables = rated = positive = negative = 0
            negations = role = 0
            polarity = subjectivity = 0
            for index in range(offsets[row] + title_lengths[row], offsets[row + 1]):
                word = &words[ids[index]]
                role = context_rules[role, word.role]
                role_counts[role] += 1
                distinct += word.last_review != row + 1
                word.last_review = row + 1
                syllables += word.syllables
                polysyllables += word.syllables > 2
                value = word.polarity * negation_factors[negations & 3 != 0]
                negations = negations << 1 | word.negates
                rated += word.rated
                positive += value > 0
                negative += value < 0
                polarity += value
                subjectivity += word.subjectivity
            out[0, row], out[1, row], out[2, row] = distinct, syllables, polysyllables
            out[3, row], out[4, row], out[5, row] = rated, positive, negative
            out[6, row], out[7, row] = polarity, subjectivity
            for role in range(role_count):
                out[8 + role, row], role_counts[role] = role_counts[role], 0
    return out.base
