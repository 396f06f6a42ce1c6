/* The vector code. _gibbs.h includes this once for each target.
 *
 * Each of SLOT_COUNT tokens has its row of weights reduced to LANES sums. The matrix of sums is
 * transposed, so that the prefix sum and the search over lanes are vectorised across tokens.
 */

typedef float NAMED(floats) __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
typedef int32_t NAMED(ints) __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
#define floats NAMED(floats)
#define ints NAMED(ints)
#define VECTOR(pointer) (*(floats *)(pointer))

#define ZIP_2(i) i, i + WIDTH, i + 1, i + 1 + WIDTH
#if WIDTH == 4
#define ZIP(i) ZIP_2(i)
#elif WIDTH == 8
#define ZIP(i) ZIP_2(i), ZIP_2(i + 2)
#else
#define ZIP(i) ZIP_2(i), ZIP_2(i + 2), ZIP_2(i + 4), ZIP_2(i + 6)
#endif

/* Sum `row * factors` over the blocks, lane by lane. `partial_sums` may be NULL. */
TARGET INLINE void NAMED(sum_lanes)(
    const float *row, const float *factors, int64_t stride, float *sums, float *partial_sums
) {
    floats sum[LANES / WIDTH];
    UNROLLED for (int j = 0; j < LANES; j += WIDTH)
        sum[j / WIDTH] = VECTOR(row + j) * VECTOR(factors + j);
    for (int64_t k = LANES; k < stride; k += LANES)
        UNROLLED for (int j = 0; j < LANES; j += WIDTH) {
            if (partial_sums) VECTOR(partial_sums + k + j) = sum[j / WIDTH];
            sum[j / WIDTH] += VECTOR(row + k + j) * VECTOR(factors + k + j);
        }
    UNROLLED for (int j = 0; j < LANES; j += WIDTH) VECTOR(sums + j) = sum[j / WIDTH];
}

/* cumulative[j][i] = the sum of sums[i][0] to sums[i][j], for WIDTH tokens i. */
TARGET INLINE void NAMED(scan_lanes)(float (*sums)[LANES], floats *cumulative) {
    UNROLLED for (int j = 0; j < LANES; j += WIDTH) {
        floats *square = cumulative + j, zipped[WIDTH];
        UNROLLED for (int i = 0; i < WIDTH; i++) square[i] = VECTOR(sums[i] + j);
        /* Interleaving the two halves of a square log2(WIDTH) times transposes it. */
        UNROLLED for (int pass = 0; pass < __builtin_ctz(WIDTH); pass++) {
            UNROLLED for (int i = 0; i < WIDTH / 2; i++) {
                zipped[2 * i] = SHUFFLE(square[i], square[i + WIDTH / 2], ZIP(0));
                zipped[2 * i + 1] = SHUFFLE(square[i], square[i + WIDTH / 2], ZIP(WIDTH / 2));
            }
            UNROLLED for (int i = 0; i < WIDTH; i++) square[i] = zipped[i];
        }
    }
    UNROLLED for (int j = 1; j < LANES; j++) cumulative[j] += cumulative[j - 1];
}

/* For WIDTH tokens, find the lane in which a fraction `u` of the total falls, and the remainder. */
TARGET INLINE void NAMED(search_lanes)(
    float (*sums)[LANES], const float *u, int32_t *lanes, float *remainder
) {
    floats cumulative[LANES];
    NAMED(scan_lanes)(sums, cumulative);
    floats target = VECTOR(u) * cumulative[LANES - 1];
    ints lane = {0}, before = {0};
    UNROLLED for (int j = 0; j < LANES - 1; j++) {
        ints is_below = cumulative[j] < target;
        lane -= is_below;
        before = (is_below & (ints)cumulative[j]) | (~is_below & before);
    }
    *(ints *)lanes = lane;
    VECTOR(remainder) = target - (floats)before;
}

/* Each stage runs over all slots before the next starts, so the processor always has independent
 * instructions, and a word's row is prefetched one iteration before it is read. */
