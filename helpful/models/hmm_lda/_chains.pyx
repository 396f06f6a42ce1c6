"""Viterbi decoding of left-to-right chains: at each step the level stays or rises by one.

A chain is one author's reviews in date order, and a step is its reviews of one date. `priors` is a
`chains.ChainPriors`. All scores are log-likelihoods. The callers guarantee the index ranges.
"""

import numpy as np

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t, uint8_t, uint16_t

cdef enum:
    STAY, RISE

cdef struct Chain:
    int n_levels
    int n_initial_levels  # The first step has one of this many lowest levels.
    const double* transitions  # Shape (n_levels, 2): the log-probabilities of STAY and RISE.
    int64_t n_steps
    int64_t* steps  # The step of each review.
    double* scores  # Shape (n_steps, n_levels), as are `forward` and `backward`.
    double* forward
    double* backward
    uint8_t* path  # The level of each step.

# The value of each float16 bit pattern; C has no portable half-precision type.
cdef const float[::1] FLOAT16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype("f")


cdef class ChainBuffers:
    """Owns the arrays of a `Chain` of at most `capacity` reviews."""

    cdef Chain chain
    cdef double[:, :, ::1] scores
    cdef int64_t[::1] steps
    cdef uint8_t[::1] path

    def __init__(self, int64_t capacity, priors):
        self.chain.n_levels = priors.log_transitions.shape[1]
        self.chain.n_initial_levels = priors.n_initial_levels
        self.scores = np.empty((3, capacity, self.chain.n_levels))
        self.steps, self.path = np.empty(capacity, np.int64), np.empty(capacity, np.uint8)
        self.chain.steps, self.chain.path = &self.steps[0], &self.path[0]
        self.chain.scores = &self.scores[0, 0, 0]
        self.chain.forward = &self.scores[1, 0, 0]
        self.chain.backward = &self.scores[2, 0, 0]


cdef inline double* open_step(Chain* chain, int64_t review, const double* dates) noexcept nogil:
    """Assign `review` to its step, and return that step's scores. Call it in review order."""
    cdef int level
    if review == 0:
        chain.n_steps = 0
    if review == 0 or dates[review] != dates[review - 1]:
        for level in range(chain.n_levels):
            chain.scores[chain.n_steps * chain.n_levels + level] = 0
        chain.n_steps += 1
    chain.steps[review] = chain.n_steps - 1
    return chain.scores + (chain.n_steps - 1) * chain.n_levels


cdef inline double score_prefix(const Chain* chain, int64_t step, int level) noexcept nogil:
    """Return the best score of the steps up to `step`, or of none if -1, before `level`."""
    if step < 0:
        return 0 if level < chain.n_initial_levels else -INFINITY
    cdef const double* forward = chain.forward + step * chain.n_levels
    cdef double stay = forward[level] + chain.transitions[2 * level + STAY]
    if level == 0:
        return stay
    return max(stay, forward[level - 1] + chain.transitions[2 * (level - 1) + RISE])


cdef inline double score_suffix(const Chain* chain, int64_t step, int level) noexcept nogil:
    """Return the best score of the steps from `step`, or of none if `n_steps`, after `level`."""
    if step == chain.n_steps:
        return 0
    cdef const double* backward = chain.backward + step * chain.n_levels
    cdef double stay = backward[level] + chain.transitions[2 * level + STAY]
    if level + 1 == chain.n_levels:
        return stay
    return max(stay, backward[level + 1] + chain.transitions[2 * level + RISE])


cdef void compute_forward_scores(Chain* chain) noexcept nogil:
    cdef int64_t step, index
    cdef int level
    for step in range(chain.n_steps):
        for level in range(chain.n_levels):
            index = step * chain.n_levels + level
            chain.forward[index] = chain.scores[index] + score_prefix(chain, step - 1, level)


cdef void compute_backward_scores(Chain* chain) noexcept nogil:
    cdef int64_t step, index
    cdef int level
    for step in range(chain.n_steps - 1, -1, -1):
        for level in range(chain.n_levels):
            index = step * chain.n_levels + level
            chain.backward[index] = chain.scores[index] + score_suffix(chain, step + 1, level)


cdef void trace_path(Chain* chain, const double* scores) noexcept nogil:
    """Take the better transition at each step: greedy on `scores`, optimal on `backward`."""
    cdef int64_t step
    cdef int candidate, level = 0
    for candidate in range(1, chain.n_initial_levels):
        if scores[candidate] > scores[level]:
            level = candidate
    chain.path[0] = level
    for step in range(1, chain.n_steps):
        scores += chain.n_levels
        if level + 1 < chain.n_levels:
            level += (
                scores[level + 1] + chain.transitions[2 * level + RISE]
                > scores[level] + chain.transitions[2 * level + STAY]
            )
        chain.path[step] = level


cdef inline int64_t bisect_dates(
    const double* dates, int64_t n_reviews, double date
) noexcept nogil:
    """Return the number of the sorted `dates` that are earlier than `date`."""
    cdef int64_t low = 0, high = n_reviews, middle
    while low < high:
        middle = (low + high) // 2
        if dates[middle] < date:
            low = middle + 1
        else:
            high = middle
    return low


cdef int decode_new_review(
    const Chain* chain, const double* dates, int64_t n_reviews, double date,
    const uint16_t* wording, const double* biases,
) noexcept nogil:
    """Return the level of one more review on the best path. Needs `forward` and `backward`."""
    cdef int64_t position = bisect_dates(dates, n_reviews, date)
    cdef int64_t step = chain.steps[position] if position < n_reviews else chain.n_steps
    cdef bint joins_step = position < n_reviews and dates[position] == date
    cdef double score, best_score = -INFINITY
    cdef int level, best_level = 0
    for level in range(chain.n_levels):
        score = FLOAT16[wording[level]] + biases[level]
        if joins_step:
            score += chain.scores[step * chain.n_levels + level]
        score += score_prefix(chain, step - 1, level)
        score += score_suffix(chain, step + joins_step, level)
        if score > best_score:
            best_score, best_level = score, level
    return best_level


