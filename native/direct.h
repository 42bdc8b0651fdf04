/* Searches a node straight from its rows, in a histogram made for it alone: of only the features
 * that it may use and, if it is small, only the bins that it has. The split is the same as from
 * the whole histogram. */
#ifndef ML_DIRECT_H
#define ML_DIRECT_H

#include "split.h"

typedef struct ml_direct ml_direct;

/* One worker's. `sums` has room for the largest strip. */
ml_direct *ml_direct_make(ml_arena *arena, const ml_histograms *histograms, int32_t worker,
                          int32_t *sums, ml_split_scratch scratch);
ml_split ml_direct_split(ml_direct *direct, const ml_tree *tree, int32_t node,
                         const uint8_t *allowed);

#endif
