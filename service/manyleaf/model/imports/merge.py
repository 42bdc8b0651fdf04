"""Foreign models side by side, as one Model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from manyleaf.core.arrays import Floats
from manyleaf.core.columns import Column, ColumnKind, Columns
from manyleaf.core.forest import OutputMap, Part
from manyleaf.core.leaves import DenseLeaves
from manyleaf.errors import InputError
from manyleaf.model import file
from manyleaf.model.imports.flatten import flattened
from manyleaf.model.imports.foreign import Foreign, reading, refusal
from manyleaf.model.model import Model
from manyleaf.model.parts import round_count
from manyleaf.model.report import Curves, Report
from manyleaf.tables.dictionary import word_of
from manyleaf.tables.limits import check_feature_count
from manyleaf.tables.messages import count, show
from manyleaf.tables.schema import (
    Feature,
    Schema,
    Spelling,
    Target,
    Task,
    default_names,
    default_target_names,
)


def merged(
    sources: Sequence[Foreign], targets: Sequence[str] | None, usual_names: Sequence[str]
) -> Model:
    libraries = " and ".join(dict.fromkeys(own.library for own in sources))
    with reading(libraries):
        try:
            schema, places = _schema(sources, targets, usual_names)
        except ValidationError as error:
            raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        columns = list(map(Column, range(len(schema.features))))
        parts: list[Part] = []
        offset, links = np.zeros(0), []
        for source, own in zip(sources, places, strict=True):
            # Each of two classes has an output, and the second's log odds are the first's negated.
            is_pair = schema.task == "multiclass" and _is_binary(source)
            mixing = np.kron(np.eye(len(source.offset)), [[-1.0, 1.0]]) if is_pair else None
            start = np.array(source.offset, np.float64)
            parts += _parts(source, schema, np.array(own), columns, start, len(offset), mixing)
            offset = np.append(offset, start if mixing is None else start @ mixing)
            links.append((source.link, len(start) * (1 + is_pair)))
        report = Report(
            params={"imported_from": libraries},
            rows=0,
            rounds=round_count(parts),
            metric="loss",
            findings=tuple(
                dict.fromkeys(text for source in sources for text in source.assumptions)
            ),
        )
        curves = Curves(np.zeros(0, np.int64), np.zeros((0, len(offset))))
        output_map = OutputMap(offset, tuple(links))
        parts = parts or [Part.empty()]
        content = file.encode(
            file.Contents(
                schema, Columns.of(columns), parts, output_map, report, curves, None, None
            )
        )
    # Only loading checks that every number is finite and that no sum can overflow.
    return Model.from_bytes(content)


def _is_binary(source: Foreign) -> bool:
    return source.link == "logistic" and len(source.classes) == len(source.offset)


def _parts(
    source: Foreign,
    schema: Schema,
    places: Any,
    columns: list[Column],
    offset: Floats,
    first_output: int,
    mixing: NDArray[Any] | None,
) -> Iterator[Part]:
    """Moves into `offset` whatever the leaves have in common, as they are only float32."""
    codes = {}
    for feature, known in source.categories.items():
        # XGBoost looks for its marker among the codes too.
        theirs = {
            word_of(value): code for code, value in enumerate(known) if code != source.missing
        }
        ours = schema.features[places[feature]].categories
        codes[feature] = np.array([theirs.get(word, -1) for word in ours], np.int64)
    code_kind: ColumnKind = "float32_code" if source.library == "XGBoost" else "truncated_code"
    for first, foreign_trees in source.trees.items():
        trees, values = flattened(foreign_trees, places, codes, code_kind, columns)
        own = np.arange(len(offset))[first : first + values.shape[1]]
        if first < 0 or len(own) < values.shape[1]:
            raise ValueError("a tree adds to an output that the model lacks")
        if not source.classes:
            shared = values if source.averages else values[: trees.first_leaves()[1]]
            centre = np.median(shared, axis=0)
            shared -= centre
            offset[own] += centre
        # A power of two rounds nothing, and keeps the values in a float32's range.
        unit = np.exp2(np.frexp(abs(values).max(axis=0))[1].astype(np.float64))
        scale = unit / (len(trees) if source.averages else 1)
        if mixing is not None:
            pairs = np.flatnonzero(mixing[own].any(axis=0))
            scale, own = scale[:, None] * mixing[own][:, pairs], pairs
        outputs = (own + first_output).astype(np.int32)
        leaves = DenseLeaves.copied_from(values / unit)
        yield Part(trees, leaves, outputs, np.ascontiguousarray(scale), averages=source.averages)


def _schema(
    sources: Sequence[Foreign], names: Sequence[str] | None, usual_names: Sequence[str]
) -> tuple[Schema, list[list[int]]]:
    task = _task(sources)
    classes = [
        own
        for source in sources
        for own in (source.classes if task != "regression" else [()] * len(source.offset))
    ]
    if names is None and len(usual_names) == len(classes):
        names = usual_names
    if names is None:
        names = default_target_names(len(classes))
    if len(names) != len(classes):
        raise InputError(
            f"the models predict {count(len(classes), 'target')}; give that many names"
        )
    for name, own in zip(names, classes, strict=True):
        if len(own) == 1 or "" in own:
            raise _odd_classes(name, own)
    if len(markers := {word_of(own.missing) for own in sources}) > 1:
        raise refusal("models that mark missing values differently", "import them one by one")
    features, places = _features(sources)
    schema = Schema(
        task=task,
        features=features,
        targets=tuple(
            Target(name=name, classes=tuple(own)) for name, own in zip(names, classes, strict=True)
        ),
        spelling=Spelling(
            missing=tuple(markers - {""}),
            imported=True,
            coded=any(map(_is_coded, sources)),
            libraries=tuple(sorted({source.library for source in sources})),
        ),
    )
    return schema, places


def _odd_classes(name: str, classes: Sequence[Any]) -> InputError:
    if len(classes) == 1:
        return refusal(f"{show(name)}, which has only one class,", "leave that target out")
    return refusal(f"{show(name)}, which has a class with an empty name,", "name it and retrain")


def _is_coded(source: Foreign) -> bool:
    """Whether a number in an array can mean another category than the one of that name."""
    lists = source.categories.values() if source.library != "scikit-learn" else ()
    return any(list(own) != list(range(len(own))) for own in lists)


def _task(sources: Sequence[Foreign]) -> Task:
    others = [own for own in sources if not _is_binary(own)]
    if not others:
        return "multilabel" if sum(len(own.offset) for own in sources) > 1 else "multiclass"
    if len({bool(own.classes) for own in others}) > 1:
        raise refusal("a multiclass model beside a regression", "import them one by one")
    return "multiclass" if others[0].classes else "regression"


def _features(sources: Sequence[Foreign]) -> tuple[tuple[Feature, ...], list[list[int]]]:
    """All the models' features, matched by name, and where each model's own are among them."""
    unnamed = {own.feature_count for own in sources if own.feature_names is None}
    if unnamed and (len(unnamed) > 1 or any(own.feature_names for own in sources)):
        raise InputError(
            "the features cannot be matched; all models must name them, or none and have as many"
        )
    names: dict[str, int] = {}
    words: list[set[str] | None] = []
    places = []
    # LightGBM writes spaces as underscores.
    spaced = {
        name.replace(" ", "_"): name
        for own in sources
        for name in own.feature_names or ()
        if " " in name
    }
    for source in sources:
        check_feature_count(source.feature_count)
        own = []
        for at, given in enumerate(source.feature_names or default_names(source.feature_count)):
            name = spaced.get(given, given) if source.library == "LightGBM" else given
            categories = _words(name, source.categories[at]) if at in source.categories else None
            own.append(names.setdefault(name, len(names)))
            if own[-1] == len(words):
                words.append(categories)
            elif (known := words[own[-1]]) is not None and categories is not None:
                known |= categories
            elif known is not categories:
                raise refusal(f"{show(name)} as both a category and a number", "give it one type")
        if len(set(own)) != source.feature_count:
            raise ValueError("its features' names are not one for each")
        places.append(own)
    return tuple(
        Feature(name=name)
        if own is None
        else Feature(name=name, kind="category", categories=tuple(sorted(own)), exact=True)
        for name, own in zip(names, words, strict=True)
    ), places


def _words(name: str, values: Sequence[Any]) -> set[str]:
    words = set(map(word_of, values))
    if len(words - {""}) < len(values):
        what = f"{show(name)}, with categories that are empty or differ only by outer spaces,"
        raise refusal(what, "tidy them and train again")
    return words
