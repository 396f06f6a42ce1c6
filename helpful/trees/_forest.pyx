"""Tree evaluation on blocks of rows. `helpful.trees.forest` validates every index first.

A small tree evaluates all its splits on binned rows, in vectors; see `_forest.h`. A large tree is
traversed a few levels at a time. The rows' steps are independent and branch-free, so the processor
overlaps them, including their cache misses. Both methods reach the same leaves.
"""

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport INT8_MIN, int8_t, int32_t, int64_t, uint8_t, uint32_t

import numpy as np

cdef extern from "_forest.h" nogil:
    enum:
        TILE_ROWS

    ctypedef struct Split:
        int32_t column
        int8_t bin
        uint8_t first_leaf, left_leaf_count

    void bin_values(const float*, const float*, int64_t, int8_t*)
    void find_leaves(const Split*, int64_t, const int8_t*, uint8_t*)
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    BLOCK_ROWS = 512  # A multiple of TILE_ROWS.
    STRIDE = BLOCK_ROWS + 16  # Columns a power of two apart would compete for the same cache sets.
    STRIP_ROWS = 16
    LEVELS_PER_PASS = 4
    MAX_SMALL_LEAVES = 256  # A leaf's index is one byte.
    MAX_COLUMN_EDGES = 255  # So is a bin.

cdef packed struct Node:
    float threshold  # Infinite in a leaf.
    uint32_t slot  # The block's column that the node tests.
    uint32_t left  # The right child follows it. A leaf is its own left child.


def build_nodes(forest):
    """Return the forest's `Node` array, and each slot's feature and direction for NaN."""
    cdef const int32_t[::1] left = forest.left, feature = forest.feature
    cdef const float[::1] threshold = forest.threshold
    cdef const uint8_t[::1] missing_left = forest.missing_left.view(np.uint8)
    node_dtype = [("threshold", "f4"), ("slot", "u4"), ("left", "u4")]
    cdef Node[::1] nodes = np.empty(left.shape[0], node_dtype)
    cdef uint8_t[:, ::1] is_used = np.zeros((forest.n_features, 2), np.uint8)
    cdef Py_ssize_t node
    with nogil:
        for node in range(left.shape[0]):
            is_used[feature[node], <int>(missing_left[node] != 0)] |= left[node] != 0
    slot_features, slot_missing_left = np.nonzero(is_used.base)
    cdef uint32_t[:, ::1] slots = np.zeros((forest.n_features, 2), np.uint32)
    slots.base[slot_features, slot_missing_left] = np.arange(len(slot_features))
    with nogil:
        for node in range(left.shape[0]):
            nodes[node].slot = slots[feature[node], <int>(missing_left[node] != 0)]
            nodes[node].left = left[node] if left[node] else node
            # No value exceeds a NaN threshold, so it is equivalent to infinity.
            nodes[node].threshold = threshold[node] if threshold[node] < INFINITY else INFINITY
            if not left[node]:
                nodes[node].threshold = INFINITY
    return nodes.base, slot_features.astype(np.int32), slot_missing_left.astype(np.uint8)


cdef inline float replace_nan(float x, bint missing_left) noexcept nogil:
    """Replace NaN by the infinity that takes the same branch at every threshold."""
    cdef float missing = -INFINITY if missing_left else INFINITY
    x = FLT_MAX if x > FLT_MAX else x
    return x if x == x else missing


