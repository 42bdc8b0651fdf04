/* One pass over the rows after each tree: add its leaves to the scores, measure the loss, and
 * prepare the next round's gradients and sketch while the rows are still in the cache.
 * A joint loss needs every score first, so it takes two passes. */
#ifndef ML_SCORING_H
#define ML_SCORING_H

#include "joint_losses.h"
#include "sketch.h"
#include "tree.h"

typedef struct {
    uint32_t *labels; /* [shard rows], where each row's leaf starts in the values */
    uint16_t *spare_rows;
    ml_span *spans;
    float *cells;      /* a block of per-cell losses, then twice as much to work in */
    float *out_of_bag; /* [shard rows], the weights of the rows that the tree did not see */
} ml_scoring_scratch;

typedef struct {
    ml_objective objective;
    ml_shards shards;
    const ml_sketch *sketch; /* NULL for validation */
    int32_t *row_leaves;     /* as in ml_examples */
    bool measures_out_of_bag;
    ml_scoring_scratch *scratch; /* one per worker */
    /* Shards are fixed and are added in order, so these float sums are the same on any number of
     * threads. ml_totals_in gives their layout. */
    double *totals;
    int32_t total_count;
    double *shard_totals; /* [shards][shard_stride] */
    int64_t shard_stride;
    ml_ranking *ranking; /* for a joint loss, which is the only head */
    double *survival_spare;
} ml_scoring;

typedef struct {
    double *measures;       /* [ML_MEASURES][outputs] */
    double *before, *after; /* [outputs], the losses of the rows out of the bag */
    double *out_of_bag_weight;
    double *sampled_rows; /* for the next tree */
    double *lane_magnitudes;
} ml_totals;

static inline ml_totals ml_totals_in(double *all, int64_t outputs) {
    double *before = all + ML_MEASURES * outputs;
    return (ml_totals){all,
                       before,
                       before + outputs,
                       before + 2 * outputs,
                       before + 2 * outputs + 1,
                       before + 2 * outputs + 2};
}

/* What a pass applies, and which rows it leaves in the shards' roots for the next tree. */
typedef struct {
    const ml_tree *tree; /* NULL to add nothing */
    const float *values;
    double share;
    const float *rates; /* [rows], or NULL */
    uint64_t key;
} ml_scoring_pass;

/* Completes a value whose fields before `scratch` are set. */
void ml_scoring_init(ml_scoring *scoring, ml_arena *arena, int32_t max_nodes, int32_t workers);
void ml_scoring_run(ml_scoring *scoring, ml_team *team, ml_scoring_pass pass);
/* Each output's mean loss. */
void ml_scoring_losses(const ml_scoring *scoring, double *losses);
/* How much the last tree lowered that, on the rows that it did not see. */
void ml_scoring_improvements(const ml_scoring *scoring, double *improvements);

#endif
