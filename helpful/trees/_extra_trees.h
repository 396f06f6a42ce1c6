/* A node's two passes over its dense columns. `width` is a multiple of LANES. */
#include <stddef.h>
#include <stdint.h>

#define LANES 4
#define GROUP_ROWS 4 /* Rows that share one load and store of the accumulators. */
#define PREFETCH_ROWS 12
#define CACHE_LINE_FLOATS 16
#define UNROLLED _Pragma("GCC unroll 4")

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t masks __attribute__((vector_size(4 * LANES)));

/* A training row. Samples are partitioned in place, so a node reads them sequentially. */
typedef struct {
    double y, weight;
    int32_t row, entry_count; /* The row's index, and its stored entries in sparse columns. */
} Sample;

/* Point `rows` at the group that begins at `start`. Past `count`, the last row repeats. */
static inline void load_group(
    const float *dense, ptrdiff_t width, const Sample *samples, ptrdiff_t start, ptrdiff_t count,
    const float **rows
) {
    UNROLLED for (int i = 0; i < GROUP_ROWS; i++)
        rows[i] = dense + samples[start + i < count ? start + i : count - 1].row * width;
    if (count < 256 || start + PREFETCH_ROWS + GROUP_ROWS > count) return; /* Probably cached. */
    UNROLLED for (int i = 0; i < GROUP_ROWS; i++) {
        const float *row = dense + samples[start + PREFETCH_ROWS + i].row * width;
        for (ptrdiff_t j = 0; j < width; j += CACHE_LINE_FLOATS) __builtin_prefetch(row + j);
        __builtin_prefetch(row + width - 1);
    }
}

static inline float min_float(float a, float b) { return a < b ? a : b; }
static inline float max_float(float a, float b) { return a > b ? a : b; }

/* Extend each column's range, `low` to `high`, by the values of the samples. */
static inline void update_dense_ranges(
    const float *dense, ptrdiff_t width, const Sample *samples, ptrdiff_t count,
    float *restrict low, float *restrict high
) {
    for (ptrdiff_t start = 0; start < count; start += GROUP_ROWS) {
        const float *rows[GROUP_ROWS];
        load_group(dense, width, samples, start, count, rows);
        for (ptrdiff_t j = 0; j < (width & -LANES); j++) {
            float a = rows[0][j], b = rows[1][j], c = rows[2][j], d = rows[3][j];
            low[j] = min_float(low[j], min_float(min_float(a, b), min_float(c, d)));
            high[j] = max_float(high[j], max_float(max_float(a, b), max_float(c, d)));
        }
    }
}

/* For each column, add up the weights and the weighted `y - mean` of the samples whose value is at
 * most the threshold. Compilers do not vectorise this unaided: they turn its mask into a branch. */
static inline void sum_dense_left(
    const float *dense, ptrdiff_t width, const Sample *samples, ptrdiff_t count, double mean,
    const float *thresholds, float *weights, float *totals
) {
    for (ptrdiff_t start = 0; start < count; start += GROUP_ROWS) {
        const float *rows[GROUP_ROWS];
        masks weight_bits[GROUP_ROWS], total_bits[GROUP_ROWS];
        load_group(dense, width, samples, start, count, rows);
        UNROLLED for (int i = 0; i < GROUP_ROWS; i++) {
            Sample sample = samples[start + i < count ? start + i : start];
            float weight = (float)sample.weight * (start + i < count);
            weight_bits[i] = (masks)(weight - (floats){0});
            total_bits[i] = (masks)((float)(weight * (sample.y - mean)) - (floats){0});
        }
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            floats threshold = *(const floats *)(thresholds + j);
            floats weight_sum = *(floats *)(weights + j), total_sum = *(floats *)(totals + j);
            UNROLLED for (int i = 0; i < GROUP_ROWS; i++) {
                masks is_left = *(const floats *)(rows[i] + j) <= threshold;
                weight_sum += (floats)(is_left & weight_bits[i]);
                total_sum += (floats)(is_left & total_bits[i]);
            }
            *(floats *)(weights + j) = weight_sum;
            *(floats *)(totals + j) = total_sum;
        }
    }
}
