import io
import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from manyleaf.api.bodies import INLINE_BYTES
from tests.api.files import WRITERS
from tests.api.serving import problem
from tests.jobs.processes import children, has_ended, until
from tests.store.samples import FEATURES

X = np.random.default_rng(1).normal(size=(20, 3))
NPY = "application/x-npy"


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def post(server, body, media_type="application/json", model=None, **headers):
    query = {"model": model} if model else {}
    headers["Content-Type"] = media_type
    return server.post("/predict", params=query, content=body, headers=headers)


def large(body):
    """The same JSON, at a size that sends it to a parser process."""
    return json.dumps(body) + " " * INLINE_BYTES


@pytest.fixture(params=[json.dumps, large], ids=["small", "large"])
def written(request):
    return request.param


def test_every_form_of_json_rows_gets_the_librarys_answer(server, regressor, written):
    expected = {
        "model": "numbers",
        "version": 1,
        "outputs": ["y", "z"],
        "predictions": regressor.predict(X).tolist(),
    }
    for fields in (
        {"rows": X.tolist()},
        {"rows": X[:, ::-1].tolist(), "columns": FEATURES[::-1]},
        {"rows": [{"c": c, "note": "unused", "a": a, "b": b} for a, b, c in X.tolist()]},
    ):
        assert post(server, written({"model": "numbers", **fields})).json() == expected
    assert post(server, written({"rows": X.tolist()}), model="numbers@1").json() == expected


def test_curls_default_content_type_is_read_as_json(server):
    body = '{"model": "numbers@current", "rows": [[1, 2, 3]]}'
    assert post(server, body, "application/x-www-form-urlencoded").json()["version"] == 1


@pytest.mark.parametrize("rows", [2, 40_000])
def test_a_classifier_answers_with_probabilities_and_original_labels(server, classifier, rows):
    batch = np.random.default_rng(2).normal(size=(rows, 3))
    batch[:2, 0] = -2, 2
    answer = server.predict("kinds", batch.tolist()).json()
    expected = classifier.predict(batch)
    assert answer["outputs"] == ["kind==1+1", "kind=low", "kind=mid"]
    assert answer["predictions"] == expected.tolist()
    assert answer["labels"] == classifier.schema.labels(expected)
    assert answer["labels"][:2] == ["low", "=1+1"]


def test_null_and_nan_are_missing_and_infinity_is_an_extreme(server, regressor, written):
    rows = [[None, 1, 1], [np.nan, 1, 1], [np.inf, 1, 1], [-np.inf, 1, 1]]
    response = post(server, written({"model": "numbers", "rows": rows}))
    answer = json.loads(response.text, parse_constant=pytest.fail)
    alike = np.array([[np.nan, 1, 1], [np.nan, 1, 1], [1e300, 1, 1], [-1e300, 1, 1]])
    assert answer["predictions"] == regressor.predict(alike).tolist()
    assert answer["predictions"][2] != answer["predictions"][3]


@pytest.mark.parametrize(
    ("row", "column"),
    [([1, 2], "c"), ([1, True, 3], "b"), ([1, 2, "abc"], "c"), (["1.5.", 2, 3], "a")],
)
def test_a_bad_cell_or_ragged_row_is_named_by_row_and_column(server, written, row, column):
    refusal = problem(post(server, written({"model": "numbers", "rows": [[1, 2, 3], row]})), 422)
    assert (refusal["row"], refusal["column"]) == (2, column)
    assert refusal["detail"].startswith(f'row 2, column "{column}"')


def test_zero_rows_get_an_empty_list(server, written):
    answer = post(server, written({"model": "kinds", "rows": []})).json()
    assert answer["predictions"] == answer["labels"] == []


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"rows": []}, 422, "name the model"),
        ({"model": "numbers"}, 422, "rows: this is required"),
        ({"model": "numbers", "rows": [], "colums": []}, 422, "colums: there is no such field"),
        ({"model": 3, "rows": []}, 422, "model: should be a valid string, not 3"),
        ({"model": "numbers", "rows": [1, 2, 3]}, 422, "row 1"),
        ([[1, 2, 3]], 422, "name the model"),
        ({"model": "../x", "rows": []}, 422, "cannot be a model name"),
        ({"model": "absent", "rows": []}, 404, '"absent"'),
        ({"model": "numbers@7", "rows": []}, 404, "latest version is 1"),
    ],
)
def test_a_faulty_request_is_told_the_cause(server, written, body, status, words):
    assert words in problem(post(server, written(body)), status)["detail"]


def test_two_different_model_names_are_refused(server):
    response = post(server, '{"model": "kinds", "rows": []}', model="numbers")
    assert problem(response, 422)["field"] == "model"


