"""Single-pass tests on the buffers of `large_string` arrays, where Arrow needs several kernels."""

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t

import numpy as np

cdef enum:
    MAX_DIGITS = 19  # Fits in 64 bits.


def parse_digits(const int64_t[::1] offsets, const uint8_t[::1] data):
    """Return unsigned integers, optionally ending in `.0`, as floats; NaN for an empty string.

    Return None at the first string of any other form.
    """
    cdef Py_ssize_t row, i, start, stop, row_count = len(offsets) - 1
    cdef unsigned long long value
    cdef bint is_valid = True
    result = np.empty(row_count)
    cdef double[::1] values = result
    with nogil:
        for row in range(row_count):
            start, stop, value = offsets[row], offsets[row + 1], 0
            if stop - start > 2 and data[stop - 2] == c'.' and data[stop - 1] == c'0':
                stop -= 2
            is_valid = stop - start <= MAX_DIGITS
            for i in range(start, min(stop, start + MAX_DIGITS)):
                is_valid &= c'0' <= data[i] <= c'9'
                value = 10 * value + data[i] - c'0'
            if not is_valid:
                break
            values[row] = <double>value if stop > start else NAN
    return result if is_valid else None


def collect_edge_bytes(const int64_t[::1] offsets, const uint8_t[::1] data):
    """Return the distinct first bytes, and the distinct last bytes, of the non-empty strings."""
    cdef Py_ssize_t row
    masks = np.zeros((2, 256), np.uint8)
    cdef uint8_t[:, ::1] is_present = masks
    with nogil:
        for row in range(len(offsets) - 1):
            if offsets[row + 1] > offsets[row]:
                is_present[0, data[offsets[row]]] = is_present[1, data[offsets[row + 1] - 1]] = 1
    return [frozenset(mask.nonzero()[0].tolist()) for mask in masks]
