/* The best split within one strip of a node's histogram. */
#ifndef ML_SPLIT_H
#define ML_SPLIT_H

#include "histogram.h"

/* For each feature of a tile. A score of zero or less means that no split is allowed. */
typedef struct {
    float score[ML_TILE];
    int32_t bin[ML_TILE]; /* plus ML_MISSING_LEFT if missing values go left */
} ml_tile_splits;

enum { ML_MISSING_LEFT = 256 };

/* Ties go to the lowest feature. */
static inline bool ml_split_beats(const ml_split *split, const ml_split *best) {
    return split->score > best->score ||
           (split->score == best->score && split->feature < best->feature);
}

static inline int64_t ml_split_scratch_ints(int32_t lanes) {
    return ml_round_up((int64_t)(ML_TILE + 2) * lanes, ML_CACHE_LINE);
}

/* `allowed` has a flag per feature, or is NULL for all. */
ml_split ml_best_split(const ml_histograms *histograms, const ml_strip *strip, const int32_t *sums,
                       const uint8_t *allowed, int32_t *scratch);

#endif
