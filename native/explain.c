/* Shapley values for blocks of rows, spread over threads; see explain.h. */
#include "kernels/table.h"
#include "team.h"

/* With fewer rows than this, or sums that no cache holds, rows go one at a time. */
enum { FEWEST_TOGETHER = 5, MOST_SUMS_TOGETHER = 1 << 20 };

typedef struct {
    const ml_matrix *matrix;
    double *values;
    int32_t block_rows;
    int32_t together;
    ml_explanation *workers;
} batch;

int32_t ml_forest_depth(const ml_forest *forest) {
    int32_t depth = 0;
    for (const ml_compiled_part *part = forest->parts; part < forest->parts + forest->part_count;
         part++) {
        for (int32_t tree = 0; tree < part->given.trees; tree++) {
            depth = ML_MAX(depth, part->trees[tree].depth);
        }
    }
    return depth;
}

/* The roots of a Legendre polynomial by Newton's method, moved to between 0 and 1. */
static void make_rule(int32_t points, ml_point *rule) {
    for (int32_t at = 0; at < points; at++) {
        double x = cos(M_PI * (at + 0.75) / (points + 0.5)), slope = 1;
        for (int32_t step = 0; step < 6; step++) {
            double lower = 1, value = x;
            for (int32_t degree = 2; degree <= points; degree++) {
                double higher = ((2 * degree - 1) * x * value - (degree - 1) * lower) / degree;
                lower = value;
                value = higher;
            }
            slope = points * (x * value - lower) / (x * x - 1);
            x -= value / slope;
        }
        double t = (1 + x) / 2, weight = 1 / ((1 - x * x) * slope * slope);
        rule[at] = (ml_point){t, -weight / (1 - t), weight};
    }
}

void ml_add_scaled(const ml_part *part, const double *sums, int64_t stride, double *scores) {
    int64_t count = part->output_count;
    for (int64_t column = 0; column < (part->mixes ? part->width : 1); column++) {
        for (int64_t at = 0; at < count; at++) {
            double sum = sums[(part->mixes ? column : at) * stride];
            scores[part->outputs[at]] += part->scale[column * count + at] * sum;
        }
    }
}

/* Where a limit holds the terms' sum back, they all give way in proportion. */
static void start_values(const ml_forest *forest, const ml_matrix *matrix, int64_t first_row,
                         int32_t rows, double *values) {
    const ml_linear *linear = &forest->map.linear;
    int64_t outputs = forest->map.outputs, last = forest->inputs * outputs, size = last + outputs;
    for (int64_t term = 0; term < linear->terms; term++) {
        double cells[ML_BLOCK_ROWS];
        ml_current_kernels()->load_column(&(ml_column){.input = linear->inputs[term]}, matrix,
                                          first_row, rows, cells);
        for (int64_t row = 0; row < rows; row++) {
            double cell = ml_linear_input(linear, term, cells[row]), *own = values + row * size;
            for (int64_t at = 0; at < outputs; at++) {
                own[linear->inputs[term] * outputs + at] +=
                    cell * linear->weights[term * outputs + at];
                own[last + at] += cell * linear->weights[term * outputs + at];
            }
        }
    }
    for (double *own = values; own < values + rows * size; own += size) {
        for (int64_t at = 0; at < outputs; at++) {
            double total = own[last + at], held = 0, at_centre = 0;
            if (linear->terms) {
                held = ml_linear_sum(linear, outputs, at, total);
                at_centre = ml_linear_sum(linear, outputs, at, 0);
            }
            for (int64_t cell = at; total != held - at_centre && cell < last; cell += outputs) {
                own[cell] = isfinite(total) ? own[cell] * ((held - at_centre) / total) : 0;
            }
            own[last + at] = forest->map.offset[at] + at_centre;
        }
    }
}

