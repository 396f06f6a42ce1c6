"""The HMM-LDA's own loops over tokens. `documents` is a `topics.sampler.Documents`.

The callers guarantee the index ranges.
"""

import numpy as np

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t


def score_assignments(
    documents,
    const uint16_t[::1] facets,
    const uint8_t[::1] levels,
    const int32_t[:, :, ::1] counts,
    const double[:, ::1] totals,
    const double[:, ::1] theta,
    double word_prior,
):
    """Return the product in equation 5.8, log P(words, facets | level), by review and level.

    `counts`, by level, word and facet, must include the tokens of `documents`, and `totals` is its
    sum over the words. Each review's own tokens are subtracted from both.
    """
    cdef const int64_t[::1] offsets = documents.offsets
    cdef const int32_t[::1] words = documents.words
    cdef int n_levels = counts.shape[0], level, facet
    cdef double prior_total = word_prior * counts.shape[1], product, log_sum
    cdef int64_t review, start, stop, token, run_start, run_stop
    # The review's token counts by facet: of all its words, and of the current word.
    cdef int32_t[::1] own_totals = np.zeros(counts.shape[2], np.int32)
    cdef int32_t[::1] own_counts = np.zeros(counts.shape[2], np.int32)
    cdef bint is_own
    result = np.empty((levels.shape[0], n_levels))
    cdef double[:, ::1] scores = result
    with nogil:
        for level in range(n_levels):  # The outer loop, so that one level's counts stay in cache.
            for review in range(levels.shape[0]):
                start, stop = offsets[review], offsets[review + 1]
                is_own, product, log_sum, run_stop = level == levels[review], 1, 0, start
                if is_own:
                    own_totals[:] = 0
                    for token in range(start, stop):
                        own_totals[facets[token]] += 1
                while run_stop < stop:
                    run_start = run_stop
                    while run_stop < stop and words[run_stop] == words[run_start]:
                        own_counts[facets[run_stop]] += is_own
                        run_stop += 1
                    for token in range(run_start, run_stop):
                        facet = facets[token]
                        product *= (
                            theta[level, facet]
                            * (counts[level, words[token], facet] - own_counts[facet] + word_prior)
                            / (totals[level, facet] - is_own * own_totals[facet] + prior_total)
                        )
                        if product < 1e-200:  # Multiplying first saves most calls of `log`.
                            log_sum, product = log_sum + log(product), 1
                    for token in range(run_start, run_stop):
                        own_counts[facets[token]] = 0
                scores[review, level] = log_sum + log(product)
    return result
