#include "leaf_values.h"

/* In log odds or log risk. Only a vanishing Hessian with no L2 penalty asks for more. */
static const double MAX_STEP = 30.0;
/* In the log of a mean. A leaf whose targets are all zero asks for no end of it, and where most
 * targets are zero, many leaves are so by chance. */
static const double LOWEST_LOG_STEP = -1.0;
enum { HUBER_STEPS = 3 };

#define EACH_ROW(row, leaves, leaf)                                                                \
    for (const ml_shard *shard = (leaves)->shards->shards;                                         \
         shard < (leaves)->shards->shards + (leaves)->shards->count; shard++)                      \
        for (int64_t node = (leaves)->tree->leaves[leaf], at = shard->spans[node].begin, row;      \
             at < shard->spans[node].end && (row = shard->first_row + shard->order[at], true);     \
             at++)

/* What the targets exceed the scores by. Masked cells are left out. */
static int32_t gather_residuals(const ml_leaves *leaves, const ml_loss_head *head, int32_t leaf,
                                int32_t output, ml_weighted *items) {
    const float *weights = leaves->objective->weights, *cell_weights = head->given.cell_weights;
    int32_t count = 0;
    EACH_ROW(row, leaves, leaf) {
        int64_t cell = row * head->stride + output;
        float weight = (weights ? weights[row] : 1.0f) * (cell_weights ? cell_weights[cell] : 1.0f);
        items[count] = (ml_weighted){-head->given.scores[cell], weight};
        count += weight > 0.0f;
    }
    return count;
}

/* Newton's method from the median. A step past the minimum could cycle, so one that would leave
 * the quadratic zone is cut to it. */
static double huber_minimum(const ml_weighted *items, int32_t count, double delta, double centre) {
    for (int32_t step = 0; step < HUBER_STEPS; step++) {
        double slope = 0.0, curvature = 0.0;
        for (int32_t at = 0; at < count; at++) {
            double distance = items[at].value - centre;
            slope += items[at].weight * ML_MAX(-delta, ML_MIN(distance, delta));
            curvature += fabs(distance) <= delta ? items[at].weight : 0.0f;
        }
        centre += curvature > 0.0 ? ML_MAX(-delta, ML_MIN(slope / curvature, delta)) : 0.0;
    }
    return centre;
}

static double searched_step(const ml_leaves *leaves, const ml_loss_head *head, int32_t leaf,
                            int32_t output, const ml_leaf_scratch *scratch) {
    double parameter = head->given.parameters[output];
    int32_t count = gather_residuals(leaves, head, leaf, output, scratch->items);
    if (count == 0) {
        return 0.0;
    }
    if (head->given.loss == ML_QUANTILE) {
        return ml_weighted_quantile(scratch->items, scratch->items + count, count, parameter);
    }
    ml_weighted *copy = memcpy(scratch->items + count, scratch->items, count * sizeof *copy);
    return huber_minimum(scratch->items, count, parameter,
                         ml_weighted_quantile(copy, copy + count, count, 0.5));
}

static void sum_squares(const ml_leaves *leaves, const ml_loss_head *head, int32_t leaf,
                        double *restrict squares) {
    const float *weights = leaves->objective->weights;
    memset(squares, 0, head->stride * sizeof *squares);
    EACH_ROW(row, leaves, leaf) {
        const float *gradients = head->gradients + row * head->stride;
        double weight = weights ? weights[row] : 1.0;
        for (int32_t output = 0; output < head->stride; output++) {
            squares[output] += weight * gradients[output] * gradients[output];
        }
    }
}

static void fit_head(const ml_leaves *leaves, const ml_loss_head *head, int32_t leaf,
                     const ml_leaf_scratch *scratch) {
    const ml_settings *settings = leaves->settings;
    int64_t columns = leaves->objective->columns, first = leaf * columns + head->first_column;
    const int64_t *sums = leaves->sums[0] + leaf * leaves->sum_stride;
    ml_loss loss = head->given.loss;
    bool is_unit = head->hessian == ML_HESSIAN_ONE;
    double gradient_unit = 1.0 / leaves->gradient_scale;
    double hessian_unit = 1.0 / (is_unit ? leaves->weight_scale : leaves->hessian_scale);
    double max_step =
        loss == ML_LOGISTIC || loss == ML_SOFTMAX || ml_is_joint(loss) ? MAX_STEP : 1e30;
    double rows = ML_MAX(leaves->tree->nodes[leaves->tree->leaves[leaf]].rows, 1);
    if (settings->leaf_shrinkage > 0.0) {
        sum_squares(leaves, head, leaf, scratch->squares);
    }
    for (int32_t output = 0; output < head->given.outputs; output++) {
        int32_t column = head->first_column + output;
        double gradient = sums[column] * gradient_unit;
        double hessian = ML_MAX(sums[is_unit ? 2 * columns : columns + column], 1) * hessian_unit;
        double weight = hessian + settings->reg_lambda;
        if (settings->leaf_shrinkage > 0.0) {
            /* The gradients' variance. One row's worth of their mean is taken for noise too, or a
             * leaf of one row would seem certain. */
            double spread =
                scratch->squares[output] - gradient * gradient / hessian * (1 - 1 / rows);
            weight += settings->leaf_shrinkage * ML_MAX(spread, 0.0) / hessian;
        }
        double shrunk = ml_soft_threshold(gradient, settings->reg_alpha), step = -shrunk / weight;
        if (loss == ML_TWEEDIE) {
            /* With the expected Hessian, this is the exact minimum. */
            step = step > -1.0 ? ML_MAX(log1p(step), LOWEST_LOG_STEP) : LOWEST_LOG_STEP;
        } else if (loss == ML_QUANTILE || loss == ML_HUBER) {
            step = searched_step(leaves, head, leaf, output, scratch) * hessian / weight *
                   (shrunk == gradient ? 1.0 : shrunk / gradient);
        }
        step = ML_MAX(-max_step, ML_MIN(max_step, step));
        leaves->values[first + output] = leaves->importances[column] >= 0.0 ? (float)step : 0.0f;
        leaves->weights[first + output] = (float)weight;
    }
    for (int32_t output = head->given.outputs; output < head->stride; output++) {
        leaves->values[first + output] = leaves->weights[first + output] = 0.0f;
    }
}

void ml_fit_leaf(const ml_leaves *leaves, int32_t leaf, const ml_leaf_scratch *scratch) {
    ML_EACH_HEAD(head, leaves->objective) {
        fit_head(leaves, head, leaf, scratch);
    }
}
