"""Reads a training table as the parameters, or the model that is continued, need it read."""

from collections.abc import Sequence
from pathlib import Path

from manyleaf.errors import InputError
from manyleaf.model.model import Model
from manyleaf.tables.examples import Examples
from manyleaf.tables.files import read_examples, read_validation
from manyleaf.tables.limits import Limits
from manyleaf.tables.messages import show_some
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Schema, Spelling
from manyleaf.training.continuation import inherited_options, with_notes
from manyleaf.training.params import Params


def read_training(
    path: Path,
    targets: Sequence[str],
    options: DataOptions,
    limits: Limits,
    params: Params,
    base: Model | None,
    usual: Spelling | None = None,
) -> tuple[Schema, Examples]:
    if base is None:
        if params.regresses and options.task is None:
            options = options.model_copy(update={"task": "regression"})
        return read_examples(path, targets, options, limits, usual)
    if tuple(targets) != base.schema.target_names:
        raise InputError(
            f"init_model predicts {show_some(base.schema.target_names)}; name those targets"
        )
    inherited = inherited_options(base, options)
    examples = read_validation(path, base.schema, inherited, limits)
    return base.schema, with_notes(examples, options, inherited)
