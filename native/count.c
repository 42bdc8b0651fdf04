/* The coarse histograms that training stores and that drift is measured by. */
#include "kernels/table.h"

enum { EDGES = ML_PROFILE_BINS - 1 };

static int32_t bin_of(const double *edges, bool is_category, double value) {
    int32_t bin = 0;
    for (int32_t at = 0; !is_category && at < EDGES; at++) {
        bin += edges[at] < value;
    }
    while (is_category && bin < EDGES && edges[bin] != value) {
        bin++;
    }
    return value == value ? bin : ML_PROFILE_BINS;
}

void ml_count_cells(const ml_matrix *matrix, const double *edges, const uint8_t *is_category,
                    double weight, double *counts) {
    const ml_kernels *kernels = ml_current_kernels();
    for (int64_t first = 0; first < matrix->rows; first += ML_BLOCK_ROWS) {
        int32_t rows = (int32_t)ML_MIN(ML_BLOCK_ROWS, matrix->rows - first);
        for (int32_t input = 0; input < matrix->inputs; input++) {
            double values[ML_BLOCK_ROWS], *own = counts + (int64_t)input * (ML_PROFILE_BINS + 1);
            kernels->load_column(&(ml_column){.input = input}, matrix, first, rows, values);
            for (int32_t row = 0; row < rows; row++) {
                own[bin_of(edges + (int64_t)input * EDGES, is_category[input], values[row])] +=
                    weight;
            }
        }
    }
}
