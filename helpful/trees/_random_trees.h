/* Evaluate one threshold in every column at once, on rows of one-byte bins. Little-endian only. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LANES 16
#define MAX_QUANTIZED 15 /* The largest magnitude of a quantised weight or residual. */
#define GROUP_ROWS 8     /* The sum of this many fits in 8 bits. */
#define FLUSH_ROWS 2048  /* The sum of this many fits in 16 bits. */
#define PREFETCH_DISTANCE 16 /* In rows. */
#define UNROLLED _Pragma("GCC unroll 8")

typedef int8_t bytes __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef int16_t shorts __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef uint16_t pairs __attribute__((vector_size(LANES)));

/* A row's weight and weighted residual, as used to compare splits. */
typedef struct {
    int8_t weight, residual;
} QuantizedRow;

/* Add the even bytes to one vector of sums, and the odd ones to the next. */
static inline void add_widened(bytes values, int16_t *sums) {
    ((shorts *)sums)[0] += (shorts)((pairs)values << 8) >> 8;
    ((shorts *)sums)[1] += (shorts)values >> 8;
}

/* Move the sums of `add_widened` to their columns' totals. */
static inline void flush_sums(int16_t *sums, ptrdiff_t width, int32_t *totals) {
    for (ptrdiff_t j = 0; j < width; j += LANES)
        for (int k = 0; k < LANES / 2; k++) {
            totals[j + 2 * k] += sums[j + k];
            totals[j + 2 * k + 1] += sums[j + LANES / 2 + k];
        }
    memset(sums, 0, width * sizeof *sums);
}

/* For each column, sum the quantised rows whose bin exceeds the column's threshold.
 * `width` is a multiple of LANES. `scratch` has twice as many entries, all zero. */
static void accumulate_right(
    const int8_t *bins, ptrdiff_t width, const QuantizedRow *quantized, const int32_t *rows,
    ptrdiff_t count,
    const int8_t *thresholds, int16_t *scratch, int32_t *weights, int32_t *residuals
) {
    memset(weights, 0, width * sizeof *weights);
    memset(residuals, 0, width * sizeof *residuals);
    for (ptrdiff_t start = 0; start < count; start += GROUP_ROWS) {
        const int8_t *row[GROUP_ROWS];
        bytes weight[GROUP_ROWS], residual[GROUP_ROWS];
        UNROLLED for (int i = 0; i < GROUP_ROWS; i++) {
            ptrdiff_t index = start + i;
            QuantizedRow values = index < count ? quantized[rows[index]] : (QuantizedRow){0, 0};
            row[i] = bins + rows[index < count ? index : 0] * width;
            weight[i] = (bytes){0} + values.weight;
            residual[i] = (bytes){0} + values.residual;
            const int8_t *next_row = bins + rows[index + PREFETCH_DISTANCE < count ? index + PREFETCH_DISTANCE : 0] * width;
            __builtin_prefetch(next_row);
            __builtin_prefetch(next_row + width - 1);
        }
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            bytes threshold = *(const bytes *)(thresholds + j), weight_sum = {0}, residual_sum = {0};
            UNROLLED for (int i = 0; i < GROUP_ROWS; i++) {
                bytes right = *(const bytes *)(row[i] + j) > threshold;
                weight_sum += right & weight[i];
                residual_sum += right & residual[i];
            }
            add_widened(weight_sum, scratch + j);
            add_widened(residual_sum, scratch + width + j);
        }
        if ((start + GROUP_ROWS) % FLUSH_ROWS == 0 || start + GROUP_ROWS >= count) {
            flush_sums(scratch, width, weights);
            flush_sums(scratch + width, width, residuals);
        }
    }
}
