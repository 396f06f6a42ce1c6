/* Counter-based random numbers for the sweeps. */
#include <stdint.h>

/* SplitMix64's output function, as in helpful/runtime/hashing.py. */
static inline uint64_t mix_bits(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9u;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBu;
    return x ^ (x >> 31);
}

/* A document's hash gives the start and the odd step of a counter over its tokens. */
static inline uint32_t make_counter(uint64_t stream, int64_t position) {
    return (uint32_t)(stream >> 32) + ((uint32_t)stream | 1) * (uint32_t)position;
}

/* Hash a counter to a number in [0, 1). The constants are Chris Wellons's `lowbias32`. */
static inline float to_uniform(uint32_t x) {
    x = (x ^ (x >> 16)) * 0x7FEB352Du;
    x = (x ^ (x >> 15)) * 0x846CA68Bu;
    return (float)(int32_t)((x ^ (x >> 16)) >> 8) * 0x1p-24f;
}
