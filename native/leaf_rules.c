#include "leaf_values.h"

/* Keeps the same outputs in `count` adjacent leaves: those with the most G^2 / (H + lambda). */
static void keep_best(const ml_leaves *leaves, int64_t first_leaf, int32_t count) {
    int32_t columns = leaves->objective->columns, wanted = leaves->settings->leaf_outputs;
    float *values = leaves->values + first_leaf * columns;
    const float *weights = leaves->weights + first_leaf * columns;
    double *gains = leaves->scratch->squares, *ranked = gains + columns;
    memset(gains, 0, columns * sizeof *gains);
    for (int32_t at = 0; at < count * columns; at += columns) {
        for (int32_t column = 0; column < columns; column++) {
            double value = values[at + column];
            gains[column] += value * value * weights[at + column] * leaves->importances[column];
        }
    }
    ml_put_largest_first(memcpy(ranked, gains, columns * sizeof *gains), columns, wanted);
    double lowest = INFINITY;
    int32_t ties = 0;
    for (int32_t at = 0; at < wanted; at++) {
        ties = ranked[at] < lowest ? 1 : ties + (ranked[at] == lowest);
        lowest = ML_MIN(lowest, ranked[at]);
    }
    for (int32_t column = 0; column < columns; column++) {
        if (gains[column] < lowest || (gains[column] == lowest && ties-- <= 0)) {
            values[column] = values[(count - 1) * columns + column] = 0.0f;
        }
    }
}

void ml_keep_best_outputs(const ml_leaves *leaves) {
    const ml_tree *tree = leaves->tree;
    for (int32_t leaf = 0, count; leaf < tree->leaf_count; leaf += count) {
        /* Left children have odd numbers, and their siblings come next. */
        int32_t node = tree->leaves[leaf];
        bool has_sibling = node % 2 == 1 && tree->nodes[node + 1].left < 0;
        count = 1 + (has_sibling && leaves->settings->chooses_outputs_jointly);
        keep_best(leaves, leaf, count);
    }
}

/* One output's steps in the leaves below a split. Those before `middle` are on the left. */
typedef struct {
    float *values;
    const float *weights;
    const int32_t *leaves;
    int32_t middle, count;
    int64_t columns;
    int32_t direction;
} sides;

/* How far a leaf is on the wrong side of a level that should part the two sides. */
static double excess(const sides *both, int32_t at, double level) {
    double above = both->values[both->leaves[at] * both->columns] - level;
    return (at < both->middle ? above : -above) * both->direction > 0.0 ? above : 0.0;
}

/* The level that moves the leaves least is where their weighted excesses cancel. */
static void part_sides(const sides *both) {
    enum { HALVINGS = 24 };
    double low = INFINITY, high = -INFINITY;
    for (int32_t at = 0; at < both->count; at++) {
        double value = both->values[both->leaves[at] * both->columns];
        bool should_be_low = (at < both->middle) == (both->direction > 0);
        high = should_be_low ? ML_MAX(high, value) : high;
        low = should_be_low ? low : ML_MIN(low, value);
    }
    if (high <= low) {
        return;
    }
    for (int32_t halving = 0; halving < HALVINGS; halving++) {
        double level = (low + high) / 2, pull = 0.0;
        for (int32_t at = 0; at < both->count; at++) {
            pull += both->weights[both->leaves[at] * both->columns] * excess(both, at, level);
        }
        low = pull > 0.0 ? level : low;
        high = pull > 0.0 ? high : level;
    }
    float level = (float)((low + high) / 2);
    for (int32_t at = 0; at < both->count; at++) {
        if (excess(both, at, level) != 0.0) {
            both->values[both->leaves[at] * both->columns] = level;
        }
    }
}

/* Lists the node's leaves and returns how many. Clamping keeps the order of deeper splits. */
static int32_t order_below(const ml_leaves *leaves, int32_t node, const int32_t *leaf_of_node,
                           int32_t *listed) {
    const ml_node *own = &leaves->tree->nodes[node];
    if (own->left < 0) {
        listed[0] = leaf_of_node[node];
        return 1;
    }
    const ml_objective *objective = leaves->objective;
    sides both = {.leaves = listed, .columns = objective->columns};
    both.middle = order_below(leaves, own->left, leaf_of_node, listed);
    both.count =
        both.middle + order_below(leaves, own->left + 1, leaf_of_node, listed + both.middle);
    const int8_t *directions =
        leaves->settings->monotone + (int64_t)own->split.feature * objective->outputs;
    ML_EACH_HEAD(head, objective) {
        for (int32_t output = 0; output < head->given.outputs; output++) {
            both.values = leaves->values + head->first_column + output;
            both.weights = leaves->weights + head->first_column + output;
            if ((both.direction = directions[head->first_output + output])) {
                part_sides(&both);
            }
        }
    }
    return both.count;
}

void ml_make_monotone(const ml_leaves *leaves) {
    const ml_tree *tree = leaves->tree;
    ml_number_leaves(tree, leaves->spare_nodes);
    order_below(leaves, 0, leaves->spare_nodes, leaves->spare_nodes + tree->node_count);
}
