#include "bins.h"

#include <stdlib.h>

#include "kernels/table.h"
#include "team.h"

typedef struct {
    const ml_matrix *matrix;
    const ml_ranker *rankers;
    ml_bins *bins;
} binning;

static void bin_block(void *context, int32_t block, int32_t worker) {
    (void)worker;
    const binning *job = context;
    ml_bins *bins = job->bins;
    const ml_kernels *kernels = ml_current_kernels();
    int64_t first = (int64_t)block * ML_BLOCK_ROWS;
    int32_t rows = (int32_t)ML_MIN(ML_BLOCK_ROWS, bins->rows - first);
    uint8_t unused[ML_BLOCK_ROWS];

    /* A bias of one wraps the rank of missing values, 255, round to bin 0. */
    for (int32_t feature = 0; feature < bins->features; feature++) {
        kernels->rank(&job->rankers[feature], job->matrix, first, rows, 1, unused,
                      bins->columns + feature * bins->column_stride + first);
    }
    for (int32_t place = 0; place < bins->features; place += ML_TILE) {
        const uint8_t *columns[ML_TILE];
        for (int32_t member = 0; member < ML_TILE; member++) {
            int32_t feature = bins->feature_at[ML_MIN(place + member, bins->features - 1)];
            columns[member] = bins->columns + feature * bins->column_stride + first;
        }
        ml_panel panel = bins->panels[place / ML_PANEL];
        uint8_t *tile = panel.bytes + first * panel.stride + place % ML_PANEL;
        for (int32_t row = 0; row < rows; row++, tile += panel.stride) {
            for (int32_t member = 0; member < ML_TILE; member++) {
                tile[member] = columns[member][row];
            }
        }
    }
}

static void lay_out_panels(ml_bins *bins) {
    int32_t place = 0;
    for (int32_t count = ML_MAX_EDGES; count >= 0; count--) {
        for (int32_t feature = 0; feature < bins->features; feature++) {
            if (bins->edge_counts[feature] == count) {
                bins->feature_at[place++] = feature;
            }
        }
    }
    for (place = 0; place < bins->features; place += ML_PANEL) {
        int32_t stride = ML_TILE;
        while (stride < ML_MIN(ML_PANEL, bins->features - place)) {
            stride *= 2;
        }
        bins->panels[place / ML_PANEL] =
            (ml_panel){ML_NEW(&bins->arena, uint8_t, (bins->rows * stride)), stride};
    }
}

static bool fill(ml_bins *bins, const ml_matrix *matrix, const ml_columns *columns,
                 const double *edges, const int32_t *edge_counts, int32_t threads) {
    ml_arena *arena = &bins->arena;
    int64_t features = bins->features = columns->count;
    bins->rows = matrix->rows;
    bins->column_stride = ml_round_up(bins->rows, ML_CACHE_LINE) | ML_CACHE_LINE;
    bins->edges = ML_NEW(arena, double, (features * ML_MAX_EDGES));
    bins->edge_counts = ML_NEW(arena, int32_t, features);
    bins->kinds = ML_NEW(arena, uint8_t, features);
    bins->columns = ML_NEW(arena, uint8_t, features * bins->column_stride);
    bins->feature_at = ML_NEW(arena, int32_t, features);
    bins->panels = ML_NEW(arena, ml_panel, ml_divide_up(features, ML_PANEL));
    ml_ranker *rankers = ML_NEW(arena, ml_ranker, features);
    if (arena->failed) {
        return false;
    }
    memcpy(bins->edges, edges, features * ML_MAX_EDGES * sizeof *edges);
    memcpy(bins->edge_counts, edge_counts, features * sizeof *edge_counts);
    memcpy(bins->kinds, columns->kind, features);
    for (int32_t feature = 0; feature < features; feature++) {
        rankers[feature] =
            ml_ranker_make(arena, ml_column_at(columns, feature),
                           edges + (int64_t)feature * ML_MAX_EDGES, edge_counts[feature]);
    }
    lay_out_panels(bins);
    if (arena->failed) {
        return false;
    }
    ml_run_once(ml_useful_threads(threads, 6.0 * bins->rows * features), bin_block,
                &(binning){matrix, rankers, bins},
                (int32_t)ml_divide_up(bins->rows, ML_BLOCK_ROWS));
    return true;
}

ml_status ml_bins_create(const ml_matrix *matrix, const ml_columns *columns, const double *edges,
                         const int32_t *edge_counts, int32_t threads, ml_bins **bins) {
    *bins = NULL;
    bool is_valid = matrix->rows > 0 && matrix->rows <= ML_MAX_ROWS &&
                    !ml_columns_defect(columns, matrix->inputs, matrix->rows);
    for (int32_t feature = 0; feature < columns->count; feature++) {
        is_valid &= edge_counts[feature] >= 0 && edge_counts[feature] <= ML_MAX_EDGES;
    }
    if (!is_valid) {
        return ML_BAD_INPUT;
    }
    ml_bins *made = calloc(1, sizeof *made);
    if (!made || !fill(made, matrix, columns, edges, edge_counts, threads)) {
        ml_bins_free(made);
        return ML_NO_MEMORY;
    }
    *bins = made;
    return ML_OK;
}

void ml_bins_free(ml_bins *bins) {
    if (bins) {
        ml_arena_free(&bins->arena);
        free(bins);
    }
}
