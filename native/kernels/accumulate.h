/* Histogram sums. One row updates one bin of a feature with one vector addition.
 *
 * `width` is the lanes of one plane: 2, 4 or 8. */
#include "simd.h"

enum { L1_INTS = (34 << 10) / sizeof(int32_t), PLANE_VECTORS = ML_PLANE / MID };

/* One row of a plane, in registers. Only the member for the width is ever live. */
typedef struct {
    uint64_t pair;
    i32x4 quad;
    i32_mid full[PLANE_VECTORS];
} plane_row;

INLINE plane_row load_row(const void *start, int32_t width) {
    const int32_t *lanes = start;
    plane_row row = {0};
    if (width == 2) {
        row.pair = AT(const u64_any, lanes);
    } else if (width == 4) {
        row.quad = AT(const i32x4, lanes);
    } else {
        UNROLL for (int32_t part = 0; part < PLANE_VECTORS; part++) {
            row.full[part] = AT(const i32_mid, lanes + part * MID);
        }
    }
    return row;
}

INLINE void store_row(int32_t *lanes, plane_row row, int32_t width) {
    if (width == 2) {
        AT(u64_any, lanes) = row.pair;
    } else if (width == 4) {
        AT(i32x4, lanes) = row.quad;
    } else {
        UNROLL for (int32_t part = 0; part < PLANE_VECTORS; part++) {
            AT(i32_mid, lanes + part * MID) = row.full[part];
        }
    }
}

INLINE plane_row row_plus(plane_row row, const int32_t *lanes, int32_t width) {
    plane_row other = load_row(lanes, width);
    /* The count is the low half and never carries, so one 64-bit addition does both lanes. */
    row.pair += other.pair;
    row.quad += other.quad;
    UNROLL for (int32_t part = 0; part < PLANE_VECTORS; part++) {
        row.full[part] += other.full[part];
    }
    return row;
}

/* Copies the bins of the chunk's rows, tile by tile. */
INLINE void gather_tiles(const uint8_t *bytes, int64_t stride, const uint32_t *restrict rows,
                         int32_t count, int32_t tiles, uint64_t *restrict words) {
    for (int64_t at = 0; at < count; at++) {
        __builtin_prefetch(bytes + rows[at + ML_PREFETCH_ROWS] * stride);
        const uint8_t *own = bytes + rows[at] * stride;
        UNROLL for (int32_t tile = 0; tile < tiles; tile++) {
            words[tile * ML_CHUNK_STRIDE + at] = AT(const u64_any, own + tile * ML_TILE);
        }
    }
}

static void gather_bins(const ml_bins *bins, const ml_strip *strip, const ml_chunk *chunk,
                        int32_t count) {
    int32_t place = strip->tiles[0].first_place;
    ml_panel panel = bins->panels[place / ML_PANEL];
    UNROLL for (int32_t tiles = 1; tiles <= ML_PANEL / ML_TILE; tiles++) {
        if (tiles == strip->tile_count) {
            gather_tiles(panel.bytes + place % ML_PANEL, panel.stride, chunk->rows, count, tiles,
                         chunk->tiles);
        }
    }
}

/* Copies one plane of the chunk's sketch rows, as integers. */
INLINE void gather_plane(const ml_sketch *sketch, int32_t first_lane, const ml_chunk *chunk,
                         int32_t count, int32_t width) {
    int64_t lanes = width < ML_PLANE ? width : sketch->criterion.lanes;
    const float *source = sketch->rows + first_lane;
    const uint32_t *restrict rows = chunk->rows;
    int32_t *restrict out = chunk->lanes;
    for (int64_t at = 0; at < count; at++) {
        __builtin_prefetch(source + rows[at + ML_PREFETCH_ROWS] * lanes);
        store_row(out + at * width, load_row(source + rows[at] * lanes, width), width);
    }
    float scales[ML_PLANE];
    UNROLL for (int32_t lane = 0; lane < ML_PLANE; lane++) {
        scales[lane] = sketch->lane_scales[first_lane + lane % width];
    }
    memset(out + count * width, 0, ML_PLANE * sizeof *out);
    for (int32_t at = 0; at < count * width; at += ML_PLANE) {
        UNROLL for (int32_t part = 0; part < PLANE_VECTORS; part++) {
            int32_t *cells = out + at + part * MID;
            AT(i32_mid, cells) =
                round_to_ints(AT(f32_mid, cells) * AT(f32_mid, scales + part * MID));
        }
    }
}

