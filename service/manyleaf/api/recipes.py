"""From a training request to its task, with `like` filled in and every alias resolved."""

from manyleaf.api.problems import Refusal
from manyleaf.api.requests import TrainOrder
from manyleaf.jobs.settings import JobSettings
from manyleaf.jobs.tasks import Recipe, TrainTask
from manyleaf.store.registry import Registry
from manyleaf.store.versions import Version
from manyleaf.tables.options import DataOptions
from manyleaf.training.cluster.refusals import check_request, refusal
from manyleaf.training.params import Params


def training_task(order: TrainOrder, registry: Registry) -> tuple[str, TrainTask, str | None]:
    """The model's name, what to do, and the version that `like` names."""
    name, targets, spelling, like = order.model, order.targets, None, None
    options = order.model_dump(include=set(DataOptions.model_fields), exclude_unset=True)
    params = order.params.model_dump(mode="json", exclude_unset=True)
    if order.like is not None:
        version = registry.resolve(order.like)
        earlier = _recipe_of(version, registry, order)
        name, targets = name or version.model, targets or earlier.targets
        kinds = earlier.options.kinds | order.kinds
        options = earlier.options.model_dump() | options | {"kinds": kinds}
        params, spelling, like = earlier.params | params, earlier.spelling, str(version)
    if name is None or targets is None:
        field = "model" if name is None else "targets"
        raise Refusal(422, f"{field}: this is required; add it, or give like", field=field)
    task = TrainTask(
        targets=targets,
        options=DataOptions(**options),
        params=params,
        spelling=spelling,
        partitioned=order.partitioned,
        init_model=None if order.init_model is None else str(registry.resolve(order.init_model)),
        promote=order.promote,
        force=order.force,
    )
    return name, task, like


def check_partitioned(task: TrainTask, settings: JobSettings) -> None:
    if not (settings.dask_scheduler and settings.dask_tables):
        detail = "partitioned: the server needs MANYLEAF_DASK_SCHEDULER and MANYLEAF_DASK_TABLES"
        raise Refusal(422, detail, field="partitioned")
    if task.init_model or task.promote == "if_better":
        raise refusal("init_model" if task.init_model else "promote if_better")
    check_request(Params.parse(task.params), task.options)


def _recipe_of(version: Version, registry: Registry, order: TrainOrder) -> Recipe:
    """The version's inputs are pinned, so that a table with more columns, or another order, or a
    column that now looks like another kind, gives a version that can take its place."""
    described = registry.describe(version)
    if described.origin.recipe is None:
        detail = f"like: {version} was uploaded, so its recipe is unknown; give targets and params"
        raise Refusal(422, detail, field="like")
    recipe, schema = Recipe.model_validate(described.origin.recipe), described.schema
    # These described one file. The schema's spelling has them, for where the next is ambiguous.
    options = recipe.options.model_dump(exclude={"encoding", "separator", "decimal", "day_first"})
    params, names = recipe.params, schema.feature_names
    if order.params.loss not in (None, params.get("loss", "quantile")):
        params = {name: value for name, value in params.items() if name != "quantiles"}
    if order.time_column or order.group_column:
        options |= {"time_column": None, "group_column": None}
    elif inferred := described.report.data.time_column:
        # It was known by the rows' order, which the next table need not have.
        options["time_column"] = inferred
    if order.init_model is not None:
        options |= {"task": None, "features": None, "kinds": {}}
    else:
        inputs = order.features or [
            name for name in names if name not in (*order.ignore, *(order.targets or ()))
        ]
        # The option has two kinds of date where the schema has one.
        kinds = options["kinds"] | {f.name: f.kind for f in schema.features if f.kind != "date"}
        options |= {
            "task": schema.task if order.targets in (None, recipe.targets) else None,
            "features": inputs,
            "ignore": [],
            "kinds": {name: kinds[name] for name in inputs if name in kinds},
        }
    return Recipe(
        targets=recipe.targets,
        options=DataOptions(**options),
        params=params,
        spelling=schema.spelling,
    )
