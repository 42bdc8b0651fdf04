"""The bodies of /train and /predict. These models both check them and describe them in OpenAPI."""

from functools import cached_property
from typing import Annotated, Any, NotRequired

from pydantic import (
    AfterValidator,
    Field,
    WithJsonSchema,
    field_validator,
    with_config,
)
from typing_extensions import TypedDict

from manyleaf.jobs.job import Promote
from manyleaf.store.names import MODEL_NAME, check_model_name
from manyleaf.tables.options import DataOptions, ReadOptions
from manyleaf.training.params import Params

_CELL = {"type": ["number", "boolean", "string", "null"]}
_ROW = {
    "anyOf": [{"type": "array", "items": _CELL}, {"type": "object", "additionalProperties": _CELL}]
}

# The cells are left to the tables layer, which checks them in bulk and names row and column.
Rows = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _ROW})]
Columns = Annotated[list[str] | None, Field(description="The names of array rows' columns.")]
ModelName = Annotated[
    str, AfterValidator(check_model_name), Field(json_schema_extra={"pattern": f"^{MODEL_NAME}$"})
]
Reference = Annotated[
    str | None,
    Field(description='"name", "name@3" or "name@alias". Give it in the body or the query.'),
]


# A TypedDict, since making a pydantic model takes as long as parsing a row.
@with_config(extra="forbid")
class PredictRequest(TypedDict):
    model: NotRequired[Reference]
    rows: Annotated[
        Rows,
        Field(
            description="Objects, or arrays in the order of the model's inputs or of `columns`. "
            "null and NaN are missing."
        ),
    ]
    columns: NotRequired[Columns]


class PredictQuery(ReadOptions):
    model: Reference = None
    keep: list[str] = Field(
        default=[], description="Input columns, such as an id, to carry through to the answer."
    )
    coverage: float | None = Field(
        default=None, description="Add intervals that hold this share of the values, such as 0.9."
    )

    @cached_property
    def plain(self) -> bool:
        """Whether it leaves the reading of the body as it is by default."""
        return self.model_fields_set <= {"model", "coverage"}


class TrainOrder(DataOptions):
    """Everything in a training request but the table."""

    model: ModelName
    targets: list[str] = Field(min_length=1, description="The columns to predict.")
    dataset: str | None = Field(default=None, description="A data set's id, in place of a table.")
    validation_dataset: str | None = Field(
        default=None,
        description="A data set to stop on and to score, in place of rows held out from the table.",
    )
    params: Params = Params()
    init_model: str | None = Field(
        default=None,
        description='A stored model to add trees to: "name", "name@3" or "name@alias".',
    )
    promote: Promote = Field(
        default="never",
        description="Whether the new version becomes current. A model's first always does.",
    )

    @field_validator("params", mode="before")
    @classmethod
    def _parse_params(cls, params: object) -> object:
        return Params.parse(params) if isinstance(params, dict) else params


class TrainRequest(TrainOrder):
    rows: Rows | None = Field(
        default=None, description="Objects, or arrays with `columns`. null and NaN are missing."
    )
    columns: Columns = None


_File = Annotated[Any, WithJsonSchema({"type": "string", "format": "binary"})]


class TrainUpload(TrainOrder):
    file: _File = Field(default=None, description="The table, in any format.")
    validation_file: _File = Field(default=None, description="In place of `validation_dataset`.")
