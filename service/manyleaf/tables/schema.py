"""What a model remembers of the table it was trained on."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, filterfalse, pairwise
from operator import ge, not_
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_validator,
)

from manyleaf.tables.dictionary import Dictionary
from manyleaf.tables.limits import MAX_CLASSES, MAX_FEATURES, MAX_OUTPUTS
from manyleaf.tables.messages import show
from manyleaf.tables.numerals import DecimalMark
from manyleaf.tables.time_zones import UTC, checked_zone

Task = Literal["regression", "multilabel", "multiclass"]
FeatureKind = Literal["number", "boolean", "category", "date", "time"]
Library = Literal["XGBoost", "LightGBM", "scikit-learn"]
Label = bool | int | float | str
_Name = Annotated[str, Field(min_length=1)]
# JSON encoders stop at 64 bits.
_WholeLabel = Annotated[StrictInt, Field(ge=-(2**63), lt=2**64)]
_TextLabel = Annotated[StrictStr, Field(min_length=1)]
# Each class's output repeats its target's name.
_MOST_REPEATED_CHARACTERS = 4_000_000
_LONGEST_FIXED = 100


def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"column_{number}" for number in range(1, width + 1))


def default_target_names(width: int) -> list[str]:
    return ["target"] if width == 1 else [f"target_{number}" for number in range(1, width + 1)]


def label_text(label: Label) -> str:
    """A class as output names and CSV files spell it."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def first_repeated(names: Sequence[str]) -> str | None:
    if len(set(names)) == len(names):
        return None
    return next(name for name, times in Counter(names).items() if times > 1)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


_TimeZone = Annotated[str, Field(max_length=64), AfterValidator(checked_zone)]


class Feature(_Frozen):
    name: _Name
    # In the matrix, a date is seconds since 1970 and a time is seconds since midnight.
    kind: FeatureKind = "number"
    # Sorted, unless they have an order of their own. The matrix holds a category's position here.
    categories: tuple[_TextLabel, ...] = Field(default=(), exclude_if=not_)
    ordered: bool = Field(default=False, exclude_if=not_)
    # What a number's cells were written with, such as kg or $.
    unit: str = Field(default="", exclude_if=not_)
    # The clock that a date or a time is on; see time_zones.py.
    time_zones: tuple[_TimeZone, ...] = Field(default=UTC, max_length=64, exclude_if=UTC.__eq__)
    # Whether another letter case or spacing is another category, as it is to other libraries.
    exact: bool = Field(default=False, exclude_if=not_)

    @model_validator(mode="after")
    def _check_categories(self) -> Self:
        words = self.categories
        ranked = sorted(words) if self.ordered else words
        if (words and self.kind != "category") or any(map(ge, ranked, ranked[1:], strict=False)):
            raise ValueError(
                f"the categories of {show(self.name)} must be distinct, sorted and of a category"
            )
        return self

    @cached_property
    def dictionary(self) -> Dictionary:
        return Dictionary(self.categories, self.exact)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise ValueError("give a text encoding, such as utf-8, cp1251 or shift_jis") from None
    return name


Encoding = Annotated[str, AfterValidator(_encoding)]


class Spelling(_Frozen):
    """How the training table wrote its cells."""

    # The user's own markers.
    missing: tuple[str, ...] = ()
    default_missing: bool = True
    # These four only settle what another file leaves ambiguous.
    separator: str | None = Field(default=None, max_length=1)
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    encoding: Encoding | None = Field(default=None, exclude_if=not_)
    # How many columns the table had, if it had no header.
    unnamed_columns: int | None = Field(default=None, gt=0, le=10_000_000)
    # Another library read the table, and did not note which of the numbers were booleans.
    imported: bool = Field(default=False, exclude_if=not_)
    # That library reads an array's numbers as its own codes for categories, which we lack.
    coded: bool = Field(default=False, exclude_if=not_)
    # The libraries whose ways of reading inputs an import follows; see imported.py.
    libraries: tuple[Library, ...] = Field(default=(), max_length=3, exclude_if=not_)


class Target(_Frozen):
    name: _Name
    # Sorted original values. Empty for regression; (negative, positive) for a label.
    classes: tuple[StrictBool | _WholeLabel | StrictFloat | _TextLabel, ...] = Field(
        default=(), max_length=MAX_CLASSES
    )
    # What a regression target's cells were written with. The answers are in it too.
    unit: str = Field(default="", exclude_if=not_)

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        classes: tuple[Any, ...] = self.classes
        if len(set(map(type, classes))) > 1 or any(a >= b for a, b in pairwise(classes)):
            raise ValueError(
                f"the classes of {show(self.name)} must be distinct, sorted and of one type"
            )
        return self

    @property
    def class_array(self) -> NDArray[Any]:
        # NumPy would make floats of a mixture of small and very large whole numbers.
        large = any(type(label) is int and label >= 2**63 for label in self.classes[-1:])
        # And it would give every answer room for the longest text.
        long = any(type(label) is str and len(label) > _LONGEST_FIXED for label in self.classes)
        return np.array(self.classes, np.uint64 if large else object if long else None)


