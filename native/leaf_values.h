/* From a leaf's sums to its values: each loss's own step, then the rules that span leaves. */
#ifndef ML_LEAF_VALUES_H
#define ML_LEAF_VALUES_H

#include "leaves.h"

/* Writes a leaf's steps, before the learning rate, and the weights that they rest on. */
void ml_fit_leaf(const ml_leaves *leaves, int32_t leaf, const ml_leaf_scratch *scratch);
/* Zeroes all but each leaf's best outputs. */
void ml_keep_best_outputs(const ml_leaves *leaves);
/* Moves the steps, as little as it can at each split, until no output goes against a direction. */
void ml_make_monotone(const ml_leaves *leaves);

#endif
