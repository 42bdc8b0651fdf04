/* What the split search sees of each row: a few lanes, side by side.
 *
 *   unit Hessians, no weights    count, g, g, ...
 *   one Hessian for all lanes    count, h, g, g, ...
 *   exact, a Hessian per output  count, 0, h, g, h, g, ...
 *
 * The g are the gradients themselves, or a random projection of them drawn anew each round
 * (SketchBoost; Iosipoi and Vakhrushev, 2022). Histograms sum the lanes as integers, scaled so
 * that no set of rows can overflow; that makes a sum the same in whatever order it is taken. */
#ifndef ML_SKETCH_H
#define ML_SKETCH_H

#include "loss.h"

/* How to read a bin and score a split, in the integer units of this round. */
typedef struct {
    int32_t lanes;
    int32_t hessian_lane; /* 0 when the count serves */
    bool is_paired;
    int32_t min_rows;
    float lambda, alpha;
    double gain_unit;
    double category_smoothing; /* in rows */
} ml_criterion;

static inline bool ml_is_gradient_lane(const ml_criterion *criterion, int32_t lane) {
    return lane > criterion->hessian_lane && (!criterion->is_paired || lane % 2 == 1);
}

static inline int32_t ml_first_gradient_lane(const ml_criterion *criterion) {
    return criterion->hessian_lane + 1 + criterion->is_paired;
}

/* The sum over lanes of G^2 / (H + lambda). */
static inline double ml_node_score(const ml_criterion *criterion, const double *sums) {
    double score = 0.0;
    bool is_paired = criterion->is_paired;
    for (int32_t lane = ml_first_gradient_lane(criterion); lane < criterion->lanes;
         lane += 1 + is_paired) {
        double gradient = ml_soft_threshold(sums[lane], criterion->alpha);
        score += is_paired ? gradient * gradient / (sums[lane - 1] + criterion->lambda)
                           : gradient * gradient;
    }
    return is_paired ? score : score / (sums[criterion->hessian_lane] + criterion->lambda);
}

typedef struct {
    ml_criterion criterion;
    int32_t directions; /* 0 for the exact search */
    float *projection;  /* [outputs][lanes] */
    float *rows;        /* [rows][lanes] */
    float *lane_scales;
} ml_sketch;

ml_sketch ml_sketch_make(ml_arena *arena, const ml_settings *settings,
                         const ml_objective *objective, int64_t rows);
void ml_sketch_draw(ml_sketch *sketch, int32_t outputs, uint64_t key);
/* Sets the integer units from each lane's sum of magnitudes. */
void ml_sketch_rescale(ml_sketch *sketch, const ml_settings *settings, const double *magnitudes);

#endif