cdef inline double fill_missing_date(double date) noexcept nogil:
    return INFINITY if isnan(date) else date


def decode_chains(
    const double[:, ::1] scores,
    const double[::1] dates,
    const int64_t[::1] offsets,
    priors,
    const double[:, ::1] level_biases,
    bint greedy,
    double[:, ::1] max_marginals=None,
):
    """Return each review's level. Chain `c` is rows `offsets[c]:offsets[c + 1]` of `scores`.

    Without `greedy`, `max_marginals` receives the best path score through each review and level.
    """
    cdef const double[:, :, ::1] log_transitions = priors.log_transitions
    cdef const int64_t[::1] groups = priors.groups
    cdef const uint8_t[::1] bias_rows = priors.bias_rows
    cdef ChainBuffers buffers = ChainBuffers(np.diff(offsets).max(initial=1), priors)
    cdef Chain* chain = &buffers.chain
    cdef int64_t index, start, review, step
    cdef int level
    cdef double* step_scores
    cdef const double* biases
    result = np.empty(scores.shape[0], np.uint8)
    cdef uint8_t[::1] levels = result
    with nogil:
        for index in range(offsets.shape[0] - 1):
            start = offsets[index]
            chain.transitions = &log_transitions[groups[index], 0, 0]
            biases = &level_biases[bias_rows[groups[index]], 0]
            for review in range(offsets[index + 1] - start):
                step_scores = open_step(chain, review, &dates[start])
                for level in range(chain.n_levels):
                    step_scores[level] += scores[start + review, level] + biases[level]
            if not greedy:
                compute_backward_scores(chain)
            trace_path(chain, chain.scores if greedy else chain.backward)
            for review in range(offsets[index + 1] - start):
                levels[start + review] = chain.path[chain.steps[review]]
            if max_marginals is None:
                continue
            compute_forward_scores(chain)
            for review in range(offsets[index + 1] - start):
                step = chain.steps[review]
                for level in range(chain.n_levels):
                    max_marginals[start + review, level] = (
                        chain.forward[step * chain.n_levels + level]
                        + score_suffix(chain, step + 1, level)
                    )
    return result


def decode_queries(model, context, histories, priors, queries):
    """Return the level of each of `queries`, given its author's history in `context`.

    The arguments are a `LevelModel`, an `AnnotatedTable`, its `Histories`, their `ChainPriors` and
    `LevelQueries`. Adjacent queries with one chain and one `excluded_folds` share one decoding.
    """
    cdef const double[::1] residual_means = np.ascontiguousarray(model.residual_means)
    cdef const double[:, ::1] level_biases = np.ascontiguousarray(model.level_biases)
    cdef double precision = model.precision
    cdef const uint16_t[:, :] wording = context.wording.view(np.uint16)
    cdef const uint16_t[:] residuals = context.residual.view(np.uint16)
    cdef const float[:] weights = context.weight
    cdef const double[:] times = context.time
    cdef const uint8_t[::1] folds = context.fold
    cdef const int64_t[::1] order = histories.order, offsets = histories.offsets
    cdef const double[:, :, ::1] log_transitions = priors.log_transitions
    cdef const int64_t[::1] groups = priors.groups
    cdef const uint8_t[::1] bias_rows = priors.bias_rows
    cdef const int64_t[::1] chains = queries.chains, positions = queries.positions
    cdef const uint8_t[::1] excluded_folds = queries.excluded_folds
    cdef const double[::1] query_times = queries.times
    cdef const uint16_t[:, ::1] query_wording = queries.wording.view(np.uint16)

    cdef ChainBuffers buffers = ChainBuffers(histories.max_length, priors)
    cdef Chain* chain = &buffers.chain
    cdef double[::1] dates = np.empty(histories.max_length)
    cdef int64_t query, index = -1, start = 0, n_reviews = 0, review, row
    cdef int level
    cdef bint has_forward_scores = False
    cdef double factor, error
    cdef double* step_scores
    cdef const double* biases = NULL
    result = np.empty(chains.shape[0], np.uint8)
    cdef uint8_t[::1] levels = result
    with nogil:
        for query in range(chains.shape[0]):
            if chains[query] != index or excluded_folds[query] != excluded_folds[query - 1]:
                index = chains[query]
                start, n_reviews = offsets[index], offsets[index + 1] - offsets[index]
                chain.transitions = &log_transitions[groups[index], 0, 0]
                biases = &level_biases[bias_rows[groups[index]], 0]
                for review in range(n_reviews):
                    row = order[start + review]
                    dates[review] = fill_missing_date(times[row])
                    step_scores = open_step(chain, review, &dates[0])
                    factor = -0.5 * precision * weights[row]
                    if excluded_folds[query] >> folds[row] & 1:
                        factor = 0
                    for level in range(chain.n_levels):
                        error = FLOAT16[residuals[row]] - residual_means[level]
                        step_scores[level] += factor * error * error + (
                            FLOAT16[wording[row, level]] + biases[level]
                        )
                compute_backward_scores(chain)
                trace_path(chain, chain.backward)
                has_forward_scores = False
            if start <= positions[query] < start + n_reviews:
                levels[query] = chain.path[chain.steps[positions[query] - start]]
                continue
            if not has_forward_scores:
                compute_forward_scores(chain)
                has_forward_scores = True
            levels[query] = decode_new_review(
                chain, &dates[0], n_reviews, fill_missing_date(query_times[query]),
                &query_wording[query, 0], biases,
            )
    return result
