/* The sparse sweep's loops over a document's topic counts. They add in one fixed order, so every
 * instruction set gives the same bits. Little-endian only. */
#include <stdint.h>

#define BLOCK_ENTRIES 8

/* Some of a document's tokens of one topic. A topic may have several entries. */
typedef struct {
    uint16_t topic, count;
} Entry;

typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(16), aligned(2), may_alias));

static inline floats weigh_entries(const Entry *entries, const float *phi) {
    floats probabilities = {
        phi[entries[0].topic], phi[entries[1].topic], phi[entries[2].topic], phi[entries[3].topic]
    };
    ints counts = *(const ints *)entries >> 16 & 0xFFFF;
    return probabilities * __builtin_convertvector(counts, floats);
}

/* Return the sum of `phi[topic] * count` over `size` entries, zero-padded to whole blocks.
 * Entry i belongs to lane i % BLOCK_ENTRIES. `sums` receives the cumulative sums of each lane, and
 * `lane_sums` the cumulative sums of the lanes' totals, from 0. */
static inline float sum_entries(
    const Entry *entries, int64_t size, const float *phi, float *sums, float *lane_sums
) {
    floats low = {0}, high = {0};
    for (int64_t i = 0; i < size; i += BLOCK_ENTRIES) {
        *(floats *)(sums + i) = low += weigh_entries(entries + i, phi);
        *(floats *)(sums + i + 4) = high += weigh_entries(entries + i + 4, phi);
    }
    float total = lane_sums[0] = 0;
    for (int lane = 0; lane < 4; lane++) lane_sums[lane + 1] = total += low[lane];
    for (int lane = 0; lane < 4; lane++) lane_sums[lane + 5] = total += high[lane];
    return total;
}

/* Return the index of the entry in which the sums of `sum_entries` exceed `target`. */
static inline int64_t search_entries(
    int64_t size, const float *sums, const float *lane_sums, float target
) {
    int64_t lane = 0, block = 0;
    for (int i = 1; i < BLOCK_ENTRIES; i++) lane += lane_sums[i] <= target;
    target -= lane_sums[lane];
    for (int64_t i = 0; i + BLOCK_ENTRIES < size; i += BLOCK_ENTRIES)
        block += sums[i + lane] <= target;
    return block * BLOCK_ENTRIES + lane;
}
