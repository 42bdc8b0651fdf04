"""All that a table of rows shows of a model, for the command line and for jobs."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from manyleaf.errors import InputError
from manyleaf.inspection import effects
from manyleaf.model.model import Model
from manyleaf.tables.limits import Limits
from manyleaf.tables.names import positions_among
from manyleaf.tables.options import DataOptions, ReadOptions

DEPENDENCES = 8


class Survey(BaseModel):
    rows: int = Field(description="How many were sampled.")
    importance: list[effects.Importance] = Field(
        description="By gain, by mean |SHAP|, and by permutation if the table has the targets."
    )
    dependence: list[effects.Dependence]
    findings: list[str] = []


def survey(
    model: Model,
    path: Path,
    options: ReadOptions,
    limits: Limits,
    features: Sequence[str] | None,
    max_rows: int,
) -> Survey:
    """`features` get a partial dependence; by default, the most important do."""
    from manyleaf.inspection.permutation import by_permutation
    from manyleaf.tables.files import has_targets, read_matrix, read_validation

    schema, examples, scored = model.schema, None, []
    places = positions_among(features, schema.feature_names, "feature") if features else []
    unscored = "the table lacks a target"
    if has_targets(path, schema, options, limits):
        grouped = DataOptions(**dict(options), group_column=model.report.data.group_column)
        try:
            examples = read_validation(path, schema, grouped, limits)
            scored = [by_permutation(model, examples, max_rows)]
        except InputError as error:
            # A fault in the features is raised again below.
            unscored = str(error)
    matrix = examples.features if examples else read_matrix(path, schema, options, limits).matrix
    rows = effects.sampled(matrix, max_rows)
    tables = [effects.by_gain(model), effects.by_shap(model, rows)]
    if features is None:
        places = positions_among(tables[1].top(DEPENDENCES).features, schema.feature_names, "")
    return Survey(
        rows=len(rows),
        importance=tables + scored,
        findings=[] if scored else [f"there is no permutation importance: {unscored}"],
        dependence=[effects.dependence(model, rows, place, effects.POINTS) for place in places],
    )
