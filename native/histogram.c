#include "histogram.h"

#include "kernels/table.h"

enum { STRIP_PLANE_BYTES = 272 << 10, ROWS_PER_STORED_BIN = 2 };
enum { LINE_INTS = ML_CACHE_LINE / sizeof(int32_t) };

static void lay_out(ml_histograms *histograms, ml_tile *tiles) {
    const ml_bins *bins = histograms->shards->bins;
    int32_t lanes = histograms->sketch->criterion.lanes;
    int64_t plane_lanes = ML_MIN(lanes, ML_PLANE), planes = lanes / plane_lanes;
    ml_strip *strip = NULL;
    for (int32_t place = 0; place < bins->features; place += ML_TILE) {
        ml_tile *tile = &tiles[place / ML_TILE];
        *tile = (ml_tile){.first_place = place,
                          .features = ML_MIN(ML_TILE, bins->features - place),
                          .bins = ml_bin_count(bins, bins->feature_at[place])};
        /* An odd number of cache lines, or equal bins of all features would share a cache set. */
        tile->feature_stride = ml_round_up(tile->bins * plane_lanes, LINE_INTS) | LINE_INTS;
        tile->plane_stride = tile->features * tile->feature_stride;
        int64_t size = planes * tile->plane_stride;
        if (place % ML_PANEL == 0 || 4 * (strip->size + size) > planes * STRIP_PLANE_BYTES) {
            strip = &histograms->strips[histograms->strip_count++];
            *strip = (ml_strip){
                .tiles = tile, .feature_at = bins->feature_at, .offset = histograms->size};
        }
        tile->offset = strip->size;
        strip->tile_count++;
        strip->features += tile->features;
        strip->size += size;
        histograms->size += size;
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
                       ML_NEW(arena, uint64_t, ML_CHUNK_STRIDE *(ML_PANEL / ML_TILE)),
                       ML_NEW(arena, int32_t, ML_CHUNK_STRIDE *ML_PLANE)};
    }
    made.rows_worth_keeping =
        (int32_t)(ROWS_PER_STORED_BIN * made.size / (lanes * shards->bins->features));
    made.slots = (int32_t)ML_MAX(2, ML_MIN(wanted_slots, budget_bytes / (4 * made.size)));
    made.pool = ML_NEW(arena, int32_t, made.slots *made.size);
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

void ml_histogram_build(const ml_histograms *histograms, const ml_strip *strip, int32_t node,
                        ml_span shards, int32_t worker, int32_t *sums) {
    const ml_kernels *kernels = ml_current_kernels();
    const ml_chunk *chunk = &histograms->chunks[worker];
    int32_t held = 0;
    bool is_first = true;
    for (int32_t index = shards.begin; index < shards.end; index++) {
        const ml_shard *shard = &histograms->shards->shards[index];
        ml_span span = shard->spans[node];
        while (span.begin < span.end) {
            if (held == ML_CHUNK_ROWS) {
                kernels->add_chunk(histograms, strip, chunk, held, is_first, sums);
                held = 0;
                is_first = false;
            }
            int32_t count = ML_MIN(span.end - span.begin, ML_CHUNK_ROWS - held);
            uint32_t first_row = (uint32_t)shard->first_row, *rows = chunk->rows + held;
            for (int32_t at = 0; at < count; at++) {
                rows[at] = first_row + shard->order[span.begin + at];
            }
            held += count;
            span.begin += count;
        }
    }
    kernels->add_chunk(histograms, strip, chunk, held, is_first, sums);
}
