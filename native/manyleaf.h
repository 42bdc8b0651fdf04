/* The public interface. cffi reads its declarations from this file, minus the # lines.
 *
 * No function aborts or prints. No result depends on the thread count or the kernel set. */
#ifndef MANYLEAF_H
#define MANYLEAF_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { ML_OK, ML_BAD_INPUT, ML_NO_MEMORY } ml_status;

enum {
    ML_MAX_EDGES = 254,
    ML_SET_BYTES = 32,
    ML_MAX_DEPTH = 64,
    ML_MAX_EXPLAINED_DEPTH = 255,
    ML_MAX_LEAVES = 65536,
    ML_PROFILE_BINS = 10,
    ML_MAX_ROWS = 1073741824
};

/* Kernel sets that this CPU can run, fastest first; NULL past the last. */
const char *ml_kernels_available(int32_t index);
const char *ml_kernels_active(void);
ml_status ml_kernels_use(const char *name);

/* Floats in a stored row of `outputs` scores or leaf values. */
int32_t ml_padded_width(int32_t outputs);

/* ---- Binning ---- */

/* Float or double cells at any alignment; NaN is missing. Strides are in bytes. */
typedef struct {
    const void *data;
    int64_t rows;
    int32_t inputs;
    bool is_double;
    int64_t row_stride;
    int64_t column_stride;
    const int64_t *selection; /* `rows` ascending positions in `data`; NULL takes the first */
    /* With these, the matrix is sparse: `data` holds each input's stored cells in turn, by
     * ascending row, and every other cell is zero, or else missing. */
    const int64_t *column_starts; /* [inputs + 1] */
    const int32_t *stored_rows;
    bool absent_is_missing;
} ml_matrix;

/* How a column follows from its input. docs/model-format.md defines all but ML_BY_ROW. */
typedef enum {
    ML_NUMBER,
    ML_CATEGORY,
    ML_LOOKUP,
    ML_TIME_OF_DAY,
    ML_WEEKDAY,
    ML_DAY_OF_MONTH,
    ML_MONTH,
    ML_DAY_OF_YEAR,
    ML_BY_ROW, /* for binning only: the table holds each row's value */
    ML_TRUNCATED_CODE,
    ML_FLOAT32_CODE
} ml_column_kind;

/* The features that trees split on. */
typedef struct {
    int32_t count;
    const int32_t *input;       /* [count] */
    const uint8_t *kind;        /* [count] */
    const int64_t *table_start; /* [count + 1] */
    const float *tables;        /* [table_size] */
    int64_t table_size;
} ml_columns;

/* Fills edges[columns][ML_MAX_EDGES], ascending, and edge_counts[columns]. */
ml_status ml_find_edges(const ml_matrix *matrix, const ml_columns *columns, int32_t max_bins,
                        int32_t threads, double *edges, int32_t *edge_counts);

/* Read-only once made, so boosters can share one. A category's edges are 0.5, 1.5 and so on. */
typedef struct ml_bins ml_bins;
ml_status ml_bins_create(const ml_matrix *matrix, const ml_columns *columns, const double *edges,
                         const int32_t *edge_counts, int32_t threads, ml_bins **bins);
void ml_bins_free(ml_bins *bins);

/* Adds `weight` to a bin of counts[inputs][ML_PROFILE_BINS + 1] for each cell. A number's bin is
 * how many of its edges[inputs][ML_PROFILE_BINS - 1] lie below it. A category's edges are codes
 * with a bin each, and all other codes share the next. The last bin is for missing values. */
void ml_count_cells(const ml_matrix *matrix, const double *edges, const uint8_t *is_category,
                    double weight, double *counts);

/* ---- Trees ---- */

/* The nodes of flattened trees, laid out as docs/model-format.md describes. */
typedef struct {
    int32_t trees;
    int32_t nodes;
    int32_t set_count;
    const int32_t *first_node;   /* [trees + 1] */
    const int32_t *left;         /* [nodes] */
    const int32_t *feature;      /* [nodes] */
    const double *threshold;     /* [nodes] */
    const uint8_t *missing_left; /* [nodes] */
    const float *gain;           /* [nodes] */
    const float *cover;          /* [nodes] */
    const uint8_t *sets;         /* [set_count][ML_SET_BYTES] */
} ml_trees;

/* ---- Training ---- */

typedef enum {
    ML_SQUARED_ERROR,
    ML_LOGISTIC,
    ML_SOFTMAX,
    ML_QUANTILE,
    ML_HUBER,
    ML_TWEEDIE,
    ML_LAMBDARANK,
    ML_COX,
    ML_GIVEN
} ml_loss;

