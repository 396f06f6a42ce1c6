/* The inner loops of the dense sweep and of inference, compiled for each instruction set.
 *
 * _gibbs_vector.h holds the only copy of the vector code. It always works on blocks of LANES
 * floats and adds them in one fixed order, however many registers a block takes, so every
 * instruction set gives the same bits.
 */
#include <stdint.h>
#include <string.h>

#include "_gibbs_random.h"

#define LANES 16
#define SLOT_COUNT 16 /* Tokens handled together. In a sweep, each is from a different document. */
#define PREFETCH_TOKENS 512 /* The prefetch distance from the document being loaded. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

/* A token's weight for topic k is
 *     weights[level, word, k] * scale[level, k]
 *         * (theta[level, k] + inverse_concentration * the document's count of k).
 * Rows have `stride` entries, a multiple of LANES, and are zero past `n_topics`. */
typedef struct {
    int64_t n_documents, n_words, n_topics, stride;
    const int64_t *offsets;
    const int32_t *words, *levels;
    const uint64_t *keys;
    const uint16_t *old_topics;
    uint16_t *new_topics;
    const float *weights, *theta, *scale;
    const float *own_scale; /* `scale` with the token's own count left out. */
    float own_count;        /* That count: 1, or 0 if `weights` does not hold it. */
    float word_prior, inverse_concentration;
    uint64_t seed;
    float *scratch; /* SCRATCH_ROWS rows for each slot. */
} Sweep;

/* A slot's rows. FACTOR times the word's row gives the token's weights. */
enum { FACTOR, COUNT, PARTIAL_SUM, SCRATCH_ROWS };
#define SCRATCH(row, k) slot->rows[(row) * stride + (k)]

/* A document that is being sampled, and its current token. */
typedef struct {
    int64_t token, end, start;
    uint64_t stream;
    const float *weights, *theta, *scale, *own_scale, *row;
    float *rows;
    float old_factor; /* FACTOR of the token's old topic, if the token leaves it. */
} Slot;

typedef struct {
    const char *name;
    void (*sweep)(const Sweep *);
    void (*dot_products)(const float *, int64_t, const int32_t *, int64_t, const float *, float *);
    void (*accumulate_rows)(
        const float *, int64_t, const int32_t *, int64_t, const float *, float *
    );
} Kernels;

INLINE void prefetch_row(const float *row, int64_t stride) {
    for (int64_t k = 0; k < stride; k += LANES) __builtin_prefetch(row + k);
}

INLINE void update_factor(const Sweep *s, Slot *slot, int64_t stride, int64_t k) {
    float prior = slot->theta[k] + s->inverse_concentration * SCRATCH(COUNT, k);
    SCRATCH(FACTOR, k) = prior * slot->scale[k];
}

/* Load the next non-empty document into the slot. Return 0 if none is left. */
INLINE int load_document(const Sweep *s, Slot *slot, int64_t *next, int64_t stride) {
    while (*next < s->n_documents && s->offsets[*next] == s->offsets[*next + 1])
        ++*next;
    if (*next == s->n_documents) return 0;
    int64_t document = (*next)++, level = s->levels[document];
    slot->token = slot->start = s->offsets[document];
    slot->end = s->offsets[document + 1];
    /* The slots' interleaved reads defeat the processor's own prefetching. */
    int64_t stop = slot->end + PREFETCH_TOKENS, n_tokens = s->offsets[s->n_documents];
    for (int64_t i = slot->token + PREFETCH_TOKENS; i < stop && i < n_tokens; i += LANES) {
        __builtin_prefetch(s->words + i);
        __builtin_prefetch(s->old_topics + i);
        __builtin_prefetch(s->new_topics + i);
    }
    slot->stream = mix_bits(s->seed ^ s->keys[document]);
    slot->weights = s->weights + level * s->n_words * stride;
    prefetch_row(slot->weights + s->words[slot->token] * stride, stride);
    slot->theta = s->theta + level * stride;
    slot->scale = s->scale + level * stride;
    slot->own_scale = s->own_scale + level * stride;
    memset(&SCRATCH(COUNT, 0), 0, stride * sizeof(float));
    for (int64_t i = slot->token; i < slot->end; i++) SCRATCH(COUNT, s->old_topics[i]) += 1;
    for (int64_t k = 0; k < stride; k++) update_factor(s, slot, stride, k);
    return 1;
}

/* Remove the slot's token from the counts, before its topic is drawn. */
INLINE void remove_token(const Sweep *s, Slot *slot, int64_t stride) {
    int64_t k = s->old_topics[slot->token];
    slot->row = slot->weights + s->words[slot->token] * stride;
    float weight = slot->row[k], other_weight = weight - s->own_count;
    float prior = slot->theta[k] + s->inverse_concentration * (SCRATCH(COUNT, k) -= 1);
    other_weight = other_weight > s->word_prior ? other_weight : s->word_prior;
    slot->old_factor = prior * slot->scale[k];
    SCRATCH(FACTOR, k) = prior * slot->own_scale[k] * (other_weight / weight);
}

/* Assign the topic at which this lane's cumulative weight reaches `remainder`. */
INLINE void assign_topic(
    const Sweep *s, Slot *slot, int64_t stride, int64_t lane, float remainder
) {
    int64_t block = 0, old_topic = s->old_topics[slot->token];
    for (int64_t k = LANES; k < stride; k += LANES)
        block += remainder > SCRATCH(PARTIAL_SUM, k + lane);
    int64_t k = block * LANES + lane;
    k = k < s->n_topics ? k : old_topic; /* Rounding can, rarely, point at the padding. */
    s->new_topics[slot->token] = (uint16_t)k;
    SCRATCH(FACTOR, old_topic) = slot->old_factor;
    SCRATCH(COUNT, k) += 1;
    update_factor(s, slot, stride, k);
}

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (NAMED(ints)){__VA_ARGS__})
#endif

/* A target is a name, a compiler attribute and the number of floats in a register. */
#define NAMED(name) name##_baseline
#define TARGET
#define WIDTH 4
#include "_gibbs_vector.h"

#if defined(__x86_64__)
#define NAMED(name) name##_avx2
#define TARGET __attribute__((target("avx2")))
#define WIDTH 8
#include "_gibbs_vector.h"

#define NAMED(name) name##_avx512
#define TARGET __attribute__((target("avx512f")))
#define WIDTH 16
#include "_gibbs_vector.h"
#endif

#define KERNELS(name) (Kernels){#name, sweep_##name, dot_products_##name, accumulate_rows_##name}

/* List the kernels that this processor supports, fastest last, and return their number. */
static int list_supported_kernels(Kernels *kernels) {
    int count = 0;
    kernels[count++] = KERNELS(baseline);
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) kernels[count++] = KERNELS(avx2);
    if (__builtin_cpu_supports("avx512f")) kernels[count++] = KERNELS(avx512);
#endif
    return count;
}
