#include "leaves.h"

#include "kernels/table.h"

/* The kernel rounds by adding a constant, which holds for terms of up to 51 bits. */
static const double SUM_LIMIT = 0x1p50;
/* In log odds. Only a vanishing Hessian with no L2 penalty asks for more. */
static const double MAX_STEP = 30.0;

ml_leaves ml_leaves_make(ml_arena *arena, const ml_settings *settings,
                         const ml_objective *objective, const ml_shards *shards,
                         const ml_tree *tree) {
    int64_t max_leaves = (tree->max_nodes + 1) / 2;
    ml_leaves leaves = {.settings = settings,
                        .objective = objective,
                        .shards = shards,
                        .tree = tree,
                        .weight_scale = ml_power_of_two_below(SUM_LIMIT / objective->total_weight),
                        .sums = ML_NEW(arena, int64_t *, settings->threads),
                        .sum_stride = 2 * (int64_t)objective->columns + 1,
                        .has_summed = ML_NEW(arena, bool, settings->threads),
                        .values = ML_NEW(arena, float, max_leaves * objective->columns),
                        .cover = ML_NEW(arena, double, tree->max_nodes)};
    for (int32_t worker = 0; worker < settings->threads && !arena->failed; worker++) {
        leaves.sums[worker] = ML_NEW(arena, int64_t, max_leaves *leaves.sum_stride);
    }
    return leaves;
}

/* From bounds on the sums of any set of rows. */
static void set_scales(ml_leaves *leaves, ml_measures measures) {
    const ml_objective *objective = leaves->objective;
    double weight = objective->total_weight, gradients = 1.0, hessians = weight;
    for (const ml_loss_head *head = objective->heads; head < objective->heads + objective->count;
         head++) {
        for (int32_t at = head->first_output; at < head->first_output + head->given.outputs; at++) {
            /* The last is by Cauchy-Schwarz. */
            gradients = fmax(gradients, head->hessians ? measures.gradient_magnitudes[at]
                                        : head->hessian == ML_HESSIAN_BERNOULLI
                                            ? weight
                                            : sqrt(weight * measures.losses[at]));
            hessians = fmax(hessians, measures.hessian_magnitudes[at]);
        }
    }
    leaves->gradient_scale = ml_power_of_two_below(SUM_LIMIT / gradients);
    leaves->hessian_scale = ml_power_of_two_below(SUM_LIMIT / hessians);
}

static int64_t *sums_of(ml_leaves *leaves, int32_t worker) {
    if (!leaves->has_summed[worker]) {
        memset(leaves->sums[worker], 0,
               leaves->tree->leaf_count * leaves->sum_stride * sizeof(int64_t));
        leaves->has_summed[worker] = true;
    }
    return leaves->sums[worker];
}

static int64_t sum_weights(const ml_leaf_rows *rows) {
    int64_t sum = 0;
    for (int32_t at = 0; at < rows->count; at++) {
        sum += (int64_t)(rows->weights[rows->order[at]] * rows->weight_scale + 0.5);
    }
    return sum;
}

static void sum_shard(void *context, int32_t index, int32_t worker) {
    ml_leaves *leaves = context;
    const ml_kernels *kernels = ml_current_kernels();
    const ml_objective *objective = leaves->objective;
    const ml_shard *shard = &leaves->shards->shards[index];
    int64_t *sums = sums_of(leaves, worker);
    ml_leaf_rows rows = {.first_row = shard->first_row,
                         .weights =
                             objective->weights ? objective->weights + shard->first_row : NULL,
                         .gradient_scale = leaves->gradient_scale,
                         .hessian_scale = leaves->hessian_scale,
                         .weight_scale = leaves->weight_scale};
    for (int32_t leaf = 0; leaf < leaves->tree->leaf_count; leaf++, sums += leaves->sum_stride) {
        ml_span span = shard->spans[leaves->tree->leaves[leaf]];
        rows.order = shard->order + span.begin;
        rows.count = span.end - span.begin;
        for (int32_t head = 0; rows.count > 0 && head < objective->count; head++) {
            int64_t *gradients = sums + objective->heads[head].first_column;
            kernels->sum_leaf(&objective->heads[head], &rows, gradients,
                              gradients + objective->columns);
        }
        sums[2 * objective->columns] +=
            rows.weights ? sum_weights(&rows) : rows.count * (int64_t)rows.weight_scale;
    }
}

static void fit_head(const ml_leaves *leaves, const ml_loss_head *head, const int64_t *sums,
                     float *values) {
    const ml_settings *settings = leaves->settings;
    int32_t columns = leaves->objective->columns;
    bool is_unit = head->hessian == ML_HESSIAN_ONE;
    double gradient_unit = 1.0 / leaves->gradient_scale;
    double weight_unit = 1.0 / (is_unit ? leaves->weight_scale : leaves->hessian_scale);
    double max_step = head->given.loss == ML_SQUARED_ERROR ? INFINITY : MAX_STEP;
    for (int32_t output = 0; output < head->stride; output++) {
        int32_t column = head->first_column + output;
        int64_t hessian = sums[is_unit ? 2 * columns : columns + column];
        double step = -ml_soft_threshold(sums[column] * gradient_unit, settings->reg_alpha) /
                      (ML_MAX(hessian, 1) * weight_unit + settings->reg_lambda);
        step = ML_MAX(-max_step, ML_MIN(max_step, step));
        values[column] = output < head->given.outputs ? (float)(settings->learning_rate * step) : 0;
    }
}

void ml_leaves_fit(ml_leaves *leaves, ml_team *team, ml_measures measures) {
    const ml_objective *objective = leaves->objective;
    const ml_tree *tree = leaves->tree;
    set_scales(leaves, measures);
    memset(leaves->has_summed, 0, leaves->settings->threads * sizeof(bool));
    ml_team_run(team, sum_shard, leaves, leaves->shards->count);

    int64_t *totals = sums_of(leaves, 0), size = tree->leaf_count * leaves->sum_stride;
    for (int32_t worker = 1; worker < leaves->settings->threads; worker++) {
        const int64_t *sums = leaves->sums[worker];
        for (int64_t at = 0, end = leaves->has_summed[worker] ? size : 0; at < end; at++) {
            totals[at] += sums[at];
        }
    }
    for (int64_t leaf = 0; leaf < tree->leaf_count; leaf++, totals += leaves->sum_stride) {
        for (int32_t head = 0; head < objective->count; head++) {
            fit_head(leaves, &objective->heads[head], totals,
                     leaves->values + leaf * objective->columns);
        }
        leaves->cover[tree->leaves[leaf]] = totals[2 * objective->columns] / leaves->weight_scale;
    }
    for (int32_t node = tree->node_count - 1; node >= 0; node--) {
        int32_t left = tree->nodes[node].left;
        if (left >= 0) {
            leaves->cover[node] = leaves->cover[left] + leaves->cover[left + 1];
        }
    }
}
