#include "ensemble.h"

#include <stdlib.h>

/* On failure the old block stays, so the ensemble is still whole. */
static void *resized(void *block, int64_t bytes, bool *succeeded) {
    void *moved = realloc(block, bytes);
    *succeeded &= moved != NULL;
    return moved ? moved : block;
}

static bool reserve(ml_ensemble *all, int64_t nodes, int64_t stride) {
    if (nodes <= all->capacity) {
        return true;
    }
    bool succeeded = nodes < INT32_MAX;
    int64_t capacity = nodes + nodes / 2;
    all->first_node = resized(all->first_node, (capacity + 1) * sizeof(int32_t), &succeeded);
    all->left = resized(all->left, capacity * sizeof(int32_t), &succeeded);
    all->feature = resized(all->feature, capacity * sizeof(int32_t), &succeeded);
    all->threshold = resized(all->threshold, capacity * sizeof(double), &succeeded);
    all->missing_left = resized(all->missing_left, capacity, &succeeded);
    all->gain = resized(all->gain, capacity * sizeof(float), &succeeded);
    all->cover = resized(all->cover, capacity * sizeof(float), &succeeded);
    all->values = resized(all->values, capacity * stride * sizeof(float), &succeeded);
    all->capacity = succeeded ? capacity : all->capacity;
    return succeeded;
}

bool ml_ensemble_append(ml_ensemble *all, const ml_leaves *leaves) {
    const ml_tree *tree = leaves->tree;
    const ml_objective *objective = leaves->objective;
    int64_t stride = ml_padded_width(objective->outputs);
    if (!reserve(all, (int64_t)all->nodes + tree->node_count, stride)) {
        return false;
    }
    all->first_node[all->trees] = all->nodes;
    for (int32_t place = 0, next_child = 1; place < tree->node_count; place++) {
        const ml_node *node = &tree->nodes[tree->by_level[place]];
        const ml_split *split = &node->split;
        bool is_leaf = node->left < 0;
        int32_t at = all->nodes++;
        all->left[at] = is_leaf ? -1 : next_child;
        all->feature[at] = is_leaf ? -1 : split->feature;
        all->threshold[at] =
            is_leaf ? 0.0 : ml_bin_threshold(leaves->shards->bins, split->feature, split->bin);
        all->missing_left[at] = !is_leaf && split->missing_left;
        all->gain[at] = is_leaf ? 0.0f : (float)split->gain;
        all->cover[at] = (float)leaves->cover[tree->by_level[place]];
        next_child += is_leaf ? 0 : 2;
    }
    all->first_node[++all->trees] = all->nodes;

    for (int64_t leaf = 0; leaf < tree->leaf_count; leaf++) {
        float *values = all->values + all->leaves++ * stride;
        memset(values + objective->outputs, 0, (stride - objective->outputs) * sizeof(float));
        for (const ml_loss_head *head = objective->heads;
             head < objective->heads + objective->count; head++) {
            memcpy(values + head->first_output,
                   leaves->values + leaf * objective->columns + head->first_column,
                   head->given.outputs * sizeof(float));
        }
    }
    return true;
}

ml_trees ml_ensemble_view(const ml_ensemble *all, int32_t width) {
    return (ml_trees){all->trees,        all->nodes, all->leaves,  width,
                      all->first_node,   all->left,  all->feature, all->threshold,
                      all->missing_left, all->gain,  all->cover,   all->values};
}

void ml_ensemble_free(ml_ensemble *all) {
    void *arrays[] = {all->first_node,   all->left, all->feature, all->threshold,
                      all->missing_left, all->gain, all->cover,   all->values};
    for (size_t index = 0; index < sizeof arrays / sizeof *arrays; index++) {
        free(arrays[index]);
    }
}
