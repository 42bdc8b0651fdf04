/* Trains and predicts seeded random problems through the public interface. Every kernel set,
 * thread count and pool size must give the same bytes. It needs no Python, so it also runs under
 * sanitizers and on emulated CPUs. */
#include <stdio.h>
#include <stdlib.h>

#include "../columns.h"

enum { PROBLEMS = 72, ROUNDS = 3, DAMAGES = 40 };

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition);                       \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#define PICK(state, ...)                                                                           \
    ((const int32_t[]){__VA_ARGS__})[below(state, sizeof((int32_t[]){__VA_ARGS__}) / 4)]

static int32_t below(uint64_t *state, uint64_t limit) {
    return (int32_t)((*state = ml_hash(*state, 0)) % limit);
}

static float uniform(uint64_t *state) {
    return (float)below(state, 1 << 20) / (1 << 20);
}

static uint64_t digest(uint64_t hash, const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at++) {
        hash = ml_hash(hash, ((const uint8_t *)bytes)[at]);
    }
    return hash;
}

static ml_matrix make_matrix(ml_arena *arena, uint64_t *state) {
    int32_t rows = PICK(state, 1, 9, 300, 2500, 9000), columns = PICK(state, 1, 7, 8, 21, 70);
    bool is_double = below(state, 2), has_missing = below(state, 2);
    int64_t size = is_double ? sizeof(double) : sizeof(float);
    void *cells = ml_arena_alloc(arena, (int64_t)rows * columns, size);
    for (int64_t at = 0; at < (int64_t)rows * columns; at++) {
        float value = at % columns % 3 == 1 ? below(state, 40) : 1 / (uniform(state) + 0.01f);
        value = has_missing && below(state, 10) == 0 ? NAN : value;
        if (is_double) {
            ((double *)cells)[at] = value;
        } else {
            ((float *)cells)[at] = value;
        }
    }
    return (ml_matrix){cells, rows, columns, is_double, columns * size,
                       size,  NULL, NULL,    NULL,      false};
}

/* The inputs that make_matrix fills with small codes may be categories or be looked up. */
static ml_columns make_columns(ml_arena *arena, uint64_t *state, int32_t count) {
    static const float tables[] = {3, -1, 2};
    int32_t *inputs = ML_NEW(arena, int32_t, count);
    uint8_t *kinds = ML_NEW(arena, uint8_t, count);
    int64_t *starts = ML_NEW(arena, int64_t, count + 1);
    bool is_mixed = below(state, 2);
    starts[0] = 0;
    for (int32_t column = 0; column < count; column++) {
        inputs[column] = column;
        kinds[column] = !is_mixed         ? ML_NUMBER
                        : column == 4     ? ML_LOOKUP
                        : column % 3 == 1 ? ML_CATEGORY
                                          : PICK(state, ML_NUMBER, ML_TIME_OF_DAY, ML_MONTH);
        starts[column + 1] = starts[column] + (kinds[column] == ML_LOOKUP ? 3 : 0);
    }
    return (ml_columns){count, inputs, kinds, starts, tables, starts[count]};
}

/* The same cells, with the zeros left out. */
static ml_matrix make_sparse(ml_arena *arena, const ml_matrix *dense) {
    size_t size = dense->column_stride;
    char *cells = ml_arena_alloc(arena, dense->rows * dense->inputs, size);
    int32_t *rows = ML_NEW(arena, int32_t, dense->rows * dense->inputs);
    int64_t *starts = ML_NEW(arena, int64_t, dense->inputs + 1), stored = starts[0] = 0;
    for (int32_t input = 0; input < dense->inputs; starts[++input] = stored) {
        for (int32_t row = 0; row < dense->rows; row++) {
            const char *cell = ml_row_address(dense, row) + input * size;
            memcpy(cells + stored * size, cell, size);
            rows[stored] = row;
            stored += ml_cell_value(cell, dense->is_double) != 0;
        }
    }
    return (ml_matrix){cells,  dense->rows, dense->inputs, dense->is_double, 0, 0, NULL,
                       starts, rows,        false};
}

