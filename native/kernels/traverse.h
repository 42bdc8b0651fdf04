/* Finding leaves, by labelling or by walking; forest.h explains both. */
#include "add.h"

enum { MAX_VECTORS = ML_MIN(8, ML_BLOCK_ROWS / VECTOR_BYTES), WALKERS = 8 };
enum { FAR_DEPTH = 10, STEPS_BETWEEN_DROPS = 3 };
/* Comparing into a mask is slow, so there a level's steps all test the labels that it began with,
 * and none waits for another. Narrower vectors have no registers to spare, and no need. */
enum { BY_LEVEL = VECTOR_BYTES == 64 };

INLINE i8_wide repeated(uint32_t word) {
    return (i8_wide)((u32_wide){0} + word);
}

INLINE void label_vectors(const ml_compiled_tree *tree, ml_ranks ranks, int32_t first_row,
                          int32_t vectors, uint8_t *labels) {
    i8_wide held[MAX_VECTORS], settled[MAX_VECTORS];
    UNROLL for (int32_t part = 0; part < vectors; part++) {
        held[part] = repeated(tree->step_count ? tree->steps[0].label : 0);
    }
    for (const ml_step *step = tree->steps, *end = step + tree->step_count; step < end;) {
        UNROLL for (int32_t part = 0; part < vectors; part++) {
            settled[part] = held[part];
        }
        do {
            const int8_t *column = ranks.columns + first_row + (step->test & ranks.column_mask);
            __asm__("" : "+r"(column));
            i8_wide rank = repeated(step->rank), label = repeated(step->label);
            i8_wide right_label = repeated(step->right_label);
            UNROLL for (int32_t part = 0; part < vectors; part++) {
                i8_wide moves = (settled[part] == label) &
                                (AT(const i8_wide, column + part * VECTOR_BYTES) > rank);
                held[part] = select_bytes(moves, right_label, held[part]);
            }
            step++;
        } while (BY_LEVEL && !(step[-1].test & ML_ENDS_LEVEL));
    }
    UNROLL for (int32_t part = 0; part < vectors; part++) {
        AT(i8_wide, labels + first_row + part * VECTOR_BYTES) = held[part];
    }
}

INLINE void fill_set_columns(const ml_forest *forest, const ml_compiled_tree *tree,
                             ml_ranks ranks) {
    static const uint8_t bits[16] = {1, 2, 4, 8, 16, 32, 64, 128};
    for (int64_t index = 0; index < tree->set_step_count; index++) {
        uint32_t node = tree->set_nodes[index];
        const ml_rank_set set = forest->sets[forest->set_of_node[node]];
        const int8_t *source = ranks.columns + (forest->walk_nodes[node].test & ranks.column_mask);
        int8_t *column = ranks.columns + (forest->ranker_count + index) * ML_BLOCK_ROWS;
        for (int32_t row = 0; row < ranks.rows; row += VECTOR_BYTES) {
            i8_wide own = AT(const i8_wide, source + row);
            i8_wide bytes = look_up(set.halves[0], own) | look_up(set.halves[1], own ^ INT8_MIN);
            AT(i8_wide, column + row) =
                (bytes & look_up(bits, (i8_wide)((u32_wide)own >> 4) & 7)) == 0;
        }
    }
}

/* Labels whole vectors, so some rows past the last. */
INLINE void label_rows(const ml_forest *forest, const ml_compiled_tree *tree, ml_ranks ranks,
                       uint8_t *labels) {
    int32_t padded = (int32_t)ml_round_up(ranks.rows, VECTOR_BYTES), row = 0;
    fill_set_columns(forest, tree, ranks);
    UNROLL for (int32_t vectors = MAX_VECTORS; vectors > 0; vectors /= 2) {
        for (; row + vectors * VECTOR_BYTES <= padded; row += vectors * VECTOR_BYTES) {
            label_vectors(tree, ranks, row, vectors, labels);
        }
    }
}

/* Takes rows from the nodes in `places` to their leaves, and writes where those start. Every row
 * takes a step before any takes the next, so that their loads overlap. */
