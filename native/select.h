/* Order statistics in linear time. Both functions reorder what they are given. */
#ifndef ML_SELECT_H
#define ML_SELECT_H

#include "base.h"

typedef struct {
    float value, weight;
} ml_weighted;

/* The `wanted` largest come first, in no particular order. */
void ml_put_largest_first(double *values, int32_t count, int32_t wanted);
/* The lowest value with at least `share` of the weight at or below it. If exactly that share is,
 * the middle of the gap to the next. `spare` has room for `count` items, which is not 0. */
double ml_weighted_quantile(ml_weighted *items, ml_weighted *spare, int32_t count, double share);

#endif
