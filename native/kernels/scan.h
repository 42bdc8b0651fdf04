/* The split search. A vector holds one lane of MID features, so running sums, scores and the
 * best bin so far are all vertical, and each feature keeps the lowest bin of a tie. */
#include "simd.h"

/* The parts of ml_criterion that are worth knowing at compile time. */
typedef struct {
    int32_t lanes, hessian_lane;
    bool is_paired, has_alpha;
    /* Outputs are scored one by one, for monotone directions or to count only the best. */
    bool is_selective;
    const f32_mid *directions; /* [outputs], or NULL */
    i32_mid *tops;             /* [2][counted_outputs] */
} scan_shape;

typedef struct {
    f32_mid score;
    i32_mid bin;
} scan_best;

INLINE f32_mid shrunk_gradient(i32_mid sum, scan_shape shape, float alpha) {
    f32_mid gradient = to_floats(sum);
    if (shape.has_alpha) {
        gradient = magnitudes_of(gradient) - alpha;
        gradient = (f32_mid)(((i32_mid)gradient & (gradient > 0.0f)) | (sum & INT32_MIN));
    }
    return gradient;
}

INLINE f32_mid squared_gradient(i32_mid sum, scan_shape shape, float alpha) {
    f32_mid gradient = shrunk_gradient(sum, shape, alpha);
    return gradient * gradient;
}

/* G^2 / (H + lambda) of both children, for the gradient lanes from `first` to before `end`.
 * Swapping the children gives the same bits, which the ties below rely on. */
INLINE f32_mid children_score(const i32_mid *left, const int32_t *totals, int32_t hessian_lane,
                              int32_t first, int32_t end, scan_shape shape,
                              const ml_criterion *criterion) {
    f32_mid left_top = squared_gradient(left[first], shape, criterion->alpha);
    f32_mid right_top = squared_gradient(totals[first] - left[first], shape, criterion->alpha);
    _Pragma("GCC unroll 7") for (int32_t lane = first + 1; lane < end; lane++) {
        left_top += squared_gradient(left[lane], shape, criterion->alpha);
        right_top += squared_gradient(totals[lane] - left[lane], shape, criterion->alpha);
    }
    f32_mid left_bottom = to_floats(left[hessian_lane]) + criterion->lambda;
    f32_mid right_bottom = to_floats(totals[hessian_lane] - left[hessian_lane]) + criterion->lambda;
    return (left_top * right_bottom + right_top * left_bottom) / (left_bottom * right_bottom);
}

/* Keeps the `count` largest scores in falling order. As below, their bits compare as integers. */
INLINE void rank_score(i32_mid *tops, int32_t count, f32_mid score) {
    i32_mid bits = (i32_mid)score;
    for (int32_t at = is_any_set(bits > tops[count - 1]) ? 0 : count; at < count; at++) {
        i32_mid held = tops[at], is_larger = bits > held;
        tops[at] = select_ints(is_larger, bits, held);
        bits = select_ints(is_larger, held, bits);
    }
}

INLINE f32_mid selective_score(const i32_mid *left, const int32_t *totals, scan_shape shape,
                               const ml_criterion *criterion) {
    int32_t counted = criterion->counted_outputs;
    float alpha = criterion->alpha, lambda = criterion->lambda;
    memset(shape.tops, 0, 2 * counted * sizeof *shape.tops);
    f32_mid sum = {0};
    for (int32_t output = 0; output < criterion->outputs; output++) {
        int32_t g = ml_gradient_lane(criterion, output), h = ml_hessian_lane_of(criterion, g);
        f32_mid low = shrunk_gradient(left[g], shape, alpha);
        f32_mid high = shrunk_gradient(totals[g] - left[g], shape, alpha);
        f32_mid low_mean = low / (to_floats(left[h]) + lambda);
        f32_mid high_mean = high / (to_floats(totals[h] - left[h]) + lambda);
        f32_mid both = low * low_mean + high * high_mean;
        if (shape.directions) {
            f32_mid whole = squared_gradient((i32_mid){0} + totals[g], shape, alpha) /
                            ((float)totals[h] + lambda);
            both = (f32_mid)select_ints(shape.directions[output] * (low_mean - high_mean) < 0.0f,
                                        (i32_mid)whole, (i32_mid)both);
        }
        if (!counted) {
            sum += both;
        } else if (criterion->counts_jointly) {
            rank_score(shape.tops, counted, both);
        } else {
            rank_score(shape.tops, counted, low * low_mean);
            rank_score(shape.tops + counted, counted, high * high_mean);
        }
    }
    for (int32_t at = 0; at < counted; at++) {
        sum += (f32_mid)shape.tops[at] + (f32_mid)shape.tops[counted + at];
    }
    return sum;
}

