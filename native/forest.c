#include "forest.h"

#include <stdlib.h>

/* A split reached by under 1% of the rows is cheaper to walk than to test on all of them. */
enum { MAX_LABELS = 256, TOP_STEPS = 127 };

static const uint64_t QUIET_NAN = UINT64_C(0x7ff8) << 48;

typedef struct {
    double threshold;
    int32_t node;
} cut;

/* What is known of each node while the forest is compiled. */
typedef struct {
    uint32_t input;
    int8_t rank;
    uint8_t label;
    int32_t depth;
    int32_t place;
} node_facts;

static int by_threshold(const void *first, const void *second) {
    double left = ((const cut *)first)->threshold, right = ((const cut *)second)->threshold;
    return (left > right) - (left < right);
}

/* One ranker for each ML_MAX_THRESHOLDS distinct thresholds of the feature. */
static void rank_feature(ml_forest *forest, const ml_trees *trees, int32_t feature, cut *cuts,
                         int32_t count, node_facts *facts) {
    qsort(cuts, count, sizeof *cuts, by_threshold);
    for (int32_t at = 0; at < count;) {
        double thresholds[ML_MAX_THRESHOLDS];
        int32_t distinct = 0;
        for (; at < count && distinct < ML_MAX_THRESHOLDS; distinct++) {
            thresholds[distinct] = cuts[at].threshold;
            for (; at < count && cuts[at].threshold == thresholds[distinct]; at++) {
                int32_t node = cuts[at].node;
                facts[node].input = 2 * (uint32_t)forest->ranker_count + !trees->missing_left[node];
                facts[node].rank = (int8_t)(distinct - ML_RANK_BIAS);
            }
        }
        forest->rankers[forest->ranker_count++] =
            ml_ranker_make(&forest->arena, feature, thresholds, distinct);
    }
}

static void rank_thresholds(ml_forest *forest, const ml_trees *trees, ml_arena *temporary,
                            node_facts *facts) {
    int32_t splits = trees->nodes - trees->leaves, features = forest->features;
    cut *cuts = ML_NEW(temporary, cut, splits);
    int32_t *starts = ML_NEW(temporary, int32_t, features + 1);
    forest->rankers =
        ML_NEW(&forest->arena, ml_ranker, ML_MIN(features, splits) + splits / ML_MAX_THRESHOLDS);
    if (temporary->failed || forest->arena.failed) {
        return;
    }
    memset(starts, 0, (features + 1) * sizeof *starts);
    for (int32_t node = 0; node < trees->nodes; node++) {
        if (trees->left[node] >= 0) {
            starts[trees->feature[node]]++;
        }
    }
    for (int32_t feature = 0; feature < features; feature++) {
        starts[feature + 1] += starts[feature];
    }
    for (int32_t node = 0; node < trees->nodes; node++) {
        if (trees->left[node] >= 0) {
            cuts[--starts[trees->feature[node]]] = (cut){trees->threshold[node], node};
        }
    }
    for (int32_t feature = 0; feature < features; feature++) {
        rank_feature(forest, trees, feature, cuts + starts[feature],
                     starts[feature + 1] - starts[feature], facts);
    }
}

/* Returns the number of leaves. Also gives each leaf its place, and its number as its label. */
static int32_t compile_walk(ml_forest *forest, const ml_trees *trees, ml_compiled_tree *tree,
                            int32_t end, node_facts *facts) {
    int32_t leaves = 0;
    facts[tree->root].depth = 0;
    for (int32_t node = tree->root; node < end; node++) {
        if (trees->left[node] < 0) {
            uint32_t value = tree->first_value + leaves * forest->stride;
            forest->walk_nodes[node] = (ml_walk_node){.bits = QUIET_NAN | value, .left = node};
            facts[node].place = ~(int32_t)value;
            facts[node].label = (uint8_t)leaves++;
            tree->depth = ML_MAX(tree->depth, facts[node].depth);
        } else {
            uint32_t left = tree->root + trees->left[node];
            forest->walk_nodes[node] =
                (ml_walk_node){.threshold = trees->threshold[node],
                               .input = 2 * trees->feature[node] + !trees->missing_left[node],
                               .left = left};
            facts[left].depth = facts[left + 1].depth = facts[node].depth + 1;
        }
    }
    return leaves;
}

static ml_step make_step(const node_facts *split, uint8_t right_label) {
    uint32_t repeat = 0x01010101;
    return (ml_step){split->input, (uint8_t)split->rank * repeat, split->label * repeat,
                     right_label * repeat};
}

/* A node is labelled as its leftmost leaf, so the labels that remain are the leaves' numbers.
 * That is only known from the bottom up, so the steps are written last to first. */
static void compile_shallow(const ml_trees *trees, const ml_compiled_tree *tree, int32_t end,
                            node_facts *facts, ml_step *steps) {
    for (int32_t node = end - 1, step = tree->step_count; step > 0; node--) {
        if (trees->left[node] >= 0) {
            const node_facts *children = &facts[tree->root + trees->left[node]];
            facts[node].label = children[0].label;
            steps[--step] = make_step(&facts[node], children[1].label);
        }
    }
}

