/* Answers a few rows one by one, and more in blocks spread over threads; see forest.h.
 * Both add leaves in tree order, so a row's answer does not depend on its batch. */
#include "kernels/table.h"
#include "team.h"

/* Within the stack's limits, a few rows take no allocation, lock or thread. */
enum { FEW_ROWS = 4, STACK_FLOATS = 4096, STACK_COLUMNS = 16384 };
/* A model that no cache holds takes several blocks through a few of its trees at a time. */
enum { CACHED_BYTES = 384 << 10, MOST_BLOCKS_AT_ONCE = 32, TASKS_FOR_A_THREAD = 4 };

typedef struct {
    const ml_forest *forest;
    ml_matrix matrix;
    double *answers;
    int32_t block_rows;
    int32_t blocks_at_once;
    uint8_t *ranks; /* [workers][blocks_at_once][block_bytes] */
    int64_t sum_floats;
    float *sums; /* [workers][blocks_at_once][sum_floats] */
} batch;

ml_ranks ml_rank_block(const ml_forest *forest, const ml_matrix *matrix, int64_t first_row,
                       int32_t rows, uint8_t *memory) {
    const ml_kernels *kernels = ml_current_kernels();
    uint32_t to_second = forest->second_columns * ML_BLOCK_ROWS;
    bool has_missing = false;
    for (int64_t index = 0; index < forest->ranker_count; index++) {
        uint8_t *column = memory + index * ML_BLOCK_ROWS;
        has_missing |= kernels->rank(&forest->rankers[index], matrix, first_row, rows, ML_RANK_BIAS,
                                     column, column + to_second);
    }
    /* With nothing missing the two sets of columns are equal, and one takes half the cache. */
    uint32_t column_mask = has_missing ? UINT32_MAX : to_second - 1;
    return (ml_ranks){(int8_t *)memory, column_mask & -(uint32_t)ML_BLOCK_ROWS, rows, NULL};
}

static ml_ranks load_block(const ml_forest *forest, const ml_matrix *matrix, int64_t first_row,
                           int32_t rows, uint8_t *memory) {
    if (!forest->value_nodes) {
        return ml_rank_block(forest, matrix, first_row, rows, memory);
    }
    for (int64_t column = 0; column < forest->value_column_count; column++) {
        double *lowest = (double *)memory + 2 * column * ML_BLOCK_ROWS,
               *own = lowest + ML_BLOCK_ROWS;
        ml_current_kernels()->load_column(&forest->value_columns[column], matrix, first_row, rows,
                                          own);
        for (int32_t row = 0; row < rows; row++) {
            lowest[row] = own[row] == own[row] ? own[row] : -INFINITY;
        }
    }
    return (ml_ranks){.rows = rows, .values = (double *)memory};
}

static int64_t block_bytes(const ml_forest *forest) {
    return forest->value_nodes
               ? 2 * ML_BLOCK_ROWS * (int64_t)sizeof(double) * forest->value_column_count
               : ml_rank_bytes(forest);
}

static int64_t bytes_of(const ml_part *part) {
    return part->value_count * sizeof(float) +
           part->leaves * 2 * (sizeof(ml_walk_node) + sizeof(uint32_t));
}

static void predict_some_blocks(void *context, int32_t task, int32_t worker) {
    const batch *job = context;
    const ml_forest *forest = job->forest;
    const ml_kernels *kernels = ml_current_kernels();
    int64_t own = (int64_t)worker * job->blocks_at_once, step = job->block_rows;
    int64_t first = (int64_t)task * job->blocks_at_once * step, outputs = forest->map.outputs;
    int32_t blocks =
        (int32_t)ML_MIN(job->blocks_at_once, ml_divide_up(job->matrix.rows - first, step));
    float *sums = job->sums + own * job->sum_floats;
    double *answers = job->answers + first * outputs;
    ml_ranks ranked[MOST_BLOCKS_AT_ONCE];
    for (int32_t at = 0; at < blocks; at++) {
        int64_t start = first + at * step;
        int32_t rows = (int32_t)ML_MIN(step, job->matrix.rows - start);
        ranked[at] = load_block(forest, &job->matrix, start, rows,
                                job->ranks + (own + at) * block_bytes(forest));
        kernels->start_linear(&forest->map, &job->matrix, start, rows,
                              answers + at * step * outputs);
    }
    for (const ml_compiled_part *part = forest->parts; part < forest->parts + forest->part_count;
         part++) {
        int64_t trees = part->given.trees,
                block_floats = ml_round_up(step, ML_CACHE_LINE) * part->stride;
        int64_t at_once =
            blocks > 1 ? trees * CACHED_BYTES / (bytes_of(&part->given) + 1) + 1 : trees;
        memset(sums, 0, blocks * block_floats * sizeof *sums);
        for (int64_t done = 0; done < trees; done += at_once) {
            ml_compiled_part some = *part;
            some.trees += done;
            some.given.trees = (int32_t)ML_MIN(at_once, trees - done);
            for (int32_t at = 0; at < blocks; at++) {
                kernels->sum_block(forest, &some, &ranked[at], sums + at * block_floats);
            }
        }
        for (int32_t at = 0; at < blocks; at++) {
            kernels->add_scores(forest, part, sums + at * block_floats, ranked[at].rows,
                                answers + at * step * outputs);
        }
    }
    kernels->finish_scores(&forest->map, ML_MIN(blocks * step, job->matrix.rows - first), answers);
}