INLINE void try_split(const i32_mid *left, const int32_t *totals, i32_mid bin, scan_shape shape,
                      const ml_criterion *criterion, scan_best *best) {
    f32_mid score = {0};
    if (shape.is_selective) {
        /* A direction tells bin 0 from its mirror image, so it could win; see scan_direction. */
        score = selective_score(left, totals, shape, criterion);
        score = (f32_mid)((i32_mid)score & (bin != ML_MISSING_LEFT));
    } else if (shape.is_paired) {
        for (int32_t lane = 2; lane < shape.lanes; lane += 2) {
            score += children_score(left, totals, lane, lane + 1, lane + 2, shape, criterion);
        }
    } else {
        score = children_score(left, totals, shape.hessian_lane, shape.hessian_lane + 1,
                               shape.lanes, shape, criterion);
    }
    i32_mid too_few = (left[0] - criterion->min_rows) | (totals[0] - criterion->min_rows - left[0]);
    if (shape.hessian_lane) {
        too_few |=
            (left[1] - criterion->min_hessian) | (totals[1] - criterion->min_hessian - left[1]);
    }
    /* A negative count's sign bit makes the score's bits negative too. Scores are not negative
     * otherwise, so they can be compared as integers, and a NaN from an empty child is no harm. */
    i32_mid bits = (i32_mid)score | (too_few & INT32_MIN), is_better = bits > (i32_mid)best->score;
    best->score = (f32_mid)select_ints(is_better, bits, (i32_mid)best->score);
    best->bin = select_ints(is_better, bin, best->bin);
}

INLINE int64_t lane_offset(uint32_t lane, int64_t plane_stride) {
    return lane / ML_PLANE * plane_stride + lane % ML_PLANE;
}

/* Bin 0 as the last on the left is no threshold. It never wins: with missing values on the right
 * it leaves the left empty, and with them on the left it mirrors a split tried before. */
INLINE void scan_direction(const int32_t *const *features, const ml_tile *tile, bool missing_left,
                           const int32_t *totals, scan_shape shape, const ml_criterion *criterion,
                           i32_mid *left, scan_best *best) {
    int64_t plane_lanes = ML_MIN(shape.lanes, ML_PLANE), plane_stride = tile->plane_stride;
    i32_mid read[4], bin = (i32_mid){0} + (missing_left ? ML_MISSING_LEFT : 0);
    _Pragma("GCC unroll 2") for (int32_t lane = 0; lane < shape.lanes; lane += 4) {
        load_transposed(features, lane_offset(lane, plane_stride), read);
        UNROLL for (int32_t at = 0; at < ML_MIN(4, shape.lanes); at++) {
            left[lane + at] = missing_left ? (i32_mid){0} : -read[at];
        }
    }
    for (int64_t at = 0; at < tile->bins * plane_lanes; at += ML_MAX(4, plane_lanes)) {
        if (shape.lanes == 2) {
            load_transposed(features, at, read);
            UNROLL for (int32_t half = 0; half < 4; half += 2) {
                left[0] += read[half];
                left[1] += read[half + 1];
                try_split(left, totals, bin, shape, criterion, best);
                bin += 1;
            }
            continue;
        }
        _Pragma("GCC unroll 2") for (int32_t lane = 0; lane < shape.lanes; lane += 4) {
            load_transposed(features, at + lane_offset(lane, plane_stride), read);
            UNROLL for (int32_t member = 0; member < 4; member++) {
                left[lane + member] += read[member];
            }
        }
        try_split(left, totals, bin, shape, criterion, best);
        bin += 1;
    }
}

