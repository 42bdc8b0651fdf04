"""The Open Inference Protocol, through its usual client."""

import json

import numpy as np
import pytest
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from manyleaf.api.bodies import INLINE_BYTES
from tests.api.serving import problem

X = np.random.default_rng(0).normal(size=(1500, 3))
X[1, 1] = np.nan
MODES = pytest.mark.parametrize("is_binary", [True, False])


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.base_url.netloc.decode()) as client:
        yield client


def tensor(name, cells, is_binary=True):
    own = triton.InferInput(name, list(cells.shape), np_to_triton_dtype(cells.dtype))
    return own.set_data_from_numpy(cells, is_binary)


def test_health_and_metadata(client):
    assert (client.is_server_live(), client.is_server_ready()) == (True, True)
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    ready = [
        client.is_model_ready(*own)
        for own in (["kinds"], ["kinds", "current"], ["kinds", "9"], ["nobody"])
    ]
    assert ready == [True, True, False, False]
    found = client.get_model_metadata("kinds", "1")
    assert [own["name"] for own in found["inputs"]] == ["a", "b", "c"]
    assert found["outputs"][0] == {"name": "predictions", "datatype": "FP64", "shape": [-1, 3]}


@MODES
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
@pytest.mark.parametrize("rows", [slice(0), slice(1), slice(2), slice(2, None)])
def test_a_matrix_or_named_columns_get_the_models_own_answers(
    client, regressor, is_binary, dtype, rows
):
    cells = (np.nan_to_num(X * 3) if dtype == np.int32 else X)[rows].astype(dtype)
    columns = [
        tensor(name, cells[:, at], is_binary)
        for at, name in ((2, "C"), (0, "a"), (1, "b"), (1, "spare"))
    ]
    wanted = [triton.InferRequestedOutput(name, is_binary) for name in ("z", "predictions")]
    for inputs in ([tensor("input", cells, is_binary)], columns):
        result = client.infer("numbers", inputs, outputs=wanted, request_id="7")
        np.testing.assert_array_equal(result.as_numpy("predictions"), regressor.predict(cells))
        np.testing.assert_array_equal(result.as_numpy("z"), regressor.predict(cells)[:, 1:])
        assert (result.get_response()["id"], result.get_response()["model_version"]) == ("7", "1")


@MODES
@pytest.mark.parametrize("copies", [1, 100])
def test_strings_booleans_and_dates_in_small_and_large_requests(
    server, client, shop, is_binary, copies
):
    model, frame = shop
    server.publish("v2-shop", model)
    frame = frame.with_columns(town=frame["town"].replace("Rome", "Zürich"))
    columns = {
        own.name: own.to_numpy()
        if own.name in ("heat", "open")
        else np.array(own.cast(str).to_list(), object)
        for own in frame
    }
    inputs = [
        tensor(name, np.tile(own, copies)[:, None], is_binary) for name, own in columns.items()
    ]
    result = client.infer(
        "v2-shop",
        inputs,
        "current",
        request_id="x",
        request_compression_algorithm="gzip" if copies == 1 and is_binary else None,
    )
    np.testing.assert_array_equal(
        result.as_numpy("predictions"), np.tile(model.predict(frame), (copies, 1))
    )
    assert result.get_response()["id"] == "x"


def test_a_large_binary_matrix_and_a_classifiers_labels(client, classifier):
    cells = np.resize(X, (INLINE_BYTES // 20, 3))
    result, expected = client.infer("kinds", [tensor("x", cells)]), classifier.predict(cells)
    np.testing.assert_array_equal(result.as_numpy("predictions"), expected)
    assert [own.decode() for own in result.as_numpy("labels")[:, 0]] == classifier.schema.labels(
        expected
    )


def test_the_client_is_told_what_is_wrong(client):
    top = [triton.InferRequestedOutput("predictions", class_count=2)]
    with pytest.raises(InferenceServerException, match="classification extension"):
        client.infer("kinds", [tensor("input", X[:1])], outputs=top)
    with pytest.raises(InferenceServerException, match="the model expects 3 features"):
        client.infer("numbers", [tensor("input", X[:, :2])])
    with pytest.raises(InferenceServerException, match='no output "nothing"'):
        client.infer(
            "numbers", [tensor("input", X)], outputs=[triton.InferRequestedOutput("nothing")]
        )


@pytest.mark.parametrize(
    ("change", "rest", "message"),
    [
        ({"data": [1, 2, 3]}, b"", "its data has [3]"),
        ({"data": [[1, 2], [3, 4], [5, 6]]}, b"", "its data has [3, 2]"),
        ({"data": [[1, 2, 3, 4], [5, 6]]}, b"", "its data has [2]"),
        ({"data": [1, 2, 3, 4, True, 6]}, b"", 'row 2, column "b"'),
        ({"data": None}, b"", "give data"),
        ({"datatype": "BF16"}, b"", "datatype"),
        ({"parameters": {"binary_data_size": 48}}, bytes(47), "only 47 more"),
        ({"parameters": {"binary_data_size": 48}}, bytes(50), "2 bytes that no input"),
        (
            {"parameters": {"binary_data_size": 5}, "datatype": "BYTES"},
            b"\x09\0\0\0a",
            "reaches past",
        ),
    ],
)
def test_a_malformed_tensor_is_refused(server, change, rest, message):
    header = json.dumps({"inputs": [{"name": "x", "shape": [2, 3], "datatype": "FP64"} | change]})
    length = {"Inference-Header-Content-Length": str(len(header))}
    answer = server.post("/v2/models/numbers/infer", content=header.encode() + rest, headers=length)
    assert message in problem(answer, 422)["error"]


def test_every_error_is_plain_json_since_kserves_client_reads_no_other(server, strict_server):
    infer = "/v2/models/numbers/infer"
    answers = {
        401: strict_server.post(infer, headers={"Authorization": ""}),
        404: server.get("/v2/models/absent"),
        405: server.get(infer),
        413: strict_server.post(infer, content=bytes(20_000)),
        422: server.post(infer, json={"inputs": []}),
    }
    for status, answer in answers.items():
        assert (answer.status_code, answer.headers["content-type"]) == (status, "application/json")
        assert answer.json()["error"] == answer.json()["detail"]
    described = server.get("/openapi.json").json()["paths"]["/v2/models/{name}/infer"]["post"]
    assert list(described["responses"]["422"]["content"]) == ["application/json"]


def test_the_predict_key_may_infer(strict_server, regressor):
    request = {
        "inputs": [
            {"name": "x", "shape": [2, 3], "datatype": "FP64", "data": [[1, 2, 3], [4, None, 6]]}
        ]
    }
    answer = strict_server.post(
        "/v2/models/numbers/infer", json=request, headers={"Authorization": "Bearer second-key"}
    )
    expected = regressor.predict([[1, 2, 3], [4, None, 6]])
    assert answer.json()["outputs"][0]["data"] == expected.ravel().tolist()
