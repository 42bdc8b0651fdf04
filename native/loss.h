/* Heads as training sees them: where their gradients are and how their Hessians follow. */
#ifndef ML_LOSS_H
#define ML_LOSS_H

#include "base.h"

typedef enum {
    ML_HESSIAN_ONE,
    /* p(1 - p), which for a 0/1 target is |g|(1 - |g|) and so needs no array. */
    ML_HESSIAN_BERNOULLI,
} ml_hessian;

typedef struct {
    ml_head given;
    ml_hessian hessian;
    int32_t stride;
    int32_t first_output;
    int32_t first_column; /* where its values start in a leaf that pads each head */
    /* [rows][stride], before weighting. Squared error's are its scores; NULL for validation. */
    float *gradients;
} ml_loss_head;

typedef struct {
    ml_loss_head *heads;
    int32_t count;
    int32_t outputs;
    int32_t columns; /* the sum of the strides */
    int32_t max_stride;
    const float *weights;
    double total_weight;
} ml_objective;

static inline float ml_bernoulli_hessian(float gradient) {
    return fabsf(gradient) * (1.0f - fabsf(gradient));
}

bool ml_heads_are_valid(const ml_examples *examples);
ml_objective ml_objective_make(ml_arena *arena, const ml_examples *examples, bool keep_gradients);

#endif
