/* The trees grown so far, flattened as a model stores them. */
#ifndef ML_ENSEMBLE_H
#define ML_ENSEMBLE_H

#include "leaves.h"

/* The arrays of ml_trees, owned. All zeros is an empty ensemble. */
typedef struct {
    int32_t trees, nodes, leaves;
    int64_t capacity; /* in nodes, which also bounds the trees and the leaves */
    int32_t *first_node, *left, *feature;
    double *threshold;
    uint8_t *missing_left;
    float *gain, *cover, *values;
} ml_ensemble;

/* Appends the tree that `leaves` was last fitted to. False when out of memory. */
bool ml_ensemble_append(ml_ensemble *ensemble, const ml_leaves *leaves);
ml_trees ml_ensemble_view(const ml_ensemble *ensemble, int32_t width);
void ml_ensemble_free(ml_ensemble *ensemble);

#endif
