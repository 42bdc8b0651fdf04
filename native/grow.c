#include "grow.h"

enum { MAX_BATCH = 256 };
/* A smaller node is split before another thread could learn of it. */
enum { MIN_SHARED_ROWS = 2048 };
/* When a node may use under one feature in this many, subtracting whole histograms does not pay. */
enum { SPARSE_SAMPLING = 6 };

void ml_grower_init(ml_grower *grower, ml_arena *arena, const ml_settings *settings,
                    const ml_shards *shards, const ml_sketch *sketch, ml_tree *tree,
                    ml_team *team) {
    int32_t max_leaves = (tree->max_nodes + 1) / 2;
    int32_t widest_search = settings->max_leaves || settings->max_depth > 30
                                ? max_leaves
                                : ML_MIN(max_leaves, 1 << (settings->max_depth - 1));
    *grower = (ml_grower){.settings = settings,
                          .shards = shards,
                          .team = team,
                          .tree = tree,
                          .pending = ML_NEW(arena, int32_t, max_leaves),
                          .batch = ML_NEW(arena, int32_t, MAX_BATCH),
                          .jobs = ML_NEW(arena, ml_job, 2 * MAX_BATCH),
                          .spare_stride = ml_round_up(shards->max_rows, ML_CACHE_LINE)};
    grower->spare_rows = ML_NEW(arena, uint16_t, settings->threads * grower->spare_stride);
    grower->histograms = ml_histograms_make(arena, shards, sketch, widest_search,
                                            settings->histogram_bytes, settings->threads);
    grower->search = ml_search_make(arena, settings, &grower->histograms, team,
                                    ML_MIN(2 * MAX_BATCH, grower->histograms.slots));
}

static bool can_split(const ml_settings *settings, int32_t rows, int32_t depth) {
    return depth < settings->max_depth && rows >= settings->min_samples_split &&
           rows / 2 >= settings->min_samples_leaf;
}

static int32_t add_node(ml_tree *tree, int32_t rows, int32_t depth, uint64_t path) {
    tree->nodes[tree->node_count] = (ml_node){
        .split.feature = -1, .left = -1, .rows = rows, .depth = depth, .slot = -1, .path = path};
    return tree->node_count++;
}

static bool samples_sparsely(const ml_grower *grower) {
    return (int64_t)grower->settings->features_per_node * SPARSE_SAMPLING <=
           grower->shards->bins->features;
}

static bool is_worth_keeping(const ml_grower *grower, int32_t child_rows, int32_t child_depth) {
    return !samples_sparsely(grower) && child_rows >= grower->histograms.rows_worth_keeping &&
           can_split(grower->settings, child_rows, child_depth);
}

static void add_job(ml_grower *grower, int32_t built, int32_t sibling) {
    ml_node *node = &grower->tree->nodes[built];
    node->slot = ml_histograms_take(&grower->histograms);
    ml_job job = {built, sibling,
                  .search_built = can_split(grower->settings, node->rows, node->depth),
                  .keep_built = is_worth_keeping(grower, node->rows - 1, node->depth + 1)};
    /* Leaving out features pays for reading bins one by one only while a node is fairly small. */
    int32_t small = grower->histograms.rows_worth_renumbering;
    small = 3 * grower->settings->features_per_node <= 2 * grower->shards->bins->features
                ? grower->histograms.rows_worth_keeping / 2
                : small;
    job.is_direct = !grower->shards->add_up && sibling < 0 && job.search_built && !job.keep_built &&
                    (node->rows <= small || samples_sparsely(grower));
    grower->jobs[grower->job_count++] = job;
}

static int32_t larger_child_rows(const ml_node *node) {
    return ML_MAX(node->split.left_rows, node->rows - node->split.left_rows);
}

static bool has_child_to_search(const ml_settings *settings, const ml_node *node) {
    return can_split(settings, larger_child_rows(node), node->depth + 1);
}

static bool is_full(const ml_tree *tree) {
    return tree->node_count == tree->max_nodes;
}

static void add_children(ml_grower *grower, int32_t index) {
    ml_tree *tree = grower->tree;
    ml_node *parent = &tree->nodes[index];
    /* Bins with no rows here are shared out between the children. Where only missing values go
     * right, every value goes left. */
    ml_split *split = &parent->split;
    split->bin =
        (uint8_t)(split->next_bin ? (split->bin + split->next_bin - 1) / 2 : ML_MAX_BINS - 1);
    int32_t left_rows = parent->split.left_rows, right_rows = parent->rows - left_rows;
    parent->left = add_node(tree, left_rows, parent->depth + 1, ml_hash(parent->path, 0));
    add_node(tree, right_rows, parent->depth + 1, ml_hash(parent->path, 1));
    grower->batch[grower->batch_count++] = index;
    if (!has_child_to_search(grower->settings, parent) || is_full(tree)) {
        ml_histograms_release(&grower->histograms, parent);
        return;
    }
    int32_t smaller = parent->left + (right_rows < left_rows);
    int32_t larger = parent->left + (right_rows >= left_rows);
    if (parent->slot >= 0) {
        tree->nodes[larger].slot = parent->slot;
        parent->slot = -1;
        add_job(grower, smaller, larger);
    } else {
        add_job(grower, larger, -1);
        if (can_split(grower->settings, tree->nodes[smaller].rows, parent->depth + 1)) {
            add_job(grower, smaller, -1);
        }
    }
}

