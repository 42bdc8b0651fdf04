/* Trees may come from a file that anyone wrote. Nothing walks them before this has passed. */
#include "forest.h"

static const char *node_defect(const ml_trees *trees, int32_t features, int32_t first,
                               int32_t count, int32_t node, uint8_t *has_parent) {
    int32_t at = first + node, left = trees->left[at];
    if (node > 0 && !has_parent[at]) {
        return "no split leads to the node";
    }
    if (left == -1) {
        return trees->feature[at] == -1 ? NULL : "a leaf names a feature";
    }
    if (left <= node || left >= count - 1) {
        return "the child index is out of range";
    }
    if (has_parent[first + left] || has_parent[first + left + 1]) {
        return "the child already has a parent";
    }
    has_parent[first + left] = has_parent[first + left + 1] = true;
    if (trees->feature[at] < 0 || trees->feature[at] >= features) {
        return "the feature index is out of range";
    }
    if (isnan(trees->threshold[at])) {
        return "the threshold is not a number";
    }
    return trees->missing_left[at] > 1 ? "the direction for missing values is not 0 or 1" : NULL;
}

static const char *size_defect(const ml_trees *trees, const ml_output_map *map) {
    if (trees->trees < 0 || trees->width < 1 || trees->width > INT32_MAX / 2 || map->outputs < 1) {
        return "a count of trees or outputs is out of range";
    }
    if (trees->first_node[0] != 0 || trees->first_node[trees->trees] != trees->nodes) {
        return "the trees do not cover the nodes";
    }
    if (2 * (int64_t)trees->leaves != (int64_t)trees->nodes + trees->trees) {
        return "the number of leaf vectors does not match the nodes";
    }
    if ((int64_t)trees->leaves * ml_padded_width(trees->width) > INT32_MAX) {
        return "there are more than 2^31 leaf values";
    }
    if (!map->mixes && map->outputs != trees->width) {
        return "the leaves and the outputs differ in width";
    }
    int64_t linked = 0;
    for (const ml_link *link = map->links; link < map->links + map->link_count; link++) {
        if (link->outputs < 1 || (unsigned)link->kind > ML_LINK_SOFTMAX) {
            return "a link is empty or unknown";
        }
        linked += link->outputs;
    }
    return linked == map->outputs ? NULL : "the links do not cover the outputs";
}

bool ml_check_trees(const ml_trees *trees, const ml_columns *columns, int32_t inputs,
                    const ml_output_map *map, uint8_t *has_parent, ml_defect *defect) {
    const char *reason = ml_columns_defect(columns, inputs, -1);
    *defect = (ml_defect){reason ? reason : size_defect(trees, map), -1, -1};
    memset(has_parent, 0, trees->nodes);
    for (int32_t tree = 0; tree < trees->trees && !defect->reason; tree++) {
        int32_t first = trees->first_node[tree], end = trees->first_node[tree + 1];
        if (end <= first || end > trees->nodes) {
            *defect = (ml_defect){"the range of nodes is empty or out of bounds", tree, -1};
        }
        for (int32_t node = 0; !defect->reason && node < end - first; node++) {
            *defect = (ml_defect){
                node_defect(trees, columns->count, first, end - first, node, has_parent), tree,
                node};
        }
    }
    int32_t sets = 0;
    for (int32_t node = 0; !defect->reason && node < trees->nodes; node++) {
        sets += ml_is_set_split(trees, columns, node);
    }
    if (!defect->reason && sets != trees->set_count) {
        *defect = (ml_defect){"the number of sets does not match the splits on categories", -1, -1};
    }
    return !defect->reason;
}
