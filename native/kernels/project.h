/* Fills a block's sketch rows from its gradients; sketch.h gives the layouts. */
#include "arithmetic.h"

/* Rows are taken several at a time so that their chains of additions overlap. */
#define DEFINE_PROJECT(name, vector)                                                               \
    INLINE void name(const float *gradients, int32_t stride, int32_t outputs,                      \
                     const float *projection, int32_t lanes, int32_t rows, float *out) {           \
        vector sums[8];                                                                            \
        UNROLL for (int32_t row = 0; row < rows; row++) {                                          \
            sums[row] = AT(vector, out + row * lanes);                                             \
        }                                                                                          \
        for (int64_t output = 0; output < outputs; output++) {                                     \
            vector direction = AT(const vector, projection + output * lanes);                      \
            UNROLL for (int64_t row = 0; row < rows; row++) {                                      \
                sums[row] += direction * gradients[row * stride + output];                         \
            }                                                                                      \
        }                                                                                          \
        UNROLL for (int32_t row = 0; row < rows; row++) {                                          \
            AT(vector, out + row * lanes) = sums[row];                                             \
        }                                                                                          \
    }

DEFINE_PROJECT(project_x2, f32x2)
DEFINE_PROJECT(project_x4, f32x4)
DEFINE_PROJECT(project_mid, f32_mid)

INLINE void project_rows(const ml_loss_head *head, const float *gradients, const float *projection,
                         int32_t lanes, int32_t rows, float *out) {
    int32_t stride = head->stride, outputs = head->given.outputs;
    if (lanes == 2) {
        project_x2(gradients, stride, outputs, projection, lanes, rows, out);
    } else if (lanes == 4) {
        project_x4(gradients, stride, outputs, projection, lanes, rows, out);
    } else {
        for (int32_t lane = 0; lane < lanes; lane += MID) {
            project_mid(gradients, stride, outputs, projection + lane, lanes, rows, out + lane);
        }
    }
}

INLINE void project_head(const ml_sketch *sketch, const ml_loss_head *head, const float *gradients,
                         int32_t rows, int32_t lanes, float *out) {
    const float *projection = sketch->projection + (int64_t)head->first_output * lanes;
    int64_t stride = head->stride, row = 0;
    for (; row + 8 <= rows; row += 8) {
        project_rows(head, gradients + row * stride, projection, lanes, 8, out + row * lanes);
    }
    for (; row < rows; row++) {
        project_rows(head, gradients + row * stride, projection, lanes, 1, out + row * lanes);
    }
}

/* Copies the head's cells to every `step`-th lane from `out` on. NULL cells or factors are ones. */
INLINE void copy_cells(const float *restrict cells, const float *restrict factors, int64_t stride,
                       int32_t outputs, int32_t rows, int32_t lanes, int32_t step,
                       float *restrict out) {
    for (int64_t row = 0; row < rows; row++) {
        for (int32_t output = 0; output < outputs; output++) {
            out[row * lanes + step * output] =
                (cells ? cells[row * stride + output] : 1.0f) * (factors ? factors[output] : 1.0f);
        }
    }
}

INLINE void copy_head(const ml_sketch *sketch, const ml_loss_head *head, const float *gradients,
                      const float *hessians, int32_t rows, int32_t lanes, float *out) {
    const float *factors = sketch->factors + head->first_column;
    int32_t outputs = head->given.outputs, stride = head->stride;
    out += ml_gradient_lane(&sketch->criterion, head->first_output);
    if (sketch->criterion.is_paired) {
        copy_cells(hessians, NULL, stride, outputs, rows, lanes, 2, out - 1);
        copy_cells(gradients, factors, stride, outputs, rows, lanes, 2, out);
    } else if (outputs == 1) {
        copy_cells(gradients, factors, 1, 1, rows, lanes, 1, out);
    } else {
        copy_cells(gradients, factors, stride, outputs, rows, lanes, 1, out);
    }
}

/* Adds the head's part of the weighted mean over outputs. `scratch` may be the Hessians. */
INLINE void add_shared_hessian(const ml_sketch *sketch, const ml_loss_head *head,
                               const float *hessians, int32_t rows, int32_t lanes, float *scratch,
                               float *out) {
    const float *shares = sketch->shares + head->first_column;
    int64_t stride = head->stride;
    if (stride == 1) {
        for (int64_t row = 0; row < rows; row++) {
            out[row * lanes + 1] += shares[0] * hessians[row];
        }
        return;
    }
    /* Equal shares need no multiplying, as long as the padding has no Hessian. */
    bool is_plain = sketch->is_uniform && head->hessian == ML_HESSIAN_BERNOULLI;
    for (int64_t row = 0; !is_plain && row < rows; row++) {
        for (int32_t at = 0; at < stride; at++) {
            scratch[row * stride + at] = hessians[row * stride + at] * shares[at];
        }
    }
    for (int64_t row = 0; row < rows; row++) {
        out[row * lanes + 1] +=
            (is_plain ? shares[0] : 1.0f) * row_sum(scratch + row * stride, head->stride);
    }
}

INLINE void sketch_lanes(const ml_sketch *sketch, const ml_objective *objective, int64_t first_row,
                         int32_t rows, int32_t lanes, float *scratch, double *magnitudes) {
    float *out = sketch->rows + first_row * lanes;

    /* The shared Hessian starts from the outputs whose own is always one. */
    double unit_share = 0.0;
    ML_EACH_HEAD(head, objective) {
        bool counts = sketch->criterion.hessian_lane && head->hessian == ML_HESSIAN_ONE;
        for (int32_t at = 0; counts && at < head->stride; at++) {
            unit_share += sketch->shares[head->first_column + at];
        }
    }
    float second = fabs(unit_share - 1.0) < 1e-6 ? 1.0f : (float)unit_share;
    for (int64_t row = 0; row < rows; row++) {
        for (int32_t lane = 0; lane < lanes; lane++) {
            out[row * lanes + lane] = lane == 0 ? 1.0f : lane == 1 ? second : 0.0f;
        }
    }
    ML_EACH_HEAD(head, objective) {
        const float *gradients = head->gradients + first_row * head->stride;
        const float *hessians = head->hessians ? head->hessians + first_row * head->stride : NULL;
        if (head->hessian == ML_HESSIAN_BERNOULLI) {
            for (int64_t at = 0; at < (int64_t)rows * head->stride; at++) {
                scratch[at] = ml_bernoulli_hessian(gradients[at]);
            }
            hessians = scratch;
        }
        if (sketch->directions) {
            project_head(sketch, head, gradients, rows, lanes, out);
        } else {
            copy_head(sketch, head, gradients, hessians, rows, lanes, out);
        }
        if (hessians) {
            add_shared_hessian(sketch, head, hessians, rows, lanes, scratch, out);
        }
    }
    if (objective->weights) {
        weigh_rows(out, objective->weights + first_row, rows, lanes);
        for (int64_t row = 0; row < rows; row++) {
            out[row * lanes] = 1.0f;
        }
    }
    add_columns(out, rows, lanes, lanes, true, scratch, magnitudes);
}

static void sketch_rows(const ml_sketch *sketch, const ml_objective *objective, int64_t first_row,
                        int32_t rows, float *scratch, double *magnitudes) {
    int32_t lanes = sketch->criterion.lanes;
    if (lanes > ML_PLANE) {
        sketch_lanes(sketch, objective, first_row, rows, lanes & -ML_PLANE, scratch, magnitudes);
    } else {
        WITH_WIDTH(width, lanes,
                   sketch_lanes(sketch, objective, first_row, rows, width, scratch, magnitudes));
    }
}