static void plan_batch(ml_grower *grower) {
    ml_histograms *histograms = &grower->histograms;
    ml_node *nodes = grower->tree->nodes;
    int32_t batch_limit = grower->is_by_gain ? 1 : MAX_BATCH;
    while (grower->pending_count > 0 && grower->batch_count < batch_limit) {
        const ml_node *next = &nodes[grower->pending[grower->pending_count - 1]];
        int32_t slots = !has_child_to_search(grower->settings, next) ? 0 : next->slot >= 0 ? 1 : 2;
        if (histograms->free_count < slots && grower->batch_count > 0) {
            return;
        }
        /* The nodes that wait longest give up their histograms; their children are both built. */
        for (int32_t oldest = 0; histograms->free_count < slots; oldest++) {
            ml_histograms_release(histograms, &nodes[grower->pending[oldest]]);
        }
        add_children(grower, grower->pending[--grower->pending_count]);
    }
}

static void split_shard(void *context, int32_t shard, int32_t worker) {
    const ml_grower *grower = context;
    for (int32_t index = 0; index < grower->batch_count; index++) {
        ml_shard_split(&grower->shards->shards[shard], grower->shards->bins, grower->tree,
                       grower->batch[index], grower->spare_rows + worker * grower->spare_stride);
    }
}

static void split_batch(ml_grower *grower) {
    bool is_small =
        grower->batch_count == 1 && grower->tree->nodes[grower->batch[0]].rows < MIN_SHARED_ROWS;
    ml_team_run(is_small ? NULL : grower->team, split_shard, grower, grower->shards->count);
}

static void queue_if_worthwhile(ml_grower *grower, int32_t index) {
    ml_node *node = &grower->tree->nodes[index];
    bool is_worthwhile = node->split.gain > grower->settings->min_split_gain;
    if (is_worthwhile) {
        /* Growth by best gain keeps the stack sorted. Of equal gains, the older is on top. */
        int32_t *pending = grower->pending, low = 0, high = grower->pending_count;
        while (grower->is_by_gain && low < high) {
            int32_t middle = (low + high) / 2;
            bool is_lower = grower->tree->nodes[pending[middle]].split.gain < node->split.gain;
            low = is_lower ? middle + 1 : low;
            high = is_lower ? high : middle;
        }
        memmove(pending + high + 1, pending + high,
                (grower->pending_count++ - high) * sizeof *pending);
        pending[high] = index;
    }
    if (!is_worthwhile || !is_worth_keeping(grower, larger_child_rows(node), node->depth + 1)) {
        ml_histograms_release(&grower->histograms, node);
    }
}

static void search_jobs(ml_grower *grower) {
    ml_search_run(grower->search, grower->tree, grower->jobs, grower->job_count);
    for (const ml_job *job = grower->jobs; job < grower->jobs + grower->job_count; job++) {
        queue_if_worthwhile(grower, job->built);
        if (job->sibling >= 0) {
            queue_if_worthwhile(grower, job->sibling);
        }
    }
    grower->job_count = 0;
}

void ml_grow(ml_grower *grower, int32_t round, int32_t rows) {
    uint64_t seed = grower->settings->seed, key = ml_round_key(seed, round, ML_DRAW_FEATURES);
    ml_search_start_tree(grower->search, ml_round_key(seed, round, ML_DRAW_TREE_FEATURES));
    /* Where the rows are too few to fill the tree, every order of growth gives the same one. */
    grower->is_by_gain = grower->settings->max_leaves && rows / grower->settings->min_samples_leaf >
                                                             (grower->tree->max_nodes + 1) / 2;
    grower->tree->node_count = 0;
    add_job(grower, add_node(grower->tree, rows, 0, key), -1);
    search_jobs(grower);
    while (grower->pending_count > 0 && !is_full(grower->tree)) {
        grower->batch_count = 0;
        plan_batch(grower);
        split_batch(grower);
        search_jobs(grower);
    }
    while (grower->pending_count > 0) {
        int32_t node = grower->pending[--grower->pending_count];
        ml_histograms_release(&grower->histograms, &grower->tree->nodes[node]);
    }
    ml_tree_finish(grower->tree);
}
