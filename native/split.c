#include "split.h"

#include "kernels/table.h"

/* Below this share of the children's scores, a gain is the rounding of a node that is pure. */
static const double GAIN_NOISE = 1e-12;

ml_split_scratch ml_split_scratch_make(ml_arena *arena, int32_t lanes) {
    return (ml_split_scratch){ML_NEW(arena, int32_t, (int64_t)(ML_TILE + 1) * lanes),
                              ML_NEW(arena, double, 2 * lanes + ml_set_scratch_doubles(lanes))};
}

static void sum_left(const ml_split *split, ml_feature_sums feature, int32_t lanes, int32_t *spare,
                     double *left) {
    if (!split->is_set) {
        ml_span bins = {split->missing_left ? 0 : 1, split->bin + 1};
        ml_current_kernels()->sum_bins(feature.sums, feature.plane_stride, bins, lanes, spare);
    }
    for (int32_t lane = 0; lane < lanes; lane++) {
        left[lane] = split->is_set ? 0 : spare[lane];
        for (int32_t bin = 0; split->is_set && bin < feature.bins; bin++) {
            left[lane] +=
                ml_set_has(&split->left_bins, bin) * ml_bin_sum(feature, bin, lane, lanes);
        }
    }
}

/* The search ranks in float; the winner's gain is worked out again in double. */
static void settle(ml_split *split, const ml_criterion *criterion, ml_feature_sums feature,
                   const double *totals, int32_t *spare, double *side) {
    int32_t lanes = criterion->lanes;
    sum_left(split, feature, lanes, spare, side);
    split->left_rows = (int32_t)side[0];
    if (feature.sums[0] == 0) {
        /* With none seen here, a missing value follows most of the rows. */
        split->missing_left = side[0] >= totals[0] - side[0];
    }
    /* And a category with no rows here is as good as missing. */
    for (int32_t bin = 0; split->is_set && split->missing_left && bin < ML_MAX_BINS; bin++) {
        if (bin >= feature.bins || ml_bin_sum(feature, bin, 0, lanes) == 0) {
            ml_set_add(&split->left_bins, bin);
        }
    }
    double children = ml_node_score(criterion, side);
    for (int32_t lane = 0; lane < lanes; lane++) {
        side[lane] = totals[lane] - side[lane];
    }
    children += ml_node_score(criterion, side);
    double gain = children - ml_node_score(criterion, totals);
    split->gain = gain > GAIN_NOISE * children ? gain * criterion->gain_unit : 0.0;
}

ml_split ml_best_split(const ml_histograms *histograms, const ml_strip *strip, const int32_t *sums,
                       const uint8_t *allowed, ml_split_scratch scratch) {
    const ml_kernels *kernels = ml_current_kernels();
    const ml_criterion *criterion = &histograms->sketch->criterion;
    const ml_bins *bins = histograms->shards->bins;
    int32_t lanes = criterion->lanes, *totals = scratch.ints + ML_TILE * lanes;
    double *wide_totals = scratch.doubles, *spare = scratch.doubles + lanes;
    const ml_tile *last = &strip->tiles[strip->tile_count - 1];
    kernels->sum_bins(sums + last->offset, last->plane_stride, (ml_span){0, last->bins}, lanes,
                      totals);
    for (int32_t lane = 0; lane < lanes; lane++) {
        wide_totals[lane] = totals[lane];
    }

    ml_split best = {.feature = -1};
    ml_feature_sums best_sums = {0};
    for (const ml_tile *tile = strip->tiles; tile <= last; tile++) {
        ml_tile_splits found;
        kernels->scan_tile(criterion, tile, sums + tile->offset, totals, scratch.ints, &found);
        for (int32_t member = 0; member < tile->features; member++) {
            int32_t feature = bins->feature_at[tile->first_place + member];
            if (allowed && !allowed[feature]) {
                continue;
            }
            ml_feature_sums own = {sums + tile->offset + member * tile->feature_stride,
                                   tile->plane_stride, tile->bins};
            bool is_set = bins->kinds[feature] == ML_CATEGORY;
            ml_set set;
            float score = is_set ? ml_best_set(criterion, own, wide_totals, spare, &set)
                                 : found.score[member];
            if (!ml_split_is_beaten(&best, score, feature)) {
                continue;
            }
            best = (ml_split){.feature = feature, .score = score, .is_set = is_set};
            best_sums = own;
            if (is_set) {
                best.left_bins = set;
                best.missing_left = ml_set_has(&set, 0);
            } else {
                best.bin = (uint8_t)(found.bin[member] % ML_MISSING_LEFT);
                best.missing_left = found.bin[member] >= ML_MISSING_LEFT;
            }
        }
    }
    if (best_sums.sums) {
        settle(&best, criterion, best_sums, wide_totals, scratch.ints, spare);
    }
    return best;
}
