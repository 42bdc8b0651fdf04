#include "select.h"

/* Pivots are drawn by a hash, so no order of the input is slow and every run is the same. */
static int32_t drawn_below(int32_t limit, uint64_t *state) {
    *state = ml_hash(*state, 0);
    return (int32_t)((*state >> 32) * (uint64_t)limit >> 32);
}

/* Moves the values above `pivot`, or also those equal to it, to the front. Returns how many. */
static int32_t move_forward(double *values, int32_t count, double pivot, bool takes_equal) {
    int32_t moved = 0;
    for (int32_t at = 0; at < count; at++) {
        double value = values[at];
        values[at] = values[moved];
        values[moved] = value;
        moved += takes_equal ? !(value < pivot) : value > pivot;
    }
    return moved;
}

void ml_put_largest_first(double *values, int32_t count, int32_t wanted) {
    for (uint64_t state = 0; wanted > 0 && wanted < count;) {
        double pivot = values[drawn_below(count, &state)];
        int32_t larger = move_forward(values, count, pivot, false);
        if (larger >= wanted) {
            count = larger;
            continue;
        }
        larger += move_forward(values + larger, count - larger, pivot, true);
        values += larger;
        count -= larger;
        wanted -= larger;
    }
}

static double total_weight(const ml_weighted *items, int32_t count) {
    double sums[4] = {0};
    for (int32_t at = 0; at < count; at++) {
        sums[at % 4] += items[at].weight;
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

double ml_weighted_quantile(ml_weighted *items, ml_weighted *spare, int32_t count, double share) {
    double total = total_weight(items, count), wanted = share * total;
    /* A share arrives as a float, so "exactly" is to that precision. */
    double slack = ML_MIN(wanted * 0x1p-23, 0.25 * total / count);
    float next = INFINITY;
    for (uint64_t state = 0;;) {
        float pivot = items[drawn_below(count, &state)].value;
        int32_t lower = 0, higher = 0;
        for (int32_t at = 0; at < count; at++) {
            ml_weighted item = items[at];
            items[lower] = spare[higher] = item;
            lower += item.value < pivot;
            higher += item.value > pivot;
        }
        double below = total_weight(items, lower);
        if (lower > 0 && below >= wanted - slack) {
            count = lower;
            total = below;
            next = pivot;
            continue;
        }
        double above = total_weight(spare, higher), through = total - above;
        if (higher == 0 || through >= wanted - slack) {
            for (int32_t at = 0; at < higher; at++) {
                next = ML_MIN(next, spare[at].value);
            }
            return through > wanted + slack || isinf(next) ? pivot : pivot / 2.0 + next / 2.0;
        }
        ml_weighted *emptied = items;
        items = spare;
        spare = emptied;
        count = higher;
        total = above;
        wanted -= through;
    }
}
