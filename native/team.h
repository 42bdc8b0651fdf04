/* Threads that belong to one operation. Nothing is global, so a fork leaves nothing broken. */
#ifndef ML_TEAM_H
#define ML_TEAM_H

#include "base.h"

typedef struct ml_team ml_team;

/* `worker` is below the team's size, and no two running tasks have the same one. */
typedef void (*ml_task)(void *context, int32_t task, int32_t worker);

/* How many of `threads` are worth starting for about `cycles` of work. */
int32_t ml_useful_threads(int32_t threads, double cycles);

/* The caller is worker 0. NULL is a team too, of the caller alone: that is what one thread
 * gives, and what a system that is out of threads or memory falls back to. */
ml_team *ml_team_create(int32_t threads);
/* Starts tasks in ascending order and returns when all have ended. */
void ml_team_run(ml_team *team, ml_task task, void *context, int32_t count);
void ml_team_free(ml_team *team);
void ml_run_once(int32_t threads, ml_task task, void *context, int32_t count);

#endif
