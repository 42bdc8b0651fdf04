"""What cannot be worked out from sums over the workers' rows."""

from manyleaf.core.columns import MAX_SET_CATEGORIES
from manyleaf.errors import InputError
from manyleaf.tables.messages import error_at
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Schema
from manyleaf.training.params import Params

_LOSSES = ("squared_error", "log_loss", "poisson", "gamma", "tweedie")
_PARAMETERS = (
    *("quantiles", "leaf_shrinkage", "principal_components", "linear_term", "majority_fraction"),
    *("eval_metric", "cv_folds", "search_trials", "time_limit"),
)


def refusal(what: str, remedy: str = "leave it out") -> InputError:
    return InputError(f"{what} cannot work across Dask workers; {remedy}, or train on one machine")


def check_request(params: Params, options: DataOptions) -> None:
    for name in filter(vars(params).get, _PARAMETERS):
        raise refusal(name)
    for name in filter(vars(options).get, ("time_column", "group_column")):
        raise refusal(name, "give a validation set in its place")
    if params.method != "gbdt":
        raise refusal(f"method {params.method}", "use gbdt")
    if params.preset == "best":
        raise refusal("preset best", "use auto or plain")
    for loss in params.loss.values() if isinstance(params.loss, dict) else [params.loss]:
        if loss is not None and loss not in _LOSSES:
            name = "a loss function" if callable(loss) else f"loss {loss}"
            raise refusal(name, f"use one of {', '.join(_LOSSES)}")


def check_schema(schema: Schema) -> None:
    for feature in schema.features:
        if len(feature.categories) > MAX_SET_CATEGORIES:
            problem = refusal(f"over {MAX_SET_CATEGORIES} categories", "group them, or ignore it")
            raise error_at(None, feature.name, str(problem))
