"""N-grams as 64-bit keys: finding candidates, merging their counts, and filling a term matrix.

A key holds the 1-based indices of up to three words, in WORD_BITS bits each, the last lowest.
"""

cimport cython
from libc.math cimport logf, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from helpful.text._bits cimport prefetch

import numpy as np

cpdef enum:
    WORD_BITS = 21

cdef enum:
    PREFETCH_DISTANCE = 16  # In keys.

ctypedef fused Id:
    uint16_t
    uint32_t

cdef struct Slot:
    uint64_t key
    int64_t position

cdef struct HashTable:
    Slot* slots
    uint64_t mask


cdef inline uint64_t hash_key(uint64_t key) noexcept nogil:
    key *= 0x9E3779B97F4A7C15ULL
    return (key ^ key >> 32) * 0xBF58476D1CE4E5B9ULL >> 32


cdef inline Slot* find_slot(HashTable table, uint64_t key) noexcept nogil:
    cdef uint64_t i = hash_key(key) & table.mask
    # One branch tests for both a match and an empty slot; separate ones would mispredict.
    while min(table.slots[i].key ^ key, table.slots[i].key):
        i = (i + 1) & table.mask
    return &table.slots[i]


cdef inline void find_positions(
    HashTable table, const uint64_t* keys, int64_t size, int32_t* positions
) noexcept nogil:
    """Write each key's position plus one, or 0. `keys` has PREFETCH_DISTANCE spare entries."""
    cdef int64_t i
    for i in range(min(size, PREFETCH_DISTANCE)):
        prefetch(&table.slots[hash_key(keys[i]) & table.mask])
    for i in range(size):
        prefetch(&table.slots[hash_key(keys[i + PREFETCH_DISTANCE]) & table.mask])
        positions[i] = find_slot(table, keys[i]).position


cdef inline int64_t pack_ngrams(
    const int32_t* words, int64_t size, int order, uint64_t* keys
) noexcept nogil:
    """Write the key of each n-gram of `order` words, and return their number."""
    cdef uint64_t key = 0, mask = (1ULL << WORD_BITS * order) - 1
    cdef int64_t i
    for i in range(size):
        key = (key << WORD_BITS | words[i]) & mask
        keys[max(i + 1 - order, 0)] = key
    return max(size + 1 - order, 0)


cdef int64_t get_max_length(const int64_t[::1] offsets):
    return np.diff(offsets).max(initial=0)


@cython.final
cdef class KeyIndex:
    """The positions of distinct keys, in a table with open addressing."""

    cdef Slot[::1] slots
    cdef HashTable table
    cdef readonly object keys

    def __init__(self, keys):
        cdef const uint64_t[::1] view = keys
        cdef int64_t i
        self.keys = keys
        self.slots = np.zeros(1 << (3 * len(keys)).bit_length(), "u8,i8")
        self.table = HashTable(&self.slots[0], self.slots.shape[0] - 1)
        with nogil:
            for i in range(view.shape[0]):
                find_slot(self.table, view[i])[0] = Slot(view[i], i + 1)

    def __reduce__(self):
        return KeyIndex, (self.keys,)


def find_candidates(
    const Id[::1] ids, const int64_t[::1] offsets, const int32_t[::1] word_indices, int order,
    KeyIndex shorter
):
    """Return each review's distinct n-grams that begin and end with one of `shorter`."""
    cdef int64_t max_length = get_max_length(offsets), row, i, length, size = 0
    cdef uint64_t[::1] candidates = np.empty(ids.shape[0] + 1, np.uint64)
    cdef uint64_t[::1] keys = np.zeros(max_length + PREFETCH_DISTANCE, np.uint64)
    cdef uint64_t[::1] seen = np.empty(8 * max_length + 1, np.uint64)
    cdef int32_t[::1] words = np.empty(max_length + 1, np.int32)
    cdef int32_t[::1] positions = np.empty(max_length + 1, np.int32)
    cdef uint64_t key, mask, slot
    with nogil:
        for row in range(offsets.shape[0] - 1):
            length = offsets[row + 1] - offsets[row]
            for i in range(length):
                words[i] = word_indices[ids[offsets[row] + i]]
            find_positions(
                shorter.table, &keys[0], pack_ngrams(&words[0], length, order - 1, &keys[0]),
                &positions[0]
            )
            mask = 0
            while mask + 1 < 4 * <uint64_t>length:
                mask = 2 * mask + 1
            memset(&seen[0], 0, 8 * (mask + 1))
            for i in range(length + 1 - order):
                key = keys[i] << WORD_BITS | words[i + order - 1]
                slot = hash_key(key) & mask
                while min(seen[slot] ^ key, seen[slot]):
                    slot = (slot + 1) & mask
                candidates[size] = key
                size += (seen[slot] == 0) & (positions[i] != 0) & (positions[i + 1] != 0)
                seen[slot] = key
    return candidates.base[:size]


