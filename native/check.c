/* Trees may come from a file that anyone wrote. Nothing walks them before this has passed. */
#include <stdlib.h>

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

static ml_defect trees_defect(const ml_trees *trees, const ml_columns *columns,
                              uint8_t *has_parent) {
    if (trees->trees < 0 || trees->first_node[0] != 0 ||
        trees->first_node[trees->trees] != trees->nodes) {
        return (ml_defect){"the trees do not cover the nodes", -1, -1};
    }
    int32_t sets = 0;
    for (int32_t tree = 0; tree < trees->trees; tree++) {
        int32_t first = trees->first_node[tree], end = trees->first_node[tree + 1];
        if (end <= first || end > trees->nodes) {
            return (ml_defect){"the range of nodes is empty or out of bounds", tree, -1};
        }
        for (int32_t node = 0; node < end - first; node++) {
            const char *reason =
                node_defect(trees, columns->count, first, end - first, node, has_parent);
            if (reason) {
                return (ml_defect){reason, tree, node};
            }
            sets += ml_is_set_split(trees, columns, first + node);
        }
    }
    return (ml_defect){sets == trees->set_count
                           ? NULL
                           : "the number of sets does not match the splits on categories",
                       -1, -1};
}

ml_status ml_check_trees(const ml_trees *trees, const ml_columns *columns, int32_t inputs,
                         ml_defect *defect) {
    uint8_t *has_parent = calloc((size_t)trees->nodes + 1, 1);
    if (!has_parent) {
        return ML_NO_MEMORY;
    }
    const char *reason = ml_columns_defect(columns, inputs, -1);
    *defect = reason ? (ml_defect){reason, -1, -1} : trees_defect(trees, columns, has_parent);
    free(has_parent);
    return defect->reason ? ML_BAD_INPUT : ML_OK;
}

const char *ml_map_defect(const ml_output_map *map, int32_t inputs) {
    for (int32_t term = 0; term < map->linear.terms; term++) {
        if (map->linear.inputs[term] < 0 || map->linear.inputs[term] >= inputs) {
            return "a linear term's input is out of range";
        }
    }
    int64_t linked = 0;
    for (const ml_link *link = map->links; link < map->links + map->link_count; link++) {
        if (link->outputs < 1 || (unsigned)link->kind > ML_LINK_SORT) {
            return "a link is empty or unknown";
        }
        linked += link->outputs;
    }
    return linked == map->outputs && linked > 0 ? NULL : "the links do not cover the outputs";
}

static const char *leaves_defect(const ml_part *part) {
    if (part->value_count > INT32_MAX) {
        return "there are more than 2^31 leaf values";
    }
    if (!part->leaf_start) {
        bool fits = part->value_count == (int64_t)part->leaves * ml_padded_width(part->width);
        return fits ? NULL : "the leaves do not cover their values";
    }
    bool fits = part->leaf_start[0] == 0 && part->leaf_start[part->leaves] == part->value_count;
    for (int32_t leaf = 0; leaf < part->leaves; leaf++) {
        fits &= part->leaf_start[leaf] <= part->leaf_start[leaf + 1];
    }
    for (int64_t at = 0; at < part->value_count; at++) {
        if (part->value_column[at] >= part->width) {
            return "a sparse leaf names a column that is out of range";
        }
    }
    return fits ? NULL : "the leaves do not cover their values";
}

static const char *part_defect(const ml_part *part, const int32_t *first_node, int32_t outputs) {
    if (part->width < 1 || part->width > UINT16_MAX || part->output_count < 1 ||
        (!part->mixes && part->output_count != part->width)) {
        return "the leaves and the outputs differ in width";
    }
    if (2 * (int64_t)part->leaves !=
        (int64_t)first_node[part->trees] - first_node[0] + part->trees) {
        return "the number of leaf vectors does not match the nodes";
    }
    for (int32_t at = 0; at < part->output_count; at++) {
        if (part->outputs[at] < 0 || part->outputs[at] >= outputs) {
            return "a part names an output that is out of range";
        }
    }
    return leaves_defect(part);
}

const char *ml_parts_defect(const ml_part *parts, int32_t count, const ml_trees *trees,
                            int32_t outputs) {
    int32_t first = 0;
    for (const ml_part *part = parts; part < parts + count; first += part++->trees) {
        if (part->trees < 0 || part->trees > trees->trees - first) {
            return "the parts do not cover the trees";
        }
        const char *reason = part_defect(part, trees->first_node + first, outputs);
        if (reason) {
            return reason;
        }
    }
    return count > 0 && first == trees->trees ? NULL : "the parts do not cover the trees";
}
