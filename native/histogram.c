#include "histogram.h"

#include "kernels/table.h"

enum {
    /* What a worker adds to at once, so that it stays in its cache. */
    STRIP_PLANE_BYTES = 272 << 10,
    /* With fewer rows, building a histogram again is quicker than keeping and subtracting it. */
    ROWS_PER_STORED_BIN = 2,
    /* A node this small is quicker to search on just the bins that it has rows in. */
    CELLS_PER_RENUMBERED_ROW = 24,
    MOST_RENUMBERED_ROWS = 200
};
enum { LINE_INTS = ML_CACHE_LINE / sizeof(int32_t) };

void ml_strip_add(ml_strip *strip, ml_tile *tile, int32_t first_place, int32_t features,
                  int32_t bins, int32_t lanes) {
    int64_t plane_lanes = ML_MIN(lanes, ML_PLANE);
    /* An odd number of cache lines, or equal bins of all features would share a cache set. */
    int64_t stride = ml_round_up(bins * plane_lanes, LINE_INTS) | LINE_INTS;
    *tile = (ml_tile){first_place, features, bins, stride, features * stride, strip->size};
    strip->tile_count++;
    strip->size += lanes / plane_lanes * tile->plane_stride;
}

static void lay_out(ml_histograms *histograms, ml_tile *tiles) {
    const ml_bins *bins = histograms->shards->bins;
    int32_t lanes = histograms->sketch->criterion.lanes;
    int64_t most_ints = ml_divide_up(lanes, ML_PLANE) * STRIP_PLANE_BYTES / sizeof(int32_t);
    for (int32_t place = 0; place < bins->features;) {
        ml_strip *strip = &histograms->strips[histograms->strip_count++];
        *strip = (ml_strip){tiles + place / ML_TILE, bins->feature_at, .offset = histograms->size};
        /* Tiles only shrink, so the next one is no larger than the average so far. */
        do {
            int32_t features = ML_MIN(ML_TILE, bins->features - place);
            ml_strip_add(strip, tiles + place / ML_TILE, place, features,
                         ml_bin_count(bins, bins->feature_at[place]), lanes);
            strip->features += features;
            place += features;
        } while (place < bins->features && place % ML_PANEL &&
                 strip->size + strip->size / strip->tile_count <= most_ints);
        histograms->size += strip->size;
        histograms->max_strip_size = ML_MAX(histograms->max_strip_size, strip->size);
    }
}

ml_histograms ml_histograms_make(ml_arena *arena, const ml_shards *shards, const ml_sketch *sketch,
                                 int32_t wanted_slots, int64_t budget_bytes, int32_t workers) {
    int64_t tile_count = ml_divide_up(shards->bins->features, ML_TILE);
    int64_t lanes = sketch->criterion.lanes;
    ml_histograms made = {.shards = shards,
                          .sketch = sketch,
                          .strips = ML_NEW(arena, ml_strip, tile_count),
                          .chunks = ML_NEW(arena, ml_chunk, workers)};
    ml_tile *tiles = ML_NEW(arena, ml_tile, tile_count);
    if (arena->failed) {
        return made;
    }
    lay_out(&made, tiles);
    for (int32_t worker = 0; worker < workers; worker++) {
        made.chunks[worker] =
            (ml_chunk){ML_NEW(arena, uint32_t, ML_CHUNK_ROWS + ML_PREFETCH_ROWS),
                       ML_NEW(arena, uint64_t, (ML_CHUNK_STRIDE * (ML_PANEL / ML_TILE))),
                       ML_NEW(arena, int32_t, (ML_CHUNK_STRIDE * ML_PLANE))};
    }
    made.rows_worth_keeping =
        (int32_t)(ROWS_PER_STORED_BIN * made.size / (lanes * shards->bins->features));
    made.rows_worth_renumbering =
        (int32_t)ML_MIN(MOST_RENUMBERED_ROWS,
                        made.size / (CELLS_PER_RENUMBERED_ROW * (int64_t)shards->bins->features));
    made.slots = (int32_t)ML_MAX(2, ML_MIN(wanted_slots, budget_bytes / (4 * made.size)));
    made.pool = ML_NEW(arena, int32_t, (made.slots * made.size));
    made.free_slots = ML_NEW(arena, int32_t, made.slots);
    for (; !arena->failed && made.free_count < made.slots; made.free_count++) {
        made.free_slots[made.free_count] = made.slots - 1 - made.free_count;
    }
    return made;
}

int32_t ml_histograms_take(ml_histograms *histograms) {
    return histograms->free_slots[--histograms->free_count];
}

void ml_histograms_release(ml_histograms *histograms, ml_node *node) {
    if (node->slot >= 0) {
        histograms->free_slots[histograms->free_count++] = node->slot;
        node->slot = -1;
    }
}

int32_t ml_read_rows(ml_row_reader *reader, const ml_shards *shards, uint32_t *rows) {
    int32_t held = 0;
    for (; reader->shards.begin < reader->shards.end; reader->shards.begin++, reader->taken = 0) {
        const ml_shard *shard = &shards->shards[reader->shards.begin];
        ml_span span = shard->spans[reader->node];
        const uint16_t *order = shard->order + span.begin + reader->taken;
        int32_t left = span.end - span.begin - reader->taken,
                count = ML_MIN(left, ML_CHUNK_ROWS - held);
        uint32_t first_row = (uint32_t)shard->first_row;
        for (int32_t at = 0; at < count; at++) {
            rows[held + at] = first_row + order[at];
        }
        held += count;
        if (count < left) {
            reader->taken += count;
            break;
        }
    }
    memset(rows + held, 0, ML_PREFETCH_ROWS * sizeof *rows);
    return held;
}

void ml_histogram_build(const ml_histograms *histograms, const ml_strip *strip, int32_t node,
                        ml_span shards, int32_t worker, int32_t *sums) {
    const ml_kernels *kernels = ml_current_kernels();
    const ml_chunk *chunk = &histograms->chunks[worker];
    ml_row_reader reader = {shards, node, 0};
    for (bool is_first = true; reader.shards.begin < shards.end; is_first = false) {
        int32_t rows = ml_read_rows(&reader, histograms->shards, chunk->rows);
        kernels->gather_bins(histograms->shards->bins, strip, chunk, rows);
        kernels->add_gathered(histograms->sketch, strip, chunk, rows, is_first, sums);
    }
}
