/* Answers a few rows one by one, and more in blocks spread over threads; see forest.h.
 * Both add leaves in tree order, so a row's answer does not depend on its batch. */
#include "kernels/table.h"
#include "team.h"

/* Within the stack's limits, a few rows take no allocation, lock or thread. */
enum { FEW_ROWS = 4, STACK_FLOATS = 4096, STACK_COLUMNS = 16384 };

typedef struct {
    const ml_forest *forest;
    ml_matrix matrix;
    double *answers;
    int32_t block_rows;
    uint8_t *ranks; /* [workers][ml_rank_bytes] */
    int64_t sum_floats;
    float *sums; /* [workers][sum_floats] */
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
    return (ml_ranks){(int8_t *)memory, column_mask & -(uint32_t)ML_BLOCK_ROWS, rows};
}

static void predict_block(void *context, int32_t block, int32_t worker) {
    const batch *job = context;
    const ml_forest *forest = job->forest;
    const ml_kernels *kernels = ml_current_kernels();
    int64_t first = (int64_t)block * job->block_rows;
    int32_t rows = (int32_t)ML_MIN(job->block_rows, job->matrix.rows - first);
    float *sums = job->sums + worker * job->sum_floats;
    ml_ranks ranked = ml_rank_block(forest, &job->matrix, first, rows,
                                    job->ranks + worker * ml_rank_bytes(forest));
    double *answers = job->answers + first * forest->map.outputs;
    kernels->start_linear(&forest->map, &job->matrix, first, rows, answers);
    for (const ml_compiled_part *part = forest->parts; part < forest->parts + forest->part_count;
         part++) {
        memset(sums, 0, ml_round_up(rows, ML_CACHE_LINE) * part->stride * sizeof *sums);
        kernels->sum_block(forest, part, &ranked, sums);
        kernels->add_scores(forest, part, sums, rows, answers);
    }
    kernels->finish_scores(&forest->map, rows, answers);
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
    job->ranks = ML_NEW(&arena, uint8_t, threads *ml_rank_bytes(forest));
    job->sum_floats = (int64_t)job->block_rows * forest->max_stride;
    job->sums = ML_NEW(&arena, float, threads * job->sum_floats);
    if (!arena.failed) {
        ml_run_once(threads, predict_block, job, (int32_t)blocks);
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
    ml_matrix matrix = {row, 1, forest->inputs, is_double, bytes, size, NULL, NULL, NULL};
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
