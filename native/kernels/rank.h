/* Ranks a block of one feature; see ranker.h. Each pass is a loop of independent rows. */
#include "simd.h"

INLINE void load_feature(const ml_matrix *matrix, int32_t feature, int64_t first_row, int32_t rows,
                         bool is_double, double *values) {
    const char *column = (const char *)matrix->data + feature * matrix->column_stride;
    int64_t stride = matrix->row_stride;
    if (matrix->selection) {
        for (int32_t row = 0; row < rows; row++) {
            values[row] =
                ml_cell_value(column + matrix->selection[first_row + row] * stride, is_double);
        }
    } else {
        _Pragma("GCC unroll 4") for (int32_t row = 0; row < rows; row++) {
            values[row] = ml_cell_value(column + (first_row + row) * stride, is_double);
        }
    }
}

static bool rank(const ml_ranker *given, const ml_matrix *matrix, int64_t first_row, int32_t rows,
                 uint8_t bias, uint8_t *restrict missing_low, uint8_t *restrict missing_high) {
    const ml_ranker ranker = *given;
    _Alignas(ML_CACHE_LINE) double values[ML_BLOCK_ROWS];
    _Alignas(ML_CACHE_LINE) int32_t cells[ML_BLOCK_ROWS];
    if (matrix->is_double) {
        load_feature(matrix, ranker.feature, first_row, rows, true, values);
    } else {
        load_feature(matrix, ranker.feature, first_row, rows, false, values);
    }
    int64_t missing = 0;
    for (int32_t row = 0; row < rows; row++) {
        cells[row] = ml_ranker_cell(&ranker, values[row]);
        missing += values[row] != values[row];
    }

    int32_t padded = (int32_t)ml_round_up(rows, ML_CACHE_LINE);
    uint8_t *ranks = missing_low;
    memset(ranks + padded - ML_CACHE_LINE, 0, ML_CACHE_LINE);
    size_t step = ranker.first_step;
    if (step == 1) {
        _Pragma("GCC unroll 4") for (int32_t row = 0; row < rows; row++) {
            size_t below = ranker.rank_of_cell[cells[row]];
            ranks[row] = (uint8_t)(below + (values[row] > ranker.thresholds[below]));
        }
    } else {
        for (int32_t row = 0; row < rows; row++) {
            ranks[row] = ranker.rank_of_cell[cells[row]];
        }
        for (; step > 0; step /= 2) {
            const double *probes = ranker.thresholds + step - 1;
            for (int32_t row = 0; row < rows; row++) {
                ranks[row] += (uint8_t)(step * (values[row] > probes[ranks[row]]));
            }
        }
    }
    for (int32_t row = 0; row < padded; row += VECTOR_BYTES) {
        for (int32_t at = row; at < row + VECTOR_BYTES; at++) {
            missing_high[at] = missing_low[at] = (uint8_t)(ranks[at] + bias);
        }
    }
    for (int32_t row = 0, end = missing ? rows : 0; row < end; row++) {
        missing_high[row] -= values[row] != values[row];
    }
    return missing > 0;
}
