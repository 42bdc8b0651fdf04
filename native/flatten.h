/* A grown tree in the form that a model stores. */
#ifndef ML_FLATTEN_H
#define ML_FLATTEN_H

#include "leaves.h"

/* Room for the arrays of an ml_trees that holds one tree. */
typedef struct {
    int32_t first_node[2];
    int32_t *left, *feature;
    double *threshold;
    uint8_t *missing_left;
    float *gain, *cover, *values;
    ml_set *sets;
} ml_flat_tree;

ml_flat_tree ml_flat_tree_make(ml_arena *arena, int32_t max_nodes, int32_t outputs);
/* Writes the tree that `leaves` was last fitted to, and returns a view of it. */
ml_trees ml_flatten(ml_flat_tree *flat, const ml_leaves *leaves);

#endif
