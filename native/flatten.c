#include "flatten.h"

ml_flat_tree ml_flat_tree_make(ml_arena *arena, int32_t max_nodes, int32_t outputs) {
    int64_t max_values = (int64_t)(max_nodes + 1) / 2 * ml_padded_width(outputs);
    return (ml_flat_tree){.left = ML_NEW(arena, int32_t, max_nodes),
                          .feature = ML_NEW(arena, int32_t, max_nodes),
                          .threshold = ML_NEW(arena, double, max_nodes),
                          .missing_left = ML_NEW(arena, uint8_t, max_nodes),
                          .gain = ML_NEW(arena, float, max_nodes),
                          .cover = ML_NEW(arena, float, max_nodes),
                          .values = ML_NEW(arena, float, max_values),
                          .sets = ML_NEW(arena, ml_set, max_nodes / 2)};
}

/* Bin 0 is missing, so a category's code is one less than its bin. */
static ml_set codes_of(const ml_set *bins) {
    ml_set codes;
    for (int32_t at = 0; at < ML_SET_BYTES; at++) {
        codes.bytes[at] =
            (uint8_t)(bins->bytes[at] >> 1 | bins->bytes[(at + 1) % ML_SET_BYTES] << 7);
    }
    return codes;
}

ml_trees ml_flatten(ml_flat_tree *flat, const ml_leaves *leaves) {
    const ml_tree *tree = leaves->tree;
    const ml_objective *objective = leaves->objective;
    flat->first_node[1] = tree->node_count;
    int32_t set_count = 0;
    for (int32_t at = 0, next_child = 1; at < tree->node_count; at++) {
        const ml_node *node = &tree->nodes[tree->by_level[at]];
        const ml_split *split = &node->split;
        bool is_leaf = node->left < 0;
        flat->left[at] = is_leaf ? -1 : next_child;
        flat->feature[at] = is_leaf ? -1 : split->feature;
        flat->threshold[at] =
            is_leaf || split->is_set
                ? 0.0
                : ml_bin_threshold(leaves->shards->bins, split->feature, split->bin);
        flat->missing_left[at] = !is_leaf && split->missing_left;
        flat->gain[at] = is_leaf ? 0.0f : (float)split->gain;
        flat->cover[at] = (float)leaves->cover[tree->by_level[at]];
        if (!is_leaf && split->is_set) {
            flat->sets[set_count++] = codes_of(&split->left_bins);
        }
        next_child += is_leaf ? 0 : 2;
    }

    int64_t stride = ml_padded_width(objective->outputs);
    for (int64_t leaf = 0; leaf < tree->leaf_count; leaf++) {
        float *values = flat->values + leaf * stride;
        memset(values + objective->outputs, 0, (stride - objective->outputs) * sizeof(float));
        ML_EACH_HEAD(head, objective) {
            memcpy(values + head->first_output,
                   leaves->values + leaf * objective->columns + head->first_column,
                   head->given.outputs * sizeof(float));
        }
    }
    return (ml_trees){.trees = 1,
                      .nodes = tree->node_count,
                      .set_count = set_count,
                      .first_node = flat->first_node,
                      .left = flat->left,
                      .feature = flat->feature,
                      .threshold = flat->threshold,
                      .missing_left = flat->missing_left,
                      .gain = flat->gain,
                      .cover = flat->cover,
                      .sets = (const uint8_t *)flat->sets};
}
