/* What Cython lacks: wide multiplies, unaligned loads, bit counts. Little-endian only. */
#include <stdint.h>
#include <string.h>

#define ONES 0x0101010101010101ULL
#define PAIR_ONES 0x0001000100010001ULL

static inline uint64_t load8(const uint8_t *data) {
    uint64_t value;
    memcpy(&value, data, 8);
    return value;
}

/* The lowest `count` bytes of `value`, for a count from 0 to 7. */
static inline uint64_t keep_low_bytes(uint64_t value, int count) {
    return value & ((1ULL << (8 * count)) - 1);
}

/* Mix eight bytes into a hash. Model files store these hashes, so this must never change. */
static inline uint64_t update_hash(uint64_t state, uint64_t value) {
    __uint128_t product =
        (__uint128_t)(state ^ value ^ 0x243F6A8885A308D3ULL) * 0x9E3779B97F4A7C15ULL;
    uint64_t folded = (uint64_t)product ^ (uint64_t)(product >> 64);
    return (folded ^ (folded >> 29)) * 0xBF58476D1CE4E5B9ULL;
}

static inline uint64_t hash_bytes(const uint8_t *data, int64_t size) {
    uint64_t state = 0, tail = 0;
    if (!size) return 0;
    if (size >= 128) { /* Four independent multiply chains run in parallel. */
        uint64_t lanes[4] = {1, 2, 3, 4};
        for (; size >= 32; size -= 32, data += 32)
            for (int lane = 0; lane < 4; lane++)
                lanes[lane] = update_hash(lanes[lane], load8(data + 8 * lane));
        for (int lane = 0; lane < 4; lane++) state = update_hash(state, lanes[lane]);
    }
    for (; size >= 8; size -= 8, data += 8) state = update_hash(state, load8(data));
    memcpy(&tail, data, size);
    return update_hash(state, tail | (uint64_t)size << 56);
}

/* How many of the eight bytes, from the lowest, are zero. */
static inline int count_low_zero_bytes(uint64_t bytes) {
    return bytes ? __builtin_ctzll(bytes) >> 3 : 8;
}

/* How many of the eight bytes, from the lowest, are ASCII letters. */
static inline int count_leading_letters(uint64_t bytes) {
    uint64_t lower = (bytes | 0x20 * ONES) & 0x7F * ONES;
    uint64_t letters = (lower + (0x80 - 'a') * ONES) & ~(lower + (0x7F - 'z') * ONES) & ~bytes;
    return count_low_zero_bytes(~letters & 0x80 * ONES);
}

/* The sum of eight small bytes. */
static inline int sum_bytes(uint64_t bytes) { return (bytes * ONES) >> 56; }
