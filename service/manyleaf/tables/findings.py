"""What a user should know about a training table before trusting its scores."""

import re
from collections.abc import Iterator
from itertools import filterfalse

import numpy as np

from manyleaf.core.blas import one_blas_thread
from manyleaf.tables.dictionary import plain_spelling
from manyleaf.tables.matrix import Matrix
from manyleaf.tables.messages import show, show_some
from manyleaf.tables.schema import Schema, first_repeated
from manyleaf.tables.targets import Answers

# A column is judged on a sample first, so that large tables pay only for suspects.
_SAMPLE = 256
_LEAST_ROWS = 20
_MOST_TARGETS = 64
_MOST_REPORTED = 10
_CLOSE_CORRELATION = 0.3
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|key|index|no|nr|number|code|sku|serial)$)|[a-z]I[dD]$"
).search
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]* ?[^0-9]{1,8}").fullmatch
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?").fullmatch


def find_all(schema: Schema, matrix: Matrix, answers: Answers) -> Iterator[str]:
    yield from missing_targets(schema, answers)
    for index in _identifiers(schema, matrix, answers)[:_MOST_REPORTED]:
        yield (
            f"column {show(schema.feature_names[index])} looks like an identifier or a row "
            "counter; if it is one, list it in ignore"
        )
    for index, sources in _combinations(schema, matrix, answers)[:_MOST_REPORTED]:
        yield (
            f"column {show(schema.feature_names[index])} is an exact linear combination of the "
            f"targets ({show_some(sources)}); list it in ignore unless it is known before they are"
        )
    for target in schema.targets:
        words = [label for label in target.classes if isinstance(label, str) and len(label) > 2]
        if (twice := first_repeated(list(map(plain_spelling, words)))) is not None:
            alike = [word for word in words if plain_spelling(word) == twice]
            yield (
                f"target {show(target.name)} has the separate classes {show_some(alike)}; "
                "if they are one, spell them alike"
            )
    for feature in schema.features:
        if len(feature.time_zones) > 1:
            yield (
                f"the offsets in column {show(feature.name)} fit several time zones, such as "
                f"{show_some(feature.time_zones)}; set time_zone to be able to ask for any "
                "instant in UTC"
            )
        amounts = list(filter(_WITH_UNIT, feature.categories))
        if len(amounts) >= max(_LEAST_ROWS, 0.9 * len(feature.categories)):
            yield (
                f"column {show(feature.name)} is read as categories, but its values, such as "
                f"{show(amounts[0])}, may be numbers with units; if so, write them in "
                "one unit"
            )
        words = list(filterfalse(_NUMBER, feature.categories))
        if words and len(feature.categories) - len(words) >= max(_LEAST_ROWS, len(words)):
            yield (
                f"column {show(feature.name)} is read as categories, but is mostly numbers; "
                f"if it is a measurement, correct {show_some(words)} or list them in missing"
            )


def missing_targets(schema: Schema, answers: Answers) -> Iterator[str]:
    if answers.known is not None:
        names = [schema.target_names[i] for i in np.flatnonzero(~answers.known.all(axis=0))]
        gaps = answers.known.size - np.count_nonzero(answers.known)
        yield (
            f"{gaps:,} of {answers.known.size:,} target cells are missing (in {show_some(names)}); "
            "they count in no loss or score"
        )


def _identifiers(schema: Schema, matrix: Matrix, answers: Answers) -> list[int]:
    if len(matrix) < _LEAST_ROWS:
        return []
    head = np.sort(matrix[:_SAMPLE], axis=0)
    varied = (head[1:] != head[:-1]).mean(axis=0) > 0.9
    suspects = varied & (np.isfinite(head) & (head == np.rint(head)) & (head >= 0)).all(axis=0)
    candidates = [
        index
        for index in np.flatnonzero(suspects)[: 10 * _MOST_REPORTED].tolist()
        if schema.feature_kinds[index] == "number"
    ]
    # Counts can be long too. So length tells only with no names, in a first column that is like
    # no other and says little of the targets.
    by_length = schema.unnamed and candidates == [0] and not _follows_a_target(matrix, answers)
    return [
        index
        for index in candidates
        if _is_identifier(schema.feature_names[index], np.sort(matrix[:, index]), by_length)
    ]


def _follows_a_target(matrix: Matrix, answers: Answers) -> bool:
    columns = np.column_stack([matrix[:_SAMPLE, 0], answers.values[:_SAMPLE, :_MOST_TARGETS]])
    with np.errstate(all="ignore"):
        return bool((np.abs(np.corrcoef(columns.T)[0, 1:]) > _CLOSE_CORRELATION).any())


def _is_identifier(name: str, ordered: Matrix, by_length: bool) -> bool:
    rows = len(ordered)
    if not np.isfinite(ordered[-1]) or (ordered[1:] != ordered[:-1]).mean() <= 0.9:
        return False
    counter = ordered[-1] - ordered[0] < 1.5 * rows
    # Serial numbers are long, and mostly of one length.
    low, high = (len(f"{ordered[int(share * rows)]:.0f}") for share in (0.1, 0.9))
    is_serial = by_length and low >= 6 and high - low <= (high > 6)
    return bool(counter or _ID_NAME(name) or is_serial)


@one_blas_thread()
def _combinations(schema: Schema, matrix: Matrix, answers: Answers) -> list[tuple[int, list[str]]]:
    """Each feature that the targets give exactly, and the targets that take part."""
    width = len(schema.targets)
    rows = np.arange(len(matrix)) if answers.known is None else np.flatnonzero(answers.known.all(1))
    if width > _MOST_TARGETS or len(rows) < max(_LEAST_ROWS, 3 * width):
        return []
    suspects = np.arange(matrix.shape[1])
    for size in _SAMPLE, 200 * _SAMPLE:
        sample = rows[:: -(-len(rows) // size)]
        targets = _standardised(answers.values[sample].astype(np.float64))
        features = _standardised(matrix[np.ix_(sample, suspects)].astype(np.float64))
        weights = np.linalg.pinv(targets.T @ targets, hermitian=True) @ (targets.T @ features)
        # Loose enough for a sum that was saved as float32.
        exact = features.any(axis=0) & (np.abs(features - targets @ weights).max(axis=0) < 1e-5)
        suspects, weights = suspects[exact], weights[:, exact]
        if not len(suspects):
            break
    return [
        (int(index), [schema.target_names[i] for i in np.flatnonzero(np.abs(column) > 1e-4)])
        for index, column in zip(suspects, weights.T, strict=True)
    ]


def _standardised(block: Matrix) -> Matrix:
    """Centred columns that reach 1 or -1. A column that is constant or has gaps becomes 0."""
    with np.errstate(all="ignore"):
        block = block - block[0]
        block -= block.mean(axis=0)
        block /= np.abs(block).max(axis=0)
    return np.asarray(np.where(np.isfinite(block).all(axis=0), block, 0))
