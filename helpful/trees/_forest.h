/* Evaluation of a small tree on many rows at once, with one byte for each row. */
#include <stdint.h>
#include <string.h>

#define TILE_VECTORS 8
#define TILE_ROWS (16 * TILE_VECTORS)
#define UNROLLED _Pragma("GCC unroll 8")

typedef int8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint8_t leaf_vector __attribute__((vector_size(16), aligned(1), may_alias));
typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(16), aligned(4), may_alias));

/* An internal node. A tree's leaves are numbered from left to right. */
typedef struct {
    int32_t column; /* Of the binned tile. */
    int8_t bin;     /* A row with a greater bin goes right. */
    uint8_t first_leaf, left_leaf_count;
} Split;

/* Write, for TILE_ROWS values, INT8_MIN plus the number of `edges` that each exceeds. */
static inline void bin_values(
    const float *values, const float *edges, int64_t edge_count, int8_t *bins
) {
    int32_t counts[TILE_ROWS];
    for (int start = 0; start < TILE_ROWS; start += 4 * TILE_VECTORS) {
        ints sums[TILE_VECTORS] = {0};
        for (int64_t i = 0; i < edge_count; i++)
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                sums[v] -= ((const floats *)(values + start))[v] > edges[i];
        memcpy(counts + start, sums, sizeof sums);
    }
    for (int row = 0; row < TILE_ROWS; row++) bins[row] = counts[row] + INT8_MIN;
}

/* Write the leaf of each of TILE_ROWS rows. `splits` are in preorder.
 *
 * A row's state is the leftmost leaf that it can still reach. The row is at a split exactly if its
 * state is that split's first leaf, so no step needs a branch or a load that depends on the row. */
static inline void find_leaves(
    const Split *splits, int64_t split_count, const int8_t *tile, uint8_t *leaves
) {
    leaf_vector states[TILE_VECTORS] = {0};
    for (const Split *split = splits; split < splits + split_count; split++) {
        const bytes *bins = (const bytes *)(tile + (int64_t)split->column * TILE_ROWS);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
            bytes moves_right = (bins[v] > split->bin) & (bytes)(states[v] == split->first_leaf);
            states[v] += (leaf_vector)moves_right & split->left_leaf_count;
        }
    }
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) ((leaf_vector *)leaves)[v] = states[v];
}
