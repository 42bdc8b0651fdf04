#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Roughly 100 microseconds: the gap between two rounds, which is less than a wake-up costs. */
enum { SPINS = 4096 };
/* Several times what starting a thread takes. */
static const double CYCLES_PER_THREAD = 400e3;

struct ml_team {
    /* A job cannot end while a task of it is claimed, so these are stable after a claim. */
    ml_task task;
    void *context;
    int32_t count;

    atomic_int unclaimed;
    atomic_int unfinished;
    atomic_int sleepers;
    atomic_int last_worker;
    atomic_bool closing;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pid_t owner;
    /* Whoever leaves last frees the team, so the caller never waits for a thread to end. */
    atomic_int members;
};

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void run_unclaimed(ml_team *team, int32_t worker) {
    int left = atomic_load(&team->unclaimed);
    while (left > 0) {
        if (atomic_compare_exchange_weak(&team->unclaimed, &left, left - 1)) {
            team->task(team->context, team->count - left, worker);
            atomic_fetch_sub(&team->unfinished, 1);
            left = atomic_load(&team->unclaimed);
        }
    }
}

static bool is_called(ml_team *team) {
    return atomic_load(&team->unclaimed) > 0 || atomic_load(&team->closing);
}

static void wait_for_call(ml_team *team) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (is_called(team)) {
            return;
        }
        relax();
    }
    pthread_mutex_lock(&team->lock);
    atomic_fetch_add(&team->sleepers, 1);
    if (!is_called(team)) {
        pthread_cond_wait(&team->wake, &team->lock);
    }
    atomic_fetch_sub(&team->sleepers, 1);
    pthread_mutex_unlock(&team->lock);
}

static void wake_sleepers(ml_team *team) {
    if (atomic_load(&team->sleepers) > 0) {
        pthread_mutex_lock(&team->lock);
        pthread_cond_broadcast(&team->wake);
        pthread_mutex_unlock(&team->lock);
    }
}

static void leave(ml_team *team) {
    if (atomic_fetch_sub(&team->members, 1) == 1) {
        pthread_cond_destroy(&team->wake);
        pthread_mutex_destroy(&team->lock);
        free(team);
    }
}

static void *work(void *argument) {
    ml_team *team = argument;
    int32_t worker = atomic_fetch_add(&team->last_worker, 1) + 1;
    while (!atomic_load(&team->closing)) {
        run_unclaimed(team, worker);
        wait_for_call(team);
    }
    leave(team);
    return NULL;
}

int32_t ml_useful_threads(int32_t threads, double cycles) {
    return (int32_t)fmax(1.0, fmin(threads, cycles / CYCLES_PER_THREAD));
}

ml_team *ml_team_create(int32_t threads) {
    ml_team *team = threads > 1 ? calloc(1, sizeof *team) : NULL;
    if (team) {
        pthread_mutex_init(&team->lock, NULL);
        pthread_cond_init(&team->wake, NULL);
        team->owner = getpid();
        atomic_store(&team->members, threads);
        for (int32_t worker = 1; worker < threads; worker++) {
            pthread_t thread;
            if (pthread_create(&thread, NULL, work, team) == 0) {
                pthread_detach(thread);
            } else {
                atomic_fetch_sub(&team->members, 1);
            }
        }
    }
    return team;
}

void ml_team_run(ml_team *team, ml_task task, void *context, int32_t count) {
    if (!team || count <= 1) {
        for (int32_t index = 0; index < count; index++) {
            task(context, index, 0);
        }
        return;
    }
    team->task = task;
    team->context = context;
    team->count = count;
    atomic_store(&team->unfinished, count);
    atomic_store(&team->unclaimed, count);
    wake_sleepers(team);
    run_unclaimed(team, 0);
    for (int64_t spin = 0; atomic_load(&team->unfinished) > 0; spin++) {
        if (spin < SPINS) {
            relax();
        } else {
            sched_yield();
        }
    }
}

void ml_team_free(ml_team *team) {
    /* A forked child inherits the memory but not the threads. */
    if (team && team->owner == getpid()) {
        atomic_store(&team->closing, true);
        wake_sleepers(team);
        leave(team);
    } else {
        free(team);
    }
}

void ml_run_once(int32_t threads, ml_task task, void *context, int32_t count) {
    ml_team *team = ml_team_create(ML_MIN(threads, count));
    ml_team_run(team, task, context, count);
    ml_team_free(team);
}
