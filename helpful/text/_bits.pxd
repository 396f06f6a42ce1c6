from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef extern from "_bits.h" nogil:
    const uint64_t ONES, PAIR_ONES
    uint64_t load8(const uint8_t* data)
    uint64_t keep_low_bytes(uint64_t value, int count)
    uint64_t update_hash(uint64_t state, uint64_t value)
    uint64_t hash_bytes(const uint8_t* data, int64_t size)
    int count_leading_letters(uint64_t bytes)
    int count_low_zero_bytes(uint64_t bytes)
    int sum_bytes(uint64_t bytes)
    void prefetch "__builtin_prefetch"(const void* data)
