"""The sweep for many topics. `helpful.topics.sampler` validates and documents the arguments.

A token's weight for topic k, `phi[k] * (theta[k] + count[k] / concentration)`, is split into terms:

    document    phi[k] * count[k] / concentration       summed over the document's topics
    word        word_count[k] * scale[k] * theta[k]     cumulative sums for each word
    smoothing   word_prior * scale[k] * theta[k]        cumulative sums for each level

so an exact draw costs O(the document's topics + log n_topics). Tokens are visited word by word,
which keeps `phi` in the L1 cache. Each document still visits its own tokens in ascending order.
"""

cimport cython
from libc.stdint cimport UINT16_MAX, int32_t, int64_t, uint16_t, uint32_t, uint64_t

import numpy as np


cdef extern from "_gibbs_random.h" nogil:
    uint64_t mix_bits(uint64_t)
    uint32_t make_counter(uint64_t, int64_t)
    float to_uniform(uint32_t)

cdef extern from "_gibbs_sparse.h" nogil:
    enum:
        BLOCK_ENTRIES

    ctypedef struct Entry:
        uint16_t topic, count

    float sum_entries(const Entry*, int64_t, const float*, float*, float*)
    int64_t search_entries(int64_t, const float*, const float*, float)
    void prefetch "__builtin_prefetch"(const void*)
    int count_trailing_zeros "__builtin_ctzll"(uint64_t)

cdef enum:
    PREFETCH_TOKENS = 4
    CACHE_LINE_ENTRIES = 16

cdef struct Document:
    uint64_t stream
    Entry* entries  # One for each token, rounded up to whole blocks. The first `size` are in use.
    uint16_t* new_topics
    int32_t size, length

cdef struct Token:
    int32_t document, position
    int32_t entry  # The entry that counts the token's old topic.


cdef int64_t[::1] compute_row_starts(const int32_t[::1] rows, int64_t n_rows):
    """Return the cursors of a counting sort: row r starts at index r + 1.

    Once every row's cursor has advanced past its elements, the array is a CSR `indptr`.
    """
    cdef int64_t[::1] starts = np.zeros(n_rows + 2, np.int64)
    cdef int64_t i
    with nogil:
        for i in range(rows.shape[0]):
            starts[<int64_t>rows[i] + 2] += 1
        for i in range(n_rows):
            starts[i + 2] += starts[i + 1]
    return starts


def count_pairs(
    const int32_t[::1] rows, const uint16_t[::1] columns, int64_t n_rows, int64_t n_columns
):
    """Return the data, sorted indices and indptr of the CSR matrix that counts (row, column)."""
    cdef int64_t[::1] cursors = compute_row_starts(rows, n_rows)
    cdef uint16_t[::1] sorted_columns = np.empty(rows.shape[0], np.uint16)
    cdef int32_t[::1] data = np.empty(rows.shape[0], np.int32)
    cdef int32_t[::1] indices = np.empty(rows.shape[0], np.int32)
    cdef int32_t[::1] indptr = np.zeros(n_rows + 1, np.int32)
    cdef int32_t[::1] counts = np.zeros(n_columns, np.int32)
    # A two-level bitmap of the row's columns, of which there are at most 64 * 64.
    cdef uint64_t[::1] bitmap = np.zeros(64, np.uint64)
    cdef uint64_t used_groups, bits
    cdef int64_t i, row, column, group, size = 0
    with nogil:
        for i in range(rows.shape[0]):
            sorted_columns[cursors[rows[i] + 1]] = columns[i]
            cursors[rows[i] + 1] += 1
        for row in range(n_rows):
            used_groups = 0
            for i in range(cursors[row], cursors[row + 1]):
                column = sorted_columns[i]
                counts[column] += 1
                bitmap[column >> 6] |= 1ULL << (column & 63)
                used_groups |= 1ULL << (column >> 6)
            while used_groups:
                group = count_trailing_zeros(used_groups)
                bits = bitmap[group]
                column = group << 6 | count_trailing_zeros(bits)
                bitmap[group] = bits = bits & bits - 1
                used_groups &= used_groups - (bits == 0)
                data[size], indices[size], counts[column] = counts[column], column, 0
                size += 1
            indptr[row + 1] = size
    return data.base[:size], indices.base[:size], indptr.base


cdef inline int64_t search_sums(const double* sums, int64_t size, double target) noexcept nogil:
    """Return the last index below `size` with `sums[index] <= target`, or 0."""
    cdef int64_t index = 0, half
    while size > 1:
        half = size >> 1
        index += half & -<int64_t>(sums[index + half] <= target)
        size -= half
    return index


