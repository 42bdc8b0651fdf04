/* Turns a value into a byte: how many of some sorted thresholds lie below it.
 * Training ranks by bin edges, and prediction by the thresholds that the trees use.
 *
 * An even grid over the thresholds gives a rank to start from. A short binary search ends it:
 * one step for most data, and eight at worst. */
#ifndef ML_RANKER_H
#define ML_RANKER_H

#include "base.h"

enum { ML_MAX_THRESHOLDS = 255, ML_BLOCK_ROWS = 256 };

typedef struct {
    int32_t feature;
    int32_t first_step; /* a power of two; no cell holds twice as many thresholds */
    double low, cells_per_unit, last_cell;
    const uint8_t *rank_of_cell;
    const double *thresholds; /* followed by infinities for the search to run into */
} ml_ranker;

/* Never falls as `value` rises, which is all that exactness needs. NaN is in cell 0. */
static inline int32_t ml_ranker_cell(const ml_ranker *ranker, double value) {
    double cell = (value - ranker->low) * ranker->cells_per_unit;
    cell = cell > 0.0 ? cell : 0.0;
    return (int32_t)(cell < ranker->last_cell ? cell : ranker->last_cell);
}

static inline const char *ml_row_address(const ml_matrix *matrix, int64_t row) {
    return (const char *)matrix->data +
           (matrix->selection ? matrix->selection[row] : row) * matrix->row_stride;
}

static inline double ml_cell_value(const char *cell, bool is_double) {
    return is_double ? *(const double *)cell : *(const float *)cell;
}

ml_ranker ml_ranker_make(ml_arena *arena, int32_t feature, const double *thresholds, int32_t count);

#endif
