#include "sketch.h"

/* Half of an int32. The other half is for rounding: half a unit for each of ML_MAX_ROWS. */
static const double SUM_LIMIT = 0x1p30;
/* Gradients too small for this scale are rounding noise, and should find no split. */
static const double MAX_SCALE = 0x1p40;
/* Keeps the products in a split's score within float range. */
static const double MAX_LAMBDA = 0x1p36;

ml_sketch ml_sketch_make(ml_arena *arena, const ml_settings *settings,
                         const ml_objective *objective, int64_t rows) {
    bool has_hessians = false;
    for (int32_t index = 0; index < objective->count; index++) {
        has_hessians |= objective->heads[index].hessian != ML_HESSIAN_ONE;
    }
    ml_sketch sketch = {.directions = settings->sketch < objective->outputs ? settings->sketch : 0};
    ml_criterion *criterion = &sketch.criterion;
    criterion->min_rows = settings->min_samples_leaf;
    criterion->category_smoothing = settings->category_smoothing;
    criterion->draws_thresholds = settings->random_thresholds;
    criterion->hessian_lane = has_hessians || objective->weights;
    criterion->is_paired = has_hessians && !sketch.directions && objective->outputs > 1;
    int32_t searched = criterion->outputs =
        sketch.directions ? sketch.directions : objective->outputs;
    int64_t lanes = criterion->lanes =
        ml_padded_width(1 + criterion->hessian_lane + searched * (criterion->is_paired ? 2 : 1));
    if (!sketch.directions) {
        criterion->counted_outputs = settings->leaf_outputs < searched ? settings->leaf_outputs : 0;
        criterion->counts_jointly = settings->chooses_outputs_jointly;
        criterion->monotone = settings->monotone;
    }
    sketch.factors = ML_NEW(arena, float, objective->columns);
    sketch.shares = ML_NEW(arena, float, objective->columns);
    sketch.projection = ML_NEW(arena, float, sketch.directions ? objective->outputs * lanes : 0);
    sketch.rows = ML_NEW(arena, float, (rows * lanes));
    sketch.lane_scales = ML_NEW(arena, float, lanes);
    return sketch;
}

/* Close enough to a normal draw, and the same on every maths library. */
static float bell_draw(uint64_t bits) {
    int64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return (float)(sum - 2 * 0xffff) + 0.5f;
}

static double lane_product(const float *first, const float *second, int64_t end, int32_t lanes) {
    double sum = 0.0;
    for (int64_t at = 0; at < end; at += lanes) {
        sum += (double)first[at] * second[at];
    }
    return sum;
}

/* Orthogonal directions, of a length that keeps the expected gain equal to the exact one. */
static void draw_directions(ml_sketch *sketch, int32_t outputs, uint64_t key) {
    int32_t lanes = sketch->criterion.lanes;
    int64_t end = (int64_t)outputs * lanes;
    double squared_length = (double)outputs / sketch->directions;
    float *first = sketch->projection + sketch->criterion.hessian_lane + 1;
    memset(sketch->projection, 0, end * sizeof(float));
    for (float *own = first; own < first + sketch->directions; own++) {
        uint64_t own_key = ml_hash(key, own - first);
        for (int32_t output = 0; output < outputs; output++) {
            own[(int64_t)output * lanes] = bell_draw(ml_hash(own_key, output));
        }
        for (const float *other = first; other < own; other++) {
            float overlap = (float)(lane_product(own, other, end, lanes) / squared_length);
            for (int64_t at = 0; at < end; at += lanes) {
                own[at] -= overlap * other[at];
            }
        }
        float stretch = (float)sqrt(squared_length / fmax(lane_product(own, own, end, lanes), 1.0));
        for (int64_t at = 0; at < end; at += lanes) {
            own[at] *= stretch;
        }
    }
}

void ml_sketch_draw(ml_sketch *sketch, const ml_objective *objective, const double *output_weights,
                    uint64_t key) {
    int64_t lanes = sketch->criterion.lanes;
    if (sketch->directions) {
        draw_directions(sketch, objective->outputs, key);
    }
    double total = 0.0;
    sketch->is_uniform = true;
    for (int32_t output = 0; output < objective->outputs; output++) {
        total += ML_MAX(output_weights[output], 0.0);
        sketch->is_uniform &= output_weights[output] == 1.0;
    }
    ML_EACH_HEAD(head, objective) {
        for (int32_t at = 0; at < head->stride; at++) {
            int32_t output = head->first_output + at;
            double weight = at < head->given.outputs ? ML_MAX(output_weights[output], 0.0) : 0.0;
            float factor = sketch->factors[head->first_column + at] = (float)sqrt(weight);
            sketch->shares[head->first_column + at] = total > 0.0 ? (float)(weight / total) : 0.0f;
            for (int64_t lane = 0; sketch->directions && at < head->given.outputs && lane < lanes;
                 lane++) {
                sketch->projection[output * lanes + lane] *= factor;
            }
        }
    }
}

/* Scaling by the sum and not by the largest value keeps the digits of heavy-tailed gradients. */
static double scale_for(double magnitude, double ceiling) {
    return ml_power_of_two_below(magnitude * ceiling > SUM_LIMIT ? SUM_LIMIT / magnitude : ceiling);
}

void ml_sketch_rescale(ml_sketch *sketch, const ml_settings *settings, const double *magnitudes) {
    ml_criterion *criterion = &sketch->criterion;
    double gradients = 0.0, hessians = 0.0;
    for (int32_t lane = 1; lane < criterion->lanes; lane++) {
        double *largest = ml_is_gradient_lane(criterion, lane) ? &gradients : &hessians;
        *largest = fmax(*largest, magnitudes[lane]);
    }
    double gradient_scale = scale_for(gradients, MAX_SCALE), hessian_scale = 1.0;
    double lambda = fmin(settings->reg_lambda, MAX_LAMBDA);
    if (criterion->hessian_lane) {
        hessian_scale = scale_for(hessians, MAX_LAMBDA / fmax(settings->reg_lambda, 1.0));
        /* One unit at least, because a Hessian can round to nothing. */
        lambda = fmax(settings->reg_lambda * hessian_scale, 1.0);
    }
    sketch->lane_scales[0] = 1.0f;
    for (int32_t lane = 1; lane < criterion->lanes; lane++) {
        sketch->lane_scales[lane] =
            (float)(ml_is_gradient_lane(criterion, lane) ? gradient_scale : hessian_scale);
    }
    criterion->lambda = (float)lambda;
    criterion->min_hessian =
        (int32_t)fmin(ceil(settings->min_child_weight * hessian_scale), SUM_LIMIT);
    if (!criterion->hessian_lane) {
        criterion->min_rows = ML_MAX(settings->min_samples_leaf, criterion->min_hessian);
    }
    /* The L1 penalty is on an output's own sum, which a projection does not show. */
    criterion->alpha = sketch->directions ? 0.0f : (float)(settings->reg_alpha * gradient_scale);
    criterion->gain_unit = hessian_scale / (gradient_scale * gradient_scale);
}