cdef inline void add_token(
    Document* document, int64_t old_entry, uint16_t topic, int64_t n_topics
) noexcept nogil:
    """Count a token in a new entry, or in `old_entry` if that is empty."""
    cdef Entry* entries = document.entries
    cdef int64_t entry
    if document.size >= 2 * n_topics:  # Stop duplicating topics, so that `size` is O(n_topics).
        for entry in range(document.size):
            if entries[entry].topic == topic and entries[entry].count < UINT16_MAX:
                entries[entry].count += 1
                return
    cdef bint is_appended = entries[old_entry].count != 0
    entry = document.size if is_appended else old_entry
    if entry == document.length:  # The other tokens cannot occupy all the entries.
        entry, is_appended = 0, False
        while entries[entry].count:
            entry += 1
    entries[entry] = Entry(topic, 1)
    document.size += is_appended


@cython.final
cdef class SparseSweep:
    cdef int64_t n_topics
    cdef float word_prior, own_count, inverse_concentration
    cdef Document* documents
    # The current level.
    cdef const float* theta
    cdef const float* scale
    cdef const float* own_scale
    cdef double[::1] smoothing_sums
    # The current word: its stored topics and weights, and each topic's 1-based index among them.
    cdef int64_t word_size
    cdef const int32_t* word_topics
    cdef const float* word_weights
    cdef int32_t[::1] word_indices
    cdef double[::1] word_sums
    cdef float[::1] phi
    cdef float[::1] entry_sums

    def __init__(self, model, bint counted, int64_t max_length):
        self.n_topics = model.shape[2]
        self.word_prior, self.own_count = model.word_prior, counted
        self.inverse_concentration = 1 / model.concentration
        self.smoothing_sums, self.word_sums = np.zeros((2, self.n_topics + 1))
        self.word_indices = np.zeros(self.n_topics, np.int32)
        self.phi = np.empty(self.n_topics, np.float32)
        self.entry_sums = np.empty(max_length + BLOCK_ENTRIES, np.float32)

    cdef void load_level(
        self, const float* theta, const float* scale, const float* own_scale
    ) noexcept nogil:
        cdef int64_t k
        self.theta, self.scale, self.own_scale = theta, scale, own_scale
        for k in range(self.n_topics):
            self.phi[k] = self.word_prior * scale[k]
            self.smoothing_sums[k + 1] = self.smoothing_sums[k] + <double>self.phi[k] * theta[k]

    cdef void load_word(
        self, const int32_t* topics, const float* weights, int64_t size
    ) noexcept nogil:
        cdef int64_t i, k
        cdef double total = 0
        self.word_topics, self.word_weights, self.word_size = topics, weights, size
        for i in range(size):
            k = topics[i]
            self.phi[k], self.word_indices[k] = weights[i] * self.scale[k], i + 1
            total += <double>((weights[i] - self.word_prior) * self.scale[k]) * self.theta[k]
            self.word_sums[i + 1] = total

    cdef void unload_word(self) noexcept nogil:
        cdef int64_t i, k
        for i in range(self.word_size):
            k = self.word_topics[i]
            self.phi[k], self.word_indices[k] = self.word_prior * self.scale[k], 0

    cdef inline void resample_token(self, Token token) noexcept nogil:
        cdef Document* document = self.documents + token.document
        cdef Entry* entries = document.entries
        cdef uint16_t old_topic = entries[token.entry].topic, topic = old_topic
        entries[token.entry].count -= 1

        # The old topic's word term is replaced by one without the token's own count.
        cdef int64_t index = self.word_indices[old_topic]
        cdef float weight = self.word_weights[index - 1] if index else self.word_prior
        cdef float old_phi = self.phi[old_topic]
        cdef float own_phi = (
            max(weight - self.own_count, self.word_prior) * self.own_scale[old_topic]
        )
        cdef float smoothing_phi = self.word_prior * self.scale[old_topic]
        cdef double own_mass = <double>max(own_phi - smoothing_phi, 0) * self.theta[old_topic]
        cdef double skip_start = self.word_sums[max(index - 1, 0)]
        cdef double skip_mass = self.word_sums[index] - skip_start
        cdef double word_mass = self.word_sums[self.word_size] - skip_mass

        cdef float[BLOCK_ENTRIES + 1] lane_sums
        cdef int64_t size = document.size if self.inverse_concentration else 0
        self.phi[old_topic] = own_phi
        cdef float entry_total = sum_entries(
            entries, size, &self.phi[0], &self.entry_sums[0], lane_sums
        )
        self.phi[old_topic] = old_phi

        cdef double document_mass = <double>entry_total * self.inverse_concentration
        cdef double smoothing_mass = self.smoothing_sums[self.n_topics]
        cdef double target = to_uniform(make_counter(document.stream, token.position)) * (
            document_mass + word_mass + smoothing_mass + own_mass
        )
        if target < document_mass:
            target /= self.inverse_concentration
            index = search_entries(size, &self.entry_sums[0], lane_sums, target)
            if not entries[index].count:  # Rounding can, rarely, select an empty entry.
                index = token.entry
            topic = entries[index].topic
            if entries[index].count < UINT16_MAX:
                entries[index].count += 1
            else:
                add_token(document, token.entry, topic, self.n_topics)
        else:
            target -= document_mass
            if target < word_mass:
                target += skip_mass * (target >= skip_start)
                topic = self.word_topics[search_sums(&self.word_sums[0], self.word_size, target)]
            elif target - word_mass < smoothing_mass:
                topic = search_sums(&self.smoothing_sums[0], self.n_topics, target - word_mass)
            add_token(document, token.entry, topic, self.n_topics)
        document.new_topics[token.position] = topic

    cdef inline void prefetch_entries(self, Token token) noexcept nogil:
        cdef const Document* document = self.documents + token.document
        cdef int64_t line
        prefetch(document.new_topics + token.position)
        for line in range(document.size // CACHE_LINE_ENTRIES + 2):
            prefetch(document.entries + min(line * CACHE_LINE_ENTRIES, document.size))


def run_sparse_sweep(
    documents, const uint16_t[::1] old_topics, const int32_t[::1] token_rows, model, bint counted,
    uint64_t seed, uint16_t[::1] new_topics,
):
    """`token_rows` is each token's row of `model.weights`: `level * n_words + word`."""
    cdef const int64_t[::1] offsets = documents.offsets
    cdef const uint64_t[::1] keys = documents.keys
    cdef const float[::1] weights = model.weights.data
    cdef const int32_t[::1] indices = model.weights.indices, indptr = model.weights.indptr
    cdef const float[:, ::1] theta = model.padded_theta, scale = model.scale
    cdef const float[:, ::1] own_scale = model.own_scale if counted else model.scale
    cdef int64_t n_documents = keys.shape[0], n_tokens = old_topics.shape[0]
    cdef int64_t n_levels = model.shape[0], n_words = model.shape[1]

    cdef uint64_t[:, ::1] state_buffer = np.empty((n_documents, sizeof(Document) // 8), np.uint64)
    cdef Document* states = <Document*>&state_buffer[0, 0]
    cdef Entry[::1] entry_pool = np.zeros(n_tokens + BLOCK_ENTRIES * (n_documents + 1), "u2,u2")
    cdef Token[::1] tokens = np.empty(n_tokens + 2 * PREFETCH_TOKENS, "i4,i4,i4")
    cdef int64_t[::1] cursors = compute_row_starts(token_rows, n_levels * n_words)
    cdef int32_t[::1] topic_entries = np.zeros(model.shape[2], np.int32)
    cdef SparseSweep sweep = SparseSweep(model, counted, documents.max_length)
    cdef Entry* entries = &entry_pool[0]
    cdef int64_t d, i, entry, size, level, row, start, length
    cdef bint is_new
    sweep.documents = states
    with nogil:
        for d in range(n_documents):
            start, length, size = offsets[d], offsets[d + 1] - offsets[d], 0
            for i in range(start, start + length):
                # `topic_entries` may be stale from an earlier document.
                entry = min(topic_entries[old_topics[i]], size)
                is_new = (
                    (entries[entry].topic != old_topics[i]) | (entry == size)
                    | (entries[entry].count == UINT16_MAX)
                )
                entry = size if is_new else entry
                size += is_new
                entries[entry] = Entry(old_topics[i], entries[entry].count + 1)
                topic_entries[old_topics[i]] = entry
                tokens[cursors[token_rows[i] + 1]] = Token(d, i - start, entry)
                cursors[token_rows[i] + 1] += 1
            states[d] = Document(
                mix_bits(seed ^ keys[d]), entries, &new_topics[start], size, length
            )
            entries += (length + BLOCK_ENTRIES - 1) // BLOCK_ENTRIES * BLOCK_ENTRIES
        for i in range(n_tokens, tokens.shape[0]):
            tokens[i] = Token(0, 0, 0)

        for level in range(n_levels if n_tokens else 0):
            sweep.load_level(&theta[level, 0], &scale[level, 0], &own_scale[level, 0])
            for row in range(level * n_words, (level + 1) * n_words):
                if cursors[row] == cursors[row + 1]:
                    continue
                start = indptr[row]
                sweep.load_word(&indices[start], &weights[start], indptr[row + 1] - start)
                for i in range(cursors[row], cursors[row + 1]):
                    prefetch(&states[tokens[i + 2 * PREFETCH_TOKENS].document])
                    sweep.prefetch_entries(tokens[i + PREFETCH_TOKENS])
                    sweep.resample_token(tokens[i])
                sweep.unload_word()