cdef class RowLoader:
    """A matrix that copies a range of its rows to `block`, with a column for each slot."""

    cdef Py_ssize_t n_rows, n_slots
    cdef float[::1] block

    def __init__(self, n_rows, n_slots):
        self.n_rows, self.n_slots = n_rows, n_slots
        self.block = np.zeros(n_slots * STRIDE + 1, np.float32)

    cdef void load_block(self, Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
        pass


cdef class DenseLoader(RowLoader):
    cdef const float[:, :] X
    cdef const int32_t[::1] features
    cdef const uint8_t[::1] missing_left

    def __init__(self, X, features, missing_left):
        super().__init__(len(X), len(features))
        self.X, self.features, self.missing_left = X, features, missing_left

    cdef void load_block(self, Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
        cdef Py_ssize_t strip, slot, row, feature
        cdef bint left
        for strip in range((row_count + STRIP_ROWS - 1) // STRIP_ROWS):
            for slot in range(self.n_slots):
                feature, left = self.features[slot], self.missing_left[slot]
                for row in range(strip * STRIP_ROWS, min((strip + 1) * STRIP_ROWS, row_count)):
                    self.block[slot * STRIDE + row] = replace_nan(
                        self.X[start + row, feature], left
                    )


cdef class SparseLoader(RowLoader):
    """A CSR matrix without duplicates. Only stored entries are written, and later cleared."""

    cdef const float[::1] data
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] indptr
    cdef int32_t[:, ::1] slot_indices  # By column and NaN direction; -1 if never tested.
    cdef Py_ssize_t start, row_count

    def __init__(self, X, features, missing_left):
        super().__init__(X.shape[0], len(features))
        self.data, self.indices = X.data, X.indices.astype(np.int32, copy=False)
        self.indptr = X.indptr.astype(np.int64)
        self.slot_indices = slot_indices = np.full((X.shape[1], 2), -1, np.int32)
        slot_indices[features, missing_left] = np.arange(len(features))

    cdef void load_block(self, Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
        self.write_entries(False)
        self.start, self.row_count = start, row_count
        self.write_entries(True)

    cdef void write_entries(self, bint is_loading) noexcept nogil:
        cdef Py_ssize_t row, entry, left, slot
        for row in range(self.row_count):
            for entry in range(self.indptr[self.start + row], self.indptr[self.start + row + 1]):
                for left in range(2):
                    slot = self.slot_indices[self.indices[entry], left]
                    if slot >= 0:
                        self.block[slot * STRIDE + row] = (
                            replace_nan(self.data[entry], left) if is_loading else 0
                        )


cdef Py_ssize_t count_leaves(const Node* nodes, uint32_t node, Py_ssize_t limit) noexcept nogil:
    """Return the number of leaves of a subtree, or any number above `limit` if it has more."""
    if nodes[node].left == node or limit < 1:
        return 1
    cdef Py_ssize_t count = count_leaves(nodes, nodes[node].left, limit - 1)
    return count + count_leaves(nodes, nodes[node].left + 1, limit - count)


@cython.final
cdef class SmallTrees:
    """The trees with at most MAX_SMALL_LEAVES leaves, compiled for `find_leaves`."""

    cdef int64_t[::1] leaf_offsets  # By tree. The range of a large tree is empty.
    cdef uint32_t[::1] leaf_nodes
    cdef Split[::1] splits  # Indexed like the leaves, so each tree's last entry is unused.
    cdef int64_t[::1] split_nodes
    # A binned column has a slot, and a range of the slot's sorted, distinct thresholds.
    cdef int64_t[::1] column_slots, edge_offsets
    cdef float[::1] edges

    def __init__(self, const Node[::1] nodes, const int32_t[::1] roots):
        cdef Py_ssize_t tree, count
        self.leaf_offsets = np.zeros(roots.shape[0] + 1, np.int64)
        for tree in range(roots.shape[0]):
            count = count_leaves(&nodes[0], roots[tree], MAX_SMALL_LEAVES)
            count *= count <= MAX_SMALL_LEAVES
            self.leaf_offsets[tree + 1] = self.leaf_offsets[tree] + count
        count = self.leaf_offsets[roots.shape[0]]
        split_dtype = [("column", "i4"), ("bin", "i1"), ("first", "u1"), ("count", "u1")]
        self.splits = splits = np.zeros(count, np.dtype(split_dtype, align=True))
        self.split_nodes = split_nodes = np.full(count, -1, np.int64)
        self.leaf_nodes = np.empty(count, np.uint32)
        for tree in range(roots.shape[0]):
            if self.contains(tree):
                self.add_subtree(&nodes[0], roots[tree], self.leaf_offsets[tree], 0, 0)
        is_split = split_nodes >= 0
        columns, bins = self.assign_bins(np.asarray(nodes)[split_nodes[is_split]])
        splits["column"][is_split], splits["bin"][is_split] = columns, bins

    cdef Py_ssize_t add_subtree(
        self, const Node* nodes, uint32_t node, Py_ssize_t offset, Py_ssize_t split,
        Py_ssize_t first_leaf,
    ) noexcept:
        """Write a subtree's splits and leaves from these indices on, and return its leaf count."""
        cdef uint32_t left = nodes[node].left
        if left == node:
            self.leaf_nodes[offset + first_leaf] = node
            return 1
        cdef Py_ssize_t count = self.add_subtree(nodes, left, offset, split + 1, first_leaf)
        self.splits[offset + split] = Split(0, 0, first_leaf, count)
        self.split_nodes[offset + split] = node
        return count + self.add_subtree(nodes, left + 1, offset, split + count, first_leaf + count)

    cdef assign_bins(self, nodes):
        """Define the binned columns, and return the column and the bin of each of `nodes`."""
        order = np.lexsort((nodes["threshold"], nodes["slot"]))
        slots, thresholds = nodes["slot"][order].astype(np.int64), nodes["threshold"][order]
        is_distinct = np.ones(len(order), bool)
        is_distinct[1:] = (np.diff(slots) != 0) | (thresholds[1:] != np.roll(thresholds, 1)[1:])
        slots, self.edges = slots[is_distinct], thresholds[is_distinct]
        ranks = (np.arange(len(slots)) - slots.searchsorted(slots)) % MAX_COLUMN_EDGES
        self.column_slots = slots[ranks == 0]
        self.edge_offsets = np.append(np.flatnonzero(ranks == 0), len(slots))
        edge_indices = np.empty_like(order)
        edge_indices[order] = is_distinct.cumsum() - 1
        return (ranks == 0).cumsum()[edge_indices] - 1, ranks[edge_indices] + INT8_MIN

    cdef void bin_tile(self, const float* block, int8_t* tile) noexcept nogil:
        cdef Py_ssize_t column, start
        for column in range(self.column_slots.shape[0]):
            start = self.edge_offsets[column]
            bin_values(
                block + self.column_slots[column] * STRIDE, &self.edges[start],
                self.edge_offsets[column + 1] - start, tile + column * TILE_ROWS,
            )

    cdef inline bint contains(self, Py_ssize_t tree) noexcept nogil:
        return self.leaf_offsets[tree] < self.leaf_offsets[tree + 1]

    cdef inline void find_leaf_nodes(
        self, Py_ssize_t tree, const int8_t* tile, uint32_t* out
    ) noexcept nogil:
        cdef uint8_t[TILE_ROWS] leaves
        cdef Py_ssize_t row, offset = self.leaf_offsets[tree]
        cdef const uint32_t* leaf_nodes = &self.leaf_nodes[offset]
        find_leaves(&self.splits[offset], self.leaf_offsets[tree + 1] - offset - 1, tile, leaves)
        for row in range(TILE_ROWS):
            out[row] = leaf_nodes[leaves[row]]


cdef inline void traverse_tree(
    const Node* nodes, uint32_t root, const float* block, Py_ssize_t row_count, uint32_t* leaves,
    const double* values, double* contributions,
) noexcept nogil:
    """Write each row's leaf to `leaves`. Add each step's change to `contributions` unless NULL."""
    cdef uint32_t[BLOCK_ROWS] active_rows
    cdef Py_ssize_t i, cell, row, active_count = row_count if nodes[root].left != root else 0
    cdef uint32_t node, child
    for row in range(row_count):
        active_rows[row], leaves[row] = row, root
    while active_count:
        for _ in range(LEVELS_PER_PASS):
            for i in range(active_count):
                row = active_rows[i]
                node = leaves[row]
                cell = <Py_ssize_t>nodes[node].slot * STRIDE + row
                leaves[row] = child = nodes[node].left + (block[cell] > nodes[node].threshold)
                prefetch(nodes + child)
                if contributions != NULL:
                    contributions[cell] += values[child] - values[node]
        row_count, active_count = active_count, 0
        for i in range(row_count):
            active_rows[active_count] = row = active_rows[i]
            active_count += nodes[leaves[row]].left != leaves[row]


def add_leaf_values(
    RowLoader X, const Node[::1] nodes, const int32_t[::1] roots, const double[:, ::1] values,
    SmallTrees small_trees, double[:, ::1] out,
):
    """Add the `values` of each row's leaves to `out`, in tree order. `small_trees` may be None."""
    cdef bint is_binned = small_trees is not None
    cdef Py_ssize_t column_count = small_trees.column_slots.shape[0] if is_binned else 0
    cdef int8_t[:, ::1] tiles = np.empty(
        (BLOCK_ROWS // TILE_ROWS, column_count * TILE_ROWS), np.int8
    )
    cdef const float* block = &X.block[0]
    cdef uint32_t[BLOCK_ROWS] leaves
    cdef Py_ssize_t block_index, start, row_count, tile_count, tree, tile
    with nogil:
        for block_index in range((X.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
            start = block_index * BLOCK_ROWS
            row_count = min(<Py_ssize_t>BLOCK_ROWS, X.n_rows - start)
            tile_count = (row_count + TILE_ROWS - 1) // TILE_ROWS if is_binned else 0
            X.load_block(start, row_count)
            for tile in range(tile_count):
                small_trees.bin_tile(block + tile * TILE_ROWS, &tiles[tile, 0])
            for tree in range(roots.shape[0]):
                if is_binned and small_trees.contains(tree):
                    for tile in range(tile_count):
                        small_trees.find_leaf_nodes(
                            tree, &tiles[tile, 0], &leaves[tile * TILE_ROWS]
                        )
                else:
                    traverse_tree(&nodes[0], roots[tree], block, row_count, leaves, NULL, NULL)
                add_rows(&values[0, 0], values.shape[1], leaves, row_count, &out[start, 0])


cdef inline void add_rows(
    const double* values, Py_ssize_t width, const uint32_t* indices, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    if width == 1:
        for i in range(count):
            out[i] += values[indices[i]]
        return
    for i in range(count):
        for j in range(width):
            out[i * width + j] += values[indices[i] * width + j]


def compute_path_sums(
    const Node[::1] nodes, const double[::1] values, const int32_t[::1] slot_groups,
    Py_ssize_t group_count,
):
    """Return each group's total change of value on the path from the root to each node."""
    cdef double[:, ::1] sums = np.zeros((nodes.shape[0], group_count))
    cdef Py_ssize_t node, left, child, group
    with nogil:
        for node in range(nodes.shape[0]):
            left = nodes[node].left
            for child in range(left, left + 2 * (left != node)):
                for group in range(group_count):
                    sums[child, group] = sums[node, group]
                sums[child, slot_groups[nodes[node].slot]] += values[child] - values[node]
    return sums.base


def add_contributions(
    RowLoader X, const Node[::1] nodes, const int32_t[::1] roots, const double[::1] values,
    const int32_t[::1] slot_groups, double[:, ::1] out,
):
    """Add the change of value at each step to `out`, in the column of its slot's group."""
    cdef const float* block = &X.block[0]
    cdef double[::1] contributions = np.zeros(X.n_slots * STRIDE + 1)
    cdef uint32_t[BLOCK_ROWS] leaves
    cdef Py_ssize_t block_index, start, row_count, tree, slot, row
    with nogil:
        for block_index in range((X.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
            start = block_index * BLOCK_ROWS
            row_count = min(<Py_ssize_t>BLOCK_ROWS, X.n_rows - start)
            X.load_block(start, row_count)
            for tree in range(roots.shape[0]):
                traverse_tree(
                    &nodes[0], roots[tree], block, row_count, leaves, &values[0], &contributions[0]
                )
            for slot in range(X.n_slots):
                for row in range(row_count):
                    out[start + row, slot_groups[slot]] += contributions[slot * STRIDE + row]
                    contributions[slot * STRIDE + row] = 0
