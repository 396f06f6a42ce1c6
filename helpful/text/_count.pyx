"""Word frequencies and id remapping over tokenised reviews."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

import numpy as np

ctypedef fused Id:
    uint16_t
    uint32_t


def count_frequencies(const Id[::1] ids, const int64_t[::1] offsets, int64_t n_words):
    """Return each word's document count and token count, in shape (n_words, 2)."""
    # The third column is the last row in which the word occurred.
    cdef int64_t[:, ::1] totals = np.zeros((n_words, 3), np.int64)
    cdef int64_t row, index
    cdef int64_t* word
    with nogil:
        for row in range(1, offsets.shape[0]):
            for index in range(offsets[row - 1], offsets[row]):
                word = &totals[ids[index], 0]
                word[0] += word[2] != row
                word[1] += 1
                word[2] = row
    return totals.base[:, :2]


def remap_ids(const Id[::1] ids, const int64_t[::1] offsets, const int32_t[::1] id_map):
    """Return `id_map[ids]` without its negative entries, and the matching offsets."""
    cdef int32_t[::1] new_ids = np.empty(ids.shape[0] + 1, np.int32)
    cdef int64_t[::1] new_offsets = np.zeros(offsets.shape[0], np.int64)
    cdef int64_t row, index, size = 0
    with nogil:
        for row in range(1, offsets.shape[0]):
            for index in range(offsets[row - 1], offsets[row]):
                new_ids[size] = id_map[ids[index]]
                size += new_ids[size] >= 0
            new_offsets[row] = size
    return new_ids.base[:size].copy(), new_offsets.base
