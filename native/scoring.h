/* One pass over the rows after each tree: add its leaves to the scores, measure the loss, and
 * prepare the next round's gradients and sketch while the rows are still in the cache. */
#ifndef ML_SCORING_H
#define ML_SCORING_H

#include "sketch.h"
#include "team.h"
#include "tree.h"

typedef struct {
    uint32_t *labels; /* [shard rows], where each row's leaf starts in the values */
    uint16_t *spare_rows;
    ml_span *spans;
    float *cells; /* a block of per-cell losses, then as much again to work in */
} ml_scoring_scratch;

typedef struct {
    ml_objective objective;
    ml_shards shards;
    const ml_sketch *sketch; /* NULL for validation */
    int32_t block_rows;
    ml_scoring_scratch *scratch; /* one per worker */
    /* The outputs' measures, then each sketch lane's magnitude. Shards are fixed and are
     * added in order, so these float sums are the same on any number of threads. */
    double *totals;
    int32_t total_count;
    double *shard_totals; /* [shards][shard_stride] */
    int64_t shard_stride;
} ml_scoring;

/* What a pass applies, and which rows it leaves in the shards' roots for the next tree. */
typedef struct {
    const ml_tree *tree; /* NULL before the first */
    const float *values;
    double share;
    uint64_t key;
} ml_scoring_pass;

/* Completes a value whose objective, shards and sketch are set. */
void ml_scoring_init(ml_scoring *scoring, ml_arena *arena, int32_t max_nodes, int32_t workers);
void ml_scoring_run(ml_scoring *scoring, ml_team *team, ml_scoring_pass pass);

#endif