@pytest.mark.parametrize("body", [b"{", b"{\xff}", b"[" * 100_000, b'["\\ud800"]'], ids=len)
def test_broken_json_is_a_400(server, body):
    problem(post(server, body), 400)


@pytest.mark.parametrize("dtype", ["<f8", "<f4", ">f8", "<f2", "<i8", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_npy_goes_in_and_comes_out(server, regressor, dtype, order):
    array = np.abs(X).astype(dtype, order=order)
    response = post(server, npy(array), NPY, "numbers", Accept=NPY)
    assert response.headers["manyleaf-model"] == "numbers"
    assert response.headers["manyleaf-version"] == "1"
    expected = regressor.predict(array.astype(float))
    np.testing.assert_array_equal(np.load(io.BytesIO(response.content)), expected, strict=True)


def test_large_npy_bodies_sent_together_each_get_their_own_answer(server, regressor):
    def check(seed):
        batch = np.random.default_rng(seed).normal(size=(100_000, 3))
        response = post(server, npy(batch), NPY, "numbers", Accept=NPY)
        return np.array_equal(np.load(io.BytesIO(response.content)), regressor.predict(batch))

    with ThreadPoolExecutor(6) as clients:
        assert all(clients.map(check, range(6)))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (npy(X.astype(object)), "type object"),
        (npy(X[0]), "rows x columns"),
        (npy(X[:, :2]), "expects 3 features"),
        (npy(X)[:-1], "the whole file"),
        (npy(X).replace(b"(20, 3), }        ", b"(2000000000, 3), }"), "the whole file"),
    ],
    ids=["pickled", "flat", "narrow", "cut", "overstated"],
)
def test_an_unusable_npy_is_refused(server, body, words):
    assert words in problem(post(server, body, NPY, "numbers"), 422)["detail"]


def test_csv_is_matched_by_name(server, regressor):
    answer = post(server, "c,id,b,a\n3,x,,1\n", "text/csv; charset=utf-8", "numbers").json()
    assert answer["predictions"] == regressor.predict(np.array([[1, np.nan, 3]])).tolist()
    refusal = problem(post(server, "a,b,c\n1,2,3\n1,n/a?,3\n", "text/csv", "numbers"), 422)
    assert (refusal["row"], refusal["column"]) == (2, "b")
    assert "?model=" in problem(post(server, "a,b,c\n", "text/csv"), 422)["detail"]


@pytest.mark.parametrize(
    ("accept", "answered"),
    [
        ("*/*", "application/json"),
        (f"*/*, {NPY}", NPY),
        (f"{NPY};q=0.5, application/json;q=0.75", "application/json"),
        (f"application/json;q=0, {NPY};q=0.1", NPY),
        ("text/html, */*;q=.2", "application/json"),
        ("text/html", "application/problem+json"),
    ],
)
def test_accept_chooses_the_format(server, accept, answered):
    response = post(server, npy(X), NPY, "numbers", Accept=accept)
    assert response.headers["content-type"] == answered


def test_forms_other_encodings_and_other_methods_are_refused(server):
    problem(server.post("/predict?model=numbers", files={"file": b"a,b,c"}), 415)
    problem(post(server, "a,b,c", model="numbers", **{"Content-Encoding": "br"}), 415)
    problem(server.get("/predict"), 405)


def test_a_parser_process_that_died_is_replaced(server):
    body = large({"model": "numbers", "rows": X.tolist()})
    expected = post(server, body).json()["predictions"]
    parsers = children(server.process.pid, "manyleaf.api.parser")
    assert parsers
    for pid in parsers:
        os.kill(pid, signal.SIGKILL)
    until(lambda: all(map(has_ended, parsers)))
    assert post(server, body).json()["predictions"] == expected


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        (
            "application/json",
            b'{"rows": [[1, 2.5, null], [3e2, NaN, -4]], "columns": ["a","b","c"]}',
        ),
        (NPY, npy(X[:1])),
        ("text/csv", b'a,b,c\n1,2.5,\n"3",4,5\n'),
        *(("", WRITERS[name](pl.DataFrame(X[:2], FEATURES))) for name in ("arrow", "parquet")),
    ],
    ids=["json", "npy", "csv", "arrow", "parquet"],
)
def test_a_garbled_body_never_gets_a_server_error(server, media_type, body):
    chance, statuses = random.Random(0), set()
    for _ in range(100):
        garbled = bytearray(body)
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(garbled))
            garbled[place] = chance.choice([chance.choice(body), chance.randrange(256)])
        statuses.add(post(server, bytes(garbled), media_type, "numbers").status_code)
    assert statuses <= {200, 400, 422}
    assert len(statuses) > 1
