/* Features as bytes. Bin 0 is missing; bin b holds the values up to edge b - 1.
 *
 * The bytes are kept twice. Routing rows reads one feature, so it has columns. Histograms read
 * all the features of scattered rows, so they have panels: 64 features to a cache line. */
#ifndef ML_BINS_H
#define ML_BINS_H

#include "base.h"

enum { ML_TILE = 8, ML_PANEL = 64, ML_MAX_BINS = ML_MAX_EDGES + 2 };

typedef struct {
    uint8_t *bytes; /* [rows][stride] */
    int32_t stride;
} ml_panel;

struct ml_bins {
    ml_arena arena;
    int64_t rows;
    int32_t features;
    double *edges; /* [features][ML_MAX_EDGES] */
    int32_t *edge_counts;
    uint8_t *kinds;
    uint8_t *columns; /* [features][column_stride] */
    int64_t column_stride;
    /* Panels list the features by falling bin count, so that a tile's features are alike. */
    int32_t *feature_at;
    ml_panel *panels;
};

static inline int32_t ml_bin_count(const ml_bins *bins, int32_t feature) {
    return bins->edge_counts[feature] + 2;
}

/* The last bin has no edge: a split there parts the missing values from all others. */
static inline double ml_bin_threshold(const ml_bins *bins, int32_t feature, int32_t bin) {
    return bin > bins->edge_counts[feature]
               ? INFINITY
               : bins->edges[(int64_t)feature * ML_MAX_EDGES + bin - 1];
}

#endif