/* Adjacent outputs under one loss. Arrays of cells are [rows][ml_padded_width(outputs)]. Their
 * padding is zero, except that the scores of the two log losses have -1e30.
 *
 *   loss              scores               targets                   parameters
 *   ML_SQUARED_ERROR  score minus target
 *   ML_QUANTILE       score minus target                             the level
 *   ML_HUBER          score minus target                             delta
 *   ML_LOGISTIC       log odds             uint8 cells, 0 or 1       label smoothing, in the first
 *   ML_SOFTMAX        logits               int32 [rows], the class   the same
 *   ML_TWEEDIE        log means            float cells               the power, from 1 to 2
 *   ML_LAMBDARANK     scores               float cells, the gains
 *   ML_COX            log risks            float [rows], 1 for an event
 *   ML_GIVEN          the sums of leaves                             1 to fill gaps, in the first
 *
 * With gaps filled, a leaf that has no Hessian for an output takes its nearest ancestor's step.
 * ML_LAMBDARANK and ML_COX must be the only head. */
typedef struct {
    ml_loss loss;
    int32_t outputs;
    float *scores;
    const void *targets;
    /* Cells, or NULL for all ones. 0 masks a cell. Equal along a row for ML_SOFTMAX. */
    const float *cell_weights;
    const float *parameters; /* one row */
    /* The rows in runs: ML_LAMBDARANK's queries, or ML_COX's equal durations, longest first. */
    const int32_t *order;
    const int32_t *run_starts; /* [run_count + 1] */
    int32_t run_count;
    /* Cells. The caller fills ML_GIVEN's, where NULL Hessians are ones. Any other loss writes its
     * own here if both are given. */
    float *gradients;
    float *hessians;
} ml_head;

typedef enum { ML_INT32, ML_INT64, ML_DOUBLE } ml_number;

/* Replaces each of `count` blocks of `size` numbers by its sum over all the boosters that share a
 * training. They must all get the same sums. After a false, the booster's results mean nothing. */
typedef bool (*ml_add_up)(void *const *blocks, int32_t count, int64_t size, ml_number type);

/* A booster borrows all of this for its life, and updates the scores in place. */
typedef struct {
    const ml_bins *bins;
    const float *weights; /* [rows], whose total must not grow; NULL for all ones */
    const ml_head *heads;
    int32_t head_count;
    /* [rows], or NULL. Gets each row's leaf in the newest tree; ~leaf if the tree saw the row. */
    int32_t *row_leaves;
    /* Both NULL, unless other boosters have the rest of the rows. Then the settings must be the
     * same for all, but for `threads`, and no loss may be joint or read a leaf's rows. */
    ml_add_up add_up;
    const int32_t *row_numbers; /* [rows], in the whole table */
} ml_examples;

/* docs/parameters.md explains most of these. The arrays are borrowed. */
typedef struct {
    double learning_rate;
    double reg_alpha;
    double reg_lambda;
    double min_split_gain;
    double min_child_weight;
    double subsample;
    double category_smoothing;
    double leaf_shrinkage;
    int32_t max_depth;
    int32_t max_leaves; /* 0 grows by level; any other number, by best gain */
    int32_t min_samples_leaf;
    int32_t min_samples_split;
    int32_t features_per_tree;
    int32_t features_per_node;
    int32_t sketch;       /* 0, or the number of outputs or more, searches exactly */
    int32_t leaf_outputs; /* 0 for all */
    bool chooses_outputs_jointly;
    bool random_thresholds;
    bool measures_out_of_bag;
    int32_t threads;
    uint64_t seed;
    int64_t histogram_bytes; /* the pool's budget; it holds two histograms at least */
    const int8_t *monotone;  /* [features][outputs], or NULL; it needs the exact search */
    /* [rows], or NULL: a row is drawn at this share of `subsample`, and its gradient makes up for
     * that. It needs log losses. */
    const float *sample_rates;
    /* [outputs]: what each counts for in a gain. A negative one is frozen, and its leaves are 0.
     * They may change between steps. */
    const double *output_weights;
} ml_settings;

/* What a step made. The arrays last until the next one. */
typedef struct {
    ml_trees tree;
    const float *values; /* [leaves][ml_padded_width(outputs)] */
} ml_round;

typedef struct ml_booster ml_booster;

/* `validation` is NULL, or has the edges and the heads of `training`. */
ml_status ml_booster_create(const ml_settings *settings, const ml_examples *training,
                            const ml_examples *validation, ml_booster **booster);
