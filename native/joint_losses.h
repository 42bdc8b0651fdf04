/* Losses in which a row's gradient depends on other rows. Each adds every output's loss to
 * `losses`, and writes the head's gradients and Hessians if it has any. */
#ifndef ML_JOINT_LOSSES_H
#define ML_JOINT_LOSSES_H

#include "loss.h"
#include "team.h"

typedef struct ml_ranking ml_ranking;

ml_ranking *ml_ranking_make(ml_arena *arena, const ml_loss_head *head, int32_t workers);
/* LambdaRank (Burges, 2010). The loss is one less the mean NDCG of the queries' first ten rows. */
void ml_measure_ranking(ml_ranking *ranking, ml_team *team, double *losses);

/* Cox's partial likelihood, with Breslow's rule for ties. `spare` has a double for each row and
 * for each run. The loss is a sum over the events. */
void ml_measure_survival(const ml_loss_head *head, const float *weights, double *spare,
                         double *losses);

#endif
