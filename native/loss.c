#include "loss.h"

#include "bins.h"

enum { BLOCK_CELLS = 2048, MIN_BLOCK_ROWS = 16, MAX_BLOCK_ROWS = 1024 };

static bool runs_are_valid(const ml_head *head, int64_t rows) {
    bool is_valid = head->run_count > 0 && head->run_starts[0] == 0 &&
                    head->run_starts[head->run_count] == rows;
    for (int32_t run = 0; is_valid && run < head->run_count; run++) {
        is_valid = head->run_starts[run] < head->run_starts[run + 1];
    }
    for (int64_t at = 0; is_valid && at < rows; at++) {
        is_valid = head->order[at] >= 0 && head->order[at] < rows;
    }
    return is_valid;
}

bool ml_heads_are_valid(const ml_examples *examples, bool need_gradients) {
    bool is_valid = examples->head_count > 0;
    int64_t rows = examples->bins->rows;
    for (int32_t index = 0; index < examples->head_count; index++) {
        const ml_head *head = &examples->heads[index];
        is_valid &= head->outputs > 0 && (unsigned)head->loss <= ML_GIVEN && head->parameters;
        for (int64_t row = 0; head->loss == ML_SOFTMAX && row < rows; row++) {
            is_valid &= ((const uint32_t *)head->targets)[row] < (uint32_t)head->outputs;
        }
        is_valid &= !ml_is_joint(head->loss) || runs_are_valid(head, rows);
        is_valid &= head->loss != ML_COX || (head->outputs == 1 && !head->cell_weights);
        is_valid &=
            head->loss != ML_GIVEN || ((head->gradients || !need_gradients) && !head->cell_weights);
    }
    return is_valid;
}

static ml_hessian hessian_of(const ml_head *head) {
    if (head->cell_weights || head->hessians) {
        return ML_HESSIAN_STORED;
    }
    if (head->loss == ML_LOGISTIC || head->loss == ML_SOFTMAX) {
        return head->parameters[0] > 0.0f ? ML_HESSIAN_STORED : ML_HESSIAN_BERNOULLI;
    }
    return head->loss == ML_TWEEDIE || ml_is_joint(head->loss) ? ML_HESSIAN_STORED : ML_HESSIAN_ONE;
}

/* Joint losses leave some cells alone, so theirs start from zero. */
static float *cells_for(ml_arena *arena, const ml_loss_head *head, float *given, int64_t rows) {
    float *cells = given ? given : ML_NEW(arena, float, rows * head->stride);
    if (cells && ml_is_joint(head->given.loss)) {
        memset(cells, 0, rows * head->stride * sizeof *cells);
    }
    return cells;
}

static void give_arrays(ml_loss_head *head, ml_arena *arena, int64_t rows, int32_t block_rows,
                        bool keep_gradients) {
    const ml_head *given = &head->given;
    if (keep_gradients) {
        bool are_scores = given->loss == ML_SQUARED_ERROR && head->hessian == ML_HESSIAN_ONE;
        head->gradients =
            are_scores ? given->scores : cells_for(arena, head, given->gradients, rows);
    }
    if (keep_gradients && head->hessian == ML_HESSIAN_STORED) {
        head->hessians = cells_for(arena, head, given->hessians, rows);
    }
    int64_t size = (int64_t)block_rows * head->stride;
    head->cell_parameters = ML_NEW(arena, float, size);
    for (int64_t at = 0; head->cell_parameters && at < size; at++) {
        head->cell_parameters[at] = given->parameters[at % head->stride];
    }
}

static void add_up_weights(ml_objective *objective, int64_t rows, double total_weight) {
    ML_EACH_HEAD(head, objective) {
        const float *cells = head->given.cell_weights;
        double *totals = objective->weight_totals + head->first_output;
        for (int32_t output = 0; output < head->given.outputs; output++) {
            totals[output] = cells ? 0.0 : total_weight;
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
    if (arena->failed) {
        return objective;
    }
    for (int64_t row = 0; examples->weights && row < rows; row++) {
        objective.total_weight += examples->weights[row];
    }
    double own_weight = objective.total_weight;
    ml_add_up_block(examples->add_up, &objective.total_weight, 1, ML_DOUBLE);
    for (int32_t index = 0; index < objective.count; index++) {
        ml_head given = examples->heads[index];
        ml_loss_head *head = &objective.heads[index];
        *head = (ml_loss_head){.given = given,
                               .hessian = hessian_of(&given),
                               .stride = ml_padded_width(given.outputs),
                               .first_output = objective.outputs,
                               .first_column = objective.columns};
        objective.outputs += given.outputs;
        objective.columns += head->stride;
        objective.max_stride = ML_MAX(objective.max_stride, head->stride);
    }
    objective.loss_weights = objective.weights;
    objective.total_loss_weight = objective.total_weight;
    objective.largest_boost = 1.0;
    objective.block_rows =
        ML_MAX(MIN_BLOCK_ROWS, ML_MIN(MAX_BLOCK_ROWS, BLOCK_CELLS / objective.max_stride));
    for (int32_t index = 0; index < objective.count; index++) {
        give_arrays(&objective.heads[index], arena, rows, objective.block_rows, keep_gradients);
    }
    objective.weight_totals = ML_NEW(arena, double, objective.outputs);
    if (!arena->failed) {
        add_up_weights(&objective, rows, own_weight);
        ml_add_up_block(examples->add_up, objective.weight_totals, objective.outputs, ML_DOUBLE);
    }
    return objective;
}

void ml_make_up_for_sampling(ml_objective *objective, ml_arena *arena, const float *rates,
                             int64_t rows) {
    float *boosted = ML_NEW(arena, float, rows);
    objective->total_weight = 0.0;
    for (int64_t row = 0; boosted && row < rows; row++) {
        boosted[row] = (objective->loss_weights ? objective->loss_weights[row] : 1.0f) / rates[row];
        objective->total_weight += boosted[row];
        objective->largest_boost = ML_MAX(objective->largest_boost, 1.0 / rates[row]);
    }
    objective->weights = boosted;
}
