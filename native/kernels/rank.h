/* Reads and ranks a block of one column; see ranker.h. Each pass is a loop of independent rows. */
#ifndef ML_KERNELS_RANK_H
#define ML_KERNELS_RANK_H

#include "simd.h"

INLINE void load_dense(const ml_matrix *matrix, int32_t input, int64_t first_row, int32_t rows,
                       bool is_double, double *values) {
    const char *column = (const char *)matrix->data + input * matrix->column_stride;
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

static void load_column(const ml_column *column, const ml_matrix *matrix, int64_t first_row,
                        int32_t rows, double *values) {
    if (matrix->column_starts) {
        ml_load_sparse(matrix, column->input, first_row, rows, values);
    } else if (matrix->is_double) {
        load_dense(matrix, column->input, first_row, rows, true, values);
    } else {
        load_dense(matrix, column->input, first_row, rows, false, values);
    }
    for (int32_t row = 0, end = ml_is_derived(column->kind) ? rows : 0; row < end; row++) {
        values[row] = ml_derive(column, values[row], first_row + row);
    }
}

#if HAS_AVX512
INLINE __m512 one_of_32(const float *floats, __m512i places) {
    return _mm512_permutex2var_ps(_mm512_load_ps(floats), places, _mm512_load_ps(floats + 16));
}

INLINE __m512 one_of_64(const float *floats, __m512i places) {
    return _mm512_mask_blend_ps(_mm512_test_epi32_mask(places, _mm512_set1_epi32(32)),
                                one_of_32(floats, places), one_of_32(floats + 32, places));
}

/* The thresholds that each lane's path leads to on one level of the search tree. */
INLINE __m512 probes_at(const float *tree, int32_t level, __m512i nodes) {
    const float *first = level < 5 ? tree : tree + (1 << level);
    if (level <= 5) {
        return one_of_32(first, nodes);
    }
    if (level == 6) {
        return one_of_64(first, nodes);
    }
    return _mm512_mask_blend_ps(_mm512_test_epi32_mask(nodes, _mm512_set1_epi32(64)),
                                one_of_64(first, nodes), one_of_64(first + 64, nodes));
}

/* Rounding to float keeps the order of two numbers unless it makes them equal, so only a value
 * that meets its own float on the way needs the exact search. */
INLINE void rank_values(const ml_ranker *ranker, const double *values, int32_t rows,
                        uint8_t *ranks) {
    enum { TOGETHER = ML_CACHE_LINE / 16 };
    for (int32_t row = 0; row < rows; row += ML_CACHE_LINE) {
        __m512 floats[TOGETHER];
        __m512i nodes[TOGETHER];
        __mmask16 is_sure[TOGETHER];
        UNROLL for (int32_t part = 0; part < TOGETHER; part++) {
            const double *own = values + row + 16 * part;
            floats[part] =
                _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(_mm512_load_pd(own))),
                                   _mm512_cvtpd_ps(_mm512_load_pd(own + 8)), 1);
            nodes[part] = _mm512_set1_epi32(1);
            is_sure[part] = UINT16_MAX;
        }
        for (int32_t level = 0; level < ranker->levels; level++) {
            UNROLL for (int32_t part = 0; part < TOGETHER; part++) {
                __m512 probes = probes_at(ranker->search_tree, level, nodes[part]);
                __m512i left = _mm512_add_epi32(nodes[part], nodes[part]);
                nodes[part] = _mm512_mask_add_epi32(
                    left, _mm512_cmp_ps_mask(floats[part], probes, _CMP_GT_OQ), left,
                    _mm512_set1_epi32(1));
                is_sure[part] =
                    _mm512_mask_cmp_ps_mask(is_sure[part], floats[part], probes, _CMP_NEQ_UQ);
            }
        }
        uint64_t unsure = 0;
        UNROLL for (int32_t part = 0; part < TOGETHER; part++) {
            __m512i found = _mm512_sub_epi32(nodes[part], _mm512_set1_epi32(1 << ranker->levels));
            _mm_storeu_si128((__m128i *)(ranks + row + 16 * part), _mm512_cvtepi32_epi8(found));
            unsure |= (uint64_t)(uint16_t)~is_sure[part] << 16 * part;
        }
        for (; unsure; unsure &= unsure - 1) {
            int32_t at = row + __builtin_ctzll(unsure);
            ranks[at] = (uint8_t)ml_rank(ranker, values[at]);
        }
    }
}
#else
INLINE void rank_values(const ml_ranker *given, const double *values, int32_t rows,
                        uint8_t *restrict ranks) {
    const ml_ranker ranker = *given;
    _Alignas(ML_CACHE_LINE) int32_t cells[ML_BLOCK_ROWS];
    for (int32_t row = 0; row < rows; row++) {
        cells[row] = ml_ranker_cell(&ranker, values[row]);
    }
    memset(ranks + ml_round_up(rows, ML_CACHE_LINE) - ML_CACHE_LINE, 0, ML_CACHE_LINE);
    size_t step = ranker.first_step;
    if (step == 1) {
        _Pragma("GCC unroll 4") for (int32_t row = 0; row < rows; row++) {
            size_t below = ranker.rank_of_cell[cells[row]];
            ranks[row] = (uint8_t)(below + (values[row] > ranker.thresholds[below]));
        }
        return;
    }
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
#endif

static bool rank(const ml_ranker *ranker, const ml_matrix *matrix, int64_t first_row, int32_t rows,
                 uint8_t bias, uint8_t *restrict missing_low, uint8_t *restrict missing_high) {
    _Alignas(ML_CACHE_LINE) double values[ML_BLOCK_ROWS];
    int32_t padded = (int32_t)ml_round_up(rows, ML_CACHE_LINE);
    load_column(&ranker->column, matrix, first_row, rows, values);
    for (int32_t row = rows; HAS_AVX512 && row < padded; row++) {
        values[row] = NAN;
    }
    int64_t missing = 0;
    for (int32_t row = 0; row < rows; row++) {
        missing += values[row] != values[row];
    }
    rank_values(ranker, values, rows, missing_low);
    for (int32_t row = 0; row < padded; row += VECTOR_BYTES) {
        for (int32_t at = row; at < row + VECTOR_BYTES; at++) {
            missing_high[at] = missing_low[at] = (uint8_t)(missing_low[at] + bias);
        }
    }
    for (int32_t row = 0, end = missing ? rows : 0; row < end; row++) {
        missing_high[row] -= values[row] != values[row];
    }
    return missing > 0;
}

#endif
