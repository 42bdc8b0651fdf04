#include "forest.h"

#include <stdlib.h>

/* A split reached by under 1% of the rows is cheaper to walk than to test on all of them. */
enum { MAX_LABELS = 256, TOP_STEPS = 127 };
/* Past this, looking leaves up one by one is as fast as trying each table. */
enum { MAX_TABLES = 4 };
/* With more rankers than this for each column, and for every four trees, values are quicker. */
enum { RANKERS_FOR_VALUES = 12 };
/* A test has 24 bits for its column. */
enum { MAX_RANKERS = (1 << 23) - MAX_LABELS };

typedef struct {
    double threshold;
    int32_t node;
} cut;

typedef struct {
    int32_t height; /* the most splits below the node */
    uint8_t label;
} node_facts;

static int by_threshold(const void *first, const void *second) {
    double left = ((const cut *)first)->threshold, right = ((const cut *)second)->threshold;
    return (left > right) - (left < right);
}

static uint32_t make_test(uint32_t column, int32_t rank) {
    return column * ML_BLOCK_ROWS + (uint8_t)(rank + ML_RANK_BIAS);
}

/* One ranker for each ML_MAX_THRESHOLDS distinct thresholds of the feature. All categories share
 * the tables of `by_code`. */
static void rank_feature(ml_forest *forest, ml_column column, cut *cuts, int32_t count,
                         ml_ranker *by_code) {
    if (ml_is_split_by_sets(column.kind) && count > 0) {
        /* No rank passes this test, which leaves the choice to the split's set. */
        for (int32_t at = 0; at < count; at++) {
            forest->walk_nodes[cuts[at].node].test =
                make_test(forest->ranker_count, ML_MAX_THRESHOLDS);
        }
        if (!by_code->thresholds) {
            *by_code = ml_code_ranker_make(&forest->arena, column);
        }
        by_code->column = column;
        if (column.kind == ML_CATEGORY && column.table_size) {
            by_code->column.kind = ML_LOOKUP;
        }
        forest->rankers[forest->ranker_count++] = *by_code;
        return;
    }
    qsort(cuts, count, sizeof *cuts, by_threshold);
    for (int32_t at = 0; at < count;) {
        double thresholds[ML_MAX_THRESHOLDS];
        int32_t distinct = 0;
        for (; at < count && distinct < ML_MAX_THRESHOLDS; distinct++) {
            thresholds[distinct] = cuts[at].threshold;
            for (; at < count && cuts[at].threshold == thresholds[distinct]; at++) {
                forest->walk_nodes[cuts[at].node].test = make_test(forest->ranker_count, distinct);
            }
        }
        forest->rankers[forest->ranker_count++] =
            ml_ranker_make(&forest->arena, column, thresholds, distinct);
    }
}

/* Makes the rankers, and gives each split its test. */
static void rank_thresholds(ml_forest *forest, const ml_trees *trees, const ml_columns *columns,
                            ml_arena *temporary) {
    int32_t splits = (trees->nodes - trees->trees) / 2, features = columns->count;
    cut *cuts = ML_NEW(temporary, cut, splits);
    int32_t *starts = ML_NEW(temporary, int32_t, features + 1);
    int64_t most_rankers = ML_MIN(features, splits) + splits / ML_MAX_THRESHOLDS;
    forest->rankers = ML_NEW(&forest->arena, ml_ranker, most_rankers);
    temporary->failed |= most_rankers > MAX_RANKERS;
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
    ml_ranker by_code = {0};
    for (int32_t feature = 0; feature < features; feature++) {
        rank_feature(forest, ml_column_at(columns, feature), cuts + starts[feature],
                     starts[feature + 1] - starts[feature], &by_code);
    }
    uint32_t first_columns = forest->ranker_count + ML_MIN(trees->set_count, MAX_LABELS);
    for (forest->second_columns = 1; forest->second_columns < first_columns;) {
        forest->second_columns *= 2;
    }
}

