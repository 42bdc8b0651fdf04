#include <stdlib.h>

#include "joint_losses.h"

/* A pair counts only if one of its rows is among the first PAIRED_PLACES. */
enum { MEASURED_PLACES = 10, PAIRED_PLACES = 30, CHUNKS = 32 };

typedef struct {
    double score, gain, gradient, hessian;
    double odds; /* e to the score, less the query's best */
    uint64_t draw;
    int64_t cell;
} document;

struct ml_ranking {
    const ml_loss_head *head;
    int32_t longest;
    document *documents; /* [workers][longest] */
    double *discounts;   /* [longest] */
    double *ideals;      /* [queries][outputs][2], the best DCG of the measured and paired places */
    double *losses;      /* [CHUNKS][outputs] */
    int32_t *judged;     /* [outputs], the queries with a row that is not masked */
};

/* Equal scores are put in an order that says nothing of the rows' order in the table. */
static bool ranks_before(const document *first, const document *second) {
    return first->score > second->score ||
           (first->score == second->score && first->draw < second->draw);
}

static int by_rank(const void *first, const void *second) {
    return ranks_before(second, first) - ranks_before(first, second);
}

static int32_t sorted_documents(const ml_ranking *ranking, int32_t query, int32_t output,
                                const float *scores, document *documents) {
    const ml_head *given = &ranking->head->given;
    int32_t count = 0;
    for (int32_t at = given->run_starts[query]; at < given->run_starts[query + 1]; at++) {
        int64_t cell = (int64_t)given->order[at] * ranking->head->stride + output;
        documents[count] = (document){.score = scores[cell],
                                      .gain = ((const float *)given->targets)[cell],
                                      .draw = ml_hash(0, given->order[at]),
                                      .cell = cell};
        count += !given->cell_weights || given->cell_weights[cell] > 0.0f;
    }
    qsort(documents, count, sizeof *documents, by_rank);
    return count;
}

static double dcg(const ml_ranking *ranking, const document *documents, int32_t places) {
    double sum = 0.0;
    for (int32_t place = 0; place < places; place++) {
        sum += documents[place].gain * ranking->discounts[place];
    }
    return sum;
}

static void pull_pairs(const ml_ranking *ranking, document *documents, int32_t count,
                       double ideal) {
    for (int32_t place = 0; place < count; place++) {
        documents[place].odds = exp(ML_MAX(documents[place].score - documents[0].score, -300.0));
    }
    double total = 0.0;
    for (int32_t place = 0; place < ML_MIN(count, PAIRED_PLACES); place++) {
        document own = documents[place];
        for (int32_t later = place + 1; later < count; later++) {
            document *other = &documents[later];
            /* What swapping the two would cost in NDCG; negative if it would gain. */
            double stake = (own.gain - other->gain) *
                           (ranking->discounts[place] - ranking->discounts[later]) / ideal;
            double doubt = (stake > 0.0 ? other->odds : own.odds) / (own.odds + other->odds);
            double pull = stake * doubt, curvature = fabs(pull) * (1.0 - doubt);
            own.gradient -= pull;
            other->gradient += pull;
            own.hessian += curvature;
            other->hessian += curvature;
            total += 2.0 * fabs(pull);
        }
        documents[place] = own;
    }
    /* A query with many pairs counts for more than one with few, but not in proportion. */
    double scale = total > 0.0 ? log2(1.0 + total) / total : 0.0;
    const ml_loss_head *head = ranking->head;
    for (const document *own = documents; own < documents + count; own++) {
        double weight =
            scale * (head->given.cell_weights ? head->given.cell_weights[own->cell] : 1);
        head->gradients[own->cell] = (float)(weight * own->gradient);
        head->hessians[own->cell] = (float)(weight * own->hessian);
    }
}

static void measure_chunk(void *context, int32_t chunk, int32_t worker) {
    const ml_ranking *ranking = context;
    const ml_head *given = &ranking->head->given;
    document *documents = ranking->documents + (int64_t)worker * ranking->longest;
    int64_t queries = given->run_count;
    for (int32_t output = 0; output < given->outputs; output++) {
        double loss = 0.0;
        for (int64_t query = queries * chunk / CHUNKS; query < queries * (chunk + 1) / CHUNKS;
             query++) {
            const double *ideals = ranking->ideals + 2 * (query * given->outputs + output);
            if (ideals[0] == 0.0) {
                continue;
            }
            int32_t count = sorted_documents(ranking, query, output, given->scores, documents);
            loss += 1.0 - dcg(ranking, documents, ML_MIN(count, MEASURED_PLACES)) / ideals[0];
            if (ranking->head->gradients) {
                pull_pairs(ranking, documents, count, ideals[1]);
            }
        }
        ranking->losses[chunk * given->outputs + output] =
            loss / ML_MAX(ranking->judged[output], 1);
    }
}

ml_ranking *ml_ranking_make(ml_arena *arena, const ml_loss_head *head, int32_t workers) {
    const ml_head *given = &head->given;
    ml_ranking made = {.head = head};
    for (int32_t query = 0; query < given->run_count; query++) {
        made.longest =
            ML_MAX(made.longest, given->run_starts[query + 1] - given->run_starts[query]);
    }
    made.documents = ML_NEW(arena, document, (int64_t)workers * made.longest);
    made.discounts = ML_NEW(arena, double, made.longest);
    made.ideals = ML_NEW(arena, double, 2 * (int64_t)given->run_count * given->outputs);
    made.losses = ML_NEW(arena, double, CHUNKS * given->outputs);
    made.judged = ML_NEW(arena, int32_t, given->outputs);
    ml_ranking *ranking = ML_NEW(arena, ml_ranking, 1);
    if (arena->failed) {
        return NULL;
    }
    for (int32_t place = 0; place < made.longest; place++) {
        made.discounts[place] = 1.0 / log2(place + 2.0);
    }
    memset(made.judged, 0, given->outputs * sizeof *made.judged);
    for (int64_t at = 0; at < (int64_t)given->run_count * given->outputs; at++) {
        int32_t count = sorted_documents(&made, at / given->outputs, at % given->outputs,
                                         given->targets, made.documents);
        made.judged[at % given->outputs] += count > 0;
        made.ideals[2 * at] = dcg(&made, made.documents, ML_MIN(count, MEASURED_PLACES));
        made.ideals[2 * at + 1] = dcg(&made, made.documents, ML_MIN(count, PAIRED_PLACES));
    }
    *ranking = made;
    return ranking;
}

void ml_measure_ranking(ml_ranking *ranking, ml_team *team, double *losses) {
    int32_t outputs = ranking->head->given.outputs;
    ml_team_run(team, measure_chunk, ranking, CHUNKS);
    for (int32_t at = 0; at < CHUNKS * outputs; at++) {
        losses[at % outputs] += ranking->losses[at];
    }
}