/* Runs of up to 40 rows, in an order that is not the rows' own. */
static void make_runs(ml_arena *arena, uint64_t *state, int32_t rows, ml_head *head) {
    int32_t *order = ML_NEW(arena, int32_t, rows), *starts = ML_NEW(arena, int32_t, rows + 1);
    for (int32_t at = 0; at < rows; at++) {
        order[at] = rows - 1 - at;
    }
    for (starts[0] = 0; starts[head->run_count] < rows; head->run_count++) {
        int32_t end = starts[head->run_count] + 1 + below(state, 40);
        starts[head->run_count + 1] = ML_MIN(end, rows);
    }
    head->order = order;
    head->run_starts = starts;
}

static ml_head make_head(ml_arena *arena, uint64_t *state, int64_t rows, ml_loss loss,
                         int32_t outputs) {
    int32_t stride = ml_padded_width(outputs);
    bool is_log = loss == ML_LOGISTIC || loss == ML_SOFTMAX;
    bool is_masked = loss < ML_COX && below(state, 3) == 0;
    float *scores = ML_NEW(arena, float, (rows * stride)),
          *numbers = ML_NEW(arena, float, (rows * stride));
    float *cell_weights = is_masked ? ML_NEW(arena, float, (rows * stride)) : NULL;
    float *parameters = ML_NEW(arena, float, stride), parameter = below(state, 2) * 0.1f;
    uint8_t *labels = ML_NEW(arena, uint8_t, (rows * stride));
    int32_t *classes = ML_NEW(arena, int32_t, rows);
    for (int64_t at = 0; at < rows * stride; at++) {
        bool is_padding = at % stride >= outputs;
        scores[at] = !is_padding ? uniform(state) - 0.5f : is_log ? -1e30f : 0;
        numbers[at] = labels[at] = !is_padding && below(state, 3) == 0;
        classes[at / stride] = below(state, outputs);
        parameters[at % stride] = is_padding           ? 0
                                  : loss == ML_TWEEDIE ? 1 + parameter
                                  : is_log             ? parameter
                                                       : 0.3f;
        if (cell_weights) {
            cell_weights[at] = is_padding ? 0 : (loss == ML_SOFTMAX ? at / stride : at) % 3;
        }
    }
    void *targets = loss == ML_SOFTMAX    ? (void *)classes
                    : loss == ML_LOGISTIC ? (void *)labels
                                          : numbers;
    ml_head head = {loss,
                    outputs,
                    scores,
                    targets,
                    cell_weights,
                    parameters,
                    .gradients = loss == ML_GIVEN ? numbers : NULL};
    make_runs(arena, state, (int32_t)rows, &head);
    return head;
}

typedef struct {
    ml_trees trees;
    ml_part part;
    ml_columns columns;
    ml_output_map map;
} model;

/* The same for the Shapley values and the gains. */
static uint64_t explain(const ml_forest *forest, const ml_output_map *map, ml_matrix matrix,
                        int32_t threads) {
    size_t size = (matrix.inputs + 1) * (size_t)map->outputs * sizeof(double);
    double *all = calloc(matrix.rows + 2, size),
           *one = (double *)((char *)all + matrix.rows * size);
    size_t all_bytes = (matrix.rows + 2) * size;
    REQUIRE(ml_forest_explain(forest, &matrix, threads, all) == ML_OK);
    matrix.rows = 1;
    REQUIRE(ml_forest_explain(forest, &matrix, 1, one) == ML_OK);
    REQUIRE(memcmp(one, all, size) == 0);
    double *gains = (double *)((char *)one + size);
    REQUIRE(ml_forest_gains(forest, &(double){1}, map->offset, gains) == ML_OK);
    uint64_t hash = digest(1, all, all_bytes);
    free(all);
    return hash;
}

