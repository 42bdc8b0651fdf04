/* Float functions and sums that vectorise, and give the same bits at any vector width. */
#ifndef ML_KERNELS_ARITHMETIC_H
#define ML_KERNELS_ARITHMETIC_H

#include "simd.h"

/* e^x to about 2e-7 (a least-squares polynomial), with x held within 40 of zero.
 * That keeps away overflow, and subnormal numbers, which are slow. */
INLINE float bounded_exp(float x) {
    const float rounder = 0x1.8p23f;
    x = x > -40.0f ? x : -40.0f;
    x = x < 40.0f ? x : 40.0f;
    float shifted = x * 1.44269504f + rounder, twos = shifted - rounder;
    float r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    float power =
        1.0f +
        r * (0.999999531f +
             r * (0.499991396f + r * (0.166681165f + r * (0.0418989204f + r * 0.00826148238f))));
    uint32_t bits, exponent;
    memcpy(&bits, &power, sizeof bits);
    memcpy(&exponent, &shifted, sizeof exponent);
    bits += exponent << 23;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)). */
INLINE float log_one_plus(float x) {
    float s = x / (2.0f + x), q = s * s;
    return s * (1.99999984f + q * (0.666743752f + q * (0.396222271f + q * 0.340467557f)));
}

INLINE float term(float value, bool as_magnitude) {
    return as_magnitude ? fabsf(value) : value;
}

/* Adds each of the first `columns` columns of cells[rows][stride] to `totals`.
 * Narrow rows are taken several at a time, in a way that depends on the stride alone. */
INLINE void add_columns(const float *restrict cells, int32_t rows, int32_t stride, int32_t columns,
                        bool as_magnitudes, float *restrict partial, double *totals) {
    int64_t size = (int64_t)rows * stride, period = ML_MIN(size, stride * ML_MAX(1, 64 / stride));
    int64_t done = 0;
    memset(partial, 0, period * sizeof *partial);
    for (; done + 4 * period <= size; done += 4 * period) {
        for (int64_t at = 0; at < period; at++) {
            const float *cell = cells + done + at;
            partial[at] +=
                (term(cell[0], as_magnitudes) + term(cell[period], as_magnitudes)) +
                (term(cell[2 * period], as_magnitudes) + term(cell[3 * period], as_magnitudes));
        }
    }
    for (; done < size; done += period) {
        for (int64_t at = 0; at < ML_MIN(period, size - done); at++) {
            partial[at] += term(cells[done + at], as_magnitudes);
        }
    }
    for (int64_t start = 0; start < period; start += stride) {
        for (int32_t column = 0; column < columns; column++) {
            totals[column] += partial[start + column];
        }
    }
}

INLINE void weigh_rows(float *restrict cells, const float *restrict weights, int32_t rows,
                       int32_t stride) {
    for (int64_t row = 0; row < rows; row++) {
        for (int32_t column = 0; column < stride; column++) {
            cells[row * stride + column] *= weights[row];
        }
    }
}

/* Folds a row to eight partial results first, whatever the vector width. */
#define FOLD_ROW(name, combine)                                                                    \
    INLINE float name(const float *cells, int32_t stride) {                                        \
        if (stride < 8) {                                                                          \
            float result = cells[0];                                                               \
            for (int32_t at = 1; at < stride; at++) {                                              \
                result = combine(result, cells[at]);                                               \
            }                                                                                      \
            return result;                                                                         \
        }                                                                                          \
        f32x4 low = AT(const f32x4, cells), high = AT(const f32x4, cells + 4);                     \
        for (int32_t at = 8; at < stride; at += 8) {                                               \
            low = combine##_x4(low, AT(const f32x4, cells + at));                                  \
            high = combine##_x4(high, AT(const f32x4, cells + at + 4));                            \
        }                                                                                          \
        low = combine##_x4(low, high);                                                             \
        return combine(combine(low[0], low[2]), combine(low[1], low[3]));                          \
    }

INLINE float plus(float first, float second) {
    return first + second;
}

INLINE f32x4 plus_x4(f32x4 first, f32x4 second) {
    return first + second;
}

INLINE float larger(float first, float second) {
    return first > second ? first : second;
}

INLINE f32x4 larger_x4(f32x4 first, f32x4 second) {
    i32x4 mask = first > second;
    return (f32x4)((mask & (i32x4)first) | (~mask & (i32x4)second));
}

FOLD_ROW(row_sum, plus)
FOLD_ROW(row_max, larger)

INLINE void multiply(float *restrict cells, const float *restrict factors, int64_t size) {
    for (int64_t at = 0; at < size; at++) {
        cells[at] *= factors[at];
    }
}

#endif
