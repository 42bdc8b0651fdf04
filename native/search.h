/* Finds the splits of a batch of nodes: builds their histograms and searches them, in parallel. */
#ifndef ML_SEARCH_H
#define ML_SEARCH_H

#include "split.h"
#include "team.h"

/* One histogram summed from rows. A sibling's is what that leaves of their parent's. */
typedef struct {
    int32_t built;
    int32_t sibling; /* -1 for none; its slot holds the parent's histogram on entry */
    bool is_direct;  /* searched from its rows, with no sibling and nothing kept */
    bool search_built;
    bool keep_built; /* whether its slot must hold the histogram afterwards */
} ml_job;

typedef struct ml_search ml_search;

ml_search *ml_search_make(ml_arena *arena, const ml_settings *settings,
                          const ml_histograms *histograms, ml_team *team, int32_t max_jobs);
/* Draws the features that the next tree may use. */
void ml_search_start_tree(ml_search *search, uint64_t key);
/* Sets `split` in the jobs' nodes. */
void ml_search_run(ml_search *search, ml_tree *tree, const ml_job *jobs, int32_t count);

#endif
