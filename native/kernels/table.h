/* The hot loops. Each is written once, in the headers here, and compiled per instruction set.
 *
 * All sets give the same bits: floats are combined in an order that the vector width does not
 * change, and the build keeps the compiler from fusing multiplications with additions. */
#ifndef ML_KERNELS_TABLE_H
#define ML_KERNELS_TABLE_H

#include "../explain.h"
#include "../leaves.h"
#include "../split.h"

enum { ML_PREFETCH_ROWS = 48 };

typedef struct {
    const char *name;

    /* At most ML_BLOCK_ROWS rows. */
    void (*load_column)(const ml_column *column, const ml_matrix *matrix, int64_t first_row,
                        int32_t rows, double *values);
    /* Writes rank + bias twice: a missing value ranks 0 in one and 255 in the other. Both are
     * filled to a whole cache line. True if any value was missing. */
    bool (*rank)(const ml_ranker *ranker, const ml_matrix *matrix, int64_t first_row, int32_t rows,
                 uint8_t bias, uint8_t *missing_low, uint8_t *missing_high);

    /* Adds a block to the head's measures, and writes its gradients if the head has any.
     * `weights` are the block's own. */
    void (*measure)(const ml_loss_head *head, const float *weights, int64_t first_row, int32_t rows,
                    float *scratch, ml_measures measures);
    /* Writes a block's sketch rows, and adds each lane's magnitude to `magnitudes`. */
    void (*sketch)(const ml_sketch *sketch, const ml_objective *objective, int64_t first_row,
                   int32_t rows, float *scratch, double *magnitudes);

    /* Copies the strip's bins of the rows listed in the chunk to its tiles. */
    void (*gather_bins)(const ml_bins *bins, const ml_strip *strip, const ml_chunk *chunk,
                        int32_t rows);
    /* Adds those rows to the strip, which is cleared first if `is_first`. */
    void (*add_gathered)(const ml_sketch *sketch, const ml_strip *strip, const ml_chunk *chunk,
                         int32_t rows, bool is_first, int32_t *sums);
    void (*add_sums)(int32_t *sums, const int32_t *other, int64_t size);
    void (*subtract_sums)(int32_t *sums, const int32_t *other, int64_t size);
    void (*sum_bins)(const int32_t *sums, int64_t plane_stride, ml_span bins, int32_t lanes,
                     int32_t *totals);
    /* `directions` has an entry per feature, or is NULL. `scratch` holds ML_SCAN_INTS per lane. */
    void (*scan_tile)(const ml_criterion *criterion, const ml_tile *tile, const int32_t *sums,
                      const int32_t *totals, const int8_t *const *directions, int32_t *scratch,
                      ml_tile_splits *found);

    /* Stable. Returns how many rows go left. */
    int32_t (*partition)(const ml_split *split, const uint8_t *column, uint16_t *order,
                         int32_t count, uint16_t *spare);
    /* Adds to a leaf's sums. Unit Hessians are left alone: their sum is the leaf's weight. */
    void (*sum_leaf)(const ml_loss_head *head, const ml_leaf_rows *rows, int64_t *gradients,
                     int64_t *hessians);

    /* Adds one leaf to each row. */
    void (*add_leaves)(const float *values, const uint32_t *starts, int32_t rows, int32_t stride,
                       float *sums);

    /* Adds a part's leaves. `sums` has room for the rows rounded up to a multiple of 64. */
    void (*sum_block)(const ml_forest *forest, const ml_compiled_part *part, const ml_ranks *ranks,
                      float *sums);
    /* Writes a byte per column. */
    void (*rank_row)(const ml_forest *forest, const ml_matrix *matrix, int64_t row, int8_t *ranks);
    void (*sum_row)(const ml_forest *forest, const ml_compiled_part *part, const int8_t *ranks,
                    float *sums);
    /* Adds a part's sums to the raw scores. The first part starts them from the offsets. */
    void (*add_scores)(const ml_forest *forest, const ml_compiled_part *part, const float *sums,
                       int32_t rows, double *scores);
    /* With a linear term, starts the raw scores in the first part's place. */
    void (*start_linear)(const ml_output_map *map, const ml_matrix *matrix, int64_t first_row,
                         int32_t rows, double *scores);
    void (*finish_scores)(const ml_output_map *map, int64_t rows, double *scores);

    /* Adds a part's Shapley values for ML_EXPLAINED_ROWS rows of the block, or for one. */
    void (*explain_part)(const ml_explanation *work, const ml_compiled_part *part,
                         int32_t first_row, int32_t rows);
} ml_kernels;

extern const ml_kernels ml_portable_kernels, ml_avx2_kernels, ml_avx512_kernels;

const ml_kernels *ml_current_kernels(void);

#endif
