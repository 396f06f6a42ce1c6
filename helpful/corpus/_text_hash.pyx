"""A hash of each text's words, which ignores white space, case, punctuation and markup."""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

import numpy as np

ctypedef fused WordId:
    uint16_t
    uint32_t


def hash_word_sequences(
    const WordId[::1] ids, const int64_t[::1] starts, const int64_t[::1] stops,
    const uint64_t[::1] word_hashes,
):
    """Return a polynomial hash of each `word_hashes[ids[starts[i]:stops[i]]]`; 0 if it is empty."""
    cdef uint64_t[::1] hashes = np.empty(starts.shape[0], np.uint64)
    cdef uint64_t state
    cdef int64_t row, index
    with nogil:
        for row in range(starts.shape[0]):
            state = 0
            for index in range(starts[row], stops[row]):
                state = state * 0x9E3779B97F4A7C15ULL + word_hashes[ids[index]]
            hashes[row] = state
    return hashes.base
