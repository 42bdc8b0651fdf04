/* Fills a block's sketch rows from its gradients; sketch.h gives the layouts. */
#include "gradients.h"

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
                         const float *stored, float share, int32_t rows, int32_t lanes,
                         float *hessians, float *out) {
    const float *projection = sketch->projection + (int64_t)head->first_output * lanes;
    int64_t stride = head->stride, row = 0;
    for (; row + 8 <= rows; row += 8) {
        project_rows(head, gradients + row * stride, projection, lanes, 8, out + row * lanes);
    }
    for (; row < rows; row++) {
        project_rows(head, gradients + row * stride, projection, lanes, 1, out + row * lanes);
    }
    if (head->hessian == ML_HESSIAN_BERNOULLI) {
        for (int64_t at = 0; at < rows * stride; at++) {
            hessians[at] = ml_bernoulli_hessian(gradients[at]);
        }
        stored = hessians;
    }
    for (row = 0; stored && row < rows; row++) {
        out[row * lanes + 1] += share * row_sum(stored + row * stride, head->stride);
    }
}

INLINE void copy_head(const ml_criterion *criterion, const ml_loss_head *head,
                      const float *restrict gradients, const float *restrict stored,
                      int32_t outputs, int32_t rows, int32_t lanes, float *restrict out) {
    bool is_unit = head->hessian == ML_HESSIAN_ONE;
    int64_t stride = outputs == 1 ? 1 : head->stride;
    if (is_unit && !criterion->is_paired) {
        out += criterion->hessian_lane + 1 + head->first_output;
        for (int64_t row = 0; row < rows; row++) {
            for (int32_t output = 0; output < outputs; output++) {
                out[row * lanes + output] = gradients[row * stride + output];
            }
        }
        return;
    }
    out += criterion->is_paired ? 2 + 2 * head->first_output : 1;
    for (int64_t row = 0; row < rows; row++) {
        for (int32_t output = 0; output < outputs; output++) {
            float gradient = gradients[row * stride + output];
            out[row * lanes + 2 * output] = stored    ? stored[row * stride + output]
                                            : is_unit ? 1.0f
                                                      : ml_bernoulli_hessian(gradient);
            out[row * lanes + 2 * output + 1] = gradient;
        }
    }
}

INLINE void sketch_lanes(const ml_sketch *sketch, const ml_objective *objective, int64_t first_row,
                         int32_t rows, int32_t lanes, float *scratch, double *magnitudes) {
    const ml_criterion *criterion = &sketch->criterion;
    const ml_loss_head *heads = objective->heads, *end = heads + objective->count;
    float *out = sketch->rows + first_row * lanes, share = 1.0f / (float)objective->outputs;

    /* The shared Hessian is the mean over outputs. It starts from those that are always one. */
    int32_t unit_outputs = 0;
    for (const ml_loss_head *head = heads; head < end; head++) {
        unit_outputs += head->hessian == ML_HESSIAN_ONE ? head->given.outputs : 0;
    }
    bool has_shared_hessian = criterion->hessian_lane && !criterion->is_paired;
    float second = has_shared_hessian ? (float)unit_outputs / (float)objective->outputs : 0.0f;
    for (int64_t row = 0; row < rows; row++) {
        for (int32_t lane = 0; lane < lanes; lane++) {
            out[row * lanes + lane] = lane == 0 ? 1.0f : lane == 1 ? second : 0.0f;
        }
    }
    for (const ml_loss_head *head = heads; head < end; head++) {
        const float *gradients = head->gradients + first_row * head->stride;
        const float *stored = head->hessians ? head->hessians + first_row * head->stride : NULL;
        if (sketch->directions) {
            project_head(sketch, head, gradients, stored, share, rows, lanes, scratch, out);
        } else if (head->given.outputs == 1) {
            copy_head(criterion, head, gradients, stored, 1, rows, lanes, out);
        } else {
            copy_head(criterion, head, gradients, stored, head->given.outputs, rows, lanes, out);
        }
    }
    if (objective->weights) {
        weigh_rows(out, objective->weights + first_row, rows, lanes);
        for (int64_t row = 0; row < rows; row++) {
            out[row * lanes] = 1.0f;
        }
    }
    add_column_magnitudes(out, rows, lanes, lanes, scratch, magnitudes);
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