static void compile_values(ml_forest *forest, const ml_trees *trees, const ml_columns *columns) {
    forest->value_column_count = columns->count;
    forest->value_columns = ML_NEW(&forest->arena, ml_column, columns->count);
    forest->value_nodes = ML_NEW(&forest->arena, ml_value_node, trees->nodes);
    for (int32_t column = 0; !forest->arena.failed && column < columns->count; column++) {
        forest->value_columns[column] = ml_column_at(columns, column);
    }
    for (int32_t node = 0; !forest->arena.failed && node < trees->nodes; node++) {
        bool is_leaf = trees->left[node] < 0;
        uint32_t column = is_leaf ? 0 : 2 * trees->feature[node] + !trees->missing_left[node];
        forest->value_nodes[node] =
            (ml_value_node){is_leaf ? INFINITY : trees->threshold[node], column * ML_BLOCK_ROWS,
                            forest->walk_nodes[node].left};
    }
}

static void compile_sets(ml_forest *forest, const ml_trees *trees, const ml_columns *columns) {
    forest->sets = ML_NEW(&forest->arena, ml_rank_set, trees->set_count + 1);
    forest->set_of_node = ML_NEW(&forest->arena, uint32_t, trees->nodes);
    if (forest->arena.failed) {
        return;
    }
    memset(forest->sets, 0, (trees->set_count + 1) * sizeof *forest->sets);
    for (int32_t node = 0, count = 0; node < trees->nodes; node++) {
        forest->set_of_node[node] = 0;
        if (!ml_is_set_split(trees, columns, node)) {
            continue;
        }
        const ml_set *left = (const ml_set *)trees->sets + count;
        ml_rank_set *right = &forest->sets[forest->set_of_node[node] = ++count];
        for (int32_t code = 0; code <= ML_MAX_THRESHOLDS; code++) {
            bool goes_left =
                code < ML_MAX_THRESHOLDS ? ml_set_has(left, code) : trees->missing_left[node];
            uint8_t rank = (uint8_t)(code + ML_RANK_BIAS);
            right->halves[rank >> 7][rank & 15] |= !goes_left << (rank >> 4 & 7);
        }
    }
}

static bool has_set(const ml_forest *forest, uint32_t node) {
    return forest->set_of_node && forest->set_of_node[node];
}

/* Also labels each node as its leftmost leaf, so that labelling ends on the leaves' numbers. */
static void compile_walk(ml_forest *forest, const ml_trees *trees, ml_compiled_tree *tree,
                         int32_t leaves, int32_t leaf_stride, node_facts *facts) {
    for (int32_t node = tree->root + 2 * leaves - 2; node >= (int32_t)tree->root; node--) {
        ml_walk_node *own = &forest->walk_nodes[node];
        if (trees->left[node] < 0) {
            *own = (ml_walk_node){make_test(0, ML_MAX_THRESHOLDS), node};
            facts[node] = (node_facts){0, (uint8_t)--leaves};
            forest->leaf_starts[node] = tree->first_value + leaves * leaf_stride;
        } else {
            bool ranks_missing_low = trees->missing_left[node] && !has_set(forest, node);
            own->test += ranks_missing_low ? 0 : forest->second_columns * ML_BLOCK_ROWS;
            own->left = tree->root + trees->left[node];
            const node_facts *children = &facts[own->left];
            facts[node] =
                (node_facts){1 + ML_MAX(children[0].height, children[1].height), children[0].label};
        }
    }
    tree->depth = facts[tree->root].height;
}

