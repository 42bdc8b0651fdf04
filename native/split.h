/* The best split within one strip of a node's histogram. */
#ifndef ML_SPLIT_H
#define ML_SPLIT_H

#include "categories.h"

/* For each feature of a tile. A score of zero or less means that no split is allowed. */
typedef struct {
    float score[ML_TILE];
    int32_t bin[ML_TILE]; /* plus ML_MISSING_LEFT if missing values go left */
} ml_tile_splits;

enum { ML_MISSING_LEFT = 256, ML_SCAN_INTS = 4 * ML_TILE };

/* Ties go to the lowest feature. */
static inline bool ml_split_is_beaten(const ml_split *best, float score, int32_t feature) {
    return score > best->score || (score == best->score && feature < best->feature);
}

typedef struct {
    int32_t *ints;
    double *doubles;
} ml_split_scratch;

ml_split_scratch ml_split_scratch_make(ml_arena *arena, int32_t lanes);

/* `allowed` has a flag per feature, or is NULL for all. `key` is the node's, for random draws. */
ml_split ml_best_split(const ml_histograms *histograms, const ml_strip *strip, const int32_t *sums,
                       const uint8_t *allowed, uint64_t key, ml_split_scratch scratch);

#endif