/* Adds the rows to `features` adjacent features. `bins` is the first one's byte in a tile. */
INLINE void add_features(int32_t *sums, int64_t feature_stride, int32_t features,
                         const uint8_t *bins, const int32_t *rows, int32_t count, int32_t width) {
    int32_t *of_feature[ML_TILE];
    UNROLL for (int32_t feature = 0; feature < features; feature++) {
        of_feature[feature] = sums + feature * feature_stride;
        /* Hides the common base, or each address costs an extra addition. */
        __asm__("" : "+r"(of_feature[feature]));
    }
    for (const int32_t *end = rows + count * width; rows < end; rows += width, bins += ML_TILE) {
        plane_row row = load_row(rows, width);
        UNROLL for (int32_t feature = 0; feature < features; feature++) {
            /* Part of the multiplication is left to the addressing mode. */
            size_t pairs = (size_t)bins[feature] * (width / 2);
            __asm__("" : "+r"(pairs));
            int32_t *bin = of_feature[feature] + 2 * pairs;
            store_row(bin, row_plus(row, bin, width), width);
        }
    }
}

INLINE void add_tile(const ml_tile *tile, const uint8_t *bins, const int32_t *rows, int32_t count,
                     int32_t width, int32_t *sums) {
    int64_t stride = tile->feature_stride;
    int32_t done = 0;
    if (tile->features == 8 && 8 * stride <= L1_INTS) {
        add_features(sums, stride, 8, bins, rows, count, width);
        return;
    }
    for (; done + 4 <= tile->features; done += 4) {
        add_features(sums + done * stride, stride, 4, bins + done, rows, count, width);
    }
    for (; done + 2 <= tile->features; done += 2) {
        add_features(sums + done * stride, stride, 2, bins + done, rows, count, width);
    }
    if (done < tile->features) {
        add_features(sums + done * stride, stride, 1, bins + done, rows, count, width);
    }
}

INLINE void add_planes(const ml_sketch *sketch, const ml_strip *strip, const ml_chunk *chunk,
                       int32_t count, int32_t width, bool is_first, int32_t *sums) {
    for (int32_t plane = 0; plane * width < sketch->criterion.lanes; plane++) {
        gather_plane(sketch, plane * width, chunk, count, width);
        for (int32_t index = 0; index < strip->tile_count; index++) {
            const ml_tile *tile = &strip->tiles[index];
            int32_t *own = sums + tile->offset + plane * tile->plane_stride;
            if (is_first) {
                memset(own, 0, tile->plane_stride * sizeof *own);
            }
            add_tile(tile, (const uint8_t *)(chunk->tiles + index * ML_CHUNK_STRIDE), chunk->lanes,
                     count, width, own);
        }
    }
}

static void add_gathered(const ml_sketch *sketch, const ml_strip *strip, const ml_chunk *chunk,
                         int32_t count, bool is_first, int32_t *sums) {
    WITH_WIDTH(width, sketch->criterion.lanes,
               add_planes(sketch, strip, chunk, count, width, is_first, sums));
}

static void add_sums(int32_t *restrict sums, const int32_t *restrict other, int64_t size) {
    for (int64_t at = 0; at < size; at += WIDE) {
        AT(i32_wide, sums + at) += AT(const i32_wide, other + at);
    }
}

static void subtract_sums(int32_t *restrict sums, const int32_t *restrict other, int64_t size) {
    for (int64_t at = 0; at < size; at += WIDE) {
        AT(i32_wide, sums + at) -= AT(const i32_wide, other + at);
    }
}

INLINE void sum_plane(const int32_t *sums, ml_span bins, int32_t width, int32_t *totals) {
    plane_row total = {0};
    for (int64_t bin = bins.begin; bin < bins.end; bin++) {
        total = row_plus(total, sums + bin * width, width);
    }
    store_row(totals, total, width);
}

static void sum_bins(const int32_t *sums, int64_t plane_stride, ml_span bins, int32_t lanes,
                     int32_t *totals) {
    for (int32_t lane = 0; lane < lanes; lane += ML_PLANE, sums += plane_stride) {
        WITH_WIDTH(width, lanes, sum_plane(sums, bins, width, totals + lane));
    }
}
