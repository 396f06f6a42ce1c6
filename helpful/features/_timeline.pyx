"""Searches and sums along the timelines of items and users."""

from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport abs
from libc.string cimport memset

import numpy as np

cdef extern from * nogil:
    """
    typedef float Lanes __attribute__((vector_size(16)));
    typedef int LaneMask __attribute__((vector_size(16)));
    typedef struct { Lanes values, weights; } VoteSums;

    /* One lane for each kind of rating. `difference` is between the two reviews' ratings. */
    static inline void add_vote(VoteSums *sums, float weight, float value, float difference) {
        const Lanes slope = {0, 2.2f, 0, 0}, low = {-1, -1, -1, 0.45f}, high = {99, 99, 0.05f, 2};
        Lanes similarity = 1 - slope * difference;
        LaneMask mask = (low < difference) & (high > difference) & (similarity > 0);
        Lanes weights = (Lanes)((LaneMask)similarity & mask) * weight;
        sums->values += weights * value;
        sums->weights += weights;
    }
    """
    ctypedef struct VoteSums:
        pass

    void add_vote(VoteSums* sums, float weight, float value, float difference)

cdef enum:
    WINDOW_COUNT = 4  # Of distance along the timeline.
    KIND_COUNT = 4  # Any rating, a similar one, the same one, an opposite one.
    MAX_VOTES = 250  # Included votes read on each side, which bounds the cost of a review.

cdef int32_t[WINDOW_COUNT] WINDOW_SIZES = [10, 60, 300, 2**31 - 1]

cdef packed struct Vote:
    int32_t rank  # Of its review, among all of the group's.
    float rating  # From 0 to 1, or far outside if missing.
    float weight
    float value
    uint8_t fold


def search_ranges(
    const double[::1] times, const int64_t[::1] starts, const int64_t[::1] stops,
    const double[::1] queries,
):
    """Return, for each range of the sorted `times`, the first position not before `queries`."""
    cdef int64_t[::1] positions = np.empty(queries.shape[0], np.int64)
    cdef int64_t row, low, high, middle
    with nogil:
        for row in range(queries.shape[0]):
            low, high = starts[row], stops[row]
            while low < high:
                middle = (low + high) >> 1
                if times[middle] < queries[row]:
                    low = middle + 1
                else:
                    high = middle
            positions[row] = low
    return np.asarray(positions)


cdef inline void accumulate_votes(
    const Vote* votes, int64_t index, int64_t count, int64_t step, int32_t rank, float rating,
    uint8_t excluded_folds, float* out,
) noexcept nogil:
    """Add up to `count` votes, in steps of `step` from `index`, to the windows of `out`."""
    cdef VoteSums sums
    cdef int window, kind, is_included, included_count = 0
    cdef const Vote* vote
    count = min(count, 20 * MAX_VOTES)  # Bounds the cost if nearly all are excluded.
    for window in range(WINDOW_COUNT):
        memset(&sums, 0, sizeof(sums))
        while (
            count and included_count < MAX_VOTES
            and abs(votes[index].rank - rank) <= WINDOW_SIZES[window]
        ):
            vote = votes + index
            is_included = 1 - (excluded_folds >> vote.fold & 1)
            add_vote(&sums, vote.weight * is_included, vote.value, fabsf(vote.rating - rating))
            index, count = index + step, count - 1
            included_count += is_included
        for kind in range(2 * KIND_COUNT):
            out[window * 2 * KIND_COUNT + kind] += (<float*>&sums)[kind]


def sum_nearby_votes(
    const Vote[::1] votes, const int64_t[::1] starts, const int64_t[::1] middles,
    const int64_t[::1] stops, const int64_t[::1] ranks, const float[::1] ratings,
    const uint8_t[::1] excluded_folds,
):
    """Sum the included votes on both sides of each review's middle, within its range.

    The result's axes are the review, the window, (weighted value, weight), and the kind of rating.
    A window includes the nearer ones.
    """
    out = np.zeros((starts.shape[0], WINDOW_COUNT, 2, KIND_COUNT), np.float32)
    cdef float[:, :, :, ::1] sums = out
    cdef float* flat
    cdef int64_t row, middle, cell
    with nogil:
        for row in range(starts.shape[0]):
            middle, flat = middles[row], &sums[row, 0, 0, 0]
            accumulate_votes(&votes[0], middle - 1, middle - starts[row], -1, ranks[row],
                             ratings[row], excluded_folds[row], flat)
            accumulate_votes(&votes[0], middle, stops[row] - middle, 1, ranks[row],
                             ratings[row], excluded_folds[row], flat)
            for cell in range(2 * KIND_COUNT, WINDOW_COUNT * 2 * KIND_COUNT):
                flat[cell] += flat[cell - 2 * KIND_COUNT]
    return out
