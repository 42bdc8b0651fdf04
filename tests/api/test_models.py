import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from manyleaf.model import container
from tests.api.serving import problem, seed, serving
from tests.store import samples


def with_child_out_of_range(data):
    """The checksum is valid, so only the check of the trees can find this."""
    document, arrays = container.unpack(data)
    left = arrays["left"].copy()
    left[0] = 1_000_000
    return container.pack(document, arrays | {"left": left})


DAMAGE = {
    "astray": with_child_out_of_range,
    "cut": lambda data: data[:-9],
    "flipped": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "empty": lambda data: b"",
}


@pytest.fixture(scope="module")
def versions(regressor):
    return [regressor, samples.regressor(shift=100)]


@pytest.fixture(scope="module")
def damaged_server(tmp_path_factory, versions):
    """Each kind of damage names a model whose second version has it. "broken" has no other."""
    models = tmp_path_factory.mktemp("damaged")
    files = seed(models, broken=versions[:1], sound=versions, **dict.fromkeys(DAMAGE, versions))
    for name, damage in DAMAGE.items():
        files[f"{name}@2"].write_bytes(damage(files[f"{name}@2"].read_bytes()))
    files["broken@1"].write_bytes(b"damaged")
    with serving(models) as server:
        yield server


def test_a_model_publishes_its_inputs_outputs_and_versions(server):
    summary = {"name": "numbers", "versions": [1], "aliases": {"current": 1}}
    assert summary in server.get("/models").json()
    model = server.get("/models/numbers").json()
    assert (model["inputs"], model["outputs"]) == (samples.FEATURES, samples.TARGETS)
    (version,) = model["versions"]
    assert version["schema"] == model["schema"]
    assert (version["loaded"], version["report"]["rows"]) == (True, 300)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("absent/aliases/a", '{"version": 1}', 404),
        ("numbers/aliases/a", '{"version": 9}', 404),
        ("numbers/aliases/2", '{"version": 1}', 422),
        ("numbers@1/aliases/a", '{"version": 1}', 422),
        ("numbers/aliases/a", '{"version": true}', 422),
        ("numbers/aliases/a", '{"version": "\\ud800"}', 422),
        ("numbers/aliases/a", "{", 400),
    ],
)
def test_a_faulty_alias_request_changes_nothing(server, path, body, status):
    headers = {"Content-Type": "application/json"}
    problem(server.put(f"/models/{path}", content=body, headers=headers), status)
    assert server.get("/models/numbers").json()["aliases"] == {"current": 1}


def test_an_alias_moves_with_the_content_type_that_curl_sets(server):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = server.put(
        "/models/numbers/aliases/current", content='{"version": 1}', headers=headers
    )
    assert answer.json()["aliases"] == {"current": 1}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_version_is_refused_by_name_and_the_served_one_stays(damaged_server, name):
    for response in (
        damaged_server.predict(f"{name}@2", [[1, 2, 3]]),
        damaged_server.put(f"/models/{name}/aliases/current", json={"version": 2}),
    ):
        assert f"{name}@2 cannot be loaded" in problem(response, 503)["detail"]
        assert str(damaged_server.models) not in response.text
    assert damaged_server.predict(name, [[1, 2, 3]]).json()["version"] == 1


def test_a_model_found_damaged_at_start_is_reported_and_stops_no_other(damaged_server):
    assert "broken@1" in damaged_server.get("/models/broken").json()["versions"][0]["error"]
    assert damaged_server.samples()["manyleaf_damaged_models",] >= 1
    problem(damaged_server.predict("broken", [[1, 2, 3]]), 503)
    assert damaged_server.predict("sound", [[1, 2, 3]]).status_code == 200


def test_while_an_alias_moves_each_answer_comes_from_one_whole_version(damaged_server, versions):
    expected = [model.predict(np.ones((9, 3))).tolist() for model in versions]
    done = threading.Event()

    def ask():
        answer = damaged_server.predict("sound", [[1, 1, 1]] * 9).json()
        assert answer["predictions"] == expected[answer["version"] - 1]
        return answer["version"]

    def keep_asking():
        while not done.is_set():
            ask()

    with ThreadPoolExecutor(1) as clients:
        traffic = clients.submit(keep_asking)
        try:
            for number in [2, 1] * 10:
                damaged_server.put("/models/sound/aliases/current", json={"version": number})
                assert ask() == number
        finally:
            done.set()
        traffic.result()
