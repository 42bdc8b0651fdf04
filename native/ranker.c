#include "ranker.h"

enum { CELLS_PER_THRESHOLD = 8, MAX_CELLS = 1024 };

/* The search reads the top five levels as one pair of vectors. */
enum { MIN_TREE_FLOATS = 32 };

static void plant_search_tree(ml_ranker *ranker, ml_arena *arena, const double *thresholds,
                              int32_t count) {
    while (1 << ranker->levels <= count) {
        ranker->levels++;
    }
    int32_t size = ML_MAX(MIN_TREE_FLOATS, 1 << ranker->levels);
    float *tree = ML_NEW(arena, float, size);
    for (int32_t node = 0; tree && node < size; node++) {
        tree[node] = INFINITY;
    }
    for (int32_t place = 1; tree && place <= count; place++) {
        int32_t node = ((1 << ranker->levels) + place) >> (__builtin_ctz(place) + 1);
        tree[node] = (float)thresholds[place - 1];
    }
    ranker->search_tree = tree;
}

ml_ranker ml_ranker_make(ml_arena *arena, ml_column column, const double *thresholds,
                         int32_t count) {
    int32_t cells = ML_MIN(CELLS_PER_THRESHOLD * count + 1, MAX_CELLS);
    ml_ranker ranker = {.column = column, .first_step = 1};
    plant_search_tree(&ranker, arena, thresholds, count);

    int32_t first = 0, last = count - 1;
    first += count > 0 && isinf(thresholds[first]);
    last -= count > 0 && isinf(thresholds[last]);
    double cells_per_unit = first < last ? (cells - 2) / (thresholds[last] - thresholds[first]) : 0;
    if (isnormal(cells_per_unit)) {
        ranker.low = thresholds[first];
        ranker.high = thresholds[last];
        ranker.cells_per_unit = cells_per_unit;
    }

    uint8_t *rank_of_cell = ML_NEW(arena, uint8_t, cells);
    if (arena->failed) {
        return ranker;
    }
    for (int32_t cell = 0, rank = 0; cell < cells; cell++) {
        rank_of_cell[cell] = (uint8_t)rank;
        while (rank < count && ml_ranker_cell(&ranker, thresholds[rank]) == cell) {
            rank++;
        }
        while (rank - rank_of_cell[cell] >= 2 * ranker.first_step) {
            ranker.first_step *= 2;
        }
    }

    int32_t padded_count = count + 2 * ranker.first_step;
    double *padded = ML_NEW(arena, double, padded_count);
    for (int32_t index = 0; padded && index < padded_count; index++) {
        padded[index] = index < count ? thresholds[index] : INFINITY;
    }
    ranker.rank_of_cell = rank_of_cell;
    ranker.thresholds = padded;
    return ranker;
}

ml_ranker ml_code_ranker_make(ml_arena *arena, ml_column column) {
    double thresholds[ML_MAX_THRESHOLDS];
    for (int32_t code = 0; code < ML_MAX_THRESHOLDS; code++) {
        thresholds[code] = code + 0.5;
    }
    return ml_ranker_make(arena, column, thresholds, ML_MAX_THRESHOLDS);
}
