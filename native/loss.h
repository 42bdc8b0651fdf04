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
    /* The parameters, repeated for each row of a block, so that loops over cells can be flat. */
    float *cell_parameters;
} ml_loss_head;

typedef struct {
    ml_loss_head *heads;
    int32_t count;
    int32_t outputs;
    int32_t columns; /* the sum of the strides */
    int32_t max_stride;
    int32_t block_rows; /* a block's scores, gradients and losses fit in the L1 cache together */
    /* Of gradients and of losses. They differ for a row with its own sample rate. */
    const float *weights, *loss_weights;
    double total_weight, total_loss_weight;
    double largest_boost;  /* of a weight over its loss weight */
    double *weight_totals; /* [outputs], the total of each with the cells' weights */
} ml_objective;

#define ML_EACH_HEAD(head, objective)                                                              \
    for (const ml_loss_head *head = (objective)->heads;                                            \
         head < (objective)->heads + (objective)->count; head++)

/* Weighted sums over rows, for each output. */
typedef struct {
    double *losses;
    /* Only where ml_needs_magnitudes; the other heads' follow from their losses or weights. */
    double *gradient_magnitudes, *hessian_magnitudes;
} ml_measures;

enum { ML_MEASURES = 3 };

static inline ml_measures ml_measures_in(double *totals, int32_t outputs, int32_t first) {
    return (ml_measures){totals + first, totals + outputs + first, totals + 2 * outputs + first};
}

static inline bool ml_needs_magnitudes(const ml_loss_head *head) {
    return head->gradients && head->gradients != head->given.scores &&
           head->hessian != ML_HESSIAN_BERNOULLI;
}

static inline bool ml_is_joint(ml_loss loss) {
    return loss == ML_LAMBDARANK || loss == ML_COX;
}

static inline float ml_bernoulli_hessian(float gradient) {
    return fabsf(gradient) * (1.0f - fabsf(gradient));
}

bool ml_heads_are_valid(const ml_examples *examples, bool need_gradients);
ml_objective ml_objective_make(ml_arena *arena, const ml_examples *examples, bool keep_gradients);
void ml_make_up_for_sampling(ml_objective *objective, ml_arena *arena, const float *rates,
                             int64_t rows);

#endif
