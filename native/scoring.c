#include "scoring.h"

#include "kernels/table.h"

/* A block's scores, gradients and losses fit in the L1 cache together. */
enum { BLOCK_CELLS = 2048, MIN_BLOCK_ROWS = 16, MAX_BLOCK_ROWS = 1024 };

typedef struct {
    ml_scoring *scoring;
    ml_scoring_pass pass;
} scoring_job;

void ml_scoring_init(ml_scoring *scoring, ml_arena *arena, int32_t max_nodes, int32_t workers) {
    int32_t lanes = scoring->sketch ? scoring->sketch->criterion.lanes : 0;
    int32_t block_rows = ML_MIN(MAX_BLOCK_ROWS, BLOCK_CELLS / scoring->objective.max_stride);
    scoring->block_rows = ML_MAX(MIN_BLOCK_ROWS, block_rows);
    scoring->total_count = ML_MEASURES * scoring->objective.outputs + lanes;
    scoring->totals = ML_NEW(arena, double, scoring->total_count);
    scoring->shard_stride = ml_round_up(scoring->total_count, ML_CACHE_LINE / sizeof(double));
    scoring->shard_totals = ML_NEW(arena, double, scoring->shards.count * scoring->shard_stride);
    scoring->scratch = ML_NEW(arena, ml_scoring_scratch, workers);
    int64_t cells = (int64_t)scoring->block_rows * ML_MAX(scoring->objective.max_stride, lanes);
    for (int32_t worker = 0; worker < workers && !arena->failed; worker++) {
        scoring->scratch[worker] = (ml_scoring_scratch){
            ML_NEW(arena, uint32_t, scoring->shards.max_rows),
            ML_NEW(arena, uint16_t, scoring->shards.max_rows), ML_NEW(arena, ml_span, max_nodes),
            ML_NEW(arena, float, 2 * cells)};
    }
}

/* The grower has already routed the rows that it sampled. */
static void label_rows(const ml_scoring *scoring, const ml_shard *shard, const ml_tree *tree,
                       const ml_scoring_scratch *scratch) {
    uint32_t step = scoring->objective.columns;
    int32_t routed = scoring->sketch ? shard->spans[0].end : 0;
    if (routed > 0) {
        ml_shard_label(shard, tree, step, scratch->labels);
    }
    if (routed < shard->rows) {
        ml_shard rest = *shard;
        rest.spans = scratch->spans;
        rest.spans[0] = (ml_span){routed, shard->rows};
        ml_shard_route(&rest, scoring->shards.bins, tree, scratch->spare_rows);
        ml_shard_label(&rest, tree, step, scratch->labels);
    }
}

static void score_shard(void *context, int32_t index, int32_t worker) {
    const scoring_job *job = context;
    const ml_scoring *scoring = job->scoring;
    const ml_objective *objective = &scoring->objective;
    const ml_kernels *kernels = ml_current_kernels();
    const ml_scoring_scratch *scratch = &scoring->scratch[worker];
    ml_shard *shard = &scoring->shards.shards[index];
    double *totals = scoring->shard_totals + index * scoring->shard_stride;
    memset(totals, 0, scoring->total_count * sizeof *totals);
    if (job->pass.tree) {
        label_rows(scoring, shard, job->pass.tree, scratch);
    }
    for (int32_t done = 0; done < shard->rows; done += scoring->block_rows) {
        int64_t first = shard->first_row + done;
        int32_t rows = ML_MIN(scoring->block_rows, shard->rows - done);
        for (const ml_loss_head *head = objective->heads;
             head < objective->heads + objective->count; head++) {
            if (job->pass.tree) {
                kernels->add_leaves(job->pass.values + head->first_column, scratch->labels + done,
                                    rows, head->stride, head->given.scores + first * head->stride);
            }
            kernels->measure(head, objective->weights, first, rows, scratch->cells,
                             ml_measures_in(totals, objective->outputs, head->first_output));
        }
        if (scoring->sketch) {
            kernels->sketch(scoring->sketch, objective, first, rows, scratch->cells,
                            totals + ML_MEASURES * objective->outputs);
        }
    }
    ml_shard_sample(shard, job->pass.share, job->pass.key);
}

void ml_scoring_run(ml_scoring *scoring, ml_team *team, ml_scoring_pass pass) {
    ml_team_run(team, score_shard, &(scoring_job){scoring, pass}, scoring->shards.count);
    memset(scoring->totals, 0, scoring->total_count * sizeof(double));
    for (int32_t shard = 0; shard < scoring->shards.count; shard++) {
        for (int32_t at = 0; at < scoring->total_count; at++) {
            scoring->totals[at] += scoring->shard_totals[shard * scoring->shard_stride + at];
        }
    }
}