class Schema(_Frozen):
    task: Task
    features: tuple[Feature, ...] = Field(min_length=1, max_length=MAX_FEATURES)
    targets: tuple[Target, ...] = Field(min_length=1, max_length=MAX_OUTPUTS)
    spelling: Spelling = Spelling()
    # For a regression whose outputs are not its targets, such as quantiles.
    output_names: tuple[_Name, ...] = Field(default=(), max_length=MAX_OUTPUTS, exclude_if=not_)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.output_names and self.task != "regression":
            raise ValueError("only a regression can name its outputs")
        allowed = {"regression": (0,), "multilabel": (2,), "multiclass": range(2, MAX_CLASSES + 1)}
        for target in self.targets:
            if len(target.classes) not in allowed[self.task]:
                raise ValueError(
                    f"{self.task} target {show(target.name)} cannot have "
                    f"{len(target.classes)} classes"
                )
        if self.task == "multiclass" and sum(len(t.classes) for t in self.targets) > MAX_OUTPUTS:
            raise ValueError(f"the targets have more than {MAX_OUTPUTS:,} classes in all")
        spelt = sum(len(target.name) * len(target.classes) for target in self.targets)
        if self.task == "multiclass" and spelt > _MOST_REPEATED_CHARACTERS:
            raise ValueError(
                "the targets' names, once for each class, come to over "
                f"{_MOST_REPEATED_CHARACTERS:,} characters"
            )
        named = {"feature": self.feature_names, "target": self.target_names, "output": self.outputs}
        for role, names in named.items():
            if (name := first_repeated(names)) is not None:
                raise ValueError(f"the {role} name {show(name)} appears twice")
        return self

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def feature_kinds(self) -> tuple[FeatureKind, ...]:
        return tuple(feature.kind for feature in self.features)

    @cached_property
    def plain(self) -> bool:
        """Whether a matrix of numbers is already encoded."""
        return not self.spelling.missing and set(self.feature_kinds) <= {"number", "boolean"}

    @cached_property
    def target_names(self) -> tuple[str, ...]:
        return tuple(target.name for target in self.targets)

    @cached_property
    def non_ascii_words(self) -> frozenset[str]:
        """The names and categories that show which encoding a file for the model is in."""
        words = chain(self.feature_names, self.target_names, *(f.categories for f in self.features))
        return frozenset(filterfalse(str.isascii, words))

    @cached_property
    def unnamed(self) -> bool:
        """Whether training saw only positions, so that a table's own names say nothing."""
        numbered = self.feature_names == default_names(len(self.features))
        return numbered or self.spelling.unnamed_columns is not None

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        if self.task != "multiclass":
            return self.output_names or self.target_names
        return tuple(
            f"{target.name}={label_text(label)}"
            for target in self.targets
            for label in target.classes
        )

    def with_outputs(self, names: tuple[str, ...]) -> Schema:
        # model_copy would keep the cached names.
        fields = {name: getattr(self, name) for name in Schema.model_fields}
        return Schema(**fields | {"output_names": names})

    def class_positions(self, predictions: NDArray[Any]) -> NDArray[np.intp]:
        """(rows, targets): where each target's likeliest class is in Target.classes."""
        if self.task == "regression":
            raise ValueError("a regression model has no classes")
        if self.task == "multilabel":
            return (predictions > 0.5).astype(np.intp)
        positions = np.empty((len(predictions), len(self.targets)), np.intp)
        start = 0
        for index, target in enumerate(self.targets):
            stop = start + len(target.classes)
            positions[:, index] = predictions[:, start:stop].argmax(axis=1)
            start = stop
        return positions

    def labels(self, predictions: NDArray[Any]) -> list[Any]:
        """Original class values: one per row for a single multiclass target, else a list."""
        classes, starts = self._class_table
        chosen = classes[self.class_positions(predictions) + starts]
        single = self.task == "multiclass" and len(self.targets) == 1
        labels: list[Any] = (chosen[:, 0] if single else chosen).tolist()
        return labels

    @cached_property
    def _class_table(self) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
        """Every target's classes end to end, and where each target's begin."""
        classes = [label for target in self.targets for label in target.classes]
        sizes = np.array([len(target.classes) for target in self.targets], np.intp)
        return np.array(classes, object), sizes.cumsum() - sizes

    def __eq__(self, other: object) -> bool:
        # pydantic would compare the cached arrays too.
        return isinstance(other, Schema) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def _fields(self) -> tuple[object, ...]:
        return self.task, self.features, self.targets, self.spelling, self.output_names
