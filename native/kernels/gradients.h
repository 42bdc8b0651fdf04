/* Losses and gradients of a block of rows. The flat loops are left to the auto-vectoriser. */
#ifndef ML_KERNELS_GRADIENTS_H
#define ML_KERNELS_GRADIENTS_H

#include "arithmetic.h"

INLINE void logistic(const float *restrict scores, const uint8_t *restrict labels, int64_t size,
                     float *restrict gradients, float *restrict losses) {
    for (int64_t at = 0; at < size; at++) {
        /* Seen from the true label, so that a gradient near zero keeps its digits. */
        float sign = 1.0f - 2.0f * (float)(int32_t)labels[at], against = sign * scores[at];
        float tail = bounded_exp(-fabsf(against));
        gradients[at] = sign * (against > 0.0f ? 1.0f : tail) / (1.0f + tail);
        losses[at] = (against > 0.0f ? against : 0.0f) + log_one_plus(tail);
    }
}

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
        gradients[at] = bounded_exp(gradients[at]);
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

INLINE void pinball(const float *restrict residuals, const float *restrict levels, int64_t size,
                    float *restrict gradients, float *restrict losses) {
    for (int64_t at = 0; at < size; at++) {
        float residual = residuals[at], slope = (residual > 0.0f ? 1.0f : 0.0f) - levels[at];
        gradients[at] = residual == 0.0f ? 0.0f : slope;
        losses[at] = slope * residual;
    }
}

INLINE void huber(const float *restrict residuals, const float *restrict deltas, int64_t size,
                  float *restrict gradients, float *restrict losses) {
    for (int64_t at = 0; at < size; at++) {
        float residual = residuals[at], delta = deltas[at];
        float slope = gradients[at] = ML_MAX(-delta, ML_MIN(residual, delta));
        losses[at] = slope * (residual - 0.5f * slope);
    }
}

/* Half the deviance, less the terms without the score. Powers 1 and 2 are Poisson and gamma.
 * The Hessian is its expectation, which unlike the observed one cannot vanish. */
INLINE void tweedie(const float *restrict scores, const float *restrict targets,
                    const float *restrict powers, int64_t size, float *restrict gradients,
                    float *restrict hessians, float *restrict losses) {
    for (int64_t at = 0; at < size; at++) {
        float score = scores[at], low = 1.0f - powers[at], high = 2.0f - powers[at];
        float pull = targets[at] * bounded_exp(low * score), push = bounded_exp(high * score);
        /* Padding has the power 0. */
        push = powers[at] > 0.0f ? push : 0.0f;
        gradients[at] = push - pull;
        hessians[at] = push;
        losses[at] =
            (high == 0.0f ? score : push / high) - (low == 0.0f ? targets[at] * score : pull / low);
    }
}

/* Moves each 0 or 1 of the targets towards their mean. The loss stays that of the true labels. */
INLINE void smooth_labels(const ml_loss_head *head, int64_t first_row, int32_t rows,
                          float *gradients) {
    float share = head->given.parameters[0];
    bool is_softmax = head->given.loss == ML_SOFTMAX;
    float mean = is_softmax ? 1.0f / (float)head->given.outputs : 0.5f;
    for (int64_t row = first_row; row < first_row + rows; row++, gradients += head->stride) {
        for (int32_t output = 0; output < head->given.outputs; output++) {
            bool is_one = is_softmax
                              ? ((const int32_t *)head->given.targets)[row] == output
                              : ((const uint8_t *)head->given.targets)[row * head->stride + output];
            gradients[output] += share * ((float)is_one - mean);
        }
    }
}

