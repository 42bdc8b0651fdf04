/* Turns a value into a byte: how many of some sorted thresholds lie below it.
 * Training ranks by bin edges, and prediction by the thresholds that the trees use.
 *
 * An even grid over the thresholds gives a rank to start from. A short binary search ends it:
 * one step for most data, and eight at worst. AVX-512 can hold all the thresholds in registers
 * as floats, and searches those as a tree. */
#ifndef ML_RANKER_H
#define ML_RANKER_H

#include "columns.h"

enum { ML_MAX_THRESHOLDS = 255, ML_BLOCK_ROWS = 256 };

typedef struct {
    ml_column column;
    int32_t first_step; /* a power of two; no cell holds twice as many thresholds */
    double low, high, cells_per_unit;
    const uint8_t *rank_of_cell;
    const double *thresholds; /* followed by infinities for the search to run into */
    int32_t levels;
    const float *search_tree; /* the root is 1, and node n has the children 2n and 2n + 1 */
} ml_ranker;

/* Never falls as `value` rises, which is all that exactness needs. NaN is in cell 0. */
static inline int32_t ml_ranker_cell(const ml_ranker *ranker, double value) {
    value = value > ranker->low ? value : ranker->low;
    value = value < ranker->high ? value : ranker->high;
    return (int32_t)((value - ranker->low) * ranker->cells_per_unit);
}

/* The rank of one value; 0 for NaN. */
static inline size_t ml_rank(const ml_ranker *ranker, double value) {
    size_t rank = ranker->rank_of_cell[ml_ranker_cell(ranker, value)];
    for (size_t step = ranker->first_step; step > 1; step /= 2) {
        rank += step * (value > ranker->thresholds[rank + step - 1]);
    }
    return rank + (value > ranker->thresholds[rank]);
}

ml_ranker ml_ranker_make(ml_arena *arena, ml_column column, const double *thresholds,
                         int32_t count);
/* Ranks a category's code as itself, and any later code as missing. */
ml_ranker ml_code_ranker_make(ml_arena *arena, ml_column column);

#endif
