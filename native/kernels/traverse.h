/* Finding leaves and adding them up; forest.h explains the two ways. */
#include "simd.h"

enum { MAX_VECTORS = ML_MIN(8, ML_BLOCK_ROWS / VECTOR_BYTES), WALKED_TREES = 32 };

INLINE const int8_t *rank_column(const ml_ranks *ranks, uint32_t input) {
    return ranks->missing_low + (int64_t)(input / 2) * ML_BLOCK_ROWS +
           (-(int64_t)(input % 2) & ranks->to_missing_high);
}

INLINE i8_wide repeated(uint32_t word) {
    return (i8_wide)((u32_wide){0} + word);
}

INLINE void label_vectors(const ml_compiled_tree *tree, uint8_t root_label, const ml_ranks *ranks,
                          int32_t first_row, int32_t vectors, uint8_t *labels) {
    i8_wide held[MAX_VECTORS];
    UNROLL for (int32_t part = 0; part < vectors; part++) {
        held[part] = (i8_wide){0} + (int8_t)root_label;
    }
    for (const ml_step *step = tree->steps; step < tree->steps + tree->step_count; step++) {
        const int8_t *column = rank_column(ranks, step->input) + first_row;
        i8_wide rank = repeated(step->rank), label = repeated(step->label);
        i8_wide right_label = repeated(step->right_label);
        UNROLL for (int32_t part = 0; part < vectors; part++) {
            i8_wide moves =
                (held[part] == label) & (AT(const i8_wide, column + part * VECTOR_BYTES) > rank);
            held[part] = select_bytes(moves, right_label, held[part]);
        }
    }
    UNROLL for (int32_t part = 0; part < vectors; part++) {
        AT(i8_wide, labels + first_row + part * VECTOR_BYTES) = held[part];
    }
}

/* All rows take a step before any takes the next, so their loads overlap. */
INLINE void descend(const ml_deep_node *nodes, const int32_t *exits, const uint8_t *labels,
                    const ml_ranks *ranks, int32_t *restrict places) {
    uint16_t walking[ML_BLOCK_ROWS];
    size_t count = 0;
    for (int32_t row = 0; row < ranks->rows; row++) {
        places[row] = exits[labels[row]];
        walking[count] = (uint16_t)row;
        count += places[row] >= 0;
    }
    while (count > 0) {
        size_t kept = 0;
        for (size_t at = 0; at < count; at++) {
            size_t row = walking[at];
            const ml_deep_node *node = &nodes[places[row]];
            int32_t place = node->places[rank_column(ranks, node->input)[row] > node->rank];
            places[row] = place;
            walking[kept] = (uint16_t)row;
            kept += place >= 0;
        }
        count = kept;
    }
    for (int32_t row = 0; row < ranks->rows; row++) {
        places[row] = ~places[row];
    }
}

static void find_leaves(const ml_forest *forest, const ml_compiled_tree *tree,
                        const ml_ranks *given, uint32_t *restrict leaves) {
    const ml_ranks ranks = *given;
    _Alignas(ML_CACHE_LINE) uint8_t labels[ML_BLOCK_ROWS];
    uint8_t root_label = tree->step_count ? (uint8_t)tree->steps[0].label : 0;
    int32_t padded = (int32_t)ml_round_up(ranks.rows, VECTOR_BYTES), row = 0;
    for (; row + MAX_VECTORS * VECTOR_BYTES <= padded; row += MAX_VECTORS * VECTOR_BYTES) {
        label_vectors(tree, root_label, &ranks, row, MAX_VECTORS, labels);
    }
    for (; row + 4 * VECTOR_BYTES <= padded; row += 4 * VECTOR_BYTES) {
        label_vectors(tree, root_label, &ranks, row, 4, labels);
    }
    for (; row + 2 * VECTOR_BYTES <= padded; row += 2 * VECTOR_BYTES) {
        label_vectors(tree, root_label, &ranks, row, 2, labels);
    }
    if (row < padded) {
        label_vectors(tree, root_label, &ranks, row, 1, labels);
    }
    if (tree->exits) {
        descend(forest->deep_nodes, tree->exits, labels, &ranks, (int32_t *)leaves);
        return;
    }
    uint32_t first_value = tree->first_value, stride = forest->stride;
    for (row = 0; row < padded; row++) {
        leaves[row] = first_value + labels[row] * stride;
    }
}