/* With `exits`, the steps cover the first splits only, and labels are given out as they go. */
static void compile_steps(const ml_forest *forest, ml_compiled_tree *tree, node_facts *facts,
                          ml_step *steps, uint32_t *exits, uint32_t *set_nodes) {
    const uint32_t repeat = 0x01010101;
    if (exits) {
        facts[tree->root].label = 0;
    }
    uint32_t next_level = UINT32_MAX;
    for (uint32_t node = tree->root, step = 0; step < (uint32_t)tree->step_count; node++) {
        ml_walk_node split = forest->walk_nodes[node];
        if (split.left == node) {
            continue;
        }
        node_facts *children = &facts[split.left];
        if (exits) {
            children[0].label = facts[node].label;
            children[1].label = (uint8_t)(step + 1);
            exits[children[0].label] = split.left;
            exits[children[1].label] = split.left + 1;
        }
        if (has_set(forest, node)) {
            /* The set's own column is -1 for left and 0 for right. */
            split.test = (forest->ranker_count + tree->set_step_count) * ML_BLOCK_ROWS + UINT8_MAX;
            set_nodes[tree->set_step_count++] = node;
        }
        if (node >= next_level) {
            steps[step - 1].test |= ML_ENDS_LEVEL;
            next_level = UINT32_MAX;
        }
        next_level = ML_MIN(next_level, split.left);
        bool is_last = step + 1 == (uint32_t)tree->step_count;
        steps[step++] = (ml_step){(split.test & -ML_BLOCK_ROWS) | is_last * ML_ENDS_LEVEL,
                                  (uint8_t)split.test * repeat, facts[node].label * repeat,
                                  children[1].label * repeat};
    }
    for (int32_t label = 0; exits && label <= TOP_STEPS; label++) {
        tree->depth_past_exits = ML_MAX(tree->depth_past_exits, facts[exits[label]].height);
    }
    tree->steps = steps;
    tree->exits = exits;
    tree->set_nodes = set_nodes;
}

static void compile_tables(const float *values, ml_compiled_tree *tree, ml_leaf_table *tables) {
    const uint8_t *bytes = (const uint8_t *)(values + tree->first_value);
    memset(tables, 0, ml_table_count(tree) * sizeof *tables);
    for (int32_t leaf = 0; leaf <= tree->step_count; leaf++) {
        for (size_t byte = 0; byte < sizeof(float); byte++) {
            tables[leaf / ML_TABLE_LEAVES].bytes[byte][leaf % ML_TABLE_LEAVES] = *bytes++;
        }
    }
    tree->tables = tables;
}

static int32_t leaf_count(const ml_trees *trees, int32_t tree) {
    return (trees->first_node[tree + 1] - trees->first_node[tree] + 1) / 2;
}

/* `first` is the number of the part's first tree. */
static void compile_part(ml_forest *forest, ml_compiled_part *part, const ml_trees *all,
                         int32_t first, node_facts *facts) {
    const ml_part *given = &part->given;
    int64_t step_count = 0, exit_count = 0, table_count = 0;
    ml_compiled_tree *trees = ML_NEW(&forest->arena, ml_compiled_tree, given->trees);
    part->trees = trees;
    part->has_tables = part->stride == 1 && !given->leaf_start;
    for (int32_t index = 0, first_leaf = 0; trees && index < given->trees; index++) {
        int32_t leaves = leaf_count(all, first + index);
        ml_compiled_tree *tree = &trees[index];
        *tree = (ml_compiled_tree){.root = all->first_node[first + index],
                                   .first_value = first_leaf * part->leaf_stride,
                                   .step_count = leaves > MAX_LABELS ? TOP_STEPS : leaves - 1};
        compile_walk(forest, all, tree, leaves, part->leaf_stride, facts);
        first_leaf += leaves;
        step_count += tree->step_count;
        exit_count += leaves > MAX_LABELS ? TOP_STEPS + 1 : 0;
        table_count += ml_table_count(tree);
        part->has_tables &= leaves <= MAX_TABLES * ML_TABLE_LEAVES;
    }
    ml_step *steps = ML_NEW(&forest->arena, ml_step, step_count);
    uint32_t *exits = ML_NEW(&forest->arena, uint32_t, exit_count);
    uint32_t *set_nodes = ML_NEW(&forest->arena, uint32_t, ML_MIN(all->set_count, step_count));
    ml_leaf_table *tables = ML_NEW(&forest->arena, ml_leaf_table, part->has_tables * table_count);
    double add_cycles = given->leaf_start ? 2.0 * given->value_count / ML_MAX(given->leaves, 1)
                                          : part->stride / 8.0;
    for (int32_t index = 0; index < given->trees && !forest->arena.failed; index++) {
        ml_compiled_tree *tree = &trees[index];
        bool is_deep = leaf_count(all, first + index) > MAX_LABELS;
        compile_steps(forest, tree, facts, steps, is_deep ? exits : NULL, set_nodes);
        set_nodes += tree->set_step_count;
        steps += tree->step_count;
        exits += is_deep ? TOP_STEPS + 1 : 0;
        if (part->has_tables) {
            compile_tables(given->values, tree, tables);
            tables += ml_table_count(tree);
        }
        forest->row_cycles +=
            tree->step_count / 25.0 + 4.0 * tree->depth_past_exits + 0.5 + add_cycles;
    }
}