/* Returns a digest of the answers, after checking that a row alone gets the same. */
static uint64_t predict(const model *own, const ml_matrix *matrix, int64_t rows, int32_t explained,
                        int32_t threads) {
    const ml_output_map *map = &own->map;
    ml_forest *forest;
    ml_defect defect;
    if (ml_forest_create(&own->trees, &own->part, 1, &own->columns, matrix->inputs, map, &defect,
                         &forest) != ML_OK) {
        REQUIRE(defect.reason);
        return 0;
    }
    size_t row_bytes = map->outputs * sizeof(double);
    double *all = malloc(rows * row_bytes), *one = malloc(row_bytes);
    ml_matrix part = *matrix;
    part.rows = rows;
    REQUIRE(ml_forest_predict(forest, &part, threads, all) == ML_OK);
    for (int64_t row = 0; row < rows; row += 97) {
        const char *cells = (const char *)part.data + row * part.row_stride;
        REQUIRE(ml_forest_predict_row(forest, cells, part.row_stride, one) == ML_OK);
        REQUIRE(memcmp(one, all + row * map->outputs, row_bytes) == 0);
    }
    part.rows = ML_MIN(rows, explained);
    uint64_t hash = digest(explain(forest, map, part, threads), all, rows * row_bytes);
    free(all);
    free(one);
    ml_forest_free(forest);
    return hash;
}

/* Trees with one index changed are refused, or else are safe to walk. */
static void predict_damaged(const model *own, const ml_matrix *matrix, uint64_t *state) {
    const ml_trees *trees = &own->trees;
    const int32_t *arrays[] = {trees->first_node,  trees->left,       trees->feature,
                               own->columns.input, own->part.outputs, own->part.leaf_start};
    const int32_t sizes[] = {trees->trees + 1,   trees->nodes,           trees->nodes,
                             own->columns.count, own->part.output_count, own->part.leaves + 1};
    for (int32_t damage = 0; damage < DAMAGES; damage++) {
        int32_t which = below(state, own->part.leaf_start ? 6 : 5);
        int32_t *index = (int32_t *)arrays[which] + below(state, sizes[which]);
        int32_t original = *index;
        *index = PICK(state, INT32_MIN, -1, 0, original - 1, original + 2, trees->nodes, INT32_MAX);
        predict(own, matrix, ML_MIN(matrix->rows, 40), 1, 1);
        *index = original;
    }
}

static ml_settings make_settings(ml_arena *arena, uint64_t *state, int32_t features,
                                 int32_t outputs) {
    ml_settings settings = {.learning_rate = 0.3, .min_samples_split = 2, .seed = *state};
    settings.reg_alpha = PICK(state, 0, 0, 1) * 0.1;
    settings.reg_lambda = PICK(state, 0, 1);
    settings.subsample = PICK(state, 10, 10, 6) / 10.0;
    settings.category_smoothing = PICK(state, 0, 10);
    settings.max_depth = PICK(state, 1, 4, 6, 11);
    settings.min_samples_leaf = PICK(state, 1, 5);
    settings.max_leaves = PICK(state, 0, 0, 2, 20);
    settings.min_child_weight = PICK(state, 0, 0, 2);
    settings.features_per_tree = PICK(state, features, features, features / 2 + 1);
    settings.features_per_node =
        PICK(state, 1, settings.features_per_tree, settings.features_per_tree);
    settings.sketch = PICK(state, 0, 0, 1, 2, 3, 6, 12);
    settings.leaf_shrinkage = PICK(state, 0, 0, 5);
    settings.leaf_outputs = PICK(state, 0, 0, 2);
    settings.chooses_outputs_jointly = below(state, 2);
    settings.random_thresholds = below(state, 4) == 0;
    settings.measures_out_of_bag = below(state, 2);
    double *output_weights = ML_NEW(arena, double, outputs);
    for (int32_t output = 0, differ = below(state, 2); output < outputs; output++) {
        output_weights[output] = differ ? PICK(state, -1, 0, 1, 1, 3, 3) : 1;
    }
    settings.output_weights = output_weights;
    int8_t *monotone = ML_NEW(arena, int8_t, (features * outputs));
    for (int32_t at = 0; at < features * outputs; at++) {
        monotone[at] = (int8_t)PICK(state, -1, 0, 1);
    }
    settings.monotone = !settings.sketch && !settings.leaf_outputs ? monotone : NULL;
    return settings;
}

