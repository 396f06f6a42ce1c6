"""Remove repeated passages and filler from tokenised reviews."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

import numpy as np

ctypedef fused WordId:
    uint16_t
    uint32_t

cdef enum:
    # A window of words is filler if at least this many of them are unknown.
    UNKNOWN_WINDOW = 8
    MIN_UNKNOWN_WORDS = 4
    MIN_KEPT_WORDS = 4  # A text's first words are never filler, so it does not become empty.
    MIN_REPEAT_WORDS = 4
    MAX_USES_PER_WORD = 3  # On average over a text's distinct words.


cdef inline void mark_filler(
    const WordId* ids, int64_t start, int64_t stop, const uint8_t* is_unknown, uint8_t* is_content
) noexcept nogil:
    """Clear `is_content` in each window of mostly unknown words, from the first of them."""
    cdef int64_t index, first, count = 0
    for index in range(start, stop):
        count += is_unknown[ids[index]]
        if index - UNKNOWN_WINDOW >= start:
            count -= is_unknown[ids[index - UNKNOWN_WINDOW]]
        if (
            count >= MIN_UNKNOWN_WORDS and is_unknown[ids[index]]
            and index >= start + MIN_KEPT_WORDS
        ):
            first = max(index + 1 - UNKNOWN_WINDOW, start + MIN_KEPT_WORDS)
            while not is_unknown[ids[first]]:
                first += 1
            memset(is_content + first, 0, index + 1 - first)


cdef void mark_repetition(
    const WordId* ids, int64_t start, int64_t stop, int64_t* first_positions, uint8_t* is_content
) noexcept nogil:
    """Clear `is_content` for the repetition in `ids[start:stop]`."""
    cdef int64_t index, first, length, back, distinct_count = 0, content_count = 0
    cdef int64_t repeat_stop = start
    cdef bint is_new
    for index in range(start, stop):
        first = first_positions[ids[index]]
        is_new = first < start
        first = index if is_new else first
        first_positions[ids[index]] = first
        distinct_count += is_new
        # Compare with the passage around the word's first occurrence.
        if index + 1 < stop and (
            (ids[first + 1] == ids[index + 1]) & (not is_new) & (index >= repeat_stop)
        ):
            length, back = 2, 0
            while index + length < stop and ids[first + length] == ids[index + length]:
                length += 1
            while (
                first - back > start and index - back > repeat_stop
                and ids[first - back - 1] == ids[index - back - 1]
            ):
                back += 1
            if back + length >= MIN_REPEAT_WORDS:
                memset(is_content + index - back, 0, back + length)
                repeat_stop = index + length
    if stop - start > MAX_USES_PER_WORD * distinct_count:
        for index in range(start, stop):
            content_count += is_content[index]
            is_content[index] &= content_count <= MAX_USES_PER_WORD * distinct_count


def remove_padding(
    const WordId[::1] ids, const int64_t[::1] offsets, const uint8_t[::1] is_unknown
):
    """Return `ids` and `offsets` without padding. Text `i` is `ids[offsets[i]:offsets[i + 1]]`."""
    cdef uint8_t[::1] is_content = np.ones(ids.shape[0] + 1, np.uint8)
    cdef int64_t[::1] first_positions = np.full(is_unknown.shape[0] + 1, -1, np.int64)
    cdef WordId[::1] content = np.empty(ids.shape[0] + 1, np.asarray(ids).dtype)
    cdef int64_t[::1] content_offsets = np.zeros(offsets.shape[0], np.int64)
    cdef int64_t text, start, stop, index, size = 0
    with nogil:
        for text in range(1, offsets.shape[0]):
            start, stop = offsets[text - 1], offsets[text]
            mark_filler(&ids[0], start, stop, &is_unknown[0], &is_content[0])
            mark_repetition(&ids[0], start, stop, &first_positions[0], &is_content[0])
            for index in range(start, stop):
                content[size] = ids[index]
                size += is_content[index]
            content_offsets[text] = size
    return content.base[:size], content_offsets.base
