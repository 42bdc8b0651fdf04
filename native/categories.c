#include "categories.h"

enum { POWER_STEPS = 2 };

typedef struct {
    double key;
    double *sums; /* [lanes], the gradients less the node's mean */
    double weight;
    int32_t bin;
} category;

static double gradient_product(const ml_criterion *criterion, const double *first,
                               const double *second) {
    double sum = 0.0;
    for (int32_t output = 0; output < criterion->outputs; output++) {
        int32_t lane = ml_gradient_lane(criterion, output);
        sum += first[lane] * second[lane];
    }
    return sum;
}

/* Lists the categories that have rows. `means` holds each gradient lane's G / H. */
static int32_t gather(const ml_criterion *criterion, ml_feature_sums feature, const double *means,
                      double *cells, category *categories) {
    int32_t lanes = criterion->lanes, count = 0;
    for (int32_t bin = 0; bin < feature.bins; bin++) {
        double rows = ml_bin_sum(feature, bin, 0, lanes), weight = 0.0;
        if (rows == 0) {
            continue;
        }
        double trust = rows / (rows + criterion->category_smoothing);
        for (int32_t lane = 0; lane < lanes; lane++) {
            cells[lane] = ml_bin_sum(feature, bin, lane, lanes);
            if (ml_is_gradient_lane(criterion, lane)) {
                double hessian = cells[ml_hessian_lane_of(criterion, lane)];
                cells[lane] = trust * (cells[lane] - hessian * means[lane]);
                weight += hessian;
            }
        }
        /* A Hessian can round to nothing. */
        categories[count++] = (category){0.0, cells, ML_MAX(weight, 1.0), bin};
        cells += lanes;
    }
    return count;
}

/* Power iteration, from the category that stands out most. */
static void place_along_main_direction(const ml_criterion *criterion, category *categories,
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
    for (int32_t steps = criterion->outputs == 1 ? 0 : POWER_STEPS;; steps--) {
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
}

/* A Shell sort: the lists are short, and qsort's calls would take longer than the search. */
static void sort_by_key(category *categories, int32_t count) {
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
                  uint64_t key, double *scratch, ml_set *left_bins) {
    int32_t lanes = criterion->lanes;
    double *means = scratch, *direction = means + lanes, *whole = direction + lanes;
    double *left = whole + lanes, *spare = left + lanes;
    for (int32_t lane = 0; lane < lanes; lane++) {
        bool is_gradient = ml_is_gradient_lane(criterion, lane);
        means[lane] = is_gradient
                          ? totals[lane] / ML_MAX(totals[ml_hessian_lane_of(criterion, lane)], 1.0)
                          : 0;
        whole[lane] = left[lane] = 0.0;
    }
    category categories[ML_MAX_BINS];
    int32_t count = gather(criterion, feature, means, spare + 2 * lanes, categories);
    if (count < 2) {
        return 0.0f;
    }
    int32_t smallest = 1, largest = count - 1;
    if (criterion->draws_thresholds) {
        smallest = largest = 1 + (int32_t)(key % (count - 1));
        for (category *own = categories; own < categories + count; own++) {
            own->key = (double)ml_hash(key, own - categories);
        }
    } else {
        place_along_main_direction(criterion, categories, count, direction);
    }
    sort_by_key(categories, count);
    for (const category *own = categories; own < categories + count; own++) {
        for (int32_t lane = 0; lane < lanes; lane++) {
            own->sums[lane] +=
                own->sums[ML_MAX(0, ml_hessian_lane_of(criterion, lane))] * means[lane];
            whole[lane] += own->sums[lane];
        }
    }

    double best = 0.0;
    int32_t best_size = 0;
    for (int32_t size = 1; size <= largest; size++) {
        for (int32_t lane = 0; lane < lanes; lane++) {
            left[lane] += categories[size - 1].sums[lane];
        }
        double score =
            size < smallest ? 0.0 : ml_children_score(criterion, left, whole, NULL, spare);
        best_size = score > best ? size : best_size;
        best = ML_MAX(best, score);
    }
    *left_bins = (ml_set){{0}};
    for (int32_t at = 0; at < best_size; at++) {
        ml_set_add(left_bins, categories[at].bin);
    }
    /* Shrinking moves the node's own sums a little; only the gain carries over. */
    best += ml_node_score(criterion, totals, spare) - ml_node_score(criterion, whole, spare);
    return best_size ? (float)best : 0.0f;
}
