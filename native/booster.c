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
};

static bool settings_are_valid(const ml_settings *settings) {
    return settings->learning_rate > 0 && settings->learning_rate <= 1 &&
           settings->reg_alpha >= 0 && settings->reg_lambda >= 0 &&
           isfinite(settings->reg_lambda) && settings->min_split_gain >= 0 &&
           settings->subsample > 0 && settings->category_smoothing >= 0 &&
           settings->max_depth >= 1 && settings->max_depth <= ML_MAX_DEPTH &&
           settings->min_samples_leaf >= 1 && settings->features_per_node >= 1 &&
           settings->sketch >= 0 && settings->threads >= 1;
}

static bool examples_match(const ml_examples *training, const ml_examples *validation) {
    bool do_match = validation->bins->features == training->bins->features &&
                    validation->head_count == training->head_count;
    for (int32_t head = 0; do_match && head < training->head_count; head++) {
        do_match = validation->heads[head].loss == training->heads[head].loss &&
                   validation->heads[head].outputs == training->heads[head].outputs;
    }
    return do_match && ml_heads_are_valid(validation);
}

/* Applies `tree`, if there is one, and gets the rows ready for the round after it. */
static void score(ml_booster *booster, const ml_tree *tree) {
    const ml_settings *settings = &booster->settings;
    int32_t round = booster->round;
    ml_sketch_draw(&booster->sketch, booster->training.objective.outputs,
                   ml_round_key(settings->seed, round, ML_DRAW_SKETCH));
    ml_scoring_pass pass = {tree, booster->leaves.values, settings->subsample,
                            ml_round_key(settings->seed, round, ML_DRAW_ROWS)};
    ml_scoring_run(&booster->training, booster->team, pass);
    if (booster->has_validation) {
        pass.share = 1.0;
        ml_scoring_run(&booster->validation, booster->team, pass);
    }
}

static bool set_up(ml_booster *booster, const ml_examples *training,
                   const ml_examples *validation) {
    ml_arena *arena = &booster->arena;
    ml_settings *settings = &booster->settings;
    ml_scoring *own = &booster->training, *held_out = &booster->validation;
    const ml_bins *bins = training->bins;
    int64_t max_leaves = ML_MIN(1 << settings->max_depth, bins->rows / settings->min_samples_leaf);
    booster->tree = ml_tree_make(arena, (int32_t)ML_MAX(1, max_leaves));
    int32_t max_nodes = booster->tree.max_nodes;
    own->objective = ml_objective_make(arena, training, true);
    own->shards = ml_shards_make(arena, bins, max_nodes);
    own->sketch = &booster->sketch;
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
        held_out->shards = ml_shards_make(arena, validation->bins, 1);
        if (!arena->failed) {
            ml_scoring_init(held_out, arena, max_nodes, settings->threads);
        }
    }
    return !arena->failed;
}

ml_status ml_booster_create(const ml_settings *settings, const ml_examples *training,
                            const ml_examples *validation, ml_booster **booster) {
    *booster = NULL;
    if (!settings_are_valid(settings) || !ml_heads_are_valid(training) ||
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

static void write_mean_losses(const ml_scoring *scoring, double *losses) {
    for (int32_t output = 0; output < scoring->objective.outputs; output++) {
        double weight = scoring->objective.output_weights[output];
        losses[output] = weight > 0.0 ? scoring->totals[output] / weight : 0.0;
    }
}

ml_status ml_booster_step(ml_booster *booster, ml_trees *tree, double *losses) {
    const ml_scoring *training = &booster->training;
    int32_t outputs = training->objective.outputs;
    for (int32_t at = 0; at < training->total_count; at++) {
        if (!isfinite(training->totals[at])) {
            return ML_BAD_INPUT;
        }
    }
    ml_sketch_rescale(&booster->sketch, &booster->settings,
                      training->totals + ML_MEASURES * outputs);
    ml_grow(&booster->grower,
            ml_round_key(booster->settings.seed, booster->round, ML_DRAW_FEATURES));
    ml_leaves_fit(&booster->leaves, booster->team, ml_measures_in(training->totals, outputs, 0));
    *tree = ml_flatten(&booster->flat, &booster->leaves);
    booster->round++;
    score(booster, &booster->tree);
    write_mean_losses(training, losses);
    if (booster->has_validation) {
        write_mean_losses(&booster->validation, losses + outputs);
    }
    return ML_OK;
}

void ml_booster_free(ml_booster *booster) {
    if (booster) {
        ml_team_free(booster->team);
        ml_arena_free(&booster->arena);
        free(booster);
    }
}
