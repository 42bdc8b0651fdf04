"""What a training takes over from the model that it continues."""

from dataclasses import replace

from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.tables.examples import DataNotes, Examples
from manyleaf.tables.messages import error_at
from manyleaf.tables.options import DataOptions
from manyleaf.training.params import Params
from manyleaf.training.plan import Plan

# The schema has settled these.
_OF_A_NEW_MODEL = ("task", "features", "kinds")
_INHERITED = ("method", "loss", "monotone_constraints", "quantiles")


def inherited_options(
    base: Model, options: DataOptions, *, has_groups: bool = False
) -> DataOptions:
    for name in _OF_A_NEW_MODEL:
        if getattr(options, name):
            raise InputError(f"{name} comes from init_model; leave it out")
    if has_groups or options.time_column is not None or options.group_column is not None:
        return options
    notes = base.report.data
    return options.model_copy(
        update={"time_column": notes.time_column, "group_column": notes.group_column}
    )


def check_named_columns(examples: Examples, given: DataOptions) -> None:
    """A validation set may lack the columns that options name. Other tables may not."""
    found = {
        "weight_column": examples.weights,
        "time_column": examples.times,
        "group_column": examples.groups,
    }
    for option, values in found.items():
        if (name := getattr(given, option)) and values is None:
            raise error_at(None, name, f"not found; add it, or leave {option} out")


def with_notes(examples: Examples, given: DataOptions, inherited: DataOptions) -> Examples:
    check_named_columns(examples, given)
    notes = DataNotes(
        time_column=None if examples.times is None else inherited.time_column,
        group_column=None if examples.groups is None else inherited.group_column,
    )
    return replace(examples, notes=notes)


def inherited_params(base: Model, params: Params) -> Params:
    # A model file from elsewhere can hold any parameters, or none.
    stored = {name: base.report.params.get(name) for name in _INHERITED}
    if "imported_from" in base.report.params:
        raise InputError("an imported model cannot be continued; train a new one")
    if stored["method"] != "gbdt" or (stored["loss"] == "custom" and params.loss is None):
        raise InputError(
            "only a gbdt model can be continued, and a custom loss must be given again"
        )
    if params.monotone_constraints not in (None, stored["monotone_constraints"]):
        raise InputError(
            "monotone_constraints comes from init_model, whose trees keep no other; leave it out"
        )
    names = ["loss", "monotone_constraints"]
    names += ["quantiles"] if params.loss in (None, stored["loss"]) else []
    taken = Params.parse({name: stored[name] for name in names if getattr(params, name) is None})
    return params.model_copy(update={name: getattr(taken, name) for name in taken.model_fields_set})


def check_same_outputs(base: Model, plan: Plan) -> None:
    links = plan.output_map(base.output_map.offset).links
    if (links, plan.model_schema.outputs) != (base.output_map.links, base.schema.outputs):
        raise InputError(
            f"the model was trained with loss {base.report.params.get('loss')}, whose outputs this "
            "loss and these quantiles do not match; leave them out"
        )
