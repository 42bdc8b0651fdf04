import csv
import io

import numpy as np

from manyleaf.tables.csv_output import header_line, prediction_lines
from manyleaf.tables.schema import Feature, Schema, Target


def written(task, targets, predictions):
    schema = Schema(task=task, features=[Feature(name="x")], targets=targets)
    content = header_line(schema) + prediction_lines(schema, np.asarray(predictions))
    return list(csv.reader(io.StringIO(content.decode())))


def test_numbers_read_back_exactly():
    random = np.random.default_rng(0)
    predictions = random.normal(size=(200, 2)) * 10.0 ** random.integers(-200, 200, (200, 2))
    header, *rows = written("regression", [Target(name="u"), Target(name='v, "w"')], predictions)
    assert header == ["u", 'v, "w"']
    assert [list(map(float, row)) for row in rows] == predictions.tolist()


def test_text_that_a_spreadsheet_would_run_is_marked_as_text():
    classes = ["\t=A1", "+1", "-1", "=1+1", "@SUM(A1)"]
    header, *rows = written("multiclass", [Target(name="=y", classes=classes)], np.eye(5))
    assert header == [*(f"'=y={label}" for label in classes), "'=y_label"]
    assert [row[-1] for row in rows] == [f"'{label}" for label in classes]


def test_numeric_and_boolean_labels_are_written_plainly():
    targets = [Target(name="u", classes=[-1, 1]), Target(name="v", classes=[False, True])]
    assert written("multilabel", targets, [[0.25, 0.75]]) == [
        ["u", "v", "u_label", "v_label"],
        ["0.25", "0.75", "-1", "true"],
    ]
