/* Trees compiled for prediction.
 *
 * Each feature first becomes a byte, its rank among that feature's thresholds. Then there are two
 * ways to a leaf. Walking follows the nodes, for several rows or trees at a time.
 *
 * Labelling tests every split on a whole vector of rows. Each row carries a one-byte label. A left
 * child keeps its parent's label and a right child has a new one, so a split is: "rows with my
 * label and a higher rank take the right child's label". That is four instructions, for any shape
 * of tree. A tree with too many leaves for a byte labels its top splits and walks the rest.
 *
 * A split on a set of categories is first turned into a column of its own, which says for each row
 * whether it goes right. Labelling then takes it like any other split.
 *
 * Trees that were not grown on bins can have so many thresholds that ranking costs more than it
 * saves. Their blocks are walked on the values themselves. */
#ifndef ML_FOREST_H
#define ML_FOREST_H

#include "ranker.h"

/* Ranks are biased to be signed, as vector comparisons want. */
enum { ML_RANK_BIAS = 128, ML_TABLE_LEAVES = 16 };

/* A split's test is column * ML_BLOCK_ROWS + rank. Ranker r fills two columns, which differ only
 * where a value is missing: lowest in column r, highest in column r + second_columns. */
_Static_assert(ML_BLOCK_ROWS == 256, "a test's low byte is free for the rank");

/* A leaf leads to itself, by a test that no row passes. */
typedef struct {
    uint32_t test;
    uint32_t left;
} ml_walk_node;

/* The same for values. Column 2c has column c's with the missing ones lowest, and 2c + 1 as NaN. */
typedef struct {
    double threshold;
    uint32_t column_start;
    uint32_t left;
} ml_value_node;

/* In the low byte of a step's test: the next step may read a label that this level wrote. */
enum { ML_ENDS_LEVEL = 1 };

/* The last three repeat their byte four times, since a 32-bit broadcast is the cheapest. */
typedef struct {
    uint32_t test;
    uint32_t rank, label, right_label;
} ml_step;

/* The biased ranks that go right, laid out for byte shuffles: a rank's top bit picks the half,
 * its low four bits the byte, and the other three the bit. */
typedef struct {
    uint8_t halves[2][16];
} ml_rank_set;

static inline uint32_t ml_rank_set_has(const ml_rank_set *set, uint8_t rank) {
    return set->halves[rank >> 7][rank & 15] >> (rank >> 4 & 7) & 1;
}

/* Some one-float leaves, byte by byte, for a byte shuffle to look up. */
typedef struct {
    uint8_t bytes[sizeof(float)][ML_TABLE_LEAVES];
} ml_leaf_table;

typedef struct {
    uint32_t root;
    int32_t depth;
    uint32_t first_value;
    int32_t step_count;
    const ml_step *steps;
    /* The node of each label, and the most splits below any of those. NULL and 0 when the labels
     * are the leaves' numbers. */
    const uint32_t *exits;
    int32_t depth_past_exits;
    const ml_leaf_table *tables;
    /* The nodes of the steps that test sets. The n-th fills column ranker_count + n. */
    int32_t set_step_count;
    const uint32_t *set_nodes;
} ml_compiled_tree;

static inline int32_t ml_table_count(const ml_compiled_tree *tree) {
    return tree->step_count / ML_TABLE_LEAVES + 1;
}

typedef struct {
    ml_part given;
    int32_t stride;      /* of its sums */
    int32_t leaf_stride; /* between leaves' starts: a sparse leaf starts at its number */
    const ml_compiled_tree *trees;
    bool has_tables; /* in every tree or in none */
    bool is_whole;   /* it has every output, in order */
} ml_compiled_part;

struct ml_forest {
    ml_arena arena;
    int32_t inputs;
    ml_output_map map;
    int32_t part_count;
    ml_compiled_part *parts;
    int32_t max_stride;
    ml_walk_node *walk_nodes;
    uint32_t *leaf_starts; /* [nodes], where a leaf's values are in its part */
    ml_rank_set *sets;     /* the first is empty */
    uint32_t *set_of_node; /* [nodes], or NULL if no split has a set */
    int32_t ranker_count;
    uint32_t second_columns; /* a power of two */
    ml_ranker *rankers;
    ml_value_node *value_nodes; /* [nodes], or NULL if blocks are ranked */
    int32_t value_column_count;
    ml_column *value_columns;
    double row_cycles; /* roughly, in a full block */
};

/* `rank` is the row's byte in the column that the node tests. */
static inline __attribute__((always_inline)) size_t ml_child_of(const ml_forest *forest,
                                                                bool has_sets, size_t place,
                                                                int32_t rank) {
    const ml_walk_node *node = &forest->walk_nodes[place];
    return node->left + ((uint32_t)((int8_t)node->test - rank) >> 31) +
           (has_sets ? ml_rank_set_has(&forest->sets[forest->set_of_node[place]], (uint8_t)rank)
                     : 0);
}

static inline double ml_linear_input(const ml_linear *linear, int64_t term, double value) {
    const double *range = linear->ranges + 3 * term;
    value = value == value ? value : range[1];
    return ML_MAX(range[0], ML_MIN(value, range[2])) - range[1];
}

/* Holds the terms' sum for one output within its limits. */
static inline double ml_linear_sum(const ml_linear *linear, int64_t outputs, int64_t output,
                                   double sum) {
    double low = linear->limits[output], high = linear->limits[outputs + output];
    return ML_MAX(low, sum < high ? sum : high);
}

static inline int64_t ml_rank_bytes(const ml_forest *forest) {
    return ((int64_t)forest->second_columns + forest->ranker_count) * ML_BLOCK_ROWS;
}

/* A block's byte columns. */
typedef struct {
    int8_t *columns;      /* [columns][ML_BLOCK_ROWS] */
    uint32_t column_mask; /* turns a test into the offset of the column to read */
    int32_t rows;
    const double *values; /* in place of the bytes, for value nodes */
} ml_ranks;

/* At most ML_BLOCK_ROWS rows, into ml_rank_bytes of `memory`. */
ml_ranks ml_rank_block(const ml_forest *forest, const ml_matrix *matrix, int64_t first_row,
                       int32_t rows, uint8_t *memory);

static inline bool ml_is_set_split(const ml_trees *trees, const ml_columns *columns, int32_t node) {
    return trees->left[node] >= 0 && ml_is_split_by_sets(columns->kind[trees->feature[node]]);
}

/* These return why not, unless every index is safe to follow. */
const char *ml_map_defect(const ml_output_map *map, int32_t inputs);
const char *ml_parts_defect(const ml_part *parts, int32_t count, const ml_trees *trees,
                            int32_t outputs);

#endif
