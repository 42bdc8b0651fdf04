"""The bodies of requests. These models both check them and describe them in OpenAPI."""

import json
from functools import cached_property
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
    with_config,
)
from pydantic_core import from_json

from manyleaf.inspection.effects import ROWS
from manyleaf.jobs.tasks import Promote
from manyleaf.store.names import MODEL_NAME, check_model_name
from manyleaf.tables.limits import MAX_FEATURES
from manyleaf.tables.options import DataOptions, ReadOptions
from manyleaf.tables.output.formats import FileFormat
from manyleaf.training.params import Params

FORCE = "Promote even if the inputs' or outputs' names, order or kinds change."
_COVERAGE = "Add intervals that hold this share of the values, such as 0.9."
_KEEP = "Input columns, such as an id, to carry through to the answer."
_VERSION = '"name", "name@3" or "name@alias".'
_FOLDER = "[A-Za-z0-9][A-Za-z0-9_.=-]*"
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
    keep: list[str] = Field(default=[], description=_KEEP)
    coverage: float | None = Field(default=None, description=_COVERAGE)

    @cached_property
    def plain(self) -> bool:
        """Whether it leaves the reading of the body as it is by default."""
        return self.model_fields_set <= {"model", "coverage"}


class ExplainOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Reference = None
    top: int = Field(default=3, ge=1, le=MAX_FEATURES, description="Drivers for each output.")
    outputs: list[str] | None = Field(default=None, description="By default, all of them.")
    mode: Literal["shap", "what_if"] | None = Field(
        default=None, description='By default "shap", or "what_if" if `values` is given.'
    )


class ExplainQuery(ExplainOptions, ReadOptions):
    """For a body that is a file."""

    values: str | None = Field(default=None, description="As in the body, in JSON.")


class ExplainRequest(ExplainOptions):
    rows: Rows = Field(description="As for /predict.")
    columns: Columns = None
    values: dict[str, Annotated[Any, WithJsonSchema(_CELL)]] | list[str] | None = Field(
        default=None,
        description="For what_if: the features to set one at a time, with their values. A list of "
        "names sets each to its typical value. By default, that is done for every feature.",
    )


class JsonBody(BaseModel):
    """For FastAPI's routes, which leave a body as bytes under the Content-Type of `curl -d`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _parse_untyped_body(cls, body: object) -> object:
        # FastAPI's own parser lets through half of a surrogate pair, which cannot be stored.
        return from_json(body if isinstance(body, bytes) else json.dumps(body))


class ScoreRequest(JsonBody, ReadOptions):
    model: str = Field(description=_VERSION)
    dataset: str = Field(description="A data set's id.")
    format: FileFormat = Field(default="csv", description="Of the file to download.")
    keep: list[str] = Field(default=[], description=_KEEP)
    coverage: float | None = Field(default=None, ge=0.5, le=0.999, description=_COVERAGE)


class CompareRequest(JsonBody, ReadOptions):
    models: list[str] = Field(min_length=2, max_length=2, description=f"Two of {_VERSION}")
    dataset: str = Field(description="The id of a data set that has the targets.")
    weight_column: str | None = None
    group_column: str | None = Field(default=None, description="The queries, for ranking models.")
    new_rows_only: bool = Field(
        default=False, description="Leave out the rows that either version was fitted on."
    )


class InspectRequest(JsonBody, ReadOptions):
    model: str = Field(description=_VERSION)
    dataset: str = Field(description="A data set's id. It need not have the targets.")
    features: list[str] | None = Field(
        default=None,
        max_length=100,
        description="Those that get a partial dependence. By default, the most important.",
    )
    max_rows: int = Field(default=ROWS, ge=1, le=1_000_000, description="The size of the sample.")


class TrainOrder(DataOptions):
    """Everything in a training request but the table."""

    model: ModelName | None = Field(default=None, description="Required, unless `like` is given.")
    targets: list[str] | None = Field(
        default=None, min_length=1, description="The columns to predict. Required, but for `like`."
    )
    like: str | None = Field(
        default=None,
        description='A stored version, as "name", "name@3" or "name@alias", whose targets, options '
        "and parameters stand in for those that this request leaves out.",
    )
    dataset: str | None = Field(default=None, description="A data set's id, in place of a table.")
    partitioned: str | None = Field(
        default=None,
        max_length=200,
        pattern=f"^{_FOLDER}(/{_FOLDER})*$",
        description="In place of a table, a folder of Parquet files to train on with Dask, by its "
        "name under MANYLEAF_DASK_TABLES.",
    )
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
    force: bool = Field(default=False, description=FORCE)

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