/* Completes a block's stored Hessians, and its gradients with them. */
INLINE void store_hessians(const ml_loss_head *head, int64_t first_row, int32_t rows) {
    int64_t first = first_row * head->stride, size = (int64_t)rows * head->stride;
    float *restrict gradients = head->gradients + first, *restrict hessians =
                                                             head->hessians + first;
    ml_loss loss = head->given.loss;
    if (loss == ML_SQUARED_ERROR) {
        memcpy(gradients, head->given.scores + first, size * sizeof *gradients);
    }
    if (loss == ML_LOGISTIC || loss == ML_SOFTMAX) {
        for (int64_t at = 0; at < size; at++) {
            hessians[at] = ml_bernoulli_hessian(gradients[at]);
        }
        if (head->given.parameters[0] > 0.0f) {
            smooth_labels(head, first_row, rows, gradients);
        }
    } else if (loss != ML_TWEEDIE) {
        for (int64_t at = 0; at < size; at++) {
            hessians[at] = 1.0f;
        }
    }
    if (head->given.cell_weights) {
        multiply(gradients, head->given.cell_weights + first, size);
        multiply(hessians, head->given.cell_weights + first, size);
    }
}

/* Writes the cells' losses to `scratch`, unless they are summed here or elsewhere. */
INLINE bool evaluate(const ml_loss_head *head, const float *weights, int64_t first_row,
                     int32_t rows, float *scratch, double *losses) {
    const ml_head *given = &head->given;
    int64_t first = first_row * head->stride, size = (int64_t)rows * head->stride;
    const float *scores = given->scores + first;
    float *gradients = head->gradients ? head->gradients + first : scratch + size;
    switch (given->loss) {
    case ML_SQUARED_ERROR:
        for (int64_t at = 0; at < size; at++) {
            scratch[at] = scores[at] * scores[at];
        }
        return true;
    case ML_LOGISTIC:
        logistic(scores, (const uint8_t *)given->targets + first, size, gradients, scratch);
        return true;
    case ML_SOFTMAX:
        softmax(scores, (const int32_t *)given->targets + first_row, weights,
                given->cell_weights ? given->cell_weights + first : NULL, rows, head->stride,
                gradients, scratch, losses);
        return false;
    case ML_QUANTILE:
        pinball(scores, head->cell_parameters, size, gradients, scratch);
        return true;
    case ML_HUBER:
        huber(scores, head->cell_parameters, size, gradients, scratch);
        return true;
    case ML_TWEEDIE:
        tweedie(scores, (const float *)given->targets + first, head->cell_parameters, size,
                gradients, head->hessians ? head->hessians + first : scratch + 2 * size, scratch);
        return true;
    default:
        return false;
    }
}

/* Adds up weighted columns, which must be at `scratch` if they may be overwritten. */
INLINE void add_weighted(const float *cells, const float *weights, int32_t rows,
                         const ml_loss_head *head, bool as_magnitudes, float *scratch,
                         double *totals) {
    int64_t size = (int64_t)rows * head->stride;
    if (weights) {
        cells = cells == scratch ? scratch : memcpy(scratch, cells, size * sizeof *cells);
        weigh_rows(scratch, weights, rows, head->stride);
    }
    add_columns(cells, rows, head->stride, head->given.outputs, as_magnitudes, scratch + size,
                totals);
}

static void measure(const ml_loss_head *head, const float *weights, int64_t first_row, int32_t rows,
                    float *scratch, ml_measures measures) {
    int64_t first = first_row * head->stride;
    if (evaluate(head, weights, first_row, rows, scratch, measures.losses)) {
        if (head->given.cell_weights) {
            multiply(scratch, head->given.cell_weights + first, (int64_t)rows * head->stride);
        }
        add_weighted(scratch, weights, rows, head, false, scratch, measures.losses);
    }
    if (head->hessians && head->given.loss != ML_GIVEN && !ml_is_joint(head->given.loss)) {
        store_hessians(head, first_row, rows);
    }
    for (int32_t pass = 0; ml_needs_magnitudes(head) && pass <= (head->hessians != NULL); pass++) {
        add_weighted((pass ? head->hessians : head->gradients) + first, weights, rows, head, true,
                     scratch, pass ? measures.hessian_magnitudes : measures.gradient_magnitudes);
    }
}

#endif