def count_sorted_keys(const uint64_t[::1] keys):
    """Return the distinct keys of a sorted array, and how often each occurs."""
    cdef uint64_t[::1] distinct = np.empty(keys.shape[0] + 1, np.uint64)
    cdef uint32_t[::1] counts = np.empty(keys.shape[0] + 1, np.uint32)
    cdef int64_t i, size = 0
    cdef uint64_t last = 0
    cdef uint32_t count = 0, is_repeat
    with nogil:
        for i in range(keys.shape[0]):
            is_repeat = keys[i] == last
            size += 1 - is_repeat
            last, count = keys[i], count * is_repeat + 1
            distinct[size - 1], counts[size - 1] = last, count
    return shrink_array(distinct.base, size), shrink_array(counts.base, size)


def merge_counts(
    const uint64_t[::1] left, const uint32_t[::1] left_counts,
    const uint64_t[::1] right, const uint32_t[::1] right_counts,
):
    """Add two results of `count_sorted_keys`."""
    cdef uint64_t[::1] keys = np.empty(left.shape[0] + right.shape[0], np.uint64)
    cdef uint32_t[::1] counts = np.empty(keys.shape[0], np.uint32)
    cdef int64_t i = 0, j = 0, size = 0
    cdef uint64_t a, b
    with nogil:
        while i < left.shape[0] or j < right.shape[0]:
            a = left[i] if i < left.shape[0] else <uint64_t>-1
            b = right[j] if j < right.shape[0] else <uint64_t>-1
            keys[size] = min(a, b)
            counts[size] = (
                (a <= b) * (left_counts[i] if i < left.shape[0] else 0)
                + (b <= a) * (right_counts[j] if j < right.shape[0] else 0)
            )
            i, j, size = i + (a <= b), j + (b <= a), size + 1
    return shrink_array(keys.base, size), shrink_array(counts.base, size)


cdef shrink_array(array, int64_t size):
    """Release the unused end of a buffer, without copying."""
    array.resize(size, refcheck=False)
    return array


cdef float SUBLINEAR[256]
for term_count in range(1, 256):
    SUBLINEAR[term_count] = 1 + logf(term_count)


def build_csr(
    const Id[::1] ids,
    const int64_t[::1] offsets,
    const int32_t[::1] word_indices,
    int low,
    int high,
    KeyIndex terms,
    const float[::1] weights,
    bint sublinear,
    bint normalise,
):
    """Return the data, indices and indptr of a CSR matrix, with columns in order of occurrence."""
    cdef int64_t max_length = get_max_length(offsets)
    cdef int64_t capacity = ids.shape[0] * (high - low + 1) + 1
    cdef float[::1] data = np.empty(capacity, np.float32)
    cdef int32_t[::1] indices = np.empty(capacity, np.int32)
    cdef int64_t[::1] indptr = np.zeros(offsets.shape[0], np.int64)
    cdef uint64_t[::1] keys = np.zeros(
        max(max_length, word_indices.shape[0]) + PREFETCH_DISTANCE, np.uint64
    )
    cdef int32_t[::1] words = np.empty(max_length + 1, np.int32)
    cdef int32_t[::1] matches = np.empty(3 * max_length + 1, np.int32)
    cdef int32_t[::1] unigrams = np.empty(word_indices.shape[0] + 1, np.int32)
    cdef uint32_t[::1] counts = np.zeros(weights.shape[0], np.uint32)
    cdef int64_t row, i, length, ngram_count, key_count, hit_count, size = 0
    cdef const Id* review
    cdef uint32_t count
    cdef int order, column
    cdef float value
    cdef double squares
    with nogil:
        find_positions(
            terms.table, &keys[0],
            pack_ngrams(&word_indices[0], word_indices.shape[0], 1, &keys[0]), &unigrams[0]
        )
        for row in range(offsets.shape[0] - 1):
            review, length = &ids[offsets[row]], offsets[row + 1] - offsets[row]
            for i in range(length):
                words[i], matches[i] = word_indices[review[i]], unigrams[review[i]]
            ngram_count = length if low == 1 else 0
            for order in range(max(low, 2), high + 1):
                key_count = pack_ngrams(&words[0], length, order, &keys[0])
                find_positions(terms.table, &keys[0], key_count, &matches[ngram_count])
                ngram_count += key_count
            hit_count = 0
            for i in range(ngram_count):
                column = matches[i] - 1
                matches[hit_count] = column
                hit_count += column >= 0
                prefetch(&counts[column])
                prefetch(&weights[column])
            for i in range(hit_count):
                count = counts[matches[i]]
                counts[matches[i]] = count + 1
                indices[size] = matches[i]
                size += count == 0
            squares = 0
            for i in range(indptr[row], size):
                count = counts[indices[i]]
                counts[indices[i]] = 0
                value = count
                if sublinear:
                    value = SUBLINEAR[count] if count < 256 else 1 + logf(value)
                value *= weights[indices[i]]
                data[i] = value
                squares += value * value
            if normalise and squares:
                value = 1 / sqrt(squares)
                for i in range(indptr[row], size):
                    data[i] *= value
            indptr[row + 1] = size
    return shrink_array(data.base, size), shrink_array(indices.base, size), indptr.base