static int32_t blocks_at_once(const ml_forest *forest, int64_t blocks, int32_t threads) {
    int64_t bytes = 0, sum_bytes = (int64_t)ML_BLOCK_ROWS * forest->max_stride * sizeof(float);
    for (int32_t part = 0; part < forest->part_count; part++) {
        /* Small trees are read from end to end, which costs little from any memory. So are wide
         * leaves, whose sums could not stay in registers over fewer trees. */
        const ml_part *own = &forest->parts[part].given;
        bytes += own->leaves > 128 * (int64_t)own->trees && own->width <= 32 ? bytes_of(own) : 0;
    }
    int64_t most = CACHED_BYTES / (sum_bytes + block_bytes(forest) / 8);
    most = ML_MIN(ML_MIN(most, MOST_BLOCKS_AT_ONCE), blocks / (threads * TASKS_FOR_A_THREAD));
    return bytes > 4 * CACHED_BYTES ? (int32_t)ML_MAX(most, 1) : 1;
}

static ml_status predict_blocks(batch *job, int32_t threads) {
    const ml_forest *forest = job->forest;
    int64_t rows = job->matrix.rows;
    threads = ml_useful_threads(threads, rows * forest->row_cycles);
    job->block_rows =
        (int32_t)ML_MIN(ML_BLOCK_ROWS, ml_round_up(ml_divide_up(rows, threads), ML_CACHE_LINE));
    int64_t blocks = ml_divide_up(rows, job->block_rows);
    if (blocks > INT32_MAX) {
        return ML_BAD_INPUT;
    }
    threads = (int32_t)ML_MIN(threads, blocks);

    ml_arena arena = {0};
    job->blocks_at_once = blocks_at_once(forest, blocks, threads);
    int64_t places = (int64_t)threads * job->blocks_at_once;
    job->ranks = ML_NEW(&arena, uint8_t, places *block_bytes(forest));
    job->sum_floats = (int64_t)job->block_rows * forest->max_stride;
    job->sums = ML_NEW(&arena, float, places * job->sum_floats);
    if (!arena.failed) {
        ml_run_once(threads, predict_some_blocks, job,
                    (int32_t)ml_divide_up(blocks, job->blocks_at_once));
    }
    ml_arena_free(&arena);
    return arena.failed ? ML_NO_MEMORY : ML_OK;
}

ml_status ml_forest_predict(const ml_forest *forest, const ml_matrix *matrix, int32_t threads,
                            double *answers) {
    int64_t rows = matrix->rows;
    if (rows < 0 || matrix->inputs != forest->inputs) {
        return ML_BAD_INPUT;
    }
    if (rows == 0) {
        return ML_OK;
    }
    if (rows > FEW_ROWS || matrix->column_starts || forest->max_stride > STACK_FLOATS ||
        2 * forest->second_columns > STACK_COLUMNS) {
        return predict_blocks(&(batch){.forest = forest, .matrix = *matrix, .answers = answers},
                              threads);
    }
    const ml_kernels *kernels = ml_current_kernels();
    _Alignas(ML_CACHE_LINE) float sums[STACK_FLOATS];
    int8_t ranks[STACK_COLUMNS];
    kernels->start_linear(&forest->map, matrix, 0, (int32_t)rows, answers);
    for (int64_t row = 0; row < rows; row++) {
        kernels->rank_row(forest, matrix, row, ranks);
        for (const ml_compiled_part *part = forest->parts;
             part < forest->parts + forest->part_count; part++) {
            memset(sums, 0, part->stride * sizeof *sums);
            kernels->sum_row(forest, part, ranks, sums);
            kernels->add_scores(forest, part, sums, 1, answers + row * forest->map.outputs);
        }
    }
    kernels->finish_scores(&forest->map, rows, answers);
    return ML_OK;
}

ml_status ml_forest_predict_row(const ml_forest *forest, const void *row, int64_t bytes,
                                double *answers) {
    bool is_double = bytes == forest->inputs * (int64_t)sizeof(double);
    int64_t size = is_double ? sizeof(double) : sizeof(float);
    ml_matrix matrix = {row, 1, forest->inputs, is_double, bytes, size, NULL, NULL, NULL, false};
    return bytes == forest->inputs * size ? ml_forest_predict(forest, &matrix, 1, answers)
                                          : ML_BAD_INPUT;
}

ml_status ml_finish_scores(const ml_output_map *map, int64_t rows, double *scores) {
    if (ml_map_defect(map, INT32_MAX)) {
        return ML_BAD_INPUT;
    }
    ml_current_kernels()->finish_scores(map, rows, scores);
    return ML_OK;
}
