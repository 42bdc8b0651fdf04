/* How to read a bin and score a split, in the integer units of this round.
 * kernels/scan.h scores thresholds by the same rules, in float and eight features at a time. */
#ifndef ML_CRITERION_H
#define ML_CRITERION_H

#include "base.h"

typedef struct {
    int32_t lanes;
    int32_t hessian_lane; /* 0 when the count serves */
    bool is_paired;
    int32_t min_rows, min_hessian;
    float lambda, alpha;
    double gain_unit;
    double category_smoothing; /* in rows */
    bool draws_thresholds;
    /* The rest is for the exact search only. */
    int32_t outputs;
    int32_t counted_outputs; /* only a node's best outputs count; 0 for all */
    bool counts_jointly;     /* the same ones in both children */
    const int8_t *monotone;  /* [features][outputs], or NULL */
} ml_criterion;

static inline bool ml_is_gradient_lane(const ml_criterion *criterion, int32_t lane) {
    return lane > criterion->hessian_lane && (!criterion->is_paired || lane % 2 == 1);
}

static inline int32_t ml_gradient_lane(const ml_criterion *criterion, int32_t output) {
    return criterion->is_paired ? 3 + 2 * output : criterion->hessian_lane + 1 + output;
}

static inline int32_t ml_hessian_lane_of(const ml_criterion *criterion, int32_t gradient_lane) {
    return criterion->is_paired ? gradient_lane - 1 : criterion->hessian_lane;
}

/* The feature's direction for each output, or NULL if it has none. */
const int8_t *ml_directions_of(const ml_criterion *criterion, int32_t feature);

/* The sum of G^2 / (H + lambda) over the outputs that count. `spare` has 2 doubles per lane. */
double ml_node_score(const ml_criterion *criterion, const double *sums, double *spare);
/* The same for both children; -1 if one is too small. An output that would move against its
 * direction scores as if it were not split. */
double ml_children_score(const ml_criterion *criterion, const double *left, const double *totals,
                         const int8_t *directions, double *spare);

#endif
