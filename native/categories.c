#include "categories.h"

enum { POWER_STEPS = 2 };

typedef struct {
    double key;
    double *sums; /* [lanes], the gradients less the node's mean */
    double weight;
    int32_t bin;
} category;

static int32_t hessian_lane_of(const ml_criterion *criterion, int32_t lane) {
    return criterion->is_paired ? lane - 1 : criterion->hessian_lane;
}

static double gradient_product(const ml_criterion *criterion, const double *first,
                               const double *second) {
    double sum = 0.0;
    for (int32_t lane = ml_first_gradient_lane(criterion); lane < criterion->lanes;
         lane += 1 + criterion->is_paired) {
        sum += first[lane] * second[lane];
    }
    return sum;
}

/* Lists the categories that have rows. `means` holds each gradient lane's G / H. */
static int32_t gather(const ml_criterion *criterion, ml_feature_sums feature, const double *means,
                      double *cells, category *categories) {
    int32_t lanes = criterion->lanes, count = 0;
    for (int32_t bin = 0; bin < feature.bins; bin++) {
        double rows = ml_bin_sum(feature, bin, 0, lanes), weight = 1.0;
        if (rows == 0) {
            continue;
        }
        double trust = rows / (rows + criterion->category_smoothing);
        for (int32_t lane = 0; lane < lanes; lane++) {
            cells[lane] = ml_bin_sum(feature, bin, lane, lanes);
            if (ml_is_gradient_lane(criterion, lane)) {
                double hessian = cells[hessian_lane_of(criterion, lane)];
                cells[lane] = trust * (cells[lane] - hessian * means[lane]);
                weight += hessian;
            }
        }
        /* The one that `weight` starts from is for Hessians that rounded to nothing. */
        categories[count++] = (category){0.0, cells, weight > 1.0 ? weight - 1.0 : 1.0, bin};
        cells += lanes;
    }
    return count;
}

/* Power iteration, from the category that stands out most. */
static void sort_along_main_direction(const ml_criterion *criterion, category *categories,
                                      int32_t count, double *direction) {
    int32_t lanes = criterion->lanes;
    double largest = -1.0;
    for (const category *own = categories; own < categories + count; own++) {
        double size = gradient_product(criterion, own->sums, own->sums) / own->weight;
        if (size > largest) {
            largest = size;
            memcpy(direction, own->sums, lanes * sizeof *direction);
        }
    }
    bool has_one_gradient = ml_first_gradient_lane(criterion) + 1 == lanes;
    for (int32_t steps = has_one_gradient ? 0 : POWER_STEPS;; steps--) {
        for (category *own = categories; own < categories + count; own++) {
            own->key = gradient_product(criterion, own->sums, direction) / own->weight;
        }
        if (steps == 0) {
            break;
        }
        memset(direction, 0, lanes * sizeof *direction);
        for (const category *own = categories; own < categories + count; own++) {
            for (int32_t lane = 0; lane < lanes; lane++) {
                direction[lane] += own->key * own->sums[lane];
            }
        }
    }
    /* A Shell sort: the lists are short, and qsort's calls would take longer than the search. */
    for (int32_t gap = count > 64 ? 40 : count > 16 ? 4 : 1; gap > 0; gap /= 3) {
        for (int32_t next = gap; next < count; next++) {
            category moved = categories[next];
            int32_t at = next;
            for (; at >= gap && categories[at - gap].key > moved.key; at -= gap) {
                categories[at] = categories[at - gap];
            }
            categories[at] = moved;
        }
    }
}

float ml_best_set(const ml_criterion *criterion, ml_feature_sums feature, const double *totals,
                  double *scratch, ml_set *left_bins) {
    int32_t lanes = criterion->lanes;
    double *means = scratch, *direction = means + lanes, *whole = direction + lanes;
    double *left = whole + lanes, *right = left + lanes;
    for (int32_t lane = 0; lane < lanes; lane++) {
        bool is_gradient = ml_is_gradient_lane(criterion, lane);
        means[lane] =
            is_gradient ? totals[lane] / ML_MAX(totals[hessian_lane_of(criterion, lane)], 1.0) : 0;
        whole[lane] = left[lane] = 0.0;
    }
    category categories[ML_MAX_BINS];
    int32_t count = gather(criterion, feature, means, right + lanes, categories);
    if (count < 2) {
        return 0.0f;
    }
    sort_along_main_direction(criterion, categories, count, direction);
    for (const category *own = categories; own < categories + count; own++) {
        for (int32_t lane = 0; lane < lanes; lane++) {
            own->sums[lane] += own->sums[ML_MAX(0, hessian_lane_of(criterion, lane))] * means[lane];
            whole[lane] += own->sums[lane];
        }
    }

    double best = 0.0;
    int32_t best_size = 0;
    for (int32_t size = 1; size < count; size++) {
        for (int32_t lane = 0; lane < lanes; lane++) {
            left[lane] += categories[size - 1].sums[lane];
            right[lane] = whole[lane] - left[lane];
        }
        if (ML_MIN(left[0], right[0]) >= criterion->min_rows) {
            double score = ml_node_score(criterion, left) + ml_node_score(criterion, right);
            best_size = score > best ? size : best_size;
            best = ML_MAX(best, score);
        }
    }
    *left_bins = (ml_set){{0}};
    for (int32_t at = 0; at < best_size; at++) {
        ml_set_add(left_bins, categories[at].bin);
    }
    /* Shrinking moves the node's own sums a little; only the gain carries over. */
    best += ml_node_score(criterion, totals) - ml_node_score(criterion, whole);
    return best_size ? (float)best : 0.0f;
}
