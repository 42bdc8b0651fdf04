#include "search.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "direct.h"
#include "kernels/table.h"

/* Fewer rows than this do not repay merging a second histogram. */
enum { MIN_PART_ROWS = 1024, SIDES = 2 };

/* One strip of one job. A large one is summed in parts, by ranges of shards. */
typedef struct {
    atomic_bool is_merging;
    int32_t parts, merged;
    ml_split best[SIDES];
} unit;

typedef struct {
    int32_t job, strip;
    ml_span shards;
    int64_t cost;
} part;

struct ml_search {
    const ml_settings *settings;
    const ml_histograms *histograms;
    ml_team *team;
    ml_tree *tree;
    const ml_job *jobs;
    unit *units; /* [jobs][strips] */
    part *parts;
    void **built;              /* [jobs], the histograms to add up with other boosters' */
    int32_t *tree_features;    /* [features_per_tree], ascending */
    uint8_t *allowed;          /* [jobs][SIDES][features], or NULL without feature sampling */
    int32_t *spare_strips;     /* [workers][max_strip_size] */
    ml_split_scratch *scratch; /* [workers] */
    ml_direct **directs;       /* [workers] */
};

ml_search *ml_search_make(ml_arena *arena, const ml_settings *settings,
                          const ml_histograms *histograms, ml_team *team, int32_t max_jobs) {
    int64_t units = (int64_t)max_jobs * histograms->strip_count;
    int64_t features = histograms->shards->bins->features;
    ml_search made = {.settings = settings,
                      .histograms = histograms,
                      .team = team,
                      .units = ML_NEW(arena, unit, units),
                      .parts = ML_NEW(arena, part, units + settings->threads),
                      .built = ML_NEW(arena, void *, max_jobs),
                      .spare_strips =
                          ML_NEW(arena, int32_t, settings->threads * histograms->max_strip_size),
                      .directs = ML_NEW(arena, ml_direct *, settings->threads),
                      .scratch = ML_NEW(arena, ml_split_scratch, settings->threads)};
    for (int32_t worker = 0; worker < settings->threads && !arena->failed; worker++) {
        made.scratch[worker] = ml_split_scratch_make(arena, histograms->sketch->criterion.lanes);
        made.directs[worker] = ml_direct_make(
            arena, histograms, worker, made.spare_strips + worker * histograms->max_strip_size,
            made.scratch[worker]);
    }
    if (settings->features_per_node < features) {
        made.tree_features = ML_NEW(arena, int32_t, settings->features_per_tree);
        made.allowed = ML_NEW(arena, uint8_t, max_jobs * SIDES * features);
    }
    ml_search *search = ML_NEW(arena, ml_search, 1);
    if (search) {
        *search = made;
    }
    return search;
}

static int32_t searched_node(const ml_job *job, int32_t side) {
    return side ? job->sibling : job->search_built ? job->built : -1;
}

static uint8_t *allowed_features(const ml_search *search, int32_t job, int32_t side) {
    int64_t features = search->histograms->shards->bins->features;
    return search->allowed ? search->allowed + (job * SIDES + side) * features : NULL;
}

/* Selection sampling: each set of the wanted size is as likely as any other. */
static bool is_drawn(uint64_t key, uint64_t place, uint64_t count, uint64_t still_wanted) {
    return ((ml_hash(key, place) >> 32) * (count - place)) >> 32 < still_wanted;
}

void ml_search_start_tree(ml_search *search, uint64_t key) {
    int32_t features = search->histograms->shards->bins->features, taken = 0;
    for (int32_t feature = 0; search->allowed && feature < features; feature++) {
        if (is_drawn(key, feature, features, search->settings->features_per_tree - taken)) {
            search->tree_features[taken++] = feature;
        }
    }
}

/* Draws whichever are fewer: the features that the node may use, or those that it may not. */
static void draw_features(const ml_search *search, uint64_t path, uint8_t *allowed) {
    /* The hashes of 0 and 1 are the children's paths. */
    uint64_t key = ml_hash(path, SIDES), count = search->settings->features_per_tree;
    uint64_t wanted = search->settings->features_per_node;
    bool draws_allowed = 2 * wanted <= count;
    memset(allowed, 0, search->histograms->shards->bins->features);
    for (uint64_t place = 0; !draws_allowed && place < count; place++) {
        allowed[search->tree_features[place]] = true;
    }
    for (uint64_t left = draws_allowed ? wanted : count - wanted, draw = 0; left > 0; draw++) {
        uint8_t *own = &allowed[search->tree_features[(ml_hash(key, draw) >> 32) * count >> 32]];
        left -= *own != draws_allowed;
        *own = draws_allowed;
    }
}

/* Adds a part's sums to the unit's. True for the part that completes it. */
static bool merge(unit *whole, int32_t *sums, const int32_t *part_sums, int64_t size) {
    while (atomic_exchange(&whole->is_merging, true)) {
        sched_yield();
    }
    if (whole->merged == 0) {
        memcpy(sums, part_sums, size * sizeof *sums);
    } else {
        ml_current_kernels()->add_sums(sums, part_sums, size);
    }
    bool is_complete = ++whole->merged == whole->parts;
    atomic_store(&whole->is_merging, false);
    return is_complete;
}

