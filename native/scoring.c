#include "scoring.h"

#include "kernels/table.h"

typedef struct {
    ml_scoring *scoring;
    ml_scoring_pass pass;
    bool measures;
} scoring_job;

void ml_scoring_init(ml_scoring *scoring, ml_arena *arena, int32_t max_nodes, int32_t workers) {
    const ml_objective *objective = &scoring->objective;
    int32_t lanes = scoring->sketch ? scoring->sketch->criterion.lanes : 0;
    int32_t rows = scoring->shards.max_rows;
    scoring->total_count = (ML_MEASURES + 2) * objective->outputs + 2 + lanes;
    scoring->totals = ML_NEW(arena, double, scoring->total_count);
    scoring->shard_stride = ml_round_up(scoring->total_count, ML_CACHE_LINE / sizeof(double));
    scoring->shard_totals = ML_NEW(arena, double, scoring->shards.count * scoring->shard_stride);
    scoring->scratch = ML_NEW(arena, ml_scoring_scratch, workers);
    int64_t cells = (int64_t)objective->block_rows * ML_MAX(objective->max_stride, lanes);
    for (int32_t worker = 0; worker < workers && !arena->failed; worker++) {
        scoring->scratch[worker] =
            (ml_scoring_scratch){ML_NEW(arena, uint32_t, rows), ML_NEW(arena, uint16_t, rows),
                                 ML_NEW(arena, ml_span, max_nodes), ML_NEW(arena, float, 3 * cells),
                                 ML_NEW(arena, float, rows)};
    }
    const ml_loss_head *first = objective->heads;
    if (first->given.loss == ML_LAMBDARANK) {
        scoring->ranking = ml_ranking_make(arena, first, workers);
    } else if (first->given.loss == ML_COX) {
        scoring->survival_spare = ML_NEW(arena, double, 2 * scoring->shards.bins->rows);
    }
}

/* The grower has already routed the rows that it sampled. Returns how many those are. */
static int32_t label_rows(const ml_scoring *scoring, const ml_shard *shard, const ml_tree *tree,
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
    for (int32_t at = 0; scoring->row_leaves && at < shard->rows; at++) {
        int32_t row = shard->order[at], leaf = (int32_t)(scratch->labels[row] / step);
        scoring->row_leaves[shard->first_row + row] = at < routed ? ~leaf : leaf;
    }
    return routed;
}

static double weigh_out_of_bag(const ml_shard *shard, int32_t sampled, const float *weights,
                               float *out_of_bag) {
    double total = 0.0;
    memset(out_of_bag, 0, shard->rows * sizeof *out_of_bag);
    for (int32_t at = sampled; at < shard->rows; at++) {
        int32_t row = shard->order[at];
        total += out_of_bag[row] = weights ? weights[shard->first_row + row] : 1.0f;
    }
    return total;
}

static void score_block(const scoring_job *job, const ml_scoring_scratch *scratch, int64_t first,
                        int32_t done, int32_t rows, ml_totals totals) {
    const ml_scoring *scoring = job->scoring;
    const ml_objective *objective = &scoring->objective;
    const ml_kernels *kernels = ml_current_kernels();
    const float *weights = objective->loss_weights ? objective->loss_weights + first : NULL;
    ML_EACH_HEAD(head, objective) {
        ml_loss_head losses_only = {head->given, .stride = head->stride,
                                    .cell_parameters = head->cell_parameters};
        bool compares = job->pass.tree && scoring->measures_out_of_bag;
        if (compares) {
            kernels->measure(&losses_only, scratch->out_of_bag + done, first, rows, scratch->cells,
                             (ml_measures){.losses = totals.before + head->first_output});
        }
        if (job->pass.tree) {
            kernels->add_leaves(job->pass.values + head->first_column, scratch->labels + done, rows,
                                head->stride, head->given.scores + first * head->stride);
        }
        if (compares) {
            kernels->measure(&losses_only, scratch->out_of_bag + done, first, rows, scratch->cells,
                             (ml_measures){.losses = totals.after + head->first_output});
        }
        if (job->measures) {
            kernels->measure(
                head, weights, first, rows, scratch->cells,
                ml_measures_in(totals.measures, objective->outputs, head->first_output));
        }
    }
    if (job->measures && scoring->sketch) {
        kernels->sketch(scoring->sketch, objective, first, rows, scratch->cells,
                        totals.lane_magnitudes);
    }
}

