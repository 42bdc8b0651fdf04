/* One round of boosting: grow a tree on the sketch, fit its leaves, score the rows. */
#include <stdlib.h>

#include "flatten.h"
#include "grow.h"
#include "scoring.h"

/* Waking a thread for a step of a round costs far less than starting one. */
static const double ROUNDS_TO_REPAY_A_THREAD = 4.0;

struct ml_booster {
    ml_arena arena;
    ml_settings settings;
    ml_team *team;
    ml_scoring training, validation;
    bool has_validation;
    ml_sketch sketch;
    ml_tree tree;
    ml_grower grower;
    ml_leaves leaves;
    ml_flat_tree flat;
    int32_t round;
    double *losses; /* as ml_booster_losses gives them */
};

static bool settings_are_valid(const ml_settings *settings, const ml_examples *training) {
    int32_t outputs = 0;
    bool is_valid = true;
    for (int32_t head = 0; head < training->head_count; head++) {
        outputs += training->heads[head].outputs;
        ml_loss loss = training->heads[head].loss;
        is_valid &= !ml_is_joint(loss) || training->head_count == 1;
        is_valid &= !settings->sample_rates || loss == ML_LOGISTIC || loss == ML_SOFTMAX;
        is_valid &=
            !training->add_up || !(ml_is_joint(loss) || loss == ML_QUANTILE || loss == ML_HUBER);
    }
    is_valid &= !training->add_up || !(settings->sample_rates || settings->leaf_shrinkage > 0);
    bool is_exact = settings->sketch == 0 || settings->sketch >= outputs;
    return is_valid && settings->learning_rate > 0 && settings->learning_rate <= 1 &&
           settings->reg_alpha >= 0 && settings->reg_lambda >= 0 &&
           isfinite(settings->reg_lambda) && settings->min_split_gain >= 0 &&
           settings->min_child_weight >= 0 && settings->subsample > 0 &&
           settings->category_smoothing >= 0 && settings->leaf_shrinkage >= 0 &&
           settings->max_depth >= 1 && settings->max_depth <= ML_MAX_DEPTH &&
           settings->max_leaves >= 0 && settings->min_samples_leaf >= 1 &&
           settings->features_per_node >= 1 &&
           settings->features_per_node <= settings->features_per_tree &&
           settings->features_per_tree <= training->bins->features && settings->sketch >= 0 &&
           settings->leaf_outputs >= 0 && settings->threads >= 1 && settings->output_weights &&
           (!settings->monotone || (is_exact && !settings->leaf_outputs));
}

static bool examples_match(const ml_examples *training, const ml_examples *validation) {
    bool do_match = validation->bins->features == training->bins->features &&
                    validation->head_count == training->head_count;
    for (int32_t head = 0; do_match && head < training->head_count; head++) {
        ml_head own = validation->heads[head], trained = training->heads[head];
        do_match = own.loss == trained.loss && own.outputs == trained.outputs;
    }
    return do_match && ml_heads_are_valid(validation, false);
}

/* Applies `tree`, if there is one, and gets the rows ready for the round after it. */
static void score(ml_booster *booster, const ml_tree *tree) {
    const ml_settings *settings = &booster->settings;
    int32_t round = booster->round;
    ml_sketch_draw(&booster->sketch, &booster->training.objective, settings->output_weights,
                   ml_round_key(settings->seed, round, ML_DRAW_SKETCH));
    ml_scoring_pass pass = {tree, booster->leaves.values, settings->subsample,
                            settings->sample_rates,
                            ml_round_key(settings->seed, round, ML_DRAW_ROWS)};
    ml_scoring_run(&booster->training, booster->team, pass);
    int32_t outputs = booster->training.objective.outputs;
    memset(booster->losses, 0, 3 * outputs * sizeof *booster->losses);
    ml_scoring_losses(&booster->training, booster->losses);
    ml_scoring_improvements(&booster->training, booster->losses + 2 * outputs);
    if (booster->has_validation) {
        pass.share = 1.0;
        pass.rates = NULL;
        ml_scoring_run(&booster->validation, booster->team, pass);
        ml_scoring_losses(&booster->validation, booster->losses + outputs);
    }
}

/* A tree that could outgrow the limit grows by best gain, so no order of work decides it. */
static int32_t settle_max_leaves(ml_settings *settings, int64_t rows) {
    int64_t most =
        ML_MIN((int64_t)1 << ML_MIN(settings->max_depth, 32), rows / settings->min_samples_leaf);
    if (most > ML_MAX_LEAVES && !settings->max_leaves) {
        settings->max_leaves = ML_MAX_LEAVES;
    }
    most = settings->max_leaves ? ML_MIN(most, settings->max_leaves) : most;
    return (int32_t)ML_MAX(1, ML_MIN(most, ML_MAX_LEAVES));
}