static void search_strip(const ml_search *search, int32_t index, int32_t strip_index,
                         const int32_t *built, int32_t worker) {
    const ml_histograms *histograms = search->histograms;
    const ml_job *job = &search->jobs[index];
    const ml_strip *strip = &histograms->strips[strip_index];
    const ml_node *nodes = search->tree->nodes;
    ml_split *best = search->units[index * histograms->strip_count + strip_index].best;
    if (job->search_built) {
        best[0] = ml_best_split(histograms, strip, built, allowed_features(search, index, 0),
                                nodes[job->built].path, search->scratch[worker]);
    }
    if (job->sibling >= 0) {
        int32_t *rest = ml_histogram_strip(histograms, nodes[job->sibling].slot, strip);
        ml_current_kernels()->subtract_sums(rest, built, strip->size);
        best[1] = ml_best_split(histograms, strip, rest, allowed_features(search, index, 1),
                                nodes[job->sibling].path, search->scratch[worker]);
    }
}

static void run_part(void *context, int32_t index, int32_t worker) {
    const ml_search *search = context;
    const ml_histograms *histograms = search->histograms;
    const part *own = &search->parts[index];
    const ml_job *job = &search->jobs[own->job];
    const ml_strip *strip = &histograms->strips[own->strip];
    const ml_node *nodes = search->tree->nodes;
    unit *whole = &search->units[own->job * histograms->strip_count + own->strip];
    if (job->is_direct) {
        whole->best[0] = ml_direct_split(search->directs[worker], search->tree, job->built,
                                         allowed_features(search, own->job, 0));
        return;
    }
    int32_t *kept = ml_histogram_strip(histograms, nodes[job->built].slot, strip);
    int32_t *spare = search->spare_strips + worker * histograms->max_strip_size;
    bool is_shared = histograms->shards->add_up != NULL;

    /* The worker's own strip is already in its cache, so it is used whenever it can be. */
    int32_t *built = whole->parts == 1 && (job->keep_built || is_shared) ? kept : spare;
    ml_histogram_build(histograms, strip, job->built, own->shards, worker, built);
    if (whole->parts > 1) {
        if (!merge(whole, kept, built, strip->size)) {
            return;
        }
        built = kept;
    }
    if (!is_shared) {
        search_strip(search, own->job, own->strip, built, worker);
    }
}

static void search_summed(void *context, int32_t index, int32_t worker) {
    const ml_search *search = context;
    int32_t job = index / search->histograms->strip_count,
            strip = index % search->histograms->strip_count;
    const int32_t *built = search->built[job];
    search_strip(search, job, strip, built + search->histograms->strips[strip].offset, worker);
}

/* If the other boosters' sums do not come, no node gets a split. */
static void search_with_others(ml_search *search, int32_t count) {
    const ml_histograms *histograms = search->histograms;
    for (int32_t job = 0; job < count; job++) {
        int32_t slot = search->tree->nodes[search->jobs[job].built].slot;
        search->built[job] = ml_histogram_strip(histograms, slot, histograms->strips);
    }
    if (histograms->shards->add_up(search->built, count, histograms->size, ML_INT32)) {
        ml_team_run(search->team, search_summed, search, count * histograms->strip_count);
    }
}

static int by_falling_cost(const void *first, const void *second) {
    int64_t difference = ((const part *)second)->cost - ((const part *)first)->cost;
    return (difference > 0) - (difference < 0);
}

/* Cuts whatever is more than one thread's share, and starts the longest parts first. */
static int32_t plan_parts(ml_search *search, int32_t job_count) {
    const ml_histograms *histograms = search->histograms;
    const ml_node *nodes = search->tree->nodes;
    int32_t shards = histograms->shards->count, count = 0;
    double total = 1.0;
    for (int32_t job = 0; job < job_count; job++) {
        total += (double)nodes[search->jobs[job].built].rows * histograms->shards->bins->features;
    }
    for (int32_t job = 0; job < job_count; job++) {
        int64_t rows = nodes[search->jobs[job].built].rows;
        if (search->jobs[job].is_direct) {
            search->parts[count++] =
                (part){job, 0, {0, shards}, rows * search->settings->features_per_node};
            continue;
        }
        for (int32_t strip = 0; strip < histograms->strip_count; strip++) {
            int64_t cost = rows * histograms->strips[strip].features;
            int64_t parts = (int64_t)ceil(cost * search->settings->threads / total - 0.1);
            parts = ML_MAX(1, ML_MIN(parts, ML_MIN(shards, rows / MIN_PART_ROWS)));
            search->units[job * histograms->strip_count + strip] = (unit){.parts = (int32_t)parts};
            for (int64_t index = 0; index < parts; index++) {
                ml_span span = {(int32_t)(shards * index / parts),
                                (int32_t)(shards * (index + 1) / parts)};
                search->parts[count++] = (part){job, strip, span, cost / parts};
            }
        }
    }
    if (search->team) {
        qsort(search->parts, count, sizeof(part), by_falling_cost);
    }
    return count;
}

void ml_search_run(ml_search *search, ml_tree *tree, const ml_job *jobs, int32_t count) {
    search->tree = tree;
    search->jobs = jobs;
    for (int32_t at = 0; search->allowed && at < count * SIDES; at++) {
        int32_t job = at / SIDES, side = at % SIDES, node = searched_node(&jobs[job], side);
        if (node >= 0) {
            draw_features(search, tree->nodes[node].path, allowed_features(search, job, side));
        }
    }
    ml_team_run(search->team, run_part, search, plan_parts(search, count));
    if (search->histograms->shards->add_up && count > 0) {
        search_with_others(search, count);
    }

    int32_t strips = search->histograms->strip_count;
    for (int32_t at = 0; at < count * SIDES; at++) {
        int32_t job = at / SIDES, side = at % SIDES, node = searched_node(&jobs[job], side);
        for (int32_t strip = 0; node >= 0 && strip < (jobs[job].is_direct ? 1 : strips); strip++) {
            const ml_split *split = &search->units[job * strips + strip].best[side];
            if (ml_split_is_beaten(&tree->nodes[node].split, split->score, split->feature)) {
                tree->nodes[node].split = *split;
            }
        }
    }
}