INLINE void walk_rows(const ml_forest *forest, bool has_sets, ml_ranks ranks, int32_t depth,
                      uint32_t *places) {
    const ml_walk_node *nodes = forest->walk_nodes;
    for (int32_t level = 0; level < depth; level++) {
        for (int32_t first = 0; first < ranks.rows; first += WALKERS) {
            const int8_t *columns = ranks.columns + first;
            uint32_t *own = places + first;
            UNROLL for (int32_t row = 0; row < WALKERS; row++) {
                const ml_walk_node *node = &nodes[own[row]];
                size_t child = ml_child_of(forest, has_sets, own[row],
                                           columns[(size_t)(node->test & ranks.column_mask) + row]);
                /* Keeps the compiler from building vectors out of these scalar loads. */
                __asm__("" : "+r"(child));
                own[row] = (uint32_t)child;
            }
        }
    }
    for (int32_t row = 0; row < ranks.rows; row++) {
        places[row] = forest->leaf_starts[places[row]];
    }
}

/* The same for a tree whose deepest leaf is far below most: rows that have arrived drop out. */
INLINE void walk_far(const ml_forest *forest, bool has_sets, bool by_value, ml_ranks ranks,
                     uint32_t *places) {
    uint32_t held[ML_BLOCK_ROWS], rows[ML_BLOCK_ROWS];
    for (int32_t row = 0; row < ranks.rows; row++) {
        held[row] = places[row];
        rows[row] = row;
    }
    for (int32_t count = ranks.rows, kept; count > 0; count = kept) {
        for (int32_t step = 0; step < STEPS_BETWEEN_DROPS; step++) {
            for (int32_t at = 0; at < count; at++) {
                size_t child;
                if (by_value) {
                    const ml_value_node *node = &forest->value_nodes[held[at]];
                    child = node->left +
                            !(ranks.values[node->column_start + rows[at]] <= node->threshold);
                } else {
                    size_t column = forest->walk_nodes[held[at]].test & ranks.column_mask;
                    child =
                        ml_child_of(forest, has_sets, held[at], ranks.columns[column + rows[at]]);
                }
                __asm__("" : "+r"(child));
                held[at] = (uint32_t)child;
            }
        }
        kept = 0;
        for (int32_t at = 0; at < count; at++) {
            uint32_t node = places[rows[at]] = held[at];
            rows[kept] = rows[at];
            held[kept] = node;
            kept +=
                (by_value ? forest->value_nodes[node].left : forest->walk_nodes[node].left) != node;
        }
    }
    for (int32_t row = 0; row < ranks.rows; row++) {
        places[row] = forest->leaf_starts[places[row]];
    }
}

/* On one vector of rows, a labelling step takes about as long as one row's step of a walk. */
INLINE bool is_walk_cheaper(const ml_compiled_tree *tree, int32_t rows) {
    return ml_round_up(rows, WALKERS) * (tree->depth - tree->depth_past_exits) < tree->step_count;
}

static void find_leaves(const ml_forest *forest, uint32_t stride, const ml_compiled_tree *tree,
                        ml_ranks ranks, uint32_t *restrict starts) {
    _Alignas(ML_CACHE_LINE) uint8_t labels[ML_BLOCK_ROWS];
    int32_t walked = (int32_t)ml_round_up(ranks.rows, WALKERS), depth = tree->depth;
    if (ranks.values || is_walk_cheaper(tree, ranks.rows)) {
        for (int32_t row = 0; row < walked; row++) {
            starts[row] = tree->root;
        }
    } else {
        label_rows(forest, tree, ranks, labels);
        if (!tree->exits) {
            uint32_t first_value = tree->first_value;
            for (int32_t row = 0; row < ml_round_up(ranks.rows, VECTOR_BYTES); row++) {
                starts[row] = first_value + labels[row] * stride;
            }
            return;
        }
        for (int32_t row = 0; row < walked; row++) {
            starts[row] = tree->exits[labels[row]];
        }
        depth = tree->depth_past_exits;
    }
    if (ranks.values) {
        walk_far(forest, false, true, ranks, starts);
    } else if (depth > FAR_DEPTH && forest->set_of_node) {
        walk_far(forest, true, false, ranks, starts);
    } else if (depth > FAR_DEPTH) {
        walk_far(forest, false, false, ranks, starts);
    } else if (forest->set_of_node) {
        walk_rows(forest, true, ranks, depth, starts);
    } else {
        walk_rows(forest, false, ranks, depth, starts);
    }
}

