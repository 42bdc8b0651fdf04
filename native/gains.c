/* A stored split has one gain for all outputs. Each output's own follows from the leaves: it is the
 * variance between the mean values of the two children. */
#include "explain.h"

typedef struct {
    const ml_forest *forest;
    const ml_compiled_part *part;
    const double *units;
    double *gaps; /* [outputs], zero between splits */
    double *gains;
} walk;

/* Writes the node's mean value, and uses what lies after that for the nodes below. */
static void visit(const walk *own, uint32_t node, double weight, double *mean) {
    const ml_part *part = &own->part->given;
    uint32_t left = own->forest->walk_nodes[node].left;
    if (left == node) {
        ml_leaf leaf = ml_leaf_at(own->forest, part, node);
        memset(mean, 0, part->width * sizeof *mean);
        for (int32_t at = 0; at < leaf.count; at++) {
            mean[leaf.columns ? leaf.columns[at] : at] = leaf.values[at];
        }
        return;
    }
    double share = ml_cover_share(own->part, left, left), *gap = mean + part->width;
    visit(own, left, weight * share, mean);
    visit(own, left + 1, weight * (1 - share), gap);
    for (int32_t at = 0; at < part->width; at++) {
        gap[at] -= mean[at];
        mean[at] += (1 - share) * gap[at];
    }
    ml_add_scaled(part, gap, 1, own->gaps);
    double *gains = own->gains + (int64_t)ml_input_of(own->forest, node) * own->forest->map.outputs;
    for (const int32_t *output = part->outputs; output < part->outputs + part->output_count;
         output++) {
        double distance = own->gaps[*output] / own->units[*output];
        gains[*output] += weight * share * (1 - share) * distance * distance;
        own->gaps[*output] = 0;
    }
}

ml_status ml_forest_gains(const ml_forest *forest, const double *weights, const double *units,
                          double *gains) {
    int32_t depth = ml_forest_depth(forest), outputs = forest->map.outputs;
    if (depth > ML_MAX_EXPLAINED_DEPTH) {
        return ML_BAD_INPUT;
    }
    ml_arena arena = {0};
    double *means = ML_NEW(&arena, double, (depth + 1) * (int64_t)forest->max_stride);
    walk own = {forest, NULL, units, ML_NEW(&arena, double, outputs), gains};
    if (!arena.failed) {
        memset(own.gaps, 0, outputs * sizeof *own.gaps);
    }
    for (int32_t index = 0; index < forest->part_count && !arena.failed; index++) {
        own.part = &forest->parts[index];
        for (int32_t tree = 0; tree < own.part->given.trees; tree++) {
            visit(&own, own.part->trees[tree].root, weights[index], means);
        }
    }
    ml_arena_free(&arena);
    return arena.failed ? ML_NO_MEMORY : ML_OK;
}