static void score_shard(void *context, int32_t index, int32_t worker) {
    const scoring_job *job = context;
    const ml_scoring *scoring = job->scoring;
    const ml_objective *objective = &scoring->objective;
    const ml_scoring_scratch *scratch = &scoring->scratch[worker];
    ml_shard *shard = &scoring->shards.shards[index];
    double *own = scoring->shard_totals + index * scoring->shard_stride;
    memset(own, 0, scoring->total_count * sizeof *own);
    ml_totals totals = ml_totals_in(own, objective->outputs);
    if (job->pass.tree) {
        int32_t sampled = label_rows(scoring, shard, job->pass.tree, scratch);
        if (scoring->measures_out_of_bag) {
            *totals.out_of_bag_weight =
                weigh_out_of_bag(shard, sampled, objective->loss_weights, scratch->out_of_bag);
        }
    }
    for (int32_t done = 0; done < shard->rows; done += objective->block_rows) {
        score_block(job, scratch, shard->first_row + done, done,
                    ML_MIN(objective->block_rows, shard->rows - done), totals);
    }
    if (job->measures) {
        ml_shard_sample(shard, scoring->shards.row_numbers, job->pass.share, job->pass.rates,
                        job->pass.key);
        *totals.sampled_rows = shard->spans[0].end;
    }
}

void ml_scoring_run(ml_scoring *scoring, ml_team *team, ml_scoring_pass pass) {
    const ml_objective *objective = &scoring->objective;
    memset(scoring->totals, 0, scoring->total_count * sizeof(double));
    if (ml_is_joint(objective->heads->given.loss) && pass.tree) {
        ml_team_run(team, score_shard, &(scoring_job){scoring, pass, false}, scoring->shards.count);
        pass.tree = NULL;
    }
    if (scoring->ranking) {
        ml_measure_ranking(scoring->ranking, team, scoring->totals);
    } else if (scoring->survival_spare) {
        ml_measure_survival(objective->heads, objective->weights, scoring->survival_spare,
                            scoring->totals);
    }
    ml_team_run(team, score_shard, &(scoring_job){scoring, pass, true}, scoring->shards.count);
    for (int32_t shard = 0; shard < scoring->shards.count; shard++) {
        for (int32_t at = 0; at < scoring->total_count; at++) {
            scoring->totals[at] += scoring->shard_totals[shard * scoring->shard_stride + at];
        }
    }
    ml_add_up_block(scoring->shards.add_up, scoring->totals, scoring->total_count, ML_DOUBLE);
}

void ml_scoring_losses(const ml_scoring *scoring, double *losses) {
    for (int32_t output = 0; output < scoring->objective.outputs; output++) {
        double weight = scoring->ranking ? 1.0 : scoring->objective.weight_totals[output];
        losses[output] = weight > 0.0 ? scoring->totals[output] / weight : 0.0;
    }
}

void ml_scoring_improvements(const ml_scoring *scoring, double *improvements) {
    const ml_objective *objective = &scoring->objective;
    ml_totals totals = ml_totals_in(scoring->totals, objective->outputs);
    double share = *totals.out_of_bag_weight / objective->total_loss_weight;
    for (int32_t output = 0; output < objective->outputs; output++) {
        double weight = share * objective->weight_totals[output];
        improvements[output] =
            weight > 0.0 ? (totals.before[output] - totals.after[output]) / weight : 0.0;
    }
}
