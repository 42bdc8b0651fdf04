/* What the split search sees of each row: a few lanes, side by side.
 *
 *   unit Hessians, no weights    count, g, g, ...
 *   one Hessian for all lanes    count, h, g, g, ...
 *   exact, a Hessian per output  count, mean h, h, g, h, g, ...
 *
 * The g are the gradients themselves, or a random projection of them drawn anew each round
 * (SketchBoost; Iosipoi and Vakhrushev, 2022). Histograms sum the lanes as integers, scaled so
 * that no set of rows can overflow; that makes a sum the same in whatever order it is taken. */
#ifndef ML_SKETCH_H
#define ML_SKETCH_H

#include "criterion.h"
#include "loss.h"

typedef struct {
    ml_criterion criterion;
    int32_t directions; /* 0 for the exact search */
    float *projection;  /* [outputs][lanes] */
    float *rows;        /* [rows][lanes] */
    float *lane_scales;
    /* [columns]: the root of each output's weight, and its share of the weights. */
    float *factors, *shares;
    bool is_uniform; /* every weight is one */
} ml_sketch;

ml_sketch ml_sketch_make(ml_arena *arena, const ml_settings *settings,
                         const ml_objective *objective, int64_t rows);
/* Takes in the outputs' weights, and draws the projection. */
void ml_sketch_draw(ml_sketch *sketch, const ml_objective *objective, const double *output_weights,
                    uint64_t key);
/* Sets the integer units from each lane's sum of magnitudes. */
void ml_sketch_rescale(ml_sketch *sketch, const ml_settings *settings, const double *magnitudes);

#endif
