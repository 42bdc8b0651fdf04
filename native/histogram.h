/* Node histograms: their layout, the pool that bounds their memory, and filling them.
 *
 * A tile is 8 features that are filled and searched together: int32 [plane][feature][bin][lane].
 * A plane has at most 8 of the sketch's lanes, so that the bins being filled fit in the L1 cache
 * however wide the sketch. A strip is a run of one panel's tiles; a plane of it fits in L2. */
#ifndef ML_HISTOGRAM_H
#define ML_HISTOGRAM_H

#include "sketch.h"
#include "tree.h"

/* The stride is off a power of two, so that a chunk's tiles fall in different cache sets. */
enum { ML_PLANE = 8, ML_CHUNK_ROWS = 2048, ML_CHUNK_STRIDE = ML_CHUNK_ROWS + 8 };

typedef struct {
    int32_t first_place; /* in its strip's feature_at */
    int32_t features;
    int32_t bins;
    int64_t feature_stride; /* in ints, as are all sizes here */
    int64_t plane_stride;
    int64_t offset; /* within the strip */
} ml_tile;

typedef struct {
    const ml_tile *tiles;
    const int32_t *feature_at;
    int32_t tile_count;
    int32_t features;
    int64_t offset, size;
} ml_strip;

/* Rows copied out side by side, so that each tile reads them in sequence. */
typedef struct {
    uint32_t *rows;
    uint64_t *tiles; /* [tile][ML_CHUNK_STRIDE], a byte per feature */
    int32_t *lanes;  /* [rows][lanes of one plane] */
} ml_chunk;

typedef struct {
    const ml_shards *shards;
    const ml_sketch *sketch;
    ml_strip *strips;
    int32_t strip_count;
    int64_t size, max_strip_size;
    ml_chunk *chunks; /* one per worker */

    /* With fewer rows than this, summing them is cheaper than storing a histogram to subtract. */
    int32_t rows_worth_keeping;
    /* With no more than this, leaving out the empty bins is cheaper than scanning them. */
    int32_t rows_worth_renumbering;
    int32_t *pool; /* [slots][size] */
    int32_t slots;
    int32_t *free_slots;
    int32_t free_count;
} ml_histograms;

/* Lays a tile out at the end of a strip. The strip's `features` is left to the caller. */
void ml_strip_add(ml_strip *strip, ml_tile *tile, int32_t first_place, int32_t features,
                  int32_t bins, int32_t lanes);

ml_histograms ml_histograms_make(ml_arena *arena, const ml_shards *shards, const ml_sketch *sketch,
                                 int32_t wanted_slots, int64_t budget_bytes, int32_t workers);
int32_t ml_histograms_take(ml_histograms *histograms);
/* Returns the node's slot to the pool, if it has one. */
void ml_histograms_release(ml_histograms *histograms, ml_node *node);

static inline int32_t *ml_histogram_strip(const ml_histograms *histograms, int32_t slot,
                                          const ml_strip *strip) {
    return histograms->pool + slot * histograms->size + strip->offset;
}

typedef struct {
    ml_span shards;
    int32_t node;
    int32_t taken; /* of the node's rows in the first of the shards */
} ml_row_reader;

/* Lists the node's next rows, up to a chunk of them, and returns how many. */
int32_t ml_read_rows(ml_row_reader *reader, const ml_shards *shards, uint32_t *rows);

/* Overwrites `sums` with one strip of the histogram of the node's rows in those shards. */
void ml_histogram_build(const ml_histograms *histograms, const ml_strip *strip, int32_t node,
                        ml_span shards, int32_t worker, int32_t *sums);

#endif
