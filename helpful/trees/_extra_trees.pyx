"""Grow one extremely randomised tree (Geurts, Ernst and Wehenkel, 2006).

A node takes two passes over its rows: one finds every column's range, and one sums the rows on a
side of every column's random threshold. Dense columns are row-major, so both passes are
vectorised. A sparse column is visited only if one of the node's rows has an entry in it.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef extern from "_extra_trees.h" nogil:
    enum:
        LANE_COUNT "LANES"

    ctypedef struct Sample:
        double y, weight
        int32_t row, entry_count

    void update_dense_ranges(const float*, Py_ssize_t, const Sample*, Py_ssize_t, float*, float*)
    void sum_dense_left(
        const float*, Py_ssize_t, const Sample*, Py_ssize_t, double, const float*, float*, float*
    )

LANES = LANE_COUNT
SAMPLE_DTYPE = np.dtype([("y", "f8"), ("weight", "f8"), ("row", "i4"), ("entry_count", "i4")])

cdef struct NodeRange:
    int32_t node, start, count

cdef struct NodeStatistics:
    double weight, mean
    double dispersion  # The weighted squared differences from one sample's `y`.

cdef struct Split:
    Py_ssize_t column  # -1 if no split is valid.
    float threshold
    double gain


@cython.final
cdef class Splitter:
    """Finds and applies splits. Its columns are the dense ones, followed by the sparse ones."""

    cdef const float[:, ::1] dense
    cdef const float[::1] data
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] indptr
    cdef Py_ssize_t dense_width
    cdef const int32_t[::1] features  # Each column's index in the caller's matrix.
    cdef double min_leaf_weight, max_features
    cdef const float[::1] uniforms
    cdef uint64_t rng_state, offset_count
    cdef Sample[::1] right_samples
    # By column, for the current node.
    cdef float[::1] low, high, thresholds
    cdef float[::1] side_weights, side_totals  # Of one side: its weight and weighted `y - mean`.
    cdef int32_t[::1] entry_counts
    # The node's columns: all dense ones, then the sparse ones with an entry.
    cdef int32_t[::1] candidates, valid_columns
    cdef Py_ssize_t candidate_count

    def __init__(self, matrix, min_leaf_weight, max_features, uniforms, rng_state):
        self.dense, self.data, self.indices, self.indptr, self.features = matrix
        self.dense_width = self.dense.shape[1]
        self.min_leaf_weight, self.max_features = min_leaf_weight, max_features
        self.uniforms, self.rng_state = uniforms, rng_state
        self.offset_count = len(uniforms) - np.max(self.features)
        self.right_samples = np.empty(len(self.dense), SAMPLE_DTYPE)
        size = len(self.features) + 1
        self.low, self.high = np.full((size, 2), [np.inf, -np.inf], np.float32).T.copy()
        self.thresholds, self.side_weights, self.side_totals = np.zeros((3, size), np.float32)
        self.entry_counts, self.valid_columns = np.zeros((2, size), np.int32)
        self.candidates = np.arange(size, dtype=np.int32)

    cdef Split find_split(
        self, const Sample* samples, Py_ssize_t count, NodeStatistics node
    ) noexcept nogil:
        self.find_ranges(samples, count)
        self.draw_thresholds()
        self.sum_sides(samples, count, node.mean)
        cdef const float* column_draws = self.draw_uniforms()
        cdef Split split = self.select_split(node, column_draws, self.max_features)
        if split.column < 0:  # An unsampled column is used only if no sampled one is valid.
            split = self.select_split(node, column_draws, 1)
        cdef Py_ssize_t i, j
        for j in range(self.dense_width):
            self.low[j], self.high[j] = INFINITY, -INFINITY
            self.side_weights[j] = self.side_totals[j] = 0
        for i in range(self.dense_width, self.candidate_count):
            j = self.candidates[i]
            self.low[j], self.high[j] = INFINITY, -INFINITY
            self.side_weights[j] = self.side_totals[j] = self.entry_counts[j] = 0
        return split

    cdef inline const float* draw_uniforms(self) noexcept nogil:
        """Return a uniform number for each feature: a slice of the pool at a random offset."""
        self.rng_state = self.rng_state * 6364136223846793005ULL + 1442695040888963407ULL
        return &self.uniforms[(self.rng_state >> 32) * self.offset_count >> 32]

    cdef inline void find_ranges(self, const Sample* samples, Py_ssize_t count) noexcept nogil:
        """Fill in `low`, `high` and `candidates`."""
        cdef Py_ssize_t i, j, entry, candidate_count = self.dense_width
        cdef float* low = &self.low[0]
        cdef float* high = &self.high[0]
        update_dense_ranges(&self.dense[0, 0], self.dense_width, samples, count, low, high)
        for i in range(count):
            if not samples[i].entry_count:
                continue
            for entry in range(self.indptr[samples[i].row], self.indptr[samples[i].row + 1]):
                j = self.dense_width + self.indices[entry]
                self.candidates[candidate_count] = j
                candidate_count += not self.entry_counts[j]
                self.entry_counts[j] += 1
                low[j], high[j] = min(low[j], self.data[entry]), max(high[j], self.data[entry])
        for i in range(self.dense_width, candidate_count):
            j = self.candidates[i]
            if self.entry_counts[j] < count:
                low[j], high[j] = min(low[j], 0), max(high[j], 0)
        self.candidate_count = candidate_count

    cdef inline void draw_thresholds(self) noexcept nogil:
        cdef const float* draws = self.draw_uniforms()
        cdef Py_ssize_t i, j
        cdef float[2] choices  # Rounding may reach `high`, which would not split the samples.
        for i in range(self.candidate_count):
            j = self.candidates[i]
            choices[0] = self.low[j]
            choices[1] = choices[0] + draws[self.features[j]] * (<double>self.high[j] - choices[0])
            self.thresholds[j] = choices[choices[1] < self.high[j]]

    cdef inline void sum_sides(
        self, const Sample* samples, Py_ssize_t count, double mean
    ) noexcept nogil:
        """Sum the left side of each dense column, and the side without zero of each sparse one."""
        cdef Py_ssize_t i, j, entry
        cdef float weight, total, is_counted
        cdef const float* thresholds = &self.thresholds[0]
        cdef float* weights = &self.side_weights[0]
        cdef float* totals = &self.side_totals[0]
        sum_dense_left(
            &self.dense[0, 0], self.dense_width, samples, count, mean, thresholds, weights, totals
        )
        for i in range(count if self.candidate_count > self.dense_width else 0):
            if not samples[i].entry_count:
                continue
            weight = samples[i].weight
            total = weight * (samples[i].y - mean)
            for entry in range(self.indptr[samples[i].row], self.indptr[samples[i].row + 1]):
                j = self.dense_width + self.indices[entry]
                is_counted = (self.data[entry] <= thresholds[j]) != (0 <= thresholds[j])
                weights[j] += is_counted * weight
                totals[j] += is_counted * total

    cdef inline Split select_split(
        self, NodeStatistics node, const float* column_draws, double max_draw
    ) noexcept nogil:
        """Return the best valid split among the columns whose draw is below `max_draw`."""
        cdef Split best = Split(-1, 0, 0)
        cdef Py_ssize_t i, j, valid_count = 0
        cdef double weight, total, gain, score, best_score = -1
        for i in range(self.candidate_count):
            self.valid_columns[valid_count] = j = self.candidates[i]
            weight = self.side_weights[j]
            valid_count += (
                (column_draws[self.features[j]] < max_draw)
                & (self.low[j] < self.high[j])
                & (min(weight, node.weight - weight) >= self.min_leaf_weight)
            )
        for i in range(valid_count):
            j = self.valid_columns[i]
            weight, total = self.side_weights[j], self.side_totals[j]
            gain = total * total * node.weight / (weight * (node.weight - weight))
            # Ties, including at zero gain, are broken at random and not by rounding.
            score = (gain + 1e-9 * node.dispersion) * (1e-3 * column_draws[self.features[j]] + 1)
            if score > best_score:
                best, best_score = Split(j, self.thresholds[j], gain), score
        return best

    cdef Py_ssize_t partition_samples(
        self, Sample* samples, Py_ssize_t count, Split split
    ) noexcept nogil:
        """Move the samples that go left to the front, in order, and return their number."""
        cdef Sample* right_samples = &self.right_samples[0]
        cdef Py_ssize_t i, left_count = 0
        cdef Sample sample
        for i in range(count):
            sample = samples[i]
            samples[left_count] = right_samples[i - left_count] = sample
            left_count += self.get_value(sample.row, split.column) <= split.threshold
        memcpy(samples + left_count, right_samples, (count - left_count) * sizeof(Sample))
        return left_count

    cdef inline float get_value(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t entry
        if column < self.dense_width:
            return self.dense[row, column]
        for entry in range(self.indptr[row], self.indptr[row + 1]):
            if self.indices[entry] == column - self.dense_width:
                return self.data[entry]
        return 0


cdef inline NodeStatistics compute_statistics(
    const Sample* samples, Py_ssize_t count
) noexcept nogil:
    cdef double weight = 0, total = 0, dispersion = 0, difference
    cdef Py_ssize_t i
    for i in range(count):
        difference = samples[i].y - samples[0].y
        weight += samples[i].weight
        total += samples[i].weight * samples[i].y
        dispersion += samples[i].weight * difference * difference
    return NodeStatistics(weight, total / weight, dispersion)


def grow_tree(matrix, y, weight, double min_leaf_weight, max_features, uniforms, rng_state):
    """Return each node's left child, feature, threshold and mean, and each feature's gain.

    `matrix` is a dense array whose width is a multiple of LANES, the three arrays of a CSR matrix,
    and the feature index of each of their columns. A split considers each column with probability
    `max_features`. `uniforms` is a pool of random numbers, with more entries than features.
    """
    cdef Splitter splitter = Splitter(matrix, min_leaf_weight, max_features, uniforms, rng_state)
    cdef Py_ssize_t n_rows = len(y), stack_size = 1, node_count = 1, left_count
    sample_fields = [y, weight, np.arange(n_rows), np.diff(splitter.indptr)]
    cdef Sample[::1] samples = np.rec.fromarrays(sample_fields, SAMPLE_DTYPE)
    cdef int32_t[::1] left = np.zeros(2 * n_rows, np.int32)
    cdef int32_t[::1] feature = np.zeros(2 * n_rows, np.int32)
    cdef float[::1] threshold = np.zeros(2 * n_rows, np.float32)
    cdef double[::1] value = np.empty(2 * n_rows), gains = np.zeros(np.max(splitter.features) + 1)
    cdef NodeRange[::1] stack = np.empty(n_rows + 1, "i4,i4,i4")
    cdef NodeRange current
    cdef NodeStatistics statistics
    cdef Split split
    with nogil:
        stack[0] = NodeRange(0, 0, n_rows)
        while stack_size:
            stack_size -= 1
            current = stack[stack_size]
            statistics = compute_statistics(&samples[current.start], current.count)
            value[current.node] = statistics.mean
            if statistics.dispersion == 0 or statistics.weight < 2 * min_leaf_weight:
                continue
            split = splitter.find_split(&samples[current.start], current.count, statistics)
            if split.column < 0:
                continue
            left[current.node], threshold[current.node] = node_count, split.threshold
            feature[current.node] = splitter.features[split.column]
            gains[feature[current.node]] += split.gain
            left_count = splitter.partition_samples(&samples[current.start], current.count, split)
            stack[stack_size] = NodeRange(node_count, current.start, left_count)
            stack[stack_size + 1] = NodeRange(
                node_count + 1, current.start + left_count, current.count - left_count
            )
            stack_size += 2
            node_count += 2
    arrays = [left.base, feature.base, threshold.base, value.base]
    return (*[array[:node_count].copy() for array in arrays], gains.base)
