"""Grow trees whose splits are the best of one random threshold in each column.

Columns are binned to one byte, and splits are chosen on residuals quantised to five bits, so a node
costs one vectorised pass over its rows. Leaf values are computed from the exact residuals.
Each node has its own random stream, so a small change of the data redraws few other splits.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

cdef extern from "_random_trees.h" nogil:
    enum:
        LANES, MAX_QUANTIZED

    ctypedef struct QuantizedRow:
        int8_t weight, residual

    void accumulate_right(
        const int8_t*, Py_ssize_t, const QuantizedRow*, const int32_t*, Py_ssize_t, const int8_t*,
        int16_t*, int32_t*, int32_t*,
    )

cdef enum:
    RANGE_SAMPLE_ROWS = 16  # A threshold falls within the range of this many of the node's rows.
    SPLIT_SAMPLE_ROWS = 8192  # A larger node's split is chosen on this many consecutive rows.
    SEARCH_WINDOW = 160  # The next split is the best of this many nodes, from the oldest leaf.

cdef struct Node:
    int32_t start, count  # Its rows, in `order`.
    int32_t left  # The right child follows it. 0 in a leaf.
    int32_t column, bin  # Rows up to this bin go left.
    float gain  # Of a leaf's best split.
    double weight, value
    uint64_t seed  # A hash of the tree's seed and of the path from the root.

NODE_DTYPE = np.dtype("i4,i4,i4,i4,i4,f4,f8,f8,u8")
NODE_DTYPE.names = "start", "count", "left", "column", "bin", "gain", "weight", "value", "seed"


def map_to_bins(const float[:, ::1] X, const float[:, ::1] edges):
    """Count the `edges`, a multiple of four, that each value exceeds. Pad rows to whole vectors."""
    cdef Py_ssize_t width = X.shape[1], row, group, j
    cdef int8_t[:, ::1] bins = np.zeros((len(X), (width + LANES - 1) // LANES * LANES), np.int8)
    cdef int32_t[::1] edge_counts = np.zeros(width, np.int32)
    cdef int32_t* counts = &edge_counts[0]
    cdef const float* x
    cdef const float* edge
    with nogil:
        for row in range(X.shape[0]):
            x = &X[row, 0]
            for group in range(edges.shape[0] // 4):
                edge = &edges[4 * group, 0]
                for j in range(width):
                    counts[j] += (
                        (x[j] > edge[j]) + (x[j] > edge[width + j])
                        + (x[j] > edge[2 * width + j]) + (x[j] > edge[3 * width + j])
                    )
            for j in range(width):
                bins[row, j], counts[j] = counts[j], 0
    return bins.base


@cython.final
cdef class Grower:
    """Grows one tree at a time on rows of `map_to_bins`, whose weights average 1."""

    cdef const int8_t[:, ::1] bins, column_major_bins
    cdef const float[::1] weight
    cdef QuantizedRow[::1] quantized
    cdef int32_t[::1] order, right_rows
    cdef int8_t[::1] low, high, thresholds  # These and the rest have an entry for each column.
    cdef int32_t[::1] weights, residuals
    cdef int16_t[::1] scratch
    cdef float[::1] gains, column_mask
    cdef float mean_weight  # Of the quantised weights.
    cdef float min_weight, penalty
    cdef uint64_t tree_seed, rng_state
    cdef int32_t first_row, row_count  # Of the current tree.

    def __init__(self, bins, weight, seed):
        size, width = bins.shape
        self.bins, self.column_major_bins = bins, np.ascontiguousarray(bins.T)
        self.weight, self.tree_seed = weight, seed
        self.quantized = quantized = np.zeros(size, [("weight", "i1"), ("residual", "i1")])
        quantized["weight"] = np.rint(
            np.minimum(weight / np.quantile(weight, 0.99), 1) * MAX_QUANTIZED
        )
        self.mean_weight = quantized["weight"].mean()
        self.order, self.right_rows = np.empty((2, size), np.int32)
        self.low, self.high, self.thresholds = np.empty((3, width), np.int8)
        self.weights, self.residuals = np.empty((2, width), np.int32)
        self.scratch = np.zeros(2 * width, np.int16)
        self.gains, self.column_mask = np.zeros((2, width), np.float32)

    def set_constraints(self, column_mask, min_weight, penalty):
        """Set the columns that may be split, and a leaf's minimum weight and L2 penalty."""
        np.asarray(self.column_mask)[: len(column_mask)] = column_mask
        self.min_weight, self.penalty = min_weight, penalty

    def grow_tree(
        self, float[::1] residual, int32_t start, int32_t count, Py_ssize_t max_leaves, double rate
    ):
        """Fit a tree to a range of `residual`, subtract its predictions, and return its nodes."""
        cdef Node[::1] tree = np.zeros(2 * max_leaves - 1, NODE_DTYPE)
        cdef Node* nodes = &tree[0]
        cdef Node* node
        cdef Py_ssize_t size = 1, oldest = 0, i, left_count
        with nogil:
            self.tree_seed = derive_seed(self.tree_seed, 0)
            self.rng_state, self.first_row, self.row_count = self.tree_seed, start, count
            nodes.start, nodes.count, nodes.seed = start, count, derive_seed(self.tree_seed, 1)
            self.quantize_rows(&residual[0], start, count)
            self.find_best_split(nodes)
            while oldest < size < tree.shape[0]:
                node = nodes + oldest
                if not node.gain:
                    oldest += 1
                    continue
                for i in range(oldest, min(oldest + SEARCH_WINDOW, size)):
                    node = nodes + i if nodes[i].gain > node.gain else node
                left_count, node.left, node.gain = self.partition_rows(node), size, 0
                nodes[size].start, nodes[size].count = node.start, left_count
                nodes[size + 1].start, nodes[size + 1].count = node.start + left_count, node.count - left_count
                nodes[size].seed = derive_seed(node.seed, 1)
                nodes[size + 1].seed = derive_seed(node.seed, 2)
                size += 2
                if size < tree.shape[0]:
                    self.find_best_split(nodes + size - 2)
                    self.find_best_split(nodes + size - 1)
            for i in range(size - 1, -1, -1):
                if nodes[i].left:
                    average_children(nodes + nodes[i].left, nodes + i)
                else:
                    self.finalize_leaf(nodes + i, &residual[0], rate)
        return tree.base[:size].copy()

    cdef inline Py_ssize_t draw_integer(self, Py_ssize_t count) noexcept nogil:
        """Return a random number below `count`, or 0."""
        self.rng_state = self.rng_state * 6364136223846793005ULL + 1442695040888963407ULL
        return (self.rng_state >> 32) * count >> 32

    cdef Py_ssize_t draw_position(self, const Node* node) noexcept nogil:
        """Return a random position among a node's rows, which are in increasing order.

        The draw is of a row of the tree, so a node that gains or loses a row selects the same one.
        """
        cdef int32_t row = self.first_row + self.draw_integer(self.row_count)
        cdef const int32_t* rows = &self.order[node.start]
        cdef Py_ssize_t position = 0, size = node.count, half
        while size > 1:
            half = size >> 1
            position += half if rows[position + half] <= row else 0
            size -= half
        return position

    cdef void quantize_rows(
        self, const float* residual, int32_t start, int32_t count
    ) noexcept nogil:
        """Quantise the weighted residuals, with stochastic rounding to keep sums unbiased."""
        cdef QuantizedRow* quantized = &self.quantized[0]
        cdef int32_t* order = &self.order[0]
        cdef int32_t i, sample_size = min(count, <int32_t>SPLIT_SAMPLE_ROWS)
        cdef uint32_t dither = self.draw_integer(1 << 30)
        cdef double squares = 1e-30
        for i in range(start, start + sample_size):
            squares += <double>residual[i] * residual[i]
        cdef float scale = 0.25 / sqrt(squares / sample_size), x, limit = 256 * MAX_QUANTIZED
        for i in range(start, start + count):
            dither += 0x9E3779B9u
            x = min(max(residual[i] * scale * (256 * quantized[i].weight), -limit), limit)
            quantized[i].residual = (<int32_t>x + <int32_t>(dither >> 24)) >> 8
            order[i] = i

    cdef void draw_thresholds(self, const Node* node) noexcept nogil:
        cdef Py_ssize_t width = self.bins.shape[1], j
        cdef int8_t* low = &self.low[0]
        cdef int8_t* high = &self.high[0]
        cdef int8_t* thresholds = &self.thresholds[0]
        cdef const int8_t* row
        cdef uint32_t start = self.draw_integer(1 << 30) << 2
        cdef uint32_t step = self.draw_integer(1 << 30) << 2
        cdef Py_ssize_t position = self.draw_position(node)
        memset(low, 127, width)
        memset(high, 0, width)
        for _ in range(min(node.count, <int32_t>RANGE_SAMPLE_ROWS)):
            row = &self.bins[self.order[node.start + position], 0]
            position = position + 1 if position + 1 < node.count else 0
            for j in range(width):
                low[j], high[j] = min(low[j], row[j]), max(high[j], row[j])
        for j in range(width):
            thresholds[j] = low[j] + ((high[j] - low[j]) * (start >> 24) >> 8)
            start += step

    cdef void find_best_split(self, Node* node) noexcept nogil:
        """Store a leaf's best split, if any has a positive gain."""
        cdef Py_ssize_t width = self.bins.shape[1], i, j
        cdef int32_t count = min(node.count, <int32_t>SPLIT_SAMPLE_ROWS), weight = 0, residual = 0
        self.rng_state = node.seed
        cdef const int32_t* rows = &self.order[node.start]
        rows += self.draw_position(node) * (node.count - count) // node.count
        cdef float min_weight = self.min_weight * self.mean_weight
        cdef float penalty = self.penalty * self.mean_weight + 1e-3
        cdef float left, right, left_sum, right_sum
        cdef float* gains = &self.gains[0]
        cdef int32_t* weights = &self.weights[0]
        cdef int32_t* residuals = &self.residuals[0]
        cdef const float* column_mask = &self.column_mask[0]
        for i in range(count):
            weight += self.quantized[rows[i]].weight
            residual += self.quantized[rows[i]].residual
        if weight < 2 * min_weight:
            return
        self.draw_thresholds(node)
        accumulate_right(
            &self.bins[0, 0], width, &self.quantized[0], rows, count, &self.thresholds[0],
            &self.scratch[0], weights, residuals,
        )
        for j in range(width):
            left, left_sum = weight - weights[j], residual - residuals[j]
            right, right_sum = weights[j], residuals[j]
            gains[j] = column_mask[j] * <float>((left >= min_weight) & (right >= min_weight)) * (
                left_sum * left_sum / (left + penalty)
                + right_sum * right_sum / (right + penalty)
            )
        cdef float parent_score = <float>residual * residual / (weight + penalty)
        cdef float best = parent_score
        for j in range(width):
            if gains[j] > best:
                best, node.column, node.bin = gains[j], j, self.thresholds[j]
        node.gain = (best - parent_score) * node.count / count

    cdef Py_ssize_t partition_rows(self, const Node* node) noexcept nogil:
        """Move the rows that go left to the front, in order, and return their number."""
        cdef const int8_t* column = &self.column_major_bins[node.column, 0]
        cdef int32_t* rows = &self.order[node.start]
        cdef int32_t* right_rows = &self.right_rows[0]
        cdef int32_t row, bin = node.bin
        cdef Py_ssize_t i, left_count = 0
        for i in range(node.count):
            row = rows[i]
            rows[left_count] = right_rows[i - left_count] = row
            left_count += column[row] <= bin
        memcpy(rows + left_count, right_rows, (node.count - left_count) * sizeof(int32_t))
        return left_count

    cdef void finalize_leaf(self, Node* leaf, float* residual, double rate) noexcept nogil:
        """Set a leaf's value, and subtract it from the residuals of its rows."""
        cdef const int32_t* rows = &self.order[leaf.start]
        cdef double weight = 1e-30, total = 0
        cdef Py_ssize_t i
        for i in range(leaf.count):
            weight += self.weight[rows[i]]
            total += self.weight[rows[i]] * residual[rows[i]]
        leaf.weight, leaf.value = weight, rate * total / (weight + self.penalty)
        cdef float value = leaf.value
        for i in range(leaf.count):
            residual[rows[i]] -= value


cdef inline uint64_t derive_seed(uint64_t seed, uint64_t branch) noexcept nogil:
    """SplitMix64's step and finaliser."""
    seed += (branch + 1) * 0x9E3779B97F4A7C15ULL
    seed = (seed ^ (seed >> 30)) * 0xBF58476D1CE4E5B9ULL
    seed = (seed ^ (seed >> 27)) * 0x94D049BB133111EBULL
    return seed ^ (seed >> 31)


cdef inline void average_children(const Node* children, Node* parent) noexcept nogil:
    cdef Node left = children[0], right = children[1]
    parent.weight = left.weight + right.weight
    parent.value = (left.value * left.weight + right.value * right.weight) / parent.weight
