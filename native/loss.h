/* Heads as training sees them: where their gradients are and how their Hessians follow. */
#ifndef ML_LOSS_H
#define ML_LOSS_H

#include "base.h"

typedef enum {
    ML_HESSIAN_ONE,
    /* p(1 - p), which for a 0/1 target is |g|(1 - |g|) and so needs no array. */
    ML_HESSIAN_BERNOULLI,
    ML_HESSIAN_STORED,
} ml_hessian;

typedef struct {
    ml_head given;
    ml_hessian hessian;
    int32_t stride;
    int32_t first_output;
    int32_t first_column; /* where its values start in a leaf that pads each head */
    /* [rows][stride], with the cells' weights but not the rows'. NULL for validation. Those of
     * plain squared error are its scores. */
    float *gradients;
    float *hessians; /* the same, for ML_HESSIAN_STORED */
} ml_loss_head;

typedef struct {
    ml_loss_head *heads;
    int32_t count;
    int32_t outputs;
    int32_t columns; /* the sum of the strides */
    int32_t max_stride;
    const float *weights;
    double total_weight;
    double *output_weights; /* [outputs], the total of each with the cells' weights */
} ml_objective;

/* Weighted sums over rows, for each output. The magnitudes are only of stored Hessians' heads. */
typedef struct {
    double *losses, *gradient_magnitudes, *hessian_magnitudes;
} ml_measures;

enum { ML_MEASURES = 3 };

static inline ml_measures ml_measures_in(double *totals, int32_t outputs, int32_t first) {
    return (ml_measures){totals + first, totals + outputs + first, totals + 2 * outputs + first};
}

static inline float ml_bernoulli_hessian(float gradient) {
    return fabsf(gradient) * (1.0f - fabsf(gradient));
}

bool ml_heads_are_valid(const ml_examples *examples);
ml_objective ml_objective_make(ml_arena *arena, const ml_examples *examples, bool keep_gradients);

#endif
