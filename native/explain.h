/* Exact Shapley values of trees, where an input that is not known follows the training rows' cover.
 *
 * Take one leaf. For each input on its path, let `share` be the part of the cover that the path's
 * splits on it let through, and `on` be 1 if the row passes them all, or else 0. With the factor
 * f(t) = share + t * (on - share) for each, an input's Shapley value is the leaf's vector times
 *
 *     (on - share) * the integral from 0 to 1 of the product of the other inputs' factors.
 *
 * That is a polynomial, so a few Gauss-Legendre points integrate it exactly. One walk keeps the
 * product of all factors at those points, and nothing but the last step depends on the outputs.
 * The columns that follow from one input, such as a date's weekday, count as that input. */
#ifndef ML_EXPLAIN_H
#define ML_EXPLAIN_H

#include "forest.h"

enum { ML_EXPLAINED_ROWS = 16 };

/* A point of a quadrature rule. */
typedef struct {
    double t;
    double off_weight; /* its weight times (on - share) / f(t) where `on` is 0 */
    double weight;
} ml_point;

/* A node on the path of the walk, and the split that leads to it. */
typedef struct {
    uint32_t node;
    int32_t input;
    int32_t earlier;  /* the level of the last split on the same input, or 0 */
    bool is_replaced; /* by a later split on it */
    double share;
    double reach; /* the node's part of the root's cover */
    double on[ML_EXPLAINED_ROWS];
    double *factors;    /* [points]: f(t) where `on` is 1 */
    double *on_weights; /* [points]: as off_weight, where `on` is 1 */
    double *products;   /* [points][rows] */
} ml_level;

/* One worker's. */
typedef struct {
    const ml_forest *forest;
    const ml_point *rules; /* of 1 point, of 2, and so on */
    ml_ranks ranks;
    ml_level *path;
    int32_t *level_of_input; /* 0 between walks */
    double *sums;            /* [inputs + 1][the part's width][rows] */
} ml_explanation;

static inline int32_t ml_point_count(const ml_forest *forest, int32_t depth) {
    return (ML_MIN(depth, forest->inputs) + 1) / 2;
}

static inline int32_t ml_rule_start(int32_t points) {
    return points * (points - 1) / 2;
}

static inline int32_t ml_input_of(const ml_forest *forest, uint32_t node) {
    uint32_t column = forest->walk_nodes[node].test / ML_BLOCK_ROWS;
    return forest->rankers[column & (forest->second_columns - 1)].column.input;
}

/* The part of a split's cover that goes to one of its children. Files may hold any covers. */
static inline double ml_cover_share(const ml_compiled_part *part, uint32_t left, uint32_t child) {
    const float *cover = part->given.cover + (left - part->trees[0].root);
    double both[2] = {ML_MAX(cover[0], 0), ML_MAX(cover[1], 0)};
    return both[0] + both[1] > 0 ? both[child - left] / (both[0] + both[1]) : 0.5;
}

int32_t ml_forest_depth(const ml_forest *forest);
/* Takes a part's sums, which lie `stride` apart, to the raw scores. */
void ml_add_scaled(const ml_part *part, const double *sums, int64_t stride, double *scores);

/* A leaf's values. `columns` is NULL if it has them all. */
typedef struct {
    const float *values;
    const uint16_t *columns;
    int32_t count;
} ml_leaf;

static inline ml_leaf ml_leaf_at(const ml_forest *forest, const ml_part *part, uint32_t node) {
    uint32_t start = forest->leaf_starts[node];
    if (!part->leaf_start) {
        return (ml_leaf){part->values + start, NULL, part->width};
    }
    const int32_t *ends = part->leaf_start + start;
    return (ml_leaf){part->values + ends[0], part->value_column + ends[0], ends[1] - ends[0]};
}

#endif
