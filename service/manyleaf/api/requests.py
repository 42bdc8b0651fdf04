"""The bodies of /train and /predict. These models both check them and describe them in OpenAPI."""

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
from manyleaf.tables.options import DataOptions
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
    str | None, Field(description='"name", "name@3" or "name@alias". Required without ?model=.')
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


class TrainOrder(DataOptions):
    """Everything in a training request but the table."""

    model: ModelName
    targets: list[str] = Field(min_length=1, description="The columns to predict.")
    params: Params = Params()
    promote: Promote = Field(
        default="never",
        description="Whether the new version becomes current. A model's first always does.",
    )

    @field_validator("params", mode="before")
    @classmethod
    def _parse_params(cls, params: object) -> object:
        return Params.parse(params) if isinstance(params, dict) else params


class TrainRequest(TrainOrder):
    rows: Rows = Field(description="Objects, or arrays with `columns`. null and NaN are missing.")
    columns: Columns = None


class TrainUpload(TrainOrder):
    file: Annotated[Any, WithJsonSchema({"type": "string", "contentMediaType": "text/csv"})] = (
        Field(description="Comma-separated UTF-8 text with a header.")
    )
