"""Sequential steps of ranking: MinHash signatures of texts, and the rating quota."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

ctypedef fused WordId:
    uint16_t
    uint32_t

cdef enum:
    BIN_BITS = 5
    BIN_COUNT = 32
    CRITICAL = 0
    NEUTRAL = 1
    POSITIVE = 2


def compute_signatures(
    const WordId[::1] ids, const int64_t[::1] starts, const int64_t[::1] stops,
    const uint64_t[::1] word_hashes,
):
    """Return 32 bytes for each text `ids[starts[i]:stops[i]]`.

    Two texts agree in a byte with a probability near the Jaccard similarity of their word pairs.
    This is one-permutation MinHash; an empty bin borrows from a pseudo-random other bin.
    """
    cdef uint8_t[:, ::1] signatures = np.zeros((starts.shape[0], BIN_COUNT), np.uint8)
    cdef uint64_t[BIN_COUNT] minima
    cdef uint64_t value, previous, empty = ~<uint64_t>0
    cdef int64_t row, index, bin, source, step
    with nogil:
        for row in range(starts.shape[0]):
            if starts[row] == stops[row]:
                continue
            for bin in range(BIN_COUNT):
                minima[bin] = empty
            previous = 0
            for index in range(starts[row], stops[row]):
                value = (previous * 3 + word_hashes[ids[index]]) * 0x9E3779B97F4A7C15ULL
                previous, bin = word_hashes[ids[index]], value >> (64 - BIN_BITS)
                minima[bin] = min(minima[bin], value >> 1)
            for bin in range(BIN_COUNT):
                source, step = bin, 2 * (bin * 7 % 16) + 1  # An odd step visits every bin.
                while minima[source] == empty:
                    source = (source + step) & (BIN_COUNT - 1)
                signatures[row, bin] = <uint8_t>(minima[source] >> 20)
    return signatures.base


cdef inline int64_t get_quota(int64_t size, int64_t count, int64_t total, bint rounds) noexcept nogil:
    """Return `floor(size * count / total)`, after adding a half if `rounds`."""
    return (2 * size * count + rounds * total) // (2 * total)


def apply_quota(const uint8_t[::1] classes, const int64_t[::1] boundaries):
    """Return each review's position from 0 under the quota.

    Each item's reviews are `boundaries[i]:boundaries[i + 1]`, best first. Each position takes the
    best remaining review that leaves the quota of every later prefix feasible.
    """
    cdef int64_t[::1] positions = np.empty(classes.shape[0], np.int64)
    cdef int64_t[::1] max_neutral = np.empty(classes.shape[0], np.int64)
    cdef int64_t[3] totals, used, heads
    cdef int64_t item, start, total, size, index, slack
    cdef int rating_class
    with nogil:
        for item in range(boundaries.shape[0] - 1):
            start, total = boundaries[item], boundaries[item + 1] - boundaries[item]
            for rating_class in range(3):
                totals[rating_class], used[rating_class], heads[rating_class] = 0, 0, start
            for index in range(start, start + total):
                totals[classes[index]] += 1
            slack = total
            for size in range(total, 0, -1):
                slack = min(
                    slack,
                    size - get_quota(size, totals[CRITICAL], total, True)
                    - get_quota(size, totals[POSITIVE], total, False),
                )
                max_neutral[start + size - 1] = slack
            for size in range(1, total + 1):
                for rating_class in range(3):
                    while heads[rating_class] < start + total and classes[heads[rating_class]] != rating_class:
                        heads[rating_class] += 1
                if used[CRITICAL] < get_quota(size, totals[CRITICAL], total, True):
                    index = heads[CRITICAL]
                elif used[POSITIVE] < get_quota(size, totals[POSITIVE], total, False):
                    index = heads[POSITIVE]
                else:
                    index = min(heads[CRITICAL], heads[POSITIVE])
                    if used[NEUTRAL] < max_neutral[start + size - 1]:
                        index = min(index, heads[NEUTRAL])
                positions[index] = size - 1
                used[classes[index]] += 1
                heads[classes[index]] += 1
    return positions.base
