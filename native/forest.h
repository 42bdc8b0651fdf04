/* Trees compiled for prediction, in two forms that reach the same leaves.
 *
 * A few rows walk the nodes, many trees at a time, comparing the features as given.
 *
 * A block of rows first turns each feature into a byte, its rank among that feature's thresholds.
 * Each row then carries a one-byte label through a tree. A left child keeps its parent's label
 * and a right child has a new one, so a split is: "rows with my label and a higher rank take the
 * right child's label". That is four vector instructions for any shape of tree. A tree with too
 * many leaves for a byte does this for its top splits, and its rows walk the rest. */
#ifndef ML_FOREST_H
#define ML_FOREST_H

#include "ranker.h"

/* A leaf leads to itself: its threshold is a NaN, whose low bits say where its values start. */
typedef struct {
    union {
        double threshold;
        uint64_t bits;
    };
    uint32_t input; /* feature * 2, plus 1 if missing values go right */
    uint32_t left;
} ml_walk_node;

/* Each ranker fills two byte columns, which differ only where a value is missing: lowest in the
 * first and highest in the second. An `input` below is ranker * 2 + the one to read. Ranks are
 * biased to be signed, as vector comparisons want. */
enum { ML_RANK_BIAS = 128 };

/* The bytes are repeated four times, since a 32-bit broadcast is the cheapest. */
typedef struct {
    uint32_t input;
    uint32_t rank, label, right_label;
} ml_step;

/* A place is a deep node's index, or the complement of where a leaf's values start. */
typedef struct {
    uint32_t input;
    int32_t rank;
    int32_t places[2];
} ml_deep_node;

typedef struct {
    uint32_t root;
    int32_t depth;
    uint32_t first_value;
    int32_t step_count;
    const ml_step *steps;
    const int32_t *exits; /* each label's place; NULL when the labels are the leaves' numbers */
} ml_compiled_tree;

struct ml_forest {
    ml_arena arena;
    int32_t features;
    int32_t width, stride;
    const float *values;
    ml_output_map map;
    int32_t tree_count;
    ml_compiled_tree *trees;
    ml_walk_node *walk_nodes;
    int32_t ranker_count;
    ml_ranker *rankers;
    ml_deep_node *deep_nodes;
    double walk_cycles, block_cycles; /* rough costs of a row, to choose a path and threads */
};

/* False, with the defect filled in, unless every index in the trees is safe to follow. */
bool ml_check_trees(const ml_trees *trees, int32_t features, const ml_output_map *map,
                    uint8_t *has_parent, ml_defect *defect);

#endif