static void *joined(ml_arena *arena, const void *first, size_t first_count, const void *second,
                    size_t second_count, size_t size) {
    char *both = ml_arena_alloc(arena, first_count + second_count, size);
    memcpy(both, first_count ? first : second, first_count * size);
    memcpy(both + first_count * size, second, second_count * size);
    return both;
}

static void append(ml_arena *arena, model *own, const ml_round *round) {
    ml_trees *all = &own->trees;
    const ml_trees *tree = &round->tree;
    ml_part *part = &own->part;
    int64_t values = (tree->nodes + 1) / 2 * ml_padded_width(part->width);
    part->values = joined(arena, part->values, part->value_count, round->values, values, 4);
    part->value_count += values;
    part->leaves += (tree->nodes + 1) / 2;
    part->trees++;
    part->cover = joined(arena, part->cover, all->nodes, tree->cover, tree->nodes, 4);
    all->left = joined(arena, all->left, all->nodes, tree->left, tree->nodes, 4);
    all->feature = joined(arena, all->feature, all->nodes, tree->feature, tree->nodes, 4);
    all->threshold = joined(arena, all->threshold, all->nodes, tree->threshold, tree->nodes, 8);
    all->missing_left =
        joined(arena, all->missing_left, all->nodes, tree->missing_left, tree->nodes, 1);
    all->sets = joined(arena, all->sets, all->set_count, tree->sets, tree->set_count, ML_SET_BYTES);
    all->set_count += tree->set_count;
    all->nodes += tree->nodes;
    all->first_node = joined(arena, all->first_node, ++all->trees, &all->nodes, 1, 4);
}

static ml_part made_sparse(ml_arena *arena, ml_part part) {
    int32_t stride = ml_padded_width(part.width), *starts = ML_NEW(arena, int32_t, part.leaves + 1),
            count = starts[0] = 0;
    uint16_t *columns = ML_NEW(arena, uint16_t, part.value_count);
    float *values = ML_NEW(arena, float, part.value_count);
    for (int64_t at = 0; at < part.value_count; at++) {
        columns[count] = (uint16_t)(at % stride);
        values[count] = part.values[at];
        starts[at / stride + 1] = count += part.values[at] != 0;
    }
    part.values = values;
    part.value_count = count;
    part.leaf_start = starts;
    part.value_column = columns;
    return part;
}

