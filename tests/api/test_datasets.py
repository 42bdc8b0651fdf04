import hashlib
import io
import json
import socket

import polars as pl
import pytest
from xlsxwriter import Workbook

from tests.api.files import PARAMS, TARGETS, WRITERS, csv, sales
from tests.api.serving import problem, serving
from tests.jobs.processes import until
from tests.store.samples import ENDLESS

SALES = csv(sales())


def order(dataset, model="refused", **fields):
    return {"model": model, "targets": TARGETS, "dataset": dataset, "params": PARAMS} | fields


def stored(server):
    return {path.stem for path in (server.models / "datasets").iterdir()}


def kinds(preview):
    return {column["name"]: column["kind"] for column in preview["columns"]}


def test_an_upload_is_previewed_listed_and_deleted(server):
    response = server.post("/datasets", params={"name": "May <b>"}, content=iter([SALES]))
    assert response.status_code == 201
    made, path = response.json(), response.headers["Location"]
    preview = made.pop("preview")
    assert made.pop("problem") is None
    assert kinds(preview).items() >= {"kind": "category", "size": "number"}.items()
    assert (made["name"], made["bytes"]) == ("May <b>", len(SALES))
    assert made["sha256"] == hashlib.sha256(SALES).hexdigest()
    assert server.get(path).json() == server.get("/datasets").json()[0] == made
    assert server.get(f"{path}/preview").json() == preview

    assert server.delete(path).status_code == 204
    assert made["id"] not in stored(server)
    assert made not in server.get("/datasets").json()
    for response in (server.get(path), server.get(f"{path}/preview"), server.delete(path)):
        problem(response, 404)
    problem(server.post("/train", json=order(made["id"])), 404)


def test_a_form_larger_than_a_chunk_arrives_byte_for_byte(server):
    content = csv(sales(60_000))
    made = server.post("/datasets", files={"file": ("big.csv", content)}).json()
    assert made["name"] == "big.csv"
    assert (server.models / "datasets" / f"{made['id']}.data").read_bytes() == content


def test_a_table_that_needs_an_option_is_kept_and_previewed_again(server):
    with Workbook(content := io.BytesIO()) as workbook:
        for sheet in ("May", "June"):
            sales().select("size", "load").write_excel(workbook, sheet, include_header=False)
    made = server.post("/datasets", content=content.getvalue()).json()
    assert made["preview"] is None
    assert '"May", "June"' in made["problem"]["detail"]
    path = f"/datasets/{made['id']}/preview"
    preview = server.get(path, params={"sheet": "June", "header": False}).json()
    assert kinds(preview) == {"column_1": "number", "column_2": "number"}
    assert problem(server.get(path, params={"heder": False}), 422)["field"] == "heder"


def test_a_name_never_becomes_a_path(server):
    before = stored(server)
    refusal = problem(server.post("/datasets", params={"name": "../x"}, content=SALES), 422)
    assert (refusal["field"], stored(server)) == ("name", before)
    made = server.post("/datasets", files={"file": ("../../x.csv", SALES)}).json()
    assert (made["name"], stored(server)) == ("x.csv", before | {made["id"]})
    assert list(server.models.parent.rglob("x.csv")) == []
    problem(server.post("/train", json=order("../registry.sqlite3")), 404)


FORM = {"Content-Type": "multipart/form-data; boundary=x"}
PART = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\na,b\n1,2\n'


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"content": b""}, 422, "it is empty"),
        ({"files": {"table": SALES}}, 422, 'a file named "file"'),
        ({"files": [("file", SALES), ("file", SALES)]}, 422, "given twice"),
        ({"files": {"file": SALES}, "data": {"header": "false"}}, 422, "no such field"),
        ({"content": PART, "headers": FORM}, 400, "closing boundary"),
        ({"content": SALES, "headers": {"Content-Encoding": "br"}}, 415, "gzip"),
    ],
)
def test_a_faulty_upload_leaves_nothing(server, request_, status, words):
    before = stored(server)
    assert words in problem(server.post("/datasets", **request_), status)["detail"]
    assert stored(server) == before


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"targets": ["prise"]}, 'column "prise": not found (the nearest is "price")'),
        ({"group_column": "shop"}, 'column "shop": not found'),
        ({"kinds": {"sise": "category"}}, 'column "sise": not found'),
        ({"kinds": {"size": "colour"}}, "kinds.size"),
        ({"rows": [{"price": 1}]}, "give the table once"),
        ({"dataset": None}, "give the table once"),
    ],
)
def test_a_mistake_about_a_data_set_is_refused_without_a_job(server, fields, words):
    dataset, jobs = server.upload(SALES), server.get("/jobs").json()
    assert words in problem(server.post("/train", json=order(dataset) | fields), 422)["detail"]
    assert server.get("/jobs").json() == jobs


def test_a_validation_set_is_scored_in_place_of_held_out_rows(server):
    training, lacking = server.upload(SALES), server.upload(csv(sales().drop("load")))
    refusal = problem(server.post("/train", json=order(training, validation_dataset=lacking)), 422)
    assert refusal["detail"].startswith('the validation set: column "load": not found')

    validation = WRITERS["parquet"](sales(37, seed=1).with_columns(pl.col("price") + 100))
    form = order(training, "validated") | {"params": json.dumps(PARAMS)}
    job = server.outcome(server.post("/train", data=form, files={"validation_file": validation}))
    assert job["status"] == "succeeded", job["error"]
    report = server.get("/models/validated").json()["versions"][0]["report"]
    assert (report["rows"], report["held_out_rows"]) == (200, 37)
    assert report["scores"]["price"] == pytest.approx(100, abs=1)
    until(lambda: job["validation_dataset"] not in stored(server))
    assert training in stored(server)


@pytest.mark.slow
def test_data_survives_a_crash_and_a_delete_for_as_long_as_a_job_needs_it(tmp_path):
    with serving(tmp_path) as server:
        kept, doomed = server.upload(SALES), server.upload(SALES)
        blocker = server.post("/train", json=order(kept, "m", params=ENDLESS)).headers["Location"]
        waiting = server.post("/train", json=order(doomed, "m"))
        assert server.delete(f"/datasets/{doomed}").status_code == 204
        with socket.create_connection((server.base_url.host, server.base_url.port)) as unfinished:
            unfinished.sendall(
                b"POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\na,b\n"
            )
            until(lambda: len(stored(server)) == 3)
            server.process.kill()
            server.process.wait()
    with serving(tmp_path) as server:
        assert [dataset["id"] for dataset in server.get("/datasets").json()] == [kept]
        server.post(f"{blocker}/cancel")
        assert server.outcome(waiting)["status"] == "succeeded"
        until(lambda: stored(server) == {kept})
