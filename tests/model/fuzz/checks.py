"""What must hold of any file: it is refused by name, or its model is safe to serve."""

import json
from contextlib import suppress

import numpy as np
import orjson

from manyleaf import InputError, Model, ModelFileError, inspection
from manyleaf.core.library import available_kernels
from manyleaf.model.drift import Counts
from manyleaf.model.drivers import Explainer, Question
from manyleaf.store.window import Window
from manyleaf.tables.output.frame import Layout
from manyleaf.tables.output.writers import table_bytes
from manyleaf.tables.rows import RowReader
from tests import problems
from tests.model.fuzz.mutations import FLOATS, mutated, pick

CELLS = np.r_[FLOATS, np.negative(FLOATS), np.linspace(-3, 3, 30), 1:8, 254:258, 1.7e9]


def case(seed_files, seed, number):
    random = np.random.default_rng([seed, number])
    return mutated(pick(random, seed_files), random)


def is_accepted(data):
    try:
        model = Model.from_bytes(data)
    except ModelFileError as error:
        message = str(error)
    else:
        assert model.nbytes < 100 * len(data)
        check_serves(model, np.random.default_rng(len(data)))
        return True
    assert 10 < len(message.encode()) < 1000
    return False


def check_serves(model, random):
    schema = model.schema
    matrix = random.choice(CELLS, (pick(random, [5, 64, 300]), len(schema.features)))
    answers = model.predict_encoded(matrix, 2)
    assert np.isfinite(answers).all()
    for name in available_kernels():
        with problems.kernels(name):
            for rows in (1, 3, len(matrix)):
                assert np.array_equal(model.predict_encoded(matrix[:rows], 1), answers[:rows])

    gaps = RowReader(schema).matrix([[None] * len(schema.features)])
    assert np.isfinite(model.predict_encoded(gaps.astype(np.float32))).all()
    with suppress(InputError):
        assert np.isfinite(model.intervals(0.9).predict_encoded(matrix)).all()
    assert np.isfinite(model.first_rounds(model.n_rounds // 2).predict_encoded(matrix)).all()

    labels = [] if schema.task == "regression" else schema.labels(answers)
    described = [labels, schema.model_dump(mode="json"), model.report.model_dump(mode="json")]
    assert orjson.loads(orjson.dumps(described)) == json.loads(json.dumps(described))
    assert table_bytes(Layout(schema).frame(answers[:2]), "csv")

    check_explains(model, matrix)

    again = Model.from_bytes(model.to_bytes())
    assert (again.schema, again.report) == (schema, model.report)
    assert np.array_equal(again.predict_encoded(matrix), answers)


def check_explains(model, matrix):
    with suppress(InputError), np.errstate(all="ignore"):
        explainer = Explainer(model, Question(is_what_if=bool(len(matrix) % 2)))
        assert orjson.dumps(list(explainer.nested(matrix[:6])))
        assert np.isfinite(inspection.importance(model).values).all()
        assert inspection.describe_tree(model).model_dump_json()
    if model.profile:
        window = Window(model, 60)
        window.add(matrix, model.predict_encoded(matrix), {})
        assert window.comparer.report(Counts(model, window.cells())).rows == len(matrix)
