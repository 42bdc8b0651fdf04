#include "tree.h"

#include "kernels/table.h"

/* Small shards spread over many threads; large ones waste less on the ends of loops. */
enum { MIN_SHARD_ROWS = 128, USUAL_SHARD_ROWS = 8192, MAX_SHARD_ROWS = 65536 };
enum { FEW_SHARDS = 4, MANY_SHARDS = 64 };

ml_tree ml_tree_make(ml_arena *arena, int32_t max_leaves) {
    int32_t max_nodes = 2 * max_leaves - 1;
    return (ml_tree){.max_nodes = max_nodes,
                     .nodes = ML_NEW(arena, ml_node, max_nodes),
                     .by_level = ML_NEW(arena, int32_t, max_nodes),
                     .leaves = ML_NEW(arena, int32_t, max_leaves)};
}

void ml_tree_finish(ml_tree *tree) {
    tree->by_level[0] = 0;
    tree->leaf_count = 0;
    for (int32_t place = 0, listed = 1; place < listed; place++) {
        int32_t node = tree->by_level[place], left = tree->nodes[node].left;
        if (left < 0) {
            tree->leaves[tree->leaf_count++] = node;
        } else {
            tree->by_level[listed++] = left;
            tree->by_level[listed++] = left + 1;
        }
    }
}

static int32_t shard_count(int64_t rows) {
    int64_t count = 1;
    while (rows > count * (count < FEW_SHARDS    ? 2 * MIN_SHARD_ROWS
                           : count < MANY_SHARDS ? USUAL_SHARD_ROWS
                                                 : MAX_SHARD_ROWS)) {
        count *= 2;
    }
    return (int32_t)count;
}

ml_shards ml_shards_make(ml_arena *arena, const ml_examples *examples, int32_t max_nodes) {
    const ml_bins *bins = examples->bins;
    ml_shards all = {.bins = bins,
                     .count = shard_count(bins->rows),
                     .add_up = examples->add_up,
                     .row_numbers = examples->row_numbers};
    all.max_rows = (int32_t)ml_divide_up(bins->rows, all.count);
    all.shards = ML_NEW(arena, ml_shard, all.count);
    for (int32_t index = 0; index < all.count && !arena->failed; index++) {
        int64_t first = bins->rows * index / all.count, end = bins->rows * (index + 1) / all.count;
        all.shards[index] =
            (ml_shard){first, (int32_t)(end - first), ML_NEW(arena, uint16_t, end - first),
                       ML_NEW(arena, ml_span, max_nodes)};
    }
    return all;
}

void ml_shard_sample(ml_shard *shard, const int32_t *row_numbers, double share, const float *rates,
                     uint64_t key) {
    int32_t rows = shard->rows, taken = 0;
    uint16_t *order = shard->order;
    if (share >= 1.0 && !rates) {
        for (; taken < rows; taken++) {
            order[taken] = (uint16_t)taken;
        }
    } else {
        double limit = ldexp(share, 53);
        for (int32_t row = 0; row < rows; row++) {
            order[taken] = order[rows - 1 - (row - taken)] = (uint16_t)row;
            int64_t at = shard->first_row + row;
            int64_t draw = (int64_t)(ml_hash(key, row_numbers ? row_numbers[at] : at) >> 11);
            taken += (double)draw < (rates ? limit * rates[at] : limit);
        }
    }
    shard->spans[0] = (ml_span){0, taken};
}

void ml_shard_split(const ml_shard *shard, const ml_bins *bins, const ml_tree *tree, int32_t node,
                    uint16_t *spare) {
    const ml_node *parent = &tree->nodes[node];
    const uint8_t *column = bins->columns + parent->split.feature * bins->column_stride;
    ml_span span = shard->spans[node];
    /* In a deep tree, most nodes have no row in any one shard. */
    int32_t left_rows = span.begin == span.end
                            ? 0
                            : ml_current_kernels()->partition(
                                  &parent->split, column + shard->first_row,
                                  shard->order + span.begin, span.end - span.begin, spare);
    shard->spans[parent->left] = (ml_span){span.begin, span.begin + left_rows};
    shard->spans[parent->left + 1] = (ml_span){span.begin + left_rows, span.end};
}

void ml_shard_route(const ml_shard *shard, const ml_bins *bins, const ml_tree *tree,
                    uint16_t *spare) {
    for (int32_t node = 0; node < tree->node_count; node++) {
        if (tree->nodes[node].left >= 0) {
            ml_shard_split(shard, bins, tree, node, spare);
        }
    }
}

void ml_shard_label(const ml_shard *shard, const ml_tree *tree, uint32_t step, uint32_t *labels) {
    for (int32_t leaf = 0; leaf < tree->leaf_count; leaf++) {
        ml_span span = shard->spans[tree->leaves[leaf]];
        for (int32_t place = span.begin; place < span.end; place++) {
            labels[shard->order[place]] = leaf * step;
        }
    }
}
