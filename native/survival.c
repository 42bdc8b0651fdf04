#include "joint_losses.h"

/* Keeps the squares of the sums of risks within a double's range. */
static const double MAX_LOG_RISK = 100.0;

void ml_measure_survival(const ml_loss_head *head, const float *weights, double *spare,
                         double *losses) {
    const ml_head *given = &head->given;
    const float *events = given->targets;
    double *at_risk = spare, *risks = spare + given->run_count, total = 0.0;
    /* From the longest duration down, so the rows so far are those still at risk. */
    for (int32_t run = 0; run < given->run_count; run++) {
        double deaths = 0.0;
        for (int32_t at = given->run_starts[run]; at < given->run_starts[run + 1]; at++) {
            int32_t row = given->order[at];
            double weight = weights ? weights[row] : 1.0;
            double score = ML_MAX(-MAX_LOG_RISK, ML_MIN(given->scores[row], MAX_LOG_RISK));
            risks[at] = exp(score);
            total += weight * risks[at];
            deaths += weight * events[row];
            *losses -= weight * events[row] * score;
        }
        at_risk[run] = total;
        *losses += deaths > 0.0 ? deaths * log(total) : 0.0;
    }

    double hazard = 0.0, squared_hazard = 0.0;
    for (int32_t run = given->run_count - 1; head->gradients && run >= 0; run--) {
        int32_t first = given->run_starts[run], end = given->run_starts[run + 1];
        for (int32_t at = first; at < end; at++) {
            int32_t row = given->order[at];
            if (events[row] > 0.0f) {
                double share = (weights ? weights[row] : 1.0) / at_risk[run];
                hazard += share;
                squared_hazard += share / at_risk[run];
            }
        }
        for (int32_t at = first; at < end; at++) {
            int32_t row = given->order[at];
            double expected = risks[at] * hazard;
            head->gradients[row] = (float)(expected - events[row]);
            head->hessians[row] =
                (float)ML_MAX(expected - risks[at] * risks[at] * squared_hazard, 0.0);
        }
    }
}