static bool set_up(ml_booster *booster, const ml_examples *training,
                   const ml_examples *validation) {
    ml_arena *arena = &booster->arena;
    ml_settings *settings = &booster->settings;
    ml_scoring *own = &booster->training, *held_out = &booster->validation;
    const ml_bins *bins = training->bins;
    int64_t all_rows = bins->rows;
    ml_add_up_block(training->add_up, &all_rows, 1, ML_INT64);
    int64_t max_leaves = settle_max_leaves(settings, all_rows);
    booster->tree = ml_tree_make(arena, (int32_t)max_leaves);
    int32_t max_nodes = booster->tree.max_nodes;
    own->objective = ml_objective_make(arena, training, true);
    if (settings->sample_rates) {
        ml_make_up_for_sampling(&own->objective, arena, settings->sample_rates, bins->rows);
    }
    own->shards = ml_shards_make(arena, training, max_nodes);
    own->sketch = &booster->sketch;
    own->row_leaves = training->row_leaves;
    own->measures_out_of_bag = settings->measures_out_of_bag;
    booster->losses = ML_NEW(arena, double, 3 * own->objective.outputs);
    /* Rows find their leaf's values by a 32-bit offset. */
    if (arena->failed || max_leaves * own->objective.columns > UINT32_MAX) {
        return false;
    }
    double round_cycles = 4.0 * bins->rows * (bins->features + own->objective.columns);
    settings->threads =
        ml_useful_threads(settings->threads, ROUNDS_TO_REPAY_A_THREAD * round_cycles);
    booster->team = ml_team_create(settings->threads);
    booster->sketch = ml_sketch_make(arena, settings, &own->objective, bins->rows);
    ml_scoring_init(own, arena, max_nodes, settings->threads);
    ml_grower_init(&booster->grower, arena, settings, &own->shards, &booster->sketch,
                   &booster->tree, booster->team);
    booster->leaves =
        ml_leaves_make(arena, settings, &own->objective, &own->shards, &booster->tree);
    booster->flat = ml_flat_tree_make(arena, max_nodes, own->objective.outputs);
    booster->has_validation = validation != NULL;
    if (validation) {
        held_out->objective = ml_objective_make(arena, validation, false);
        held_out->row_leaves = validation->row_leaves;
        held_out->shards = ml_shards_make(arena, validation, 1);
        if (!arena->failed) {
            ml_scoring_init(held_out, arena, max_nodes, settings->threads);
        }
    }
    return !arena->failed;
}

ml_status ml_booster_create(const ml_settings *settings, const ml_examples *training,
                            const ml_examples *validation, ml_booster **booster) {
    *booster = NULL;
    if (!ml_heads_are_valid(training, true) || !settings_are_valid(settings, training) ||
        (validation && !examples_match(training, validation))) {
        return ML_BAD_INPUT;
    }
    ml_booster *made = calloc(1, sizeof *made);
    if (!made) {
        return ML_NO_MEMORY;
    }
    made->settings = *settings;
    if (!set_up(made, training, validation)) {
        ml_booster_free(made);
        return ML_NO_MEMORY;
    }
    score(made, NULL);
    *booster = made;
    return ML_OK;
}

ml_status ml_booster_step(ml_booster *booster, ml_round *round) {
    const ml_scoring *training = &booster->training;
    int32_t outputs = training->objective.outputs;
    for (int32_t at = 0; at < training->total_count; at++) {
        if (!isfinite(training->totals[at])) {
            return ML_BAD_INPUT;
        }
    }
    ml_totals totals = ml_totals_in(training->totals, outputs);
    ml_sketch_rescale(&booster->sketch, &booster->settings, totals.lane_magnitudes);
    ml_grow(&booster->grower, booster->round, (int32_t)*totals.sampled_rows);
    ml_leaves_fit(&booster->leaves, booster->team, ml_measures_in(totals.measures, outputs, 0));
    *round = (ml_round){ml_flatten(&booster->flat, &booster->leaves), booster->flat.values};
    booster->round++;
    score(booster, &booster->tree);
    return ML_OK;
}

void ml_booster_refresh(ml_booster *booster, int32_t steps) {
    booster->round = steps;
    score(booster, NULL);
}

const double *ml_booster_losses(const ml_booster *booster) {
    return booster->losses;
}

void ml_booster_free(ml_booster *booster) {
    if (booster) {
        ml_team_free(booster->team);
        ml_arena_free(&booster->arena);
        free(booster);
    }
}
