"""The sampler's loops over tokens. `helpful.topics.sampler` validates and documents the arguments.

`documents` is a `Documents` and `model` a `TopicModel`. The loops release the GIL.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

import numpy as np


cdef extern from "_gibbs.h" nogil:
    enum:
        LANE_COUNT "LANES"
        SLOT_COUNT
        SCRATCH_ROWS

    ctypedef struct Sweep:
        int64_t n_documents, n_words, n_topics, stride
        const int64_t *offsets
        const int32_t *words
        const int32_t *levels
        const uint64_t *keys
        const uint16_t *old_topics
        uint16_t *new_topics
        const float *weights
        const float *theta
        const float *scale
        const float *own_scale
        float own_count, word_prior, inverse_concentration
        uint64_t seed
        float *scratch

    ctypedef void (*RowLoop)(
        const float *, int64_t, const int32_t *, int64_t, const float *, float *
    ) noexcept nogil

    ctypedef struct Kernels:
        const char *name
        void (*sweep)(const Sweep *) noexcept nogil
        RowLoop dot_products
        RowLoop accumulate_rows

    int list_supported_kernels(Kernels *)
    void prefetch "__builtin_prefetch"(const void *)
    uint64_t mix_bits(uint64_t)
    uint32_t make_counter(uint64_t, int64_t)
    float to_uniform(uint32_t)

ctypedef fused Count:
    int32_t
    float

cdef Kernels[3] supported_kernels
cdef int kernel_count = list_supported_kernels(supported_kernels)
cdef Kernels kernels = supported_kernels[kernel_count - 1]

LANES = LANE_COUNT
TARGETS = tuple([supported_kernels[i].name.decode() for i in range(kernel_count)])


def use_target(name):
    """Select one of `TARGETS`. The last, which is the default, is the fastest."""
    global kernels
    kernels = supported_kernels[TARGETS.index(name)]


def allocate_aligned(Py_ssize_t size):
    """Return an uninitialised float32 array that is aligned to a cache line."""
    buffer = np.empty(size + LANE_COUNT, np.float32)
    cdef float[::1] view = buffer
    cdef Py_ssize_t offset = LANE_COUNT - <size_t>&view[0] // sizeof(float) % LANE_COUNT
    return buffer[offset : offset + size]


def smooth_counts(
    const Count[:, :, ::1] counts, float prior, float sharing,
    float[:, :, ::1] weights, double[:, ::1] totals,
):
    """Fill `weights` with the smoothed counts, padded with zeros, and sum them in `totals`."""
    cdef Py_ssize_t n_levels = counts.shape[0], n_words = counts.shape[1]
    cdef Py_ssize_t n_topics = counts.shape[2]
    cdef Py_ssize_t e, w, k
    cdef float[::1] shared = np.zeros(n_topics, np.float32)
    cdef const Count *source
    cdef float *row
    cdef double *total
    with nogil:
        for w in range(n_words):
            if sharing:
                shared[:] = 0
                for e in range(n_levels):
                    for k in range(n_topics):
                        shared[k] += <float>counts[e, w, k]
            for e in range(n_levels):
                source, row, total = &counts[e, w, 0], &weights[e, w, 0], &totals[e, 0]
                for k in range(n_topics):
                    row[k] = <float>source[k] + sharing * (shared[k] - <float>source[k]) + prior
                    total[k] += row[k]
                for k in range(n_topics, weights.shape[2]):
                    row[k] = 0


def initialize_topics(documents, int n_topics, uint64_t seed, uint16_t[::1] topics):
    cdef const int64_t[::1] offsets = documents.offsets
    cdef const uint64_t[::1] keys = documents.keys
    cdef int64_t d, i
    cdef uint64_t stream
    with nogil:
        for d in range(keys.shape[0]):
            stream = mix_bits(seed ^ keys[d])
            for i in range(offsets[d], offsets[d + 1]):
                topics[i] = <uint16_t>(
                    <double>to_uniform(make_counter(stream, i - offsets[d])) * n_topics
                )


def count_topics(
    documents, const uint16_t[::1] topics, const int32_t[::1] levels, int32_t[:, :, ::1] counts
):
    cdef const int64_t[::1] offsets = documents.offsets
    cdef const int32_t[::1] words = documents.words
    cdef int64_t d, i, prefetch_index, n_topics = counts.shape[2], last = words.shape[0] - 1
    cdef int32_t *table
    with nogil:
        for d in range(levels.shape[0]):
            table = &counts[levels[d], 0, 0]
            for i in range(offsets[d], offsets[d + 1]):
                prefetch_index = min(i + 32, last)
                prefetch(table + words[prefetch_index] * n_topics + topics[prefetch_index])
                table[words[i] * n_topics + topics[i]] += 1


def count_document_topics(documents, const uint16_t[::1] topics, int32_t[:, ::1] counts):
    cdef const int64_t[::1] offsets = documents.offsets
    cdef int64_t d, i
    with nogil:
        for d in range(counts.shape[0]):
            for i in range(offsets[d], offsets[d + 1]):
                counts[d, topics[i]] += 1


def run_dense_sweep(
    documents, const uint16_t[::1] old_topics, const int32_t[::1] levels, model, bint counted,
    uint64_t seed,
    uint16_t[::1] new_topics,
):
    cdef const int64_t[::1] offsets = documents.offsets
    cdef const int32_t[::1] words = documents.words
    cdef const uint64_t[::1] keys = documents.keys
    cdef const float[:, :, ::1] weights = model.weights
    cdef const float[:, ::1] theta = model.padded_theta, scale = model.scale
    cdef const float[:, ::1] own_scale = model.own_scale if counted else model.scale
    cdef float[::1] scratch = allocate_aligned(SLOT_COUNT * SCRATCH_ROWS * weights.shape[2])
    cdef Sweep s = Sweep(
        n_documents=keys.shape[0], n_words=weights.shape[1], n_topics=model.shape[2],
        stride=weights.shape[2], offsets=&offsets[0], words=&words[0], levels=&levels[0],
        keys=&keys[0], old_topics=&old_topics[0], new_topics=&new_topics[0],
        weights=&weights[0, 0, 0],
        theta=&theta[0, 0], scale=&scale[0, 0], own_scale=&own_scale[0, 0], own_count=counted,
        word_prior=model.word_prior, inverse_concentration=1 / model.concentration, seed=seed,
        scratch=&scratch[0],
    )
    with nogil:
        kernels.sweep(&s)


def infer_shares(documents, const int32_t[::1] levels, model, int n_iter, float[:, ::1] shares):
    cdef const int64_t[::1] offsets = documents.offsets
    cdef const int32_t[::1] words = documents.words
    cdef const float[:, :, ::1] weights = model.weights
    cdef const float[:, ::1] theta = model.padded_theta, scale = model.scale
    cdef int64_t stride = weights.shape[2], n_topics = shares.shape[1], d, e, k, n
    cdef float[::1] scratch = allocate_aligned(2 * stride)
    cdef float *factors = &scratch[0]
    cdef float *expected = &scratch[stride]
    cdef float inverse_concentration = 1 / model.concentration, prior_weight, count_weight
    with nogil:
        for d in range(shares.shape[0]):
            e, n = levels[d], offsets[d + 1] - offsets[d]
            for k in range(stride):
                factors[k] = theta[e, k] * scale[e, k]
            for _ in range(n_iter if inverse_concentration else 1):
                kernels.accumulate_rows(
                    &weights[e, 0, 0], stride, &words[offsets[d]], n, factors, expected
                )
                for k in range(stride):
                    expected[k] *= factors[k]
                    factors[k] = (theta[e, k] + inverse_concentration * expected[k]) * scale[e, k]
            if inverse_concentration or not n:
                prior_weight = 1 / (1 + inverse_concentration * n)
                count_weight = inverse_concentration * prior_weight
            else:
                prior_weight, count_weight = 0, 1 / <float>n
            for k in range(n_topics):
                shares[d, k] = prior_weight * theta[e, k] + count_weight * expected[k]


def compute_log_likelihoods(
    documents, const int32_t[::1] levels, const float[:, ::1] shares, model, double[::1] out
):
    cdef const int64_t[::1] offsets = documents.offsets
    cdef const int32_t[::1] words = documents.words
    cdef const float[:, :, ::1] weights = model.weights
    cdef const float[:, ::1] scale = model.scale
    cdef int64_t stride = weights.shape[2], d, e, i, k, n
    cdef float[::1] factors = allocate_aligned(stride)
    cdef float[::1] probabilities = allocate_aligned(documents.max_length + SLOT_COUNT)
    cdef double log_sum, product
    factors[:] = 0
    with nogil:
        for d in range(out.shape[0]):
            e, n = levels[d], offsets[d + 1] - offsets[d]
            for k in range(shares.shape[1]):
                factors[k] = shares[d, k] * scale[e, k]
            kernels.dot_products(
                &weights[e, 0, 0], stride, &words[offsets[d]], n, &factors[0], &probabilities[0]
            )
            log_sum, product = 0, 1
            for i in range(n):
                product *= probabilities[i]
                if product < 1e-200:  # Multiplying first saves most calls of `log`.
                    log_sum, product = log_sum + log(product), 1
            out[d] = log_sum + log(product)