/* The first splits become steps and the others deep nodes, numbered on from *deep_count. */
static void compile_deep(ml_forest *forest, const ml_trees *trees, const ml_compiled_tree *tree,
                         int32_t end, node_facts *facts, ml_step *steps, int32_t *exits,
                         int32_t *deep_count) {
    for (int32_t node = tree->root, splits = 0; node < end; node++) {
        if (trees->left[node] >= 0) {
            facts[node].place = splits++ < TOP_STEPS ? 0 : (*deep_count)++;
        }
    }
    facts[tree->root].label = 0;
    for (int32_t node = tree->root, step = 0; node < end; node++) {
        if (trees->left[node] < 0) {
            continue;
        }
        node_facts *own = &facts[node], *children = &facts[tree->root + trees->left[node]];
        if (step < TOP_STEPS) {
            children[0].label = own->label;
            children[1].label = (uint8_t)(step + 1);
            exits[children[0].label] = children[0].place;
            exits[children[1].label] = children[1].place;
            steps[step++] = make_step(own, children[1].label);
        } else {
            forest->deep_nodes[own->place] =
                (ml_deep_node){own->input, own->rank, {children[0].place, children[1].place}};
        }
    }
}

static void compile_trees(ml_forest *forest, const ml_trees *trees, node_facts *facts) {
    ml_arena *arena = &forest->arena;
    int32_t step_count = 0, deep_count = 0, exit_count = 0;
    forest->trees = ML_NEW(arena, ml_compiled_tree, trees->trees);
    forest->walk_nodes = ML_NEW(arena, ml_walk_node, trees->nodes);
    for (int32_t index = 0, leaves = 0; index < trees->trees && !arena->failed; index++) {
        ml_compiled_tree *tree = &forest->trees[index];
        *tree = (ml_compiled_tree){.root = trees->first_node[index],
                                   .first_value = leaves * forest->stride};
        int32_t splits = compile_walk(forest, trees, tree, trees->first_node[index + 1], facts) - 1;
        bool is_deep = splits >= MAX_LABELS;
        tree->step_count = is_deep ? TOP_STEPS : splits;
        leaves += splits + 1;
        step_count += tree->step_count;
        deep_count += splits - tree->step_count;
        exit_count += is_deep ? TOP_STEPS + 1 : 0;
        forest->walk_cycles += 3.0 * tree->depth + forest->stride / 8.0;
        forest->block_cycles += tree->step_count / 32.0 + 1 + forest->stride / 16.0 + 10 * is_deep;
    }
    ml_step *steps = ML_NEW(arena, ml_step, step_count);
    int32_t *exits = ML_NEW(arena, int32_t, exit_count);
    forest->deep_nodes = ML_NEW(arena, ml_deep_node, deep_count);
    deep_count = 0;
    for (int32_t index = 0; index < trees->trees && !arena->failed; index++) {
        ml_compiled_tree *tree = &forest->trees[index];
        int32_t end = trees->first_node[index + 1];
        if (end - trees->first_node[index] == 2 * tree->step_count + 1) {
            compile_shallow(trees, tree, end, facts, steps);
        } else {
            compile_deep(forest, trees, tree, end, facts, steps, exits, &deep_count);
            tree->exits = exits;
            exits += TOP_STEPS + 1;
        }
        tree->steps = steps;
        steps += tree->step_count;
    }
    forest->block_cycles += 4.0 * (forest->ranker_count + forest->map.outputs);
}

static ml_status compile(ml_forest *forest, const ml_trees *trees, ml_arena *temporary,
                         ml_defect *defect) {
    uint8_t *has_parent = ML_NEW(temporary, uint8_t, trees->nodes);
    node_facts *facts = ML_NEW(temporary, node_facts, trees->nodes);
    if (temporary->failed) {
        return ML_NO_MEMORY;
    }
    if (!ml_check_trees(trees, forest->features, &forest->map, has_parent, defect)) {
        return ML_BAD_INPUT;
    }
    forest->tree_count = trees->trees;
    forest->width = trees->width;
    forest->stride = ml_padded_width(trees->width);
    forest->values = trees->values;
    rank_thresholds(forest, trees, temporary, facts);
    if (!temporary->failed) {
        compile_trees(forest, trees, facts);
    }
    return temporary->failed || forest->arena.failed ? ML_NO_MEMORY : ML_OK;
}

ml_status ml_forest_create(const ml_trees *trees, int32_t features, const ml_output_map *map,
                           ml_defect *defect, ml_forest **forest) {
    *forest = calloc(1, sizeof **forest);
    if (!*forest) {
        return ML_NO_MEMORY;
    }
    (*forest)->features = features;
    (*forest)->map = *map;
    ml_arena temporary = {0};
    ml_status status = compile(*forest, trees, &temporary, defect);
    ml_arena_free(&temporary);
    if (status != ML_OK) {
        ml_forest_free(*forest);
        *forest = NULL;
    }
    return status;
}

void ml_forest_free(ml_forest *forest) {
    if (forest) {
        ml_arena_free(&forest->arena);
        free(forest);
    }
}
