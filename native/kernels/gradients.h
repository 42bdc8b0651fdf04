/* Losses and gradients of a block of rows. The flat loops are left to the auto-vectoriser. */
#ifndef ML_KERNELS_GRADIENTS_H
#define ML_KERNELS_GRADIENTS_H

#include "simd.h"

/* e^x for x <= 0, to about 2e-7 (a least-squares polynomial).
 * The floor keeps subnormal numbers, which are slow, away. */
INLINE float exp_negative(float x) {
    const float rounder = 0x1.8p23f;
    x = x > -40.0f ? x : -40.0f;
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

/* Adds the magnitudes in each of the first `columns` columns of cells[rows][stride] to `totals`.
 * Narrow rows are taken several at a time, in a way that depends on the stride alone. */
INLINE void add_column_magnitudes(const float *restrict cells, int32_t rows, int32_t stride,
                                  int32_t columns, float *restrict partial, double *totals) {
    int64_t size = (int64_t)rows * stride, period = ML_MIN(size, stride * ML_MAX(1, 64 / stride));
    int64_t done = 0;
    memset(partial, 0, period * sizeof *partial);
    for (; done + 4 * period <= size; done += 4 * period) {
        for (int64_t at = 0; at < period; at++) {
            const float *cell = cells + done + at;
            partial[at] += (fabsf(cell[0]) + fabsf(cell[period])) +
                           (fabsf(cell[2 * period]) + fabsf(cell[3 * period]));
        }
    }
    for (; done < size; done += period) {
        for (int64_t at = 0; at < ML_MIN(period, size - done); at++) {
            partial[at] += fabsf(cells[done + at]);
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

INLINE void logistic(const float *restrict scores, const uint8_t *restrict labels, int64_t size,
                     float *restrict gradients, float *restrict losses) {
    for (int64_t at = 0; at < size; at++) {
        /* Seen from the true label, so that a gradient near zero keeps its digits. */
        float sign = 1.0f - 2.0f * (float)(int32_t)labels[at], against = sign * scores[at];
        float tail = exp_negative(-fabsf(against));
        gradients[at] = sign * (against > 0.0f ? 1.0f : tail) / (1.0f + tail);
        losses[at] = (against > 0.0f ? against : 0.0f) + log_one_plus(tail);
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

/* A row's loss is booked to its true class, so the outputs' losses add up to the log loss. */
INLINE void softmax(const float *restrict scores, const int32_t *classes, const float *weights,
                    const float *cell_weights, int32_t rows, int32_t stride,
                    float *restrict gradients, float *restrict tops, double *losses) {
    for (int64_t row = 0; row < rows; row++) {
        float top = tops[row] = row_max(scores + row * stride, stride);
        for (int64_t at = row * stride; at < (row + 1) * stride; at++) {
            gradients[at] = scores[at] - top;
        }
    }
    for (int64_t at = 0; at < (int64_t)rows * stride; at++) {
        gradients[at] = exp_negative(gradients[at]);
    }
    for (int64_t row = 0; row < rows; row++) {
        float *own = gradients + row * stride, total = row_sum(own, stride), share = 1.0f / total;
        for (int32_t at = 0; at < stride; at++) {
            own[at] *= share;
        }
        own[classes[row]] -= 1.0f;
        float loss = logf(total) + (tops[row] - scores[row * stride + classes[row]]);
        loss *= cell_weights ? cell_weights[row * stride] : 1.0f;
        losses[classes[row]] += weights ? weights[row] * loss : loss;
    }
}

/* Adds up weighted columns, which must be at `scratch` if they may be overwritten. */
INLINE void add_weighted(const float *cells, const float *weights, int32_t rows,
                         const ml_loss_head *head, float *scratch, double *totals) {
    int64_t size = (int64_t)rows * head->stride;
    if (weights) {
        cells = cells == scratch ? scratch : memcpy(scratch, cells, size * sizeof *cells);
        weigh_rows(scratch, weights, rows, head->stride);
    }
    add_column_magnitudes(cells, rows, head->stride, head->given.outputs, scratch + size, totals);
}

INLINE void multiply(float *restrict cells, const float *restrict factors, int64_t size) {
    for (int64_t at = 0; at < size; at++) {
        cells[at] *= factors[at];
    }
}

static void measure(const ml_loss_head *head, const float *weights, int64_t first_row, int32_t rows,
                    float *scratch, ml_measures measures) {
    int32_t stride = head->stride;
    int64_t first = first_row * stride, size = (int64_t)rows * stride;
    const float *scores = head->given.scores + first;
    const float *cell_weights = head->given.cell_weights ? head->given.cell_weights + first : NULL;
    float *cells = scratch, *gradients = head->gradients ? head->gradients + first : scratch + size;
    weights = weights ? weights + first_row : NULL;
    switch (head->given.loss) {
    case ML_SQUARED_ERROR:
        for (int64_t at = 0; at < size; at++) {
            cells[at] = scores[at] * scores[at];
        }
        break;
    case ML_LOGISTIC:
        logistic(scores, (const uint8_t *)head->given.targets + first, size, gradients, cells);
        break;
    case ML_SOFTMAX:
        softmax(scores, (const int32_t *)head->given.targets + first_row, weights, cell_weights,
                rows, stride, gradients, cells, measures.losses);
        break;
    }
    if (head->given.loss != ML_SOFTMAX) {
        if (cell_weights) {
            multiply(cells, cell_weights, size);
        }
        add_weighted(cells, weights, rows, head, scratch, measures.losses);
    }
    if (!head->hessians) {
        return;
    }
    float *restrict hessians = head->hessians + first;
    bool is_squared = head->given.loss == ML_SQUARED_ERROR;
    for (int64_t at = 0; at < size; at++) {
        float gradient = is_squared ? scores[at] : gradients[at];
        hessians[at] = cell_weights[at] * (is_squared ? 1.0f : ml_bernoulli_hessian(gradient));
        gradients[at] = cell_weights[at] * gradient;
    }
    add_weighted(gradients, weights, rows, head, scratch, measures.gradient_magnitudes);
    add_weighted(hessians, weights, rows, head, scratch, measures.hessian_magnitudes);
}

#endif