TARGET INLINE void NAMED(sweep_strided)(const Sweep *s, int64_t stride) {
    Slot slots[SLOT_COUNT];
    float sums[SLOT_COUNT][LANES] __attribute__((aligned(64))) = {0};
    float u[SLOT_COUNT], remainder[SLOT_COUNT];
    int32_t lanes[SLOT_COUNT];
    uint32_t counters[SLOT_COUNT] = {0};
    int64_t next = 0, last = s->offsets[s->n_documents] - 1;
    int active_count = 0;
    for (; active_count < SLOT_COUNT; active_count++) {
        slots[active_count].rows = s->scratch + active_count * SCRATCH_ROWS * stride;
        if (!load_document(s, slots + active_count, &next, stride)) break;
    }
    while (active_count) {
        for (int i = 0; i < active_count; i++) {
            Slot *slot = slots + i;
            prefetch_row(
                slot->weights + s->words[slot->token + (slot->token < last)] * stride, stride
            );
            remove_token(s, slot, stride);
            counters[i] = make_counter(slot->stream, slot->token - slot->start);
        }
        for (int i = 0; i < active_count; i++) {
            Slot *slot = slots + i;
            NAMED(sum_lanes)(
                slot->row, &SCRATCH(FACTOR, 0), stride, sums[i], &SCRATCH(PARTIAL_SUM, 0)
            );
        }
        for (int i = 0; i < SLOT_COUNT; i++) u[i] = to_uniform(counters[i]);
        for (int i = 0; i < active_count; i += WIDTH) NAMED(search_lanes)(
            sums + i, u + i, lanes + i, remainder + i
        );
        int any_finished = 0;
        for (int i = 0; i < active_count; i++) {
            assign_topic(s, slots + i, stride, lanes[i], remainder[i]);
            any_finished |= ++slots[i].token == slots[i].end;
        }
        for (int i = active_count - 1; any_finished && i >= 0; i--)
            if (slots[i].token == slots[i].end && !load_document(s, slots + i, &next, stride))
                slots[i] = slots[--active_count];
    }
}

/* The rows of SLOT_COUNT words, and their dot products with `factors`. Past n,
the first repeats. */
TARGET INLINE void NAMED(dot_rows)(
    const float *weights, int64_t stride, const int32_t *words, int64_t n, const float *factors,
    const float **rows, float *dot_products
) {
    float sums[SLOT_COUNT][LANES] __attribute__((aligned(64)));
    for (int i = 0; i < SLOT_COUNT; i++) {
        rows[i] = weights + words[i < n ? i : 0] * stride;
        NAMED(sum_lanes)(rows[i], factors, stride, sums[i], NULL);
    }
    for (int i = 0; i < SLOT_COUNT; i += WIDTH) {
        floats cumulative[LANES];
        NAMED(scan_lanes)(sums + i, cumulative);
        VECTOR(dot_products + i) = cumulative[LANES - 1];
    }
}

TARGET INLINE void NAMED(accumulate_strided)(
    const float *weights, int64_t stride, const int32_t *words, int64_t n, const float *factors,
    float *out
) {
    memset(out, 0, stride * sizeof(float));
    for (; n > 0; n -= SLOT_COUNT, words += SLOT_COUNT) {
        const float *rows[SLOT_COUNT];
        float reciprocals[SLOT_COUNT];
        NAMED(dot_rows)(weights, stride, words, n, factors, rows, reciprocals);
        int used = n < SLOT_COUNT ? (int)n : SLOT_COUNT;
        for (int i = 0; i < SLOT_COUNT; i++) reciprocals[i] = (float)(i < used) / reciprocals[i];
        for (int64_t k = 0; k < stride; k += WIDTH) {
            floats sum = VECTOR(out + k);
            UNROLLED for (int i = 0; i < SLOT_COUNT; i++)
                sum += VECTOR(rows[i] + k) * reciprocals[i];
            VECTOR(out + k) = sum;
        }
    }
}

/* Specialise the loops for the common strides. */
#define WITH_STRIDE(stride, call)                              \
    switch (stride / LANES) {                                  \
    case 1: { const int64_t stride = LANES; call; } break;     \
    case 2: { const int64_t stride = 2 * LANES; call; } break; \
    case 4: { const int64_t stride = 4 * LANES; call; } break; \
    default: call;                                             \
    }

/* Resample every token's topic. */
TARGET static void NAMED(sweep)(const Sweep *arguments) {
    const Sweep s = *arguments;
    const int64_t stride = s.stride;
    WITH_STRIDE(stride, NAMED(sweep_strided)(&s, stride))
}

/* out = the sum of the words' rows, each divided by its dot product with `factors`. */
TARGET static void NAMED(accumulate_rows)(
    const float *weights, int64_t stride, const int32_t *words, int64_t n, const float *factors,
    float *out
) {
    WITH_STRIDE(stride, NAMED(accumulate_strided)(weights, stride, words, n, factors, out))
}

/* out[i] = the row of words[i], dotted with `factors`. `out` needs SLOT_COUNT spare entries. */
TARGET static void NAMED(dot_products)(
    const float *weights, int64_t stride, const int32_t *words, int64_t n, const float *factors,
    float *out
) {
    const float *rows[SLOT_COUNT];
    for (int64_t i = 0; i < n; i += SLOT_COUNT)
        NAMED(dot_rows)(weights, stride, words + i, n - i, factors, rows, out + i);
}

#undef floats
#undef ints
#undef ZIP
#undef NAMED
#undef TARGET
#undef WIDTH
