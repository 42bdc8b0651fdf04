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
                             .hessian = is_squared ? ML_HESSIAN_ONE : ML_HESSIAN_BERNOULLI,
                             .stride = ml_padded_width(given.outputs),
                             .first_output = objective.outputs,
                             .first_column = objective.columns};
        if (keep_gradients) {
            head.gradients = is_squared ? given.scores : ML_NEW(arena, float, rows *head.stride);
        }
        objective.heads[index] = head;
        objective.outputs += given.outputs;
        objective.columns += head.stride;
        objective.max_stride = ML_MAX(objective.max_stride, head.stride);
    }
    return objective;
}
