/* Quantile bin edges. A value belongs to the first bin whose edge it does not exceed. */
#include "kernels/table.h"
#include "team.h"

/* Columns read in one pass, so that a row-major matrix is not fetched once per column. */
enum { GROUP = 8, RADIX = 256 };

static const uint64_t SIGN = UINT64_C(1) << 63;

typedef struct {
    const ml_matrix *matrix;
    const ml_columns *columns;
    int32_t max_bins;
    double *edges;
    int32_t *edge_counts;
    uint64_t *keys;   /* [workers][GROUP + 1][key_stride] */
    int32_t *repeats; /* [workers][key_stride] */
    int64_t key_stride;
} edge_search;

/* An integer that sorts as the value does. */
static uint64_t key_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN ? -bits : bits | SIGN;
}

static double value_of(uint64_t key) {
    uint64_t bits = key & SIGN ? key ^ SIGN : -key;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Radix sort that skips the digits all keys share. Returns the buffer that holds the result. */
static uint64_t *sort_keys(uint64_t *keys, uint64_t *spare, int32_t count) {
    uint64_t varying = 0;
    for (int32_t index = 0; index < count; index++) {
        varying |= keys[index] ^ keys[0];
    }
    for (int shift = varying ? __builtin_ctzll(varying) : 64; shift < 64; shift += 8) {
        if ((varying >> shift) % RADIX == 0) {
            continue;
        }
        int32_t starts[RADIX] = {0};
        for (int32_t index = 0; index < count; index++) {
            starts[(keys[index] >> shift) % RADIX]++;
        }
        for (int32_t digit = 0, start = 0; digit < RADIX; digit++) {
            start += starts[digit];
            starts[digit] = start - starts[digit];
        }
        for (int32_t index = 0; index < count; index++) {
            spare[starts[(keys[index] >> shift) % RADIX]++] = keys[index];
        }
        uint64_t *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}

/* Keeps one of each sorted key, with its count. One key stands for all the zeros. */
static int32_t count_distinct(uint64_t *keys, int32_t count, int32_t zeros, int32_t *repeats) {
    int32_t distinct = 0;
    for (int32_t index = 0, end; index < count; index = end) {
        for (end = index + 1; end < count && keys[end] == keys[index];) {
            end++;
        }
        repeats[distinct] = keys[index] == key_of(0.0) ? zeros : end - index;
        keys[distinct++] = keys[index];
    }
    return distinct;
}

static double edge_between(double below, double above) {
    double middle = below / 2 + above / 2;
    return middle >= below && middle < above ? middle : below;
}

/* A value with a bin's worth of rows gets a bin of its own; the rest share the others evenly. */
static int32_t choose_edges(const uint64_t *keys, const int32_t *repeats, int32_t distinct,
                            int32_t max_bins, double *edges) {
    int64_t rows = 0;
    for (int32_t index = 0; index < distinct; index++) {
        rows += repeats[index];
    }
    int64_t heavy = rows / max_bins + 1, light_rows = rows, heavy_left = 0, in_bin = 0;
    for (int32_t index = 0; index < distinct; index++) {
        heavy_left += repeats[index] >= heavy;
        light_rows -= repeats[index] >= heavy ? repeats[index] : 0;
    }
    int32_t count = 0;
    for (int32_t index = 0; index + 1 < distinct && count + 1 < max_bins; index++) {
        bool is_heavy = repeats[index] >= heavy;
        heavy_left -= is_heavy;
        in_bin += is_heavy ? 0 : repeats[index];
        int64_t light_bins = max_bins - count - heavy_left;
        bool is_full = in_bin * light_bins >= light_rows || repeats[index + 1] >= heavy;
        if (is_heavy || (is_full && light_bins > 1) || distinct - index <= max_bins - count) {
            edges[count++] = edge_between(value_of(keys[index]), value_of(keys[index + 1]));
            light_rows -= in_bin;
            in_bin = 0;
        }
    }
    return count;
}

static void search_group(void *context, int32_t group, int32_t worker) {
    const edge_search *search = context;
    const ml_matrix *matrix = search->matrix;
    int32_t first = group * GROUP, columns = ML_MIN(GROUP, search->columns->count - first);
    int64_t stride = search->key_stride;
    uint64_t *keys = search->keys + worker * (GROUP + 1) * stride;
    int32_t *repeats = search->repeats + worker * stride;

    /* Zeros are counted and not sorted, so sparse columns cost little. */
    int32_t counts[GROUP] = {0}, zeros[GROUP] = {0};
    for (int64_t done = 0; done < matrix->rows; done += ML_BLOCK_ROWS) {
        int32_t rows = (int32_t)ML_MIN(ML_BLOCK_ROWS, matrix->rows - done);
        for (int32_t column = 0; column < columns; column++) {
            double values[ML_BLOCK_ROWS];
            ml_column source = ml_column_at(search->columns, first + column);
            ml_current_kernels()->load_column(&source, matrix, done, rows, values);
            for (int32_t row = 0; row < rows; row++) {
                keys[column * stride + counts[column]] = key_of(values[row]);
                counts[column] += fabs(values[row]) > 0.0;
                zeros[column] += values[row] == 0.0;
            }
        }
    }
    for (int32_t column = 0; column < columns; column++) {
        uint64_t *own = keys + column * stride;
        own[counts[column]] = key_of(0.0);
        int32_t count = counts[column] + (zeros[column] > 0);
        uint64_t *sorted = sort_keys(own, keys + GROUP * stride, count);
        int32_t distinct = count_distinct(sorted, count, zeros[column], repeats);
        search->edge_counts[first + column] =
            choose_edges(sorted, repeats, distinct, search->max_bins,
                         search->edges + (int64_t)(first + column) * ML_MAX_EDGES);
    }
}

ml_status ml_find_edges(const ml_matrix *matrix, const ml_columns *columns, int32_t max_bins,
                        int32_t threads, double *edges, int32_t *edge_counts) {
    if (max_bins < 2 || max_bins > ML_MAX_EDGES + 1 || matrix->rows > ML_MAX_ROWS ||
        ml_columns_defect(columns, matrix->inputs, matrix->rows)) {
        return ML_BAD_INPUT;
    }
    int32_t groups = (int32_t)ml_divide_up(columns->count, GROUP);
    threads = ml_useful_threads(ML_MIN(threads, groups), 20.0 * matrix->rows * columns->count);
    ml_arena arena = {0};
    edge_search search = {matrix, columns,     max_bins,
                          edges,  edge_counts, .key_stride = matrix->rows + 9};
    search.keys = ML_NEW(&arena, uint64_t, threads *(GROUP + 1) * search.key_stride);
    search.repeats = ML_NEW(&arena, int32_t, (threads * search.key_stride));
    if (!arena.failed) {
        ml_run_once(threads, search_group, &search, groups);
    }
    ml_arena_free(&arena);
    return arena.failed ? ML_NO_MEMORY : ML_OK;
}