static void sum_block(const ml_forest *forest, const ml_compiled_part *part, const ml_ranks *ranks,
                      float *sums) {
    const ml_compiled_tree *tree = part->trees, *end = tree + part->given.trees;
#if MID_BYTES == 32
    for (; part->has_tables && !ranks->values && tree < end; tree++) {
        _Alignas(ML_CACHE_LINE) uint8_t labels[ML_BLOCK_ROWS];
        label_rows(forest, tree, *ranks, labels);
        if (ml_table_count(tree) == 1) {
            add_from_tables(tree->tables, 1, labels, ranks->rows, sums);
        } else {
            add_from_tables(tree->tables, ml_table_count(tree), labels, ranks->rows, sums);
        }
    }
#endif
    int32_t group = part->given.leaf_start ? SPARSE_TREE_GROUP : TREE_GROUP;
    while (tree < end) {
        _Alignas(ML_CACHE_LINE) uint32_t starts[SPARSE_TREE_GROUP * ML_BLOCK_ROWS];
        leaf_list list = {part->given.values, starts, 0, ML_BLOCK_ROWS};
        for (; list.trees < group && tree < end; list.trees++, tree++) {
            find_leaves(forest, part->leaf_stride, tree, *ranks,
                        starts + list.trees * ML_BLOCK_ROWS);
        }
        add_part(part, list, ranks->rows, sums);
    }
}

/* One row's columns are single bytes. */
INLINE void rank_cells(const ml_forest *forest, const char *cells, int64_t cell_stride,
                       bool is_double, int8_t *restrict ranks) {
    for (int32_t index = 0; index < forest->ranker_count; index++) {
        const ml_ranker *ranker = &forest->rankers[index];
        double value = ml_cell_value(cells + ranker->column.input * cell_stride, is_double);
        value = ml_is_derived(ranker->column.kind) ? ml_derive(&ranker->column, value, 0) : value;
        uint8_t rank = (uint8_t)(ml_rank(ranker, value) + ML_RANK_BIAS);
        ranks[index] = (int8_t)rank;
        ranks[index + forest->second_columns] = (int8_t)(rank - (value != value));
    }
}

static void rank_row(const ml_forest *forest, const ml_matrix *matrix, int64_t row, int8_t *ranks) {
    if (matrix->is_double) {
        rank_cells(forest, ml_row_address(matrix, row), matrix->column_stride, true, ranks);
    } else {
        rank_cells(forest, ml_row_address(matrix, row), matrix->column_stride, false, ranks);
    }
}

/* A few trees step in turn. The last tree fills in for those that a short group lacks. */
INLINE void walk_trees(const ml_forest *forest, const ml_compiled_part *part, bool has_sets,
                       const int8_t *ranks, float *sums) {
    const ml_walk_node *nodes = forest->walk_nodes;
    for (int32_t done = 0; done < part->given.trees;) {
        uint32_t starts[ML_BLOCK_ROWS];
        int32_t count = ML_MIN(ML_BLOCK_ROWS, part->given.trees - done);
        for (int32_t first = 0; first < count; first += WALKERS) {
            size_t held[WALKERS];
            int32_t depth = 0;
            UNROLL for (int32_t at = 0; at < WALKERS; at++) {
                const ml_compiled_tree *tree = &part->trees[done + ML_MIN(first + at, count - 1)];
                held[at] = tree->root;
                depth = ML_MAX(depth, tree->depth);
            }
            for (; depth > 0; depth--) {
                UNROLL for (int32_t at = 0; at < WALKERS; at++) {
                    held[at] = ml_child_of(forest, has_sets, held[at],
                                           ranks[nodes[held[at]].test / ML_BLOCK_ROWS]);
                }
            }
            UNROLL for (int32_t at = 0; at < WALKERS; at++) {
                starts[first + at] = forest->leaf_starts[held[at]];
            }
        }
        add_part(part, (leaf_list){part->given.values, starts, count, 1}, 1, sums);
        done += count;
    }
}

static void sum_row(const ml_forest *forest, const ml_compiled_part *part, const int8_t *ranks,
                    float *sums) {
    if (forest->set_of_node) {
        walk_trees(forest, part, true, ranks, sums);
    } else {
        walk_trees(forest, part, false, ranks, sums);
    }
}