static void explain_block(void *context, int32_t block, int32_t worker) {
    const batch *job = context;
    ml_explanation work = job->workers[worker];
    const ml_forest *forest = work.forest;
    int64_t first = (int64_t)block * job->block_rows, inputs = forest->inputs;
    int64_t outputs = forest->map.outputs, size = (inputs + 1) * outputs;
    int32_t rows = (int32_t)ML_MIN(job->block_rows, job->matrix->rows - first);
    double *values = job->values + first * size;
    work.ranks = ml_rank_block(forest, job->matrix, first, rows, (uint8_t *)work.ranks.columns);
    start_values(forest, job->matrix, first, rows, values);
    for (int32_t row = 0, together; row < rows; row += together) {
        together = rows - row < FEWEST_TOGETHER ? 1 : job->together;
        for (const ml_compiled_part *part = forest->parts;
             part < forest->parts + forest->part_count; part++) {
            int64_t width = part->given.width * together;
            memset(work.sums, 0, (inputs + 1) * width * sizeof *work.sums);
            ml_current_kernels()->explain_part(&work, part, row, together);
            for (int32_t lane = 0; lane < ML_MIN(together, rows - row); lane++) {
                double *own = values + (row + lane) * size;
                for (int64_t input = 0; input < inputs; input++, own += outputs) {
                    ml_add_scaled(&part->given, work.sums + input * width + lane, together, own);
                }
                ml_add_scaled(&part->given, work.sums + inputs * width, 1, own);
            }
        }
    }
}

static ml_explanation make_worker(ml_arena *arena, const ml_forest *forest, const ml_point *rules,
                                  int32_t depth, int64_t sums) {
    int32_t points = ml_point_count(forest, depth), products = points * ML_EXPLAINED_ROWS;
    ml_explanation work = {forest,
                           rules,
                           {.columns = ML_NEW(arena, int8_t, ml_rank_bytes(forest))},
                           ML_NEW(arena, ml_level, depth + 1),
                           ML_NEW(arena, int32_t, forest->inputs),
                           ML_NEW(arena, double, sums)};
    for (int32_t level = 0; level <= depth && !arena->failed; level++) {
        double *cells = ML_NEW(arena, double, products + 2 * points);
        if (cells) {
            work.path[level] = (ml_level){.share = 1,
                                          .reach = 1,
                                          .factors = cells + products,
                                          .on_weights = cells + products + points,
                                          .products = cells};
        }
    }
    if (!arena->failed) {
        memset(work.level_of_input, 0, forest->inputs * sizeof *work.level_of_input);
        for (int32_t at = 0; at < products; at++) {
            work.path->on[at % ML_EXPLAINED_ROWS] = work.path->products[at] = 1;
        }
    }
    return work;
}

static double cycles_for_a_row(const ml_forest *forest) {
    double cycles = 2.0 * forest->inputs * forest->map.outputs;
    for (const ml_compiled_part *part = forest->parts; part < forest->parts + forest->part_count;
         part++) {
        cycles += part->given.leaves * (8.0 + part->given.width);
    }
    return cycles;
}

ml_status ml_forest_explain(const ml_forest *forest, const ml_matrix *matrix, int32_t threads,
                            double *values) {
    int32_t depth = ml_forest_depth(forest), points = ml_point_count(forest, depth);
    int64_t rows = matrix->rows, sums = (forest->inputs + INT64_C(1)) * forest->max_stride;
    if (rows < 0 || rows > ML_MAX_ROWS || matrix->inputs != forest->inputs ||
        depth > ML_MAX_EXPLAINED_DEPTH) {
        return ML_BAD_INPUT;
    }
    if (rows == 0) {
        return ML_OK;
    }
    bool is_together = rows >= FEWEST_TOGETHER && sums * ML_EXPLAINED_ROWS <= MOST_SUMS_TOGETHER;
    batch job = {matrix, values, .together = is_together ? ML_EXPLAINED_ROWS : 1};
    threads = ml_useful_threads(threads, rows * cycles_for_a_row(forest));
    job.block_rows =
        (int32_t)ML_MIN(ML_CACHE_LINE, ml_round_up(ml_divide_up(rows, threads), job.together));
    int32_t blocks = (int32_t)ml_divide_up(rows, job.block_rows);
    threads = ML_MIN(threads, blocks);

    ml_arena arena = {0};
    ml_point *rules = ML_NEW(&arena, ml_point, ml_rule_start(points + 1));
    job.workers = ML_NEW(&arena, ml_explanation, threads);
    for (int32_t count = 1; count <= points && !arena.failed; count++) {
        make_rule(count, rules + ml_rule_start(count));
    }
    for (int32_t worker = 0; worker < threads && !arena.failed; worker++) {
        job.workers[worker] = make_worker(&arena, forest, rules, depth, sums * job.together);
    }
    if (!arena.failed) {
        ml_run_once(threads, explain_block, &job, blocks);
    }
    ml_arena_free(&arena);
    return arena.failed ? ML_NO_MEMORY : ML_OK;
}
