/* What every stage uses: memory, small arithmetic and random draws. */
#ifndef ML_BASE_H
#define ML_BASE_H

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "manyleaf.h"

#define ML_MIN(a, b) ((a) < (b) ? (a) : (b))
#define ML_MAX(a, b) ((a) > (b) ? (a) : (b))

enum { ML_CACHE_LINE = 64 };

static inline int64_t ml_divide_up(int64_t value, int64_t step) {
    return (value + step - 1) / step;
}

static inline int64_t ml_round_up(int64_t value, int64_t step) {
    return ml_divide_up(value, step) * step;
}

/* The largest power of two that is at most `value`. Scaling by one rounds nothing. */
static inline double ml_power_of_two_below(double value) {
    return ldexp(1.0, ilogb(value));
}

static inline double ml_soft_threshold(double value, double alpha) {
    return copysign(ML_MAX(fabs(value) - alpha, 0.0), value);
}

static inline void ml_add_up_block(ml_add_up add_up, void *block, int64_t size, ml_number type) {
    if (add_up) {
        add_up(&block, 1, size, type);
    }
}

/* Some of the 256 values of a byte. */
typedef struct {
    uint8_t bytes[ML_SET_BYTES];
} ml_set;

static inline bool ml_set_has(const ml_set *set, uint32_t member) {
    return set->bytes[member / 8] >> member % 8 & 1;
}

static inline void ml_set_add(ml_set *set, uint32_t member) {
    set->bytes[member / 8] |= 1 << member % 8;
}

/* Owns blocks that are freed together. Allocate them all, then look at `failed` once. */
typedef struct {
    void *last_block;
    int64_t bytes; /* with a cache line for what aligning each block wastes */
    bool failed;
} ml_arena;

/* Cache-line aligned and not cleared, so pages that are never used cost nothing. */
void *ml_arena_alloc(ml_arena *arena, int64_t count, size_t size);
void ml_arena_free(ml_arena *arena);

#define ML_NEW(arena, type, count) ((type *)ml_arena_alloc(arena, count, sizeof(type)))

/* Draws are hashes of what they are for, so they do not depend on the order of work.
 * The mixer is SplitMix64's. */
static inline uint64_t ml_hash(uint64_t key, uint64_t item) {
    uint64_t bits = key + (item + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

typedef enum { ML_DRAW_ROWS, ML_DRAW_FEATURES, ML_DRAW_SKETCH, ML_DRAW_TREE_FEATURES } ml_draw;

static inline uint64_t ml_round_key(uint64_t seed, int32_t round, ml_draw draw) {
    return ml_hash(ml_hash(ml_hash(0, seed), (uint64_t)round), draw);
}

#endif
