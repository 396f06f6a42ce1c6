"""The product of a sparse matrix's weighted Gram matrices with vectors, in one pass."""

from libc.stdint cimport int32_t, int64_t

import numpy as np

cdef extern from * nogil:
    """
    typedef float Lanes __attribute__((vector_size(16), aligned(4)));
    enum { VECTOR_COUNT = 4 };  /* For 16 columns. */

    /* Add `x * weights * (x @ vectors)` to `product`, for the sparse row `x`. */
    static inline void add_row_product(
        const float *data, const int32_t *indices, int64_t size, const float *weights,
        const float *vectors, float *product
    ) {
        Lanes sums[VECTOR_COUNT] = {{0}};
        for (int64_t i = 0; i < size; i++) {
            const Lanes *source = (const Lanes *)vectors + VECTOR_COUNT * (int64_t)indices[i];
            for (int j = 0; j < VECTOR_COUNT; j++) sums[j] += data[i] * source[j];
        }
        for (int j = 0; j < VECTOR_COUNT; j++) sums[j] *= ((const Lanes *)weights)[j];
        for (int64_t i = 0; i < size; i++) {
            Lanes *target = (Lanes *)product + VECTOR_COUNT * (int64_t)indices[i];
            const float value = data[i];
            for (int j = 0; j < VECTOR_COUNT; j++) target[j] += value * sums[j];
        }
    }
    """
    void add_row_product(
        const float*, const int32_t*, int64_t, const float*, const float*, float*
    )

LANE_COUNT = 16


def multiply_gram(X, const float[:, ::1] weights, const float[:, ::1] vectors):
    """Return `X.T @ (weights * (X @ vectors))` for a float32 CSR matrix and LANE_COUNT vectors."""
    shapes = (weights.shape[0], vectors.shape[0]), weights.shape[1], vectors.shape[1]
    if shapes != (X.shape, LANE_COUNT, LANE_COUNT):
        raise ValueError(f"weights and vectors must match X {X.shape}, with {LANE_COUNT} columns")
    cdef const float[::1] data = X.data
    cdef const int32_t[::1] indices = X.indices.astype(np.int32, copy=False)
    cdef const int64_t[::1] offsets = X.indptr.astype(np.int64)
    cdef float[:, ::1] product = np.zeros((vectors.shape[0], LANE_COUNT), np.float32)
    cdef int64_t row, start
    with nogil:
        for row in range(weights.shape[0]):
            start = offsets[row]
            add_row_product(
                &data[start], &indices[start], offsets[row + 1] - start, &weights[row, 0],
                &vectors[0, 0], &product[0, 0],
            )
    return product.base