static uint64_t solve(uint64_t seed, int32_t threads, int64_t histogram_bytes) {
    ml_arena arena = {0};
    uint64_t state = seed, hash = 0;
    ml_matrix matrix = make_matrix(&arena, &state);
    ml_matrix binned = threads % 2 ? matrix : make_sparse(&arena, &matrix);
    ml_columns columns = make_columns(&arena, &state, matrix.inputs);
    double *edges = ML_NEW(&arena, double, (columns.count * ML_MAX_EDGES));
    int32_t *edge_counts = ML_NEW(&arena, int32_t, columns.count), max_bins = PICK(&state, 16, 255);
    ml_bins *bins;
    REQUIRE(ml_find_edges(&binned, &columns, max_bins, threads, edges, edge_counts) == ML_OK);
    REQUIRE(ml_bins_create(&binned, &columns, edges, edge_counts, threads, &bins) == ML_OK);

    ml_head heads[2][2];
    ml_link links[2];
    int32_t head_count = PICK(&state, 1, 1, 2), outputs = 0;
    for (int32_t head = 0; head < head_count; head++) {
        ml_loss loss =
            head_count == 1 ? seed % (ML_GIVEN + 1) : (uint64_t)below(&state, ML_LAMBDARANK);
        int32_t width =
            loss == ML_COX ? 1 : PICK(&state, 1, 2, 3, 7, 16, 19, matrix.rows < 1000 ? 170 : 1);
        heads[0][head] = make_head(&arena, &state, matrix.rows, loss, width);
        heads[1][head] = make_head(&arena, &state, matrix.rows, loss, width);
        links[head] = (ml_link){below(&state, ML_LINK_SORT + 1), width};
        outputs += width;
    }
    float *weights = below(&state, 2) ? ML_NEW(&arena, float, matrix.rows) : NULL;
    for (int64_t row = 0; weights && row < matrix.rows; row++) {
        weights[row] = 0.1f + uniform(&state);
    }
    ml_settings settings = make_settings(&arena, &state, columns.count, outputs);
    if (head_count == 1 && (heads[0][0].loss == ML_LOGISTIC || heads[0][0].loss == ML_SOFTMAX)) {
        float *rates = ML_NEW(&arena, float, matrix.rows);
        for (int64_t row = 0; row < matrix.rows; row++) {
            rates[row] = row % 3 ? 0.2f : 1;
        }
        settings.sample_rates = seed % 2 ? rates : NULL;
    }
    settings.threads = threads;
    settings.histogram_bytes = histogram_bytes;
    ml_booster *booster;
    int32_t *row_leaves = ML_NEW(&arena, int32_t, matrix.rows);
    REQUIRE(
        ml_booster_create(
            &settings, &(ml_examples){bins, weights, heads[0], head_count, row_leaves, NULL, NULL},
            &(ml_examples){bins, NULL, heads[1], head_count, NULL, NULL, NULL}, &booster) == ML_OK);
    int32_t *positions = ML_NEW(&arena, int32_t, outputs);
    double *units = ML_NEW(&arena, double, outputs), *limits = ML_NEW(&arena, double, 2 * outputs);
    for (int32_t output = 0; output < outputs; output++) {
        positions[output] = seed % 2 ? output : outputs - 1 - output;
        units[output] = uniform(&state);
        limits[output] = -0.1;
        limits[outputs + output] = 5;
    }
    model own = {{.first_node = &(int32_t){0}},
                 {.width = outputs, .output_count = outputs, .outputs = positions, .scale = units},
                 columns,
                 {outputs,
                  units,
                  links,
                  head_count,
                  NULL,
                  {seed % 3 == 0, &(int32_t){0}, (double[]){1, 2, 30}, units, limits}}};
    for (int32_t number = 0; number < ROUNDS; number++) {
        ml_round round;
        REQUIRE(ml_booster_step(booster, &round) == ML_OK);
        hash = digest(hash, ml_booster_losses(booster), 3 * outputs * sizeof(double));
        hash = digest(hash, round.tree.gain, round.tree.nodes * sizeof(float));
        append(&arena, &own, &round);
    }
    hash = digest(hash, own.trees.threshold, own.trees.nodes * sizeof(double));
    hash = digest(hash, row_leaves, matrix.rows * sizeof *row_leaves);
    own.part = threads % 2 ? own.part : made_sparse(&arena, own.part);
    uint64_t answers = predict(&own, &matrix, matrix.rows, 35, threads);
    REQUIRE(answers != 0);
    if (threads <= 2) {
        predict_damaged(&own, &matrix, &state);
    }
    ml_booster_free(booster);
    ml_bins_free(bins);
    ml_arena_free(&arena);
    return ml_hash(hash, answers);
}

int main(void) {
    int32_t passed = 0, failed = 0;
    for (uint64_t seed = 0; seed < PROBLEMS; seed++) {
        REQUIRE(ml_kernels_use("portable") == ML_OK);
        uint64_t expected = solve(seed, 1, 1 << 28);
        for (int32_t set = 0; ml_kernels_available(set); set++) {
            REQUIRE(ml_kernels_use(ml_kernels_available(set)) == ML_OK);
            int64_t pool_bytes = (seed + set) % 2 ? 0 : 1 << 21;
            bool agrees = solve(seed, 2 + set, pool_bytes) == expected;
            passed += agrees;
            failed += !agrees;
            if (!agrees) {
                printf("problem %d differs under %s\n", (int)seed, ml_kernels_active());
            }
        }
    }
    for (int32_t set = 0; ml_kernels_available(set); set++) {
        printf("checked the %s kernels\n", ml_kernels_available(set));
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0;
}