static void compile_parts(ml_forest *forest, const ml_part *parts, const ml_trees *trees,
                          node_facts *facts) {
    forest->row_cycles = 6.0 * forest->ranker_count + 4.0 * forest->map.outputs +
                         forest->map.linear.terms * (4.0 + forest->map.outputs / 4.0);
    for (int32_t index = 0, first = 0; index < forest->part_count; first += parts[index++].trees) {
        ml_compiled_part *part = &forest->parts[index];
        int32_t stride = ml_padded_width(parts[index].width);
        *part = (ml_compiled_part){parts[index], stride, parts[index].leaf_start ? 1 : stride,
                                   .is_whole = parts[index].output_count == forest->map.outputs};
        for (int32_t at = 0; at < part->given.output_count; at++) {
            part->is_whole &= part->given.outputs[at] == at;
        }
        forest->max_stride = ML_MAX(forest->max_stride, stride);
        forest->row_cycles +=
            2.0 + part->given.output_count / 4.0 * (part->given.mixes ? part->given.width : 1);
        compile_part(forest, part, trees, first, facts);
    }
}

static ml_status compile(ml_forest *forest, const ml_trees *trees, const ml_part *parts,
                         const ml_columns *columns, ml_arena *temporary, ml_defect *defect) {
    ml_status status = ml_check_trees(trees, columns, forest->inputs, defect);
    if (status != ML_OK) {
        return status;
    }
    if ((defect->reason = ml_map_defect(&forest->map, forest->inputs)) ||
        (defect->reason = ml_parts_defect(parts, forest->part_count, trees, forest->map.outputs))) {
        return ML_BAD_INPUT;
    }
    node_facts *facts = ML_NEW(temporary, node_facts, trees->nodes);
    forest->parts = ML_NEW(&forest->arena, ml_compiled_part, forest->part_count);
    forest->walk_nodes = ML_NEW(&forest->arena, ml_walk_node, trees->nodes);
    forest->leaf_starts = ML_NEW(&forest->arena, uint32_t, trees->nodes);
    rank_thresholds(forest, trees, columns, temporary);
    if (trees->set_count > 0) {
        compile_sets(forest, trees, columns);
    }
    if (!temporary->failed && !forest->arena.failed) {
        compile_parts(forest, parts, trees, facts);
    }
    if (!temporary->failed && !forest->arena.failed && trees->set_count == 0 &&
        forest->ranker_count >
            (int64_t)RANKERS_FOR_VALUES * ML_MAX(columns->count, trees->trees / 4)) {
        compile_values(forest, trees, columns);
    }
    return temporary->failed || forest->arena.failed ? ML_NO_MEMORY : ML_OK;
}

ml_status ml_forest_create(const ml_trees *trees, const ml_part *parts, int32_t part_count,
                           const ml_columns *columns, int32_t inputs, const ml_output_map *map,
                           ml_defect *defect, ml_forest **forest) {
    *forest = malloc(sizeof **forest);
    if (!*forest) {
        return ML_NO_MEMORY;
    }
    **forest = (ml_forest){.inputs = inputs, .map = *map, .part_count = part_count};
    ml_arena temporary = {0};
    ml_status status = compile(*forest, trees, parts, columns, &temporary, defect);
    ml_arena_free(&temporary);
    if (status != ML_OK) {
        ml_forest_free(*forest);
        *forest = NULL;
    }
    return status;
}

ml_cost ml_forest_cost(const ml_forest *forest) {
    return (ml_cost){forest->arena.bytes, forest->row_cycles};
}

void ml_forest_free(ml_forest *forest) {
    if (forest) {
        ml_arena_free(&forest->arena);
        free(forest);
    }
}