/* Keeps `parts` vectors of each of `rows` rows in registers across the trees. */
#define DEFINE_ADD(name, vector)                                                                   \
    INLINE void name(const float *values, const uint32_t *leaves, int32_t trees,                   \
                     int32_t tree_stride, int32_t rows, int32_t parts, int64_t stride,             \
                     float *sums) {                                                                \
        vector held[8];                                                                            \
        UNROLL for (int32_t at = 0; at < rows * parts; at++) {                                     \
            held[at] = ((vector *)(sums + at / parts * stride))[at % parts];                       \
        }                                                                                          \
        for (int32_t tree = 0; tree < trees; tree++, leaves += tree_stride) {                      \
            UNROLL for (int32_t at = 0; at < rows * parts; at++) {                                 \
                held[at] += ((const vector *)(values + leaves[at / parts]))[at % parts];           \
            }                                                                                      \
        }                                                                                          \
        UNROLL for (int32_t at = 0; at < rows * parts; at++) {                                     \
            ((vector *)(sums + at / parts * stride))[at % parts] = held[at];                       \
        }                                                                                          \
    }

DEFINE_ADD(add_x1, float)
DEFINE_ADD(add_x2, f32x2)
DEFINE_ADD(add_x4, f32x4)
DEFINE_ADD(add_mid, f32_mid)
DEFINE_ADD(add_wide, f32_wide)

/* `rows` is 1 or 4. */
INLINE void add_rows(const float *values, const uint32_t *leaves, int32_t trees,
                     int32_t tree_stride, int32_t rows, int32_t stride, float *sums) {
    if (stride == 1) {
        add_x1(values, leaves, trees, tree_stride, rows, 1, 1, sums);
    } else if (stride == 2) {
        add_x2(values, leaves, trees, tree_stride, rows, 1, 2, sums);
    } else if (stride == 4) {
        add_x4(values, leaves, trees, tree_stride, rows, 1, 4, sums);
    } else {
        int32_t at = 0;
        for (; at + 8 * WIDE <= stride; at += 8 * WIDE) {
            for (int64_t row = 0; row < rows; row++) {
                add_wide(values + at, leaves + row, trees, tree_stride, 1, 8, stride,
                         sums + row * stride + at);
            }
        }
        for (; at + 2 * WIDE <= stride; at += 2 * WIDE) {
            add_wide(values + at, leaves, trees, tree_stride, rows, 2, stride, sums + at);
        }
        for (; WIDE > MID && at + WIDE <= stride; at += WIDE) {
            add_wide(values + at, leaves, trees, tree_stride, rows, 1, stride, sums + at);
        }
        if (at < stride) {
            add_mid(values + at, leaves, trees, tree_stride, rows, 1, stride, sums + at);
        }
    }
}

static void add_leaves(const float *values, const uint32_t *leaves, int32_t trees, int32_t rows,
                       int32_t stride, float *sums) {
    int64_t row = 0;
    for (; row + 4 <= rows; row += 4) {
        add_rows(values, leaves + row, trees, ML_BLOCK_ROWS, 4, stride, sums + row * stride);
    }
    for (; row < rows; row++) {
        add_rows(values, leaves + row, trees, ML_BLOCK_ROWS, 1, stride, sums + row * stride);
    }
}

INLINE void walk_row(const ml_forest *forest, const char *cells, int64_t cell_stride,
                     bool is_double, float *sums) {
    const ml_walk_node *nodes = forest->walk_nodes;
    for (int32_t first = 0; first < forest->tree_count; first += WALKED_TREES) {
        uint32_t places[WALKED_TREES];
        int32_t count = ML_MIN(WALKED_TREES, forest->tree_count - first), depth = 0;
        for (int32_t tree = 0; tree < count; tree++) {
            places[tree] = forest->trees[first + tree].root;
            depth = ML_MAX(depth, forest->trees[first + tree].depth);
        }
        for (; depth > 0; depth--) {
            for (int32_t tree = 0; tree < count; tree++) {
                const ml_walk_node *node = &nodes[places[tree]];
                double value = ml_cell_value(cells + node->input / 2 * cell_stride, is_double);
                places[tree] =
                    node->left + ((value > node->threshold) | ((value != value) & node->input));
            }
        }
        for (int32_t tree = 0; tree < count; tree++) {
            places[tree] = (uint32_t)nodes[places[tree]].bits;
        }
        add_rows(forest->values, places, count, 1, 1, forest->stride, sums);
    }
}

static void walk(const ml_forest *forest, const ml_matrix *matrix, int64_t row, float *sums) {
    memset(sums, 0, forest->stride * sizeof *sums);
    if (matrix->is_double) {
        walk_row(forest, ml_row_address(matrix, row), matrix->column_stride, true, sums);
    } else {
        walk_row(forest, ml_row_address(matrix, row), matrix->column_stride, false, sums);
    }
}
