#include "split.h"

#include "kernels/table.h"

/* Below this share of the children's scores, a gain is the rounding of a node that is pure. */
static const double GAIN_NOISE = 1e-12;

/* The sum over lanes of G^2 / (H + lambda). */
static double node_score(const ml_criterion *criterion, const int32_t *sums) {
    double score = 0.0;
    for (int32_t lane = 1; lane < criterion->lanes; lane++) {
        if (ml_is_gradient_lane(criterion, lane)) {
            double gradient = ml_soft_threshold(sums[lane], criterion->alpha);
            double hessian = sums[criterion->is_paired ? lane - 1 : criterion->hessian_lane];
            score += gradient * gradient / (hessian + criterion->lambda);
        }
    }
    return score;
}

/* The search ranks in float; the winner's gain is worked out again in double. */
static void settle(ml_split *split, const ml_criterion *criterion, const ml_tile *tile,
                   const int32_t *feature_sums, const int32_t *totals, int32_t *side) {
    int32_t lanes = criterion->lanes;
    ml_span bins = {split->missing_left ? 0 : 1, split->bin + 1};
    ml_current_kernels()->sum_bins(feature_sums, tile->plane_stride, bins, lanes, side);
    split->left_rows = side[0];
    if (feature_sums[0] == 0) {
        /* With none seen here, a missing value follows most of the rows. */
        split->missing_left = side[0] >= totals[0] - side[0];
    }
    double children = node_score(criterion, side);
    for (int32_t lane = 0; lane < lanes; lane++) {
        side[lane] = totals[lane] - side[lane];
    }
    children += node_score(criterion, side);
    double gain = children - node_score(criterion, totals);
    split->gain = gain > GAIN_NOISE * children ? gain * criterion->gain_unit : 0.0;
}

ml_split ml_best_split(const ml_histograms *histograms, const ml_strip *strip, const int32_t *sums,
                       const uint8_t *allowed, int32_t *scratch) {
    const ml_kernels *kernels = ml_current_kernels();
    const ml_criterion *criterion = &histograms->sketch->criterion;
    const int32_t *feature_at = histograms->shards->bins->feature_at;
    int32_t *totals = scratch + ML_TILE * criterion->lanes;
    const ml_tile *last = &strip->tiles[strip->tile_count - 1];
    kernels->sum_bins(sums + last->offset, last->plane_stride, (ml_span){0, last->bins},
                      criterion->lanes, totals);

    ml_split best = {.feature = -1};
    const ml_tile *best_tile = NULL;
    const int32_t *best_sums = NULL;
    for (const ml_tile *tile = strip->tiles; tile <= last; tile++) {
        ml_tile_splits found;
        kernels->scan_tile(criterion, tile, sums + tile->offset, totals, scratch, &found);
        for (int32_t member = 0; member < tile->features; member++) {
            ml_split split = {.feature = feature_at[tile->first_place + member],
                              .bin = (uint8_t)(found.bin[member] % ML_MISSING_LEFT),
                              .missing_left = found.bin[member] >= ML_MISSING_LEFT,
                              .score = found.score[member]};
            if (ml_split_beats(&split, &best) && (!allowed || allowed[split.feature])) {
                best = split;
                best_tile = tile;
                best_sums = sums + tile->offset + member * tile->feature_stride;
            }
        }
    }
    if (best_sums) {
        settle(&best, criterion, best_tile, best_sums, totals, totals + criterion->lanes);
    }
    return best;
}
