/* One walk of a tree for all its outputs; explain.h has the idea. `rows` is a constant: many rows
 * fill the vectors, or else one row's outputs do. */
#include "simd.h"

/* GCC would unroll these short loops first, and then fail to make vectors of them. */
#ifdef __clang__
#define ROWS
#else
#define ROWS _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

INLINE void enter_node(const ml_explanation *work, const ml_compiled_part *part,
                       const ml_point *rule, int32_t points, ml_level *level, uint32_t node,
                       int32_t first_row, int32_t rows) {
    const ml_forest *forest = work->forest;
    const ml_level *parent = level - 1, *earlier = &work->path[level->earlier];
    const ml_walk_node *split = &forest->walk_nodes[parent->node];
    const int8_t *ranks = work->ranks.columns + first_row + (split->test & work->ranks.column_mask);
    double step = ml_cover_share(part, split->left, node), share = earlier->share * step;
    level->node = node;
    level->share = share;
    level->reach = parent->reach * step;

    double on[ML_EXPLAINED_ROWS], was_on[ML_EXPLAINED_ROWS];
    bool has_set = forest->set_of_node && forest->set_of_node[parent->node];
    uint32_t children[ML_EXPLAINED_ROWS];
    for (int32_t row = 0; !has_set && row < rows; row++) {
        children[row] = (uint32_t)ml_child_of(forest, false, parent->node, ranks[row]);
    }
    for (int32_t row = 0; has_set && row < rows; row++) {
        children[row] = (uint32_t)ml_child_of(forest, true, parent->node, ranks[row]);
    }
    ROWS for (int32_t row = 0; row < rows; row++) {
        was_on[row] = earlier->on[row];
        level->on[row] = on[row] = was_on[row] * (children[row] == node);
    }
    for (int32_t at = 0; at < points; at++) {
        double off = share * (1 - rule[at].t), factor = off + rule[at].t;
        level->factors[at] = factor;
        level->on_weights[at] = rule[at].weight * (1 - share) / factor;
        /* The input's new factor takes the place of its old one. */
        double undo = level->earlier ? 1 / earlier->factors[at] : 1;
        double stays_on = factor * undo, goes_off = off * undo;
        const double *before = parent->products + at * rows;
        double *after = level->products + at * rows;
        ROWS for (int32_t row = 0; row < rows; row++) {
            double otherwise = was_on[row] > 0 ? goes_off : step;
            after[row] = before[row] * (on[row] > 0 ? stays_on : otherwise);
        }
    }
}

INLINE void add_credit(ml_leaf leaf, const double *weights, int32_t rows, double *restrict sums) {
    for (int64_t at = 0; !leaf.columns && at < leaf.count; at++) {
        double value = leaf.values[at];
        ROWS for (int32_t row = 0; row < rows; row++) {
            sums[at * rows + row] += weights[row] * value;
        }
    }
    for (int64_t at = 0; leaf.columns && at < leaf.count; at++) {
        double value = leaf.values[at], *own = sums + leaf.columns[at] * rows;
        ROWS for (int32_t row = 0; row < rows; row++) {
            own[row] += weights[row] * value;
        }
    }
}

INLINE void credit_leaf(const ml_explanation *work, const ml_part *part, const ml_point *rule,
                        int32_t points, const ml_level *last, int32_t rows) {
    ml_leaf leaf = ml_leaf_at(work->forest, part, last->node);
    int64_t size = (int64_t)part->width * rows;
    double off[ML_EXPLAINED_ROWS] = {0};
    for (int32_t at = 0; at < points; at++) {
        ROWS for (int32_t row = 0; row < rows; row++) {
            off[row] += last->products[at * rows + row] * rule[at].off_weight;
        }
    }
    for (const ml_level *level = last; level > work->path; level--) {
        if (level->is_replaced) {
            continue;
        }
        double weights[ML_EXPLAINED_ROWS] = {0};
        for (int32_t at = 0; (rows > 1 || level->on[0] > 0) && at < points; at++) {
            ROWS for (int32_t row = 0; row < rows; row++) {
                weights[row] += last->products[at * rows + row] * level->on_weights[at];
            }
        }
        ROWS for (int32_t row = 0; row < rows; row++) {
            weights[row] = level->on[row] > 0 ? weights[row] : off[row];
        }
        add_credit(leaf, weights, rows, work->sums + level->input * size);
    }
    /* The base value is the same for every row, so it is kept once. */
    add_credit(leaf, &last->reach, 1, work->sums + work->forest->inputs * size);
}

INLINE void explain_tree(const ml_explanation *work, const ml_compiled_part *part,
                         const ml_compiled_tree *tree, int32_t first_row, int32_t rows) {
    const ml_walk_node *nodes = work->forest->walk_nodes;
    int32_t points = ml_point_count(work->forest, tree->depth);
    const ml_point *rule = work->rules + ml_rule_start(points);
    ml_level *path = work->path, *level = path;
    level->node = tree->root;
    while (true) {
        uint32_t next = nodes[level->node].left;
        if (next != level->node) {
            int32_t input = ml_input_of(work->forest, level->node);
            level++;
            level->input = input;
            level->earlier = work->level_of_input[input];
            level->is_replaced = false;
            path[level->earlier].is_replaced = true;
            work->level_of_input[input] = (int32_t)(level - path);
        } else {
            credit_leaf(work, &part->given, rule, points, level, rows);
            for (; level > path && level->node != nodes[level[-1].node].left; level--) {
                work->level_of_input[level->input] = level->earlier;
                path[level->earlier].is_replaced = false;
            }
            if (level == path) {
                return;
            }
            next = level->node + 1;
        }
        enter_node(work, part, rule, points, level, next, first_row, rows);
    }
}

static void explain_part(const ml_explanation *work, const ml_compiled_part *part,
                         int32_t first_row, int32_t rows) {
    for (int32_t tree = 0; tree < part->given.trees; tree++) {
        if (rows == 1) {
            explain_tree(work, part, &part->trees[tree], first_row, 1);
        } else {
            explain_tree(work, part, &part->trees[tree], first_row, ML_EXPLAINED_ROWS);
        }
    }
}