ml_status ml_booster_step(ml_booster *booster, ml_round *round);
/* Takes in scores, gradients or weights that the caller has changed, and goes on as after that many
 * steps. A step depends on nothing else of those before it, so this also resumes a training. */
void ml_booster_refresh(ml_booster *booster, int32_t steps);
/* [3][outputs]: each output's weighted mean loss in training and in validation, and its latest fall
 * on the rows out of the bag. 0 where there is nothing to measure. */
const double *ml_booster_losses(const ml_booster *booster);
void ml_booster_free(ml_booster *booster);

/* ---- Prediction ---- */

/* Adjacent trees whose leaves add up to one vector, and what that adds to the raw scores. */
typedef struct {
    int32_t trees;
    int32_t width;
    /* Dense leaves are [leaves][ml_padded_width(width)]. Sparse ones have `leaf_start`. */
    const float *values;
    int64_t value_count;
    const int32_t *leaf_start;    /* [leaves + 1], or NULL */
    const uint16_t *value_column; /* [value_count] */
    int32_t leaves;
    int32_t output_count;
    const int32_t *outputs; /* [output_count] */
    const double *scale;    /* [output_count], or a [width][output_count] matrix when `mixes` */
    bool mixes;
    const float *cover; /* [its own nodes] */
} ml_part;

typedef enum {
    ML_LINK_IDENTITY,
    ML_LINK_LOGISTIC,
    ML_LINK_SOFTMAX,
    ML_LINK_EXP,
    ML_LINK_SORT
} ml_link_kind;

typedef struct {
    ml_link_kind kind;
    int32_t outputs;
} ml_link;

/* Each term adds (input - centre) * weight, with the input held in its range. NaN adds nothing. */
typedef struct {
    int32_t terms;
    const int32_t *inputs; /* [terms] */
    const double *ranges;  /* [terms][3]: low, centre and high */
    const double *weights; /* [terms][outputs] */
    const double *limits;  /* [2][outputs], of the terms' sum */
} ml_linear;

/* The raw scores start from `offset` and the linear term. The links in turn, and then the
 * bounds, make the answers. */
typedef struct {
    int32_t outputs;
    const double *offset; /* [outputs] */
    const ml_link *links;
    int32_t link_count;
    const double *bounds; /* [2][outputs], or NULL */
    ml_linear linear;
} ml_output_map;

/* Turns raw scores[rows][outputs] into answers, in place. */
ml_status ml_finish_scores(const ml_output_map *map, int64_t rows, double *scores);

/* Why trees were refused. `tree` and `node` are -1 where they do not apply. */
typedef struct {
    const char *reason;
    int32_t tree;
    int32_t node;
} ml_defect;

/* What ml_forest_create checks of the trees and the columns. */
ml_status ml_check_trees(const ml_trees *trees, const ml_columns *columns, int32_t inputs,
                         ml_defect *defect);

typedef struct ml_forest ml_forest;

/* Checks every index. The forest borrows the columns' tables and the parts' and map's arrays. */
ml_status ml_forest_create(const ml_trees *trees, const ml_part *parts, int32_t part_count,
                           const ml_columns *columns, int32_t inputs, const ml_output_map *map,
                           ml_defect *defect, ml_forest **forest);
/* Writes answers[rows][outputs]. Any number of threads may call it at once. */
ml_status ml_forest_predict(const ml_forest *forest, const ml_matrix *matrix, int32_t threads,
                            double *answers);
/* The same for one row of floats or of doubles, told apart by its size in bytes. It has few
 * arguments because passing them from Python takes as long as the trees do. */
ml_status ml_forest_predict_row(const ml_forest *forest, const void *row, int64_t bytes,
                                double *answers);

/* Writes the raw scores' Shapley values to values[rows][inputs + 1][outputs], which must be zero;
 * the last are the base values. This and the next refuse trees past ML_MAX_EXPLAINED_DEPTH. */
ml_status ml_forest_explain(const ml_forest *forest, const ml_matrix *matrix, int32_t threads,
                            double *values);
/* Adds to gains[inputs][outputs] the variance of each tree's values that its splits on each input
 * account for, times weights[part] and in units of units[output]. */
ml_status ml_forest_gains(const ml_forest *forest, const double *weights, const double *units,
                          double *gains);

typedef struct {
    int64_t bytes;     /* without what is borrowed */
    double row_cycles; /* roughly, in a large batch */
} ml_cost;

ml_cost ml_forest_cost(const ml_forest *forest);
void ml_forest_free(ml_forest *forest);

#endif
