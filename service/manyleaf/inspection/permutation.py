"""Importance by how much worse each output gets when a feature's values are shuffled."""

import numpy as np

from manyleaf.inspection.effects import Importance, by_gain, sampled, table_of
from manyleaf.model.model import Model
from manyleaf.tables.examples import Examples
from manyleaf.tables.sparse import dense
from manyleaf.training.comparison import scoring_plan
from manyleaf.training.evaluation import Evaluation
from manyleaf.training.subsets import Subset

# A small table is shuffled several times, until this many rows have been scored.
_ENOUGH_ROWS, _MOST_SHUFFLES = 2000, 10


def by_permutation(model: Model, examples: Examples, max_rows: int) -> Importance:
    usable = Subset.weighing_anything(examples)
    chosen = sampled(usable.positions()[:, None], max_rows)[:, 0].astype(np.int64)
    rows = Subset(usable.examples, chosen)
    evaluation = Evaluation(scoring_plan(model, rows), rows)
    matrix = dense(rows.features()).copy("F")
    before, random = evaluation.errors(model.predict_encoded(matrix)), np.random.default_rng(0)
    shuffles = min(-(-_ENOUGH_ROWS // len(matrix)), _MOST_SHUFFLES)
    rises = np.zeros((matrix.shape[1], len(before)))
    for feature in np.flatnonzero(by_gain(model).values.any(axis=1)):
        column = matrix[:, feature].copy()
        for _ in range(shuffles):
            matrix[:, feature] = random.permutation(column)
            rises[feature] += evaluation.errors(model.predict_encoded(matrix)) - before
        matrix[:, feature] = column
    return table_of(model, "permutation", np.nan_to_num(rises / shuffles))
