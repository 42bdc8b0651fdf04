/* Set splits of a feature whose bins are categories. Missing is one more category.
 *
 * Each category's gradients are first shrunk towards the node's mean, by more the fewer rows it
 * has, so that rare categories cannot win a split with their noise. The categories are then put
 * in order along the direction in which they differ most, and every prefix is tried. For one
 * output and no shrinking, that finds the best of all sets (Fisher, 1958). */
#ifndef ML_CATEGORIES_H
#define ML_CATEGORIES_H

#include "histogram.h"

/* One feature's part of a histogram. */
typedef struct {
    const int32_t *sums;
    int64_t plane_stride;
    int32_t bins;
} ml_feature_sums;

static inline int32_t ml_bin_sum(ml_feature_sums feature, int32_t bin, int32_t lane,
                                 int32_t lanes) {
    return feature.sums[lane / ML_PLANE * feature.plane_stride + bin * ML_MIN(lanes, ML_PLANE) +
                        lane % ML_PLANE];
}

static inline int64_t ml_set_scratch_doubles(int32_t lanes) {
    return (int64_t)(ML_MAX_BINS + 6) * lanes;
}

/* Writes the bins that go left, and returns the split's score; 0 if no split is allowed.
 * Where thresholds are drawn, so is the set, from `key`. */
float ml_best_set(const ml_criterion *criterion, ml_feature_sums feature, const double *totals,
                  uint64_t key, double *scratch, ml_set *left_bins);

#endif
