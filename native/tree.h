/* The tree being grown, and which rows each of its nodes holds.
 *
 * Rows are cut into shards that depend on the row count alone. Each shard keeps its own rows
 * grouped by node, so threads route and score shards without sharing a cache line. */
#ifndef ML_TREE_H
#define ML_TREE_H

#include "bins.h"

typedef struct {
    int32_t feature;  /* -1 for none */
    uint8_t bin;      /* the last bin that goes left */
    uint8_t next_bin; /* the first after it that has rows; 0 if only missing values go right */
    bool missing_left;
    bool is_set; /* then `left_bins` decides, and not `bin` */
    int32_t left_rows;
    float score; /* orders the candidates of one node */
    double gain;
    ml_set left_bins;
} ml_split;

typedef struct {
    ml_split split;
    int32_t left; /* -1 for a leaf; the right child follows the left */
    int32_t rows;
    int32_t depth;
    int32_t slot;  /* of its histogram in the pool, or -1 */
    uint64_t path; /* a hash of the round and the way here, for random draws */
} ml_node;

typedef struct {
    int32_t max_nodes;
    int32_t node_count;
    ml_node *nodes;    /* in the order they were made, which depends on the pool's size */
    int32_t *by_level; /* the nodes breadth first, which does not */
    int32_t leaf_count;
    int32_t *leaves; /* breadth first too */
} ml_tree;

typedef struct {
    int32_t begin, end;
} ml_span;

/* Some of one shard's rows, grouped by node. */
typedef struct {
    int64_t first_row;
    int32_t rows;    /* in the whole shard */
    uint16_t *order; /* [rows], counted from first_row */
    ml_span *spans;  /* [nodes], into `order` */
} ml_shard;

typedef struct {
    const ml_bins *bins;
    int32_t count;
    int32_t max_rows;
    ml_shard *shards;
    ml_add_up add_up; /* as in ml_examples */
    const int32_t *row_numbers;
} ml_shards;

ml_tree ml_tree_make(ml_arena *arena, int32_t max_leaves);
/* Fills `by_level` and `leaves` once the tree is grown. */
void ml_tree_finish(ml_tree *tree);

static inline void ml_number_leaves(const ml_tree *tree, int32_t *leaf_of_node) {
    for (int32_t leaf = 0; leaf < tree->leaf_count; leaf++) {
        leaf_of_node[tree->leaves[leaf]] = leaf;
    }
}

ml_shards ml_shards_make(ml_arena *arena, const ml_examples *examples, int32_t max_nodes);
/* Puts a share of the rows in the root, and the others behind them in `order`. */
void ml_shard_sample(ml_shard *shard, const int32_t *row_numbers, double share, const float *rates,
                     uint64_t key);
/* Parts the rows of `node` between its children. `spare` has room for the shard's rows. */
void ml_shard_split(const ml_shard *shard, const ml_bins *bins, const ml_tree *tree, int32_t node,
                    uint16_t *spare);
/* Sends the rows of spans[0] down the whole tree. */
void ml_shard_route(const ml_shard *shard, const ml_bins *bins, const ml_tree *tree,
                    uint16_t *spare);
/* Writes leaf * step for each row that is in a leaf. */
void ml_shard_label(const ml_shard *shard, const ml_tree *tree, uint32_t step, uint32_t *labels);

#endif
