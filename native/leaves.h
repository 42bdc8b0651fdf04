/* Leaf values, from the exact gradients and Hessians of all outputs. */
#ifndef ML_LEAVES_H
#define ML_LEAVES_H

#include "loss.h"
#include "select.h"
#include "team.h"
#include "tree.h"

/* The rows of one leaf in one shard, and the units that their sums are kept in. */
typedef struct {
    const uint16_t *order;
    int32_t count;
    int64_t first_row;
    const float *weights; /* from first_row on, or NULL */
    double gradient_scale, hessian_scale, weight_scale;
} ml_leaf_rows;

typedef struct {
    ml_weighted *items; /* [3][rows], if a loss searches for its steps */
    double *squares;    /* [2][columns] */
} ml_leaf_scratch;

typedef struct {
    const ml_settings *settings;
    const ml_objective *objective;
    const ml_shards *shards;
    const ml_tree *tree;
    double gradient_scale, hessian_scale, weight_scale;
    /* Per worker, [leaves][sum_stride]: the gradients, the Hessians, the weight. Like histograms
     * they are integers, so it does not matter which worker took which shard. */
    int64_t **sums;
    int64_t sum_stride;
    bool *has_summed;
    float *values;            /* [leaves][objective->columns] */
    float *weights;           /* the same shape: H + lambda */
    double *importances;      /* [columns], the outputs' weights; negative when frozen */
    ml_leaf_scratch *scratch; /* one per worker */
    int32_t *spare_nodes;     /* [2][nodes] */
    bool reads_rows;          /* to fit a leaf, its sums are not enough */
    double *cover;            /* [nodes], the weight of the rows there */
} ml_leaves;

ml_leaves ml_leaves_make(ml_arena *arena, const ml_settings *settings,
                         const ml_objective *objective, const ml_shards *shards,
                         const ml_tree *tree);
void ml_leaves_fit(ml_leaves *leaves, ml_team *team, ml_measures measures);

#endif
