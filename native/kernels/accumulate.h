/* Histogram sums. One row updates one bin of a feature with one vector addition. */
#include "simd.h"

enum { L1_INTS = (34 << 10) / sizeof(int32_t) };

INLINE void add_lanes(int32_t *restrict sums, const int32_t *restrict row, int32_t lanes) {
    if (lanes == 2) {
        /* The count is the low half and never carries, so one 64-bit addition does both. */
        AT(u64_any, sums) += AT(const u64_any, row);
    } else if (lanes == 4) {
        AT(i32x4, sums) += AT(const i32x4, row);
    } else {
        for (int32_t lane = 0; lane < lanes; lane += MID) {
            AT(i32_mid, sums + lane) += AT(const i32_mid, row + lane);
        }
    }
}

/* Copies the chunk's bins and lanes side by side, and makes the lanes integers. */
INLINE void gather_chunk(const ml_histograms *histograms, const ml_strip *strip,
                         const ml_chunk *chunk, int32_t count, int32_t lanes) {
    int32_t place = strip->tiles[0].first_place, tiles = strip->tile_count;
    ml_panel panel = histograms->shards->bins->panels[place / ML_PANEL];
    const uint8_t *bytes = panel.bytes + place % ML_PANEL;
    const float *restrict sketch = histograms->sketch->rows;
    const float *restrict scales = histograms->sketch->lane_scales;
    int64_t chunk_stride = histograms->chunk_stride;
    uint32_t *restrict rows = chunk->rows;
    uint64_t *restrict words = chunk->tiles;
    int32_t *restrict out = chunk->lanes;

    memset(rows + count, 0, ML_PREFETCH_ROWS * sizeof *rows);
    for (int64_t at = 0; at < count; at++) {
        int64_t row = rows[at], ahead = rows[at + ML_PREFETCH_ROWS];
        __builtin_prefetch(bytes + ahead * panel.stride);
        __builtin_prefetch(sketch + ahead * lanes);
        if (lanes > 16) {
            __builtin_prefetch(sketch + ahead * lanes + lanes - 1);
        }
        const uint8_t *own = bytes + row * panel.stride;
        UNROLL for (int32_t tile = 0; tile < ML_PANEL / ML_TILE; tile++) {
            if (tile < tiles) {
                words[tile * chunk_stride + at] = AT(const u64_any, own + tile * ML_TILE);
            }
        }
        for (int32_t lane = 0; lane < lanes; lane += ML_MIN(lanes, 8)) {
            memcpy(out + at * lanes + lane, sketch + row * lanes + lane, 4 * ML_MIN(lanes, 8));
        }
    }

    /* Rounding is vertical, so narrow rows are done several to a vector. */
    f32_mid narrow_scales;
    UNROLL for (int32_t lane = 0; lane < MID; lane++) {
        narrow_scales[lane] = scales[lane % lanes];
    }
    int32_t period = ML_MAX(lanes, MID);
    memset(out + (int64_t)count * lanes, 0, MID_BYTES);
    for (int64_t at = 0; at < (int64_t)count * lanes; at += period) {
        for (int32_t lane = 0; lane < period; lane += MID) {
            f32_mid scale = lanes <= MID ? narrow_scales : AT(const f32_mid, scales + lane);
            AT(i32_mid, out + at + lane) = round_to_ints(AT(f32_mid, out + at + lane) * scale);
        }
    }
}

/* Adds the rows to `features` adjacent features. `bins` is the first one's byte in a tile. */
INLINE void add_features(int32_t *sums, int64_t feature_stride, int32_t features,
                         const uint8_t *bins, const int32_t *rows, int32_t count, int32_t lanes) {
    int32_t *of_feature[ML_TILE];
    UNROLL for (int32_t feature = 0; feature < features; feature++) {
        of_feature[feature] = sums + feature * feature_stride;
        /* Hides the common base, or each address costs an extra addition. */
        __asm__("" : "+r"(of_feature[feature]));
    }
    for (const int32_t *end = rows + (int64_t)count * lanes; rows < end;
         rows += lanes, bins += ML_TILE) {
        int32_t held[8];
        memcpy(held, rows, 4 * ML_MIN(lanes, 8));
        UNROLL for (int32_t feature = 0; feature < features; feature++) {
            add_lanes(of_feature[feature] + (size_t)bins[feature] * lanes, lanes <= 8 ? held : rows,
                      lanes);
        }
    }
}

INLINE void add_tile(const ml_tile *tile, const uint8_t *bins, const int32_t *rows, int32_t count,
                     int32_t lanes, int32_t *sums) {
    /* As many features at a time as leave their bins in the L1 cache. */
    int64_t stride = tile->feature_stride, fitting = L1_INTS / stride;
    int32_t done = 0;
    if (fitting >= 8 && tile->features == 8) {
        add_features(sums, stride, 8, bins, rows, count, lanes);
        return;
    }
    for (; fitting >= 4 && done + 4 <= tile->features; done += 4) {
        add_features(sums + done * stride, stride, 4, bins + done, rows, count, lanes);
    }
    for (; done + 2 <= tile->features; done += 2) {
        add_features(sums + done * stride, stride, 2, bins + done, rows, count, lanes);
    }
    if (done < tile->features) {
        add_features(sums + done * stride, stride, 1, bins + done, rows, count, lanes);
    }
}

INLINE void add_tiles(const ml_histograms *histograms, const ml_strip *strip, const ml_chunk *chunk,
                      int32_t count, int32_t lanes, bool is_first, int32_t *sums) {
    gather_chunk(histograms, strip, chunk, count, lanes);
    for (int32_t index = 0; index < strip->tile_count; index++) {
        const ml_tile *tile = &strip->tiles[index];
        if (is_first) {
            memset(sums + tile->offset, 0, tile->features * tile->feature_stride * sizeof *sums);
        }
        add_tile(tile, (const uint8_t *)(chunk->tiles + index * histograms->chunk_stride),
                 chunk->lanes, count, lanes, sums + tile->offset);
    }
}

static void add_chunk(const ml_histograms *histograms, const ml_strip *strip, const ml_chunk *chunk,
                      int32_t count, bool is_first, int32_t *sums) {
    WITH_CONSTANT(lanes, histograms->sketch->criterion.lanes,
                  add_tiles(histograms, strip, chunk, count, lanes, is_first, sums));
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

INLINE void sum_lanes(const int32_t *sums, int32_t bins, int32_t lanes, int32_t *totals) {
    int32_t width = ML_MIN(lanes, 8);
    for (int32_t lane = 0; lane < lanes; lane += width) {
        int32_t held[8] = {0};
        for (int64_t bin = 0; bin < bins; bin++) {
            add_lanes(held, sums + bin * lanes + lane, width);
        }
        memcpy(totals + lane, held, width * sizeof *held);
    }
}

static void sum_bins(const int32_t *sums, int32_t bins, int32_t lane_count, int32_t *totals) {
    WITH_CONSTANT(lanes, lane_count, sum_lanes(sums, bins, lanes, totals));
}
