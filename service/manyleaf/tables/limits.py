"""The sizes of table accepted. Each upper limit is far above real use."""

from pydantic import BaseModel, ConfigDict, Field

from manyleaf.errors import InputError

# What a model file can hold, whatever the settings.
MAX_FEATURES = 100_000
MAX_OUTPUTS = 10_000
MAX_CLASSES = 5_000
# Half-star ratings can be classes. Many distinct fractions are a measurement.
MAX_FRACTIONAL_CLASSES = 25


class LimitError(InputError):
    """Input past one of the Limits, whose field is `limit`."""

    limit: str = ""


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    max_bytes: int = Field(
        default=8 << 30, gt=0, description="The most bytes in a table's file, after decompression."
    )
    max_rows: int = Field(default=200_000_000, gt=0, description="The most rows in a table.")
    max_columns: int = Field(
        default=200_000, gt=0, description="The most columns in a table, used or not."
    )
    max_cells: int = Field(
        default=2_000_000_000, gt=0, description="The most rows times columns in a table."
    )
    max_outputs: int = Field(
        default=MAX_OUTPUTS,
        gt=0,
        le=MAX_OUTPUTS,
        description="The most outputs of a model: its targets, or their classes.",
    )
    max_categories: int = Field(
        default=1_000_000, gt=0, description="The most categories in one column."
    )
    max_json_depth: int = Field(
        default=32, gt=1, le=200, description="The deepest nesting of JSON arrays and objects."
    )

    def check(self, limit: str, found: int, subject: str = "the table has") -> None:
        """Refuses an amount that is over the field named `limit`."""
        if found > (most := getattr(self, limit)):
            unit = "levels of nesting" if limit == "max_json_depth" else limit.removeprefix("max_")
            error = LimitError(
                f"{subject} {found:,} {unit} or more, over the limit of {most:,}; "
                f"use fewer, or raise {limit}"
            )
            error.limit = limit
            raise error

    def check_shape(self, rows: int, columns: int) -> None:
        self.check("max_columns", columns)
        self.check("max_rows", rows)
        self.check("max_cells", rows * columns)

    def for_streaming(self) -> Limits:
        """Lifts the default limits on length, for a caller that holds one batch at a time."""
        lifted = {"max_bytes", "max_rows", "max_cells"} - self.model_fields_set
        return self.model_copy(update=dict.fromkeys(lifted, 1 << 62))


DEFAULT_LIMITS = Limits()


def check_has_rows(rows: int, purpose: str = "train on") -> None:
    if rows == 0:
        raise InputError(f"there are no rows to {purpose}; give at least one")


def check_feature_count(width: int) -> None:
    if width == 0:
        raise InputError("there are no feature columns; give at least one besides the targets")
    if width > MAX_FEATURES:
        raise InputError(f"{width:,} features are over the limit of {MAX_FEATURES:,}; use fewer")


def check_target_count(width: int) -> None:
    if width == 0:
        raise InputError("there are no targets; name at least one column to predict")
    if width > MAX_OUTPUTS:
        raise InputError(f"{width:,} targets are over the limit of {MAX_OUTPUTS:,}; use fewer")
