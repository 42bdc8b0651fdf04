#include "split.h"

#include "kernels/table.h"

/* Below this share of the children's scores, a gain is the rounding of a node that is pure. */
static const double GAIN_NOISE = 1e-12;

/* One node's search. */
typedef struct {
    const ml_criterion *criterion;
    int32_t *ints;
    double *totals, *left, *spare;
} searcher;

ml_split_scratch ml_split_scratch_make(ml_arena *arena, int32_t lanes) {
    return (ml_split_scratch){ML_NEW(arena, int32_t, (int64_t)(ML_SCAN_INTS + 1) * lanes),
                              ML_NEW(arena, double, 2 * lanes + ml_set_scratch_doubles(lanes))};
}

static bool has_rows(const searcher *search, ml_feature_sums feature, int32_t bin) {
    return bin < feature.bins && ml_bin_sum(feature, bin, 0, search->criterion->lanes) > 0;
}

/* Leaves the left child's sums in `left`. */
static double score_split(const searcher *search, const ml_split *split, ml_feature_sums feature) {
    const ml_criterion *criterion = search->criterion;
    int32_t lanes = criterion->lanes;
    if (!split->is_set) {
        ml_span bins = {split->missing_left ? 0 : 1, split->bin + 1};
        ml_current_kernels()->sum_bins(feature.sums, feature.plane_stride, bins, lanes,
                                       search->ints);
    }
    for (int32_t lane = 0; lane < lanes; lane++) {
        search->left[lane] = split->is_set ? 0 : search->ints[lane];
        for (int32_t bin = 0; split->is_set && bin < feature.bins; bin++) {
            search->left[lane] +=
                ml_set_has(&split->left_bins, bin) * ml_bin_sum(feature, bin, lane, lanes);
        }
    }
    return ml_children_score(criterion, search->left, search->totals,
                             ml_directions_of(criterion, split->feature), search->spare);
}

/* One of the gaps between the bins that have rows, with the better way for missing values. */
static void draw_threshold(const searcher *search, ml_split *split, ml_feature_sums feature,
                           uint64_t key) {
    uint8_t filled[ML_MAX_BINS];
    uint32_t count = 0;
    for (int32_t bin = 1; bin < feature.bins; bin++) {
        filled[count] = (uint8_t)bin;
        count += has_rows(search, feature, bin);
    }
    uint32_t has_missing = has_rows(search, feature, 0);
    if (count + has_missing < 2) {
        return;
    }
    ml_split tried = {.feature = split->feature, .bin = filled[key % (count + has_missing - 1)]};
    for (uint32_t side = 0; side <= has_missing; side++) {
        tried.missing_left = side;
        tried.score = (float)score_split(search, &tried, feature);
        *split = tried.score > split->score ? tried : *split;
    }
}

/* The search ranks in float; the winner's gain is worked out again in double. */
static void settle(const searcher *search, ml_split *split, ml_feature_sums feature) {
    double children = score_split(search, split, feature), left_rows = search->left[0];
    double gain = children - ml_node_score(search->criterion, search->totals, search->spare);
    split->gain =
        children > 0.0 && gain > GAIN_NOISE * children ? gain * search->criterion->gain_unit : 0.0;
    split->left_rows = (int32_t)left_rows;
    if (!has_rows(search, feature, 0)) {
        /* With none seen here, a missing value follows most of the rows. */
        split->missing_left = 2 * left_rows >= search->totals[0];
    }
    /* And a category with no rows here is as good as missing. */
    for (int32_t bin = 0; split->is_set && split->missing_left && bin < ML_MAX_BINS; bin++) {
        if (!has_rows(search, feature, bin)) {
            ml_set_add(&split->left_bins, bin);
        }
    }
    if (!split->is_set) {
        int32_t next = split->bin + 1;
        while (next < feature.bins && !has_rows(search, feature, next)) {
            next++;
        }
        split->next_bin = next < feature.bins ? (uint8_t)next : 0;
    }
}

/* False if none of the tile's features may be used. */
static bool scan(const searcher *search, const ml_tile *tile, const int32_t *features,
                 const int32_t *sums, const uint8_t *allowed, ml_tile_splits *found) {
    const ml_criterion *criterion = search->criterion;
    const int8_t *directions[ML_TILE];
    bool is_used = !allowed, has_directions = false;
    for (int32_t member = 0; (allowed || criterion->monotone) && member < tile->features;
         member++) {
        is_used = is_used || allowed[features[member]];
        directions[member] =
            criterion->monotone ? ml_directions_of(criterion, features[member]) : NULL;
        has_directions |= directions[member] != NULL;
    }
    if (is_used && !criterion->draws_thresholds) {
        ml_current_kernels()->scan_tile(criterion, tile, sums,
                                        search->ints + ML_SCAN_INTS * criterion->lanes,
                                        has_directions ? directions : NULL, search->ints, found);
    }
    return is_used;
}

ml_split ml_best_split(const ml_histograms *histograms, const ml_strip *strip, const int32_t *sums,
                       const uint8_t *allowed, uint64_t key, ml_split_scratch scratch) {
    const ml_criterion *criterion = &histograms->sketch->criterion;
    int32_t lanes = criterion->lanes, *totals = scratch.ints + ML_SCAN_INTS * lanes;
    searcher search = {criterion, scratch.ints, scratch.doubles, scratch.doubles + lanes,
                       scratch.doubles + 2 * lanes};
    const ml_tile *last = &strip->tiles[strip->tile_count - 1];
    ml_current_kernels()->sum_bins(sums + last->offset, last->plane_stride,
                                   (ml_span){0, last->bins}, lanes, totals);
    for (int32_t lane = 0; lane < lanes; lane++) {
        search.totals[lane] = totals[lane];
    }

    ml_split best = {.feature = -1};
    ml_feature_sums best_sums = {0};
    for (const ml_tile *tile = strip->tiles; tile <= last; tile++) {
        const int32_t *features = strip->feature_at + tile->first_place;
        ml_tile_splits found;
        if (!scan(&search, tile, features, sums + tile->offset, allowed, &found)) {
            continue;
        }
        for (int32_t member = 0; member < tile->features; member++) {
            int32_t feature = features[member];
            bool is_set = histograms->shards->bins->kinds[feature] == ML_CATEGORY;
            bool is_scanned = !is_set && !criterion->draws_thresholds;
            if ((is_scanned && !ml_split_is_beaten(&best, found.score[member], feature)) ||
                (allowed && !allowed[feature])) {
                continue;
            }
            ml_feature_sums own = {sums + tile->offset + member * tile->feature_stride,
                                   tile->plane_stride, tile->bins};
            ml_split split = {.feature = feature, .is_set = is_set};
            uint64_t draw = ml_hash(~key, feature);
            if (is_scanned) {
                split.score = found.score[member];
                split.bin = (uint8_t)(found.bin[member] % ML_MISSING_LEFT);
                split.missing_left = found.bin[member] >= ML_MISSING_LEFT;
            } else if (is_set) {
                split.score = ml_best_set(criterion, own, search.totals, draw, search.spare,
                                          &split.left_bins);
                split.missing_left = ml_set_has(&split.left_bins, 0);
            } else {
                draw_threshold(&search, &split, own, draw);
            }
            if (ml_split_is_beaten(&best, split.score, feature)) {
                best = split;
                best_sums = own;
            }
        }
    }
    if (best_sums.sums) {
        settle(&search, &best, best_sums);
    }
    return best;
}
