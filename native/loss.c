#include "loss.h"

#include "bins.h"

bool ml_heads_are_valid(const ml_examples *examples) {
    bool is_valid = examples->head_count > 0;
    for (int32_t index = 0; index < examples->head_count; index++) {
        const ml_head *head = &examples->heads[index];
        is_valid &= head->outputs > 0 && (unsigned)head->loss <= ML_SOFTMAX;
        for (int64_t row = 0; head->loss == ML_SOFTMAX && row < examples->bins->rows; row++) {
            is_valid &= ((const uint32_t *)head->targets)[row] < (uint32_t)head->outputs;
        }
    }
    return is_valid;
}

static void add_up_weights(ml_objective *objective, int64_t rows) {
    for (const ml_loss_head *head = objective->heads; head < objective->heads + objective->count;
         head++) {
        const float *cells = head->given.cell_weights;
        double *totals = objective->output_weights + head->first_output;
        for (int32_t output = 0; output < head->given.outputs; output++) {
            totals[output] = cells ? 0.0 : objective->total_weight;
        }
        for (int64_t row = 0; cells && row < rows; row++) {
            double weight = objective->weights ? objective->weights[row] : 1.0;
            for (int32_t output = 0; output < head->given.outputs; output++) {
                totals[output] += weight * cells[row * head->stride + output];
            }
        }
    }
}

ml_objective ml_objective_make(ml_arena *arena, const ml_examples *examples, bool keep_gradients) {
    int64_t rows = examples->bins->rows;
    ml_objective objective = {.heads = ML_NEW(arena, ml_loss_head, examples->head_count),
                              .count = examples->head_count,
                              .weights = examples->weights,
                              .total_weight = examples->weights ? 0.0 : (double)rows};
    for (int64_t row = 0; examples->weights && row < rows; row++) {
        objective.total_weight += examples->weights[row];
    }
    for (int32_t index = 0; index < objective.count && !arena->failed; index++) {
        ml_head given = examples->heads[index];
        bool is_squared = given.loss == ML_SQUARED_ERROR;
        ml_loss_head head = {.given = given,
                             .hessian = given.cell_weights ? ML_HESSIAN_STORED
                                        : is_squared       ? ML_HESSIAN_ONE
                                                           : ML_HESSIAN_BERNOULLI,
                             .stride = ml_padded_width(given.outputs),
                             .first_output = objective.outputs,
                             .first_column = objective.columns};
        if (keep_gradients) {
            int64_t cells = rows * head.stride;
            head.gradients =
                head.hessian == ML_HESSIAN_ONE ? given.scores : ML_NEW(arena, float, cells);
            head.hessians = head.hessian == ML_HESSIAN_STORED ? ML_NEW(arena, float, cells) : NULL;
        }
        objective.heads[index] = head;
        objective.outputs += given.outputs;
        objective.columns += head.stride;
        objective.max_stride = ML_MAX(objective.max_stride, head.stride);
    }
    objective.output_weights = ML_NEW(arena, double, objective.outputs);
    if (!arena->failed) {
        add_up_weights(&objective, rows);
    }
    return objective;
}
