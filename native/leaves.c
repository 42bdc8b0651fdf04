#include "leaves.h"

#include "kernels/table.h"
#include "leaf_values.h"

/* The kernel rounds by adding a constant, which holds for terms of up to 51 bits. */
static const double SUM_LIMIT = 0x1p50;
/* Fewer values than this are fitted before another thread could wake. */
enum { VALUES_WORTH_SHARING = 4096 };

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
                        .weights = ML_NEW(arena, float, max_leaves * objective->columns),
                        .importances = ML_NEW(arena, double, objective->columns),
                        .scratch = ML_NEW(arena, ml_leaf_scratch, settings->threads),
                        .spare_nodes = ML_NEW(arena, int32_t, 2 * tree->max_nodes),
                        .cover = ML_NEW(arena, double, tree->max_nodes)};
    bool searches = false;
    ML_EACH_HEAD(head, objective) {
        searches |= head->given.loss == ML_QUANTILE || head->given.loss == ML_HUBER;
    }
    leaves.reads_rows = searches || settings->leaf_shrinkage > 0.0;
    for (int32_t worker = 0; worker < settings->threads && !arena->failed; worker++) {
        leaves.scratch[worker] =
            (ml_leaf_scratch){ML_NEW(arena, ml_weighted, searches * 3 * shards->bins->rows),
                              ML_NEW(arena, double, 2 * objective->columns)};
        leaves.sums[worker] = ML_NEW(arena, int64_t, (max_leaves * leaves.sum_stride));
    }
    return leaves;
}

/* From bounds on the sums of any set of rows. */
static void set_scales(ml_leaves *leaves, ml_measures measures) {
    const ml_objective *objective = leaves->objective;
    double weight = objective->total_weight, gradients = 1.0, hessians = weight;
    double boost = objective->largest_boost;
    ML_EACH_HEAD(head, objective) {
        for (int32_t at = head->first_output; at < head->first_output + head->given.outputs; at++) {
            /* The last is by Cauchy-Schwarz. */
            gradients =
                fmax(gradients, ml_needs_magnitudes(head) ? boost * measures.gradient_magnitudes[at]
                                : head->hessian == ML_HESSIAN_BERNOULLI
                                    ? weight
                                    : sqrt(weight * measures.losses[at]));
            hessians = fmax(hessians, boost * measures.hessian_magnitudes[at]);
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

typedef struct {
    int64_t gradient, hessian;
} output_sums;

/* Returns one output's sums over the node's leaves, and gives `inherited` to those with none. */
static output_sums fill_below(const ml_leaves *leaves, int32_t node, int32_t column,
                              output_sums inherited) {
    int32_t left = leaves->tree->nodes[node].left;
    if (left < 0) {
        int64_t *gradient =
            leaves->sums[0] + leaves->spare_nodes[node] * leaves->sum_stride + column;
        int64_t *hessian = gradient + leaves->objective->columns;
        if (*hessian == 0) {
            *gradient = inherited.gradient;
            *hessian = inherited.hessian;
        }
        return (output_sums){*gradient, *hessian};
    }
    output_sums low = fill_below(leaves, left, column, inherited);
    output_sums high = fill_below(leaves, left + 1, column, inherited);
    if (inherited.hessian != 0) {
        return inherited;
    }
    output_sums both = {low.gradient + high.gradient, low.hessian + high.hessian};
    if ((low.hessian == 0) != (high.hessian == 0)) {
        fill_below(leaves, left + (high.hessian == 0), column, both);
    }
    return both;
}

/* A forest has no later round to mend a leaf that holds no value of some target. */
static void fill_gaps(const ml_leaves *leaves) {
    ML_EACH_HEAD(head, leaves->objective) {
        if (head->given.loss != ML_GIVEN || !head->hessians || head->given.parameters[0] == 0.0f) {
            continue;
        }
        ml_number_leaves(leaves->tree, leaves->spare_nodes);
        for (int32_t output = 0; output < head->given.outputs; output++) {
            fill_below(leaves, 0, head->first_column + output, (output_sums){0, 0});
        }
    }
}

static void fit_leaf(void *context, int32_t leaf, int32_t worker) {
    const ml_leaves *leaves = context;
    ml_fit_leaf(leaves, leaf, &leaves->scratch[worker]);
}

static void fit_values(ml_leaves *leaves, ml_team *team) {
    const ml_settings *settings = leaves->settings;
    ML_EACH_HEAD(head, leaves->objective) {
        for (int32_t at = 0; at < head->stride; at++) {
            leaves->importances[head->first_column + at] =
                at < head->given.outputs ? settings->output_weights[head->first_output + at] : -1.0;
        }
    }
    int64_t size = (int64_t)leaves->tree->leaf_count * leaves->objective->columns;
    ml_team_run(leaves->reads_rows || size >= VALUES_WORTH_SHARING ? team : NULL, fit_leaf, leaves,
                leaves->tree->leaf_count);
    if (settings->leaf_outputs > 0 && settings->leaf_outputs < leaves->objective->outputs) {
        ml_keep_best_outputs(leaves);
    }
    if (settings->monotone) {
        ml_make_monotone(leaves);
    }
    for (int64_t at = 0; at < size; at++) {
        leaves->values[at] = (float)(leaves->values[at] * settings->learning_rate);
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
    ml_add_up_block(leaves->shards->add_up, totals, size, ML_INT64);
    fill_gaps(leaves);
    fit_values(leaves, team);
    for (int64_t leaf = 0; leaf < tree->leaf_count; leaf++, totals += leaves->sum_stride) {
        leaves->cover[tree->leaves[leaf]] = totals[2 * objective->columns] / leaves->weight_scale;
    }
    for (int32_t node = tree->node_count - 1; node >= 0; node--) {
        int32_t left = tree->nodes[node].left;
        if (left >= 0) {
            leaves->cover[node] = leaves->cover[left] + leaves->cover[left + 1];
        }
    }
}
