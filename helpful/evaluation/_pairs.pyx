"""The weighted count of discordant pairs in Kendall's tau, for many resamples in one pass."""

import numpy as np


def count_discordant_pairs(const Py_ssize_t[::1] order, const Py_ssize_t[::1] codes,
                           const double[:, ::1] weights, Py_ssize_t code_count):
    """Sum the weights of the row pairs in which the earlier row in `order` has the greater code.

    `weights` has shape (rows, resamples), and a pair's weight is the product of its rows'.
    `codes` are in [0, code_count). The result has one value for each resample.
    """
    cdef Py_ssize_t resample_count = weights.shape[1], position, row, node, resample
    result = np.zeros(resample_count)
    cdef double[::1] total = result
    # A Fenwick tree of the weights of earlier rows, indexed by code in descending order.
    cdef double[:, ::1] tree = np.zeros((code_count + 1, resample_count))
    with nogil:
        for position in range(order.shape[0]):
            row = order[position]
            node = code_count - codes[row] - 1
            while node > 0:
                for resample in range(resample_count):
                    total[resample] += tree[node, resample] * weights[row, resample]
                node -= node & -node
            node = code_count - codes[row]
            while node <= code_count:
                for resample in range(resample_count):
                    tree[node, resample] += weights[row, resample]
                node += node & -node
    return result
