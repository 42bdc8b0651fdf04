#include "criterion.h"

#include "select.h"

const int8_t *ml_directions_of(const ml_criterion *criterion, int32_t feature) {
    const int8_t *directions =
        criterion->monotone ? criterion->monotone + (int64_t)feature * criterion->outputs : NULL;
    for (int32_t output = 0; directions && output < criterion->outputs; output++) {
        if (directions[output]) {
            return directions;
        }
    }
    return NULL;
}

static double counted_sum(const ml_criterion *criterion, double *scores) {
    int32_t count = criterion->outputs;
    if (criterion->counted_outputs) {
        ml_put_largest_first(scores, count, criterion->counted_outputs);
        count = criterion->counted_outputs;
    }
    double sum = 0.0;
    for (int32_t at = 0; at < count; at++) {
        sum += scores[at];
    }
    return sum;
}

typedef struct {
    double mean, score;
} side;

static side side_of(const ml_criterion *criterion, double gradient, double hessian) {
    gradient = ml_soft_threshold(gradient, criterion->alpha);
    double mean = gradient / (hessian + criterion->lambda);
    return (side){mean, mean * gradient};
}

double ml_node_score(const ml_criterion *criterion, const double *sums, double *spare) {
    for (int32_t output = 0; output < criterion->outputs; output++) {
        int32_t lane = ml_gradient_lane(criterion, output);
        spare[output] =
            side_of(criterion, sums[lane], sums[ml_hessian_lane_of(criterion, lane)]).score;
    }
    return counted_sum(criterion, spare);
}

double ml_children_score(const ml_criterion *criterion, const double *left, const double *totals,
                         const int8_t *directions, double *spare) {
    int32_t shared = criterion->hessian_lane, outputs = criterion->outputs;
    if (ML_MIN(left[0], totals[0] - left[0]) < criterion->min_rows ||
        ML_MIN(left[shared], totals[shared] - left[shared]) < criterion->min_hessian) {
        return -1.0;
    }
    bool counts_apart = criterion->counted_outputs && !criterion->counts_jointly;
    for (int32_t output = 0; output < outputs; output++) {
        int32_t g = ml_gradient_lane(criterion, output), h = ml_hessian_lane_of(criterion, g);
        side low = side_of(criterion, left[g], left[h]);
        side high = side_of(criterion, totals[g] - left[g], totals[h] - left[h]);
        if (directions && directions[output] * (low.mean - high.mean) < 0.0) {
            low = side_of(criterion, totals[g], totals[h]);
            high.score = 0.0;
        }
        spare[output] = counts_apart ? low.score : low.score + high.score;
        spare[outputs + output] = high.score;
    }
    return counted_sum(criterion, spare) +
           (counts_apart ? counted_sum(criterion, spare + outputs) : 0.0);
}
