/* Chooses between the walk and the blocks (see forest.h), and spreads blocks over threads.
 * Both add leaves in tree order, so a row's answer does not depend on its batch. */
#include "kernels/table.h"
#include "team.h"

/* Up to STACK_FLOATS sums, the walk allocates nothing. */
enum { MAX_WALKED_ROWS = 32, STACK_FLOATS = 4096, TREE_GROUP = 8 };
/* A block costs this many rows' worth however few it holds. */
static const double MIN_BLOCK_COST = 24.0;

typedef struct {
    const ml_forest *forest;
    ml_matrix matrix;
    double *answers;
    int32_t block_rows;
    int64_t rank_bytes; /* of one of the two sets of byte columns */
    uint8_t *ranks;     /* [workers][2][rankers][ML_BLOCK_ROWS] */
    int64_t sum_floats;
    float *sums; /* [workers][sum_floats] */
} batch;

static void predict_block(void *context, int32_t block, int32_t worker) {
    const batch *job = context;
    const ml_forest *forest = job->forest;
    const ml_kernels *kernels = ml_current_kernels();
    int64_t first = (int64_t)block * job->block_rows;
    int32_t rows = (int32_t)ML_MIN(job->block_rows, job->matrix.rows - first);
    uint8_t *ranks = job->ranks + worker * 2 * job->rank_bytes;
    float *sums = job->sums + worker * job->sum_floats;

    bool has_missing = false;
    for (int64_t index = 0; index < forest->ranker_count; index++) {
        uint8_t *column = ranks + index * ML_BLOCK_ROWS;
        has_missing |= kernels->rank(&forest->rankers[index], &job->matrix, first, rows,
                                     ML_RANK_BIAS, column, column + job->rank_bytes);
    }
    /* With nothing missing the two sets are equal, and reading one halves the cache needed. */
    ml_ranks ranked = {(const int8_t *)ranks, has_missing ? job->rank_bytes : 0, rows};
    memset(sums, 0, (size_t)rows * forest->stride * sizeof *sums);
    for (int32_t tree = 0; tree < forest->tree_count; tree += TREE_GROUP) {
        _Alignas(ML_CACHE_LINE) uint32_t leaves[TREE_GROUP][ML_BLOCK_ROWS];
        int32_t count = ML_MIN(TREE_GROUP, forest->tree_count - tree);
        for (int32_t member = 0; member < count; member++) {
            kernels->find_leaves(forest, &forest->trees[tree + member], &ranked, leaves[member]);
        }
        kernels->add_leaves(forest->values, (uint32_t *)leaves, count, rows, forest->stride, sums);
    }
    kernels->map_outputs(forest, sums, rows, job->answers + first * forest->map.outputs);
}

static ml_status predict_blocks(batch *job, int32_t threads) {
    const ml_forest *forest = job->forest;
    int64_t rows = job->matrix.rows;
    threads = ml_useful_threads(threads, rows * forest->block_cycles);
    job->block_rows =
        (int32_t)ML_MIN(ML_BLOCK_ROWS, ml_round_up(ml_divide_up(rows, threads), ML_CACHE_LINE));
    int64_t blocks = ml_divide_up(rows, job->block_rows);
    if (blocks > INT32_MAX) {
        return ML_BAD_INPUT;
    }
    threads = (int32_t)ML_MIN(threads, blocks);

    ml_arena arena = {0};
    job->rank_bytes = (int64_t)forest->ranker_count * ML_BLOCK_ROWS;
    job->ranks = ML_NEW(&arena, uint8_t, threads * 2 * job->rank_bytes);
    job->sum_floats = (int64_t)job->block_rows * forest->stride;
    job->sums = ML_NEW(&arena, float, threads * job->sum_floats);
    if (!arena.failed) {
        ml_run_once(threads, predict_block, job, (int32_t)blocks);
    }
    ml_arena_free(&arena);
    return arena.failed ? ML_NO_MEMORY : ML_OK;
}

ml_status ml_forest_predict(const ml_forest *forest, const void *data, int64_t rows, bool is_double,
                            int64_t row_stride, int64_t column_stride, int32_t threads,
                            double *answers) {
    ml_matrix matrix = {data, rows, forest->features, is_double, row_stride, column_stride, NULL};
    if (rows <= 0) {
        return rows == 0 ? ML_OK : ML_BAD_INPUT;
    }
    bool walk_is_cheaper = rows * forest->walk_cycles <= MIN_BLOCK_COST * forest->block_cycles;
    if (rows > MAX_WALKED_ROWS || forest->stride > STACK_FLOATS || (rows > 1 && !walk_is_cheaper)) {
        return predict_blocks(&(batch){.forest = forest, .matrix = matrix, .answers = answers},
                              threads);
    }
    const ml_kernels *kernels = ml_current_kernels();
    _Alignas(ML_CACHE_LINE) float sums[STACK_FLOATS];
    for (int64_t row = 0; row < rows; row++) {
        kernels->walk(forest, &matrix, row, sums);
        kernels->map_outputs(forest, sums, 1, answers + row * forest->map.outputs);
    }
    return ML_OK;
}
