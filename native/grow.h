/* Grows one tree's splits, a batch of nodes at a time. A batch is a whole level when the
 * histogram pool has room; when it has not, the same tree is grown in smaller steps.
 * Growth by best gain takes one node at a time. */
#ifndef ML_GROW_H
#define ML_GROW_H

#include "search.h"

typedef struct {
    const ml_settings *settings;
    const ml_shards *shards;
    ml_team *team;
    ml_tree *tree;
    ml_histograms histograms;
    ml_search *search;
    int32_t *pending; /* a stack of nodes that have a split and no children yet */
    int32_t pending_count;
    int32_t *batch;
    int32_t batch_count;
    ml_job *jobs;
    int32_t job_count;
    uint16_t *spare_rows; /* [workers][spare_stride] */
    int64_t spare_stride;
    bool is_by_gain; /* this tree splits one node at a time, the best first */
} ml_grower;

/* The grower points into itself, so it must stay where it is. */
void ml_grower_init(ml_grower *grower, ml_arena *arena, const ml_settings *settings,
                    const ml_shards *shards, const ml_sketch *sketch, ml_tree *tree, ml_team *team);
/* Takes the rows in the shards' roots, and leaves them grouped by leaf. */
void ml_grow(ml_grower *grower, int32_t round, int32_t rows);

#endif