INLINE void scan_features(const ml_criterion *given, const ml_tile *tile, const int32_t *sums,
                          const int32_t *totals, scan_shape shape, const int8_t *const *directions,
                          i32_mid *left, ml_tile_splits *found) {
    const ml_criterion criterion = *given;
    for (int32_t first = 0; first < tile->features; first += MID) {
        const int32_t *features[MID];
        bool has_missing = false;
        UNROLL for (int32_t member = 0; member < MID; member++) {
            features[member] =
                sums + ML_MIN(first + member, tile->features - 1) * tile->feature_stride;
            has_missing |= features[member][0] > 0;
        }
        if (directions) {
            float *signs = (float *)(left + shape.lanes);
            for (int32_t at = 0; at < criterion.outputs * MID; at++) {
                const int8_t *own = directions[ML_MIN(first + at % MID, tile->features - 1)];
                signs[at] = own ? own[at / MID] : 0;
            }
            shape.directions = (const f32_mid *)signs;
        }
        scan_best best = {{0}, {0}};
        for (int missing_left = 0; missing_left <= has_missing; missing_left++) {
            scan_direction(features, tile, missing_left, totals, shape, &criterion, left, &best);
        }
        AT(f32_mid, found->score + first) = best.score;
        AT(i32_mid, found->bin + first) = best.bin;
    }
}

/* With few lanes, the running sums stay in registers. */
INLINE void scan_narrow(const ml_criterion *criterion, const ml_tile *tile, const int32_t *sums,
                        const int32_t *totals, int32_t lanes, int32_t hessian_lane,
                        ml_tile_splits *found) {
    i32_mid left[8];
    scan_features(criterion, tile, sums, totals,
                  (scan_shape){.lanes = lanes, .hessian_lane = hessian_lane}, NULL, left, found);
}

static void scan_tile(const ml_criterion *criterion, const ml_tile *tile, const int32_t *sums,
                      const int32_t *totals, const int8_t *const *directions, int32_t *scratch,
                      ml_tile_splits *found) {
    int32_t lanes = criterion->lanes, hessian_lane = criterion->hessian_lane;
    scan_shape shape = {lanes, hessian_lane, criterion->is_paired,
                        .has_alpha = criterion->alpha > 0.0f};
    if (directions || criterion->counted_outputs) {
        shape.is_selective = true;
        shape.tops = (i32_mid *)scratch + 2 * lanes;
        scan_features(criterion, tile, sums, totals, shape, directions, (i32_mid *)scratch, found);
    } else if (shape.has_alpha) {
        scan_features(criterion, tile, sums, totals, shape, NULL, (i32_mid *)scratch, found);
    } else if (shape.is_paired || lanes > 8) {
        shape.lanes &= ~7;
        shape.has_alpha = false;
        scan_features(criterion, tile, sums, totals, shape, NULL, (i32_mid *)scratch, found);
    } else if (lanes == 2) {
        scan_narrow(criterion, tile, sums, totals, 2, 0, found);
    } else if (lanes == 4 && hessian_lane == 0) {
        scan_narrow(criterion, tile, sums, totals, 4, 0, found);
    } else if (lanes == 4) {
        scan_narrow(criterion, tile, sums, totals, 4, 1, found);
    } else if (hessian_lane == 0) {
        scan_narrow(criterion, tile, sums, totals, 8, 0, found);
    } else {
        scan_narrow(criterion, tile, sums, totals, 8, 1, found);
    }
}
