"""Which blocks a group of targets needs."""

import numpy as np

from manyleaf.training.losses.block import Block
from manyleaf.training.losses.classes import Classes, Labels, TwoClasses
from manyleaf.training.losses.joint import Cox, LambdaRank
from manyleaf.training.losses.residuals import (
    AbsoluteError,
    Huber,
    PrincipalComponents,
    Quantiles,
    SquaredError,
)
from manyleaf.training.losses.tweedie import Tweedie
from manyleaf.training.plan import Plan, Positions
from manyleaf.training.subsets import Subset

_BLOCKS: dict[str, type[Block]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
    "quantile": Quantiles,
    "poisson": Tweedie,
    "gamma": Tweedie,
    "tweedie": Tweedie,
    "log_loss": Labels,
    "lambdarank": LambdaRank,
    "cox": Cox,
}


def fit_blocks(plan: Plan, targets: Positions, training: Subset) -> list[Block]:
    if plan.schema.task == "multiclass":
        kind = TwoClasses if len(plan.schema.outputs) == 2 else Classes
        return [kind(plan, own, training) for own in targets[:, None]]
    if plan.recipe.principal_components:
        return [PrincipalComponents(plan, targets, training)]
    losses = np.array([plan.losses[target] for target in targets])
    return [
        _BLOCKS[loss](plan, targets[losses == loss], training) for loss in dict.fromkeys(losses)
    ]
