import gzip
import socket

import polars as pl
import pytest

from tests.api.files import WRITERS
from tests.api.serving import problem


def send_head(server, path, length):
    """Declares a body and sends none of it. Returns the answer's status."""
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
        f"Authorization: {server.headers['Authorization']}\r\n\r\n"
    )
    with socket.create_connection((server.base_url.host, server.base_url.port), 60) as connection:
        connection.sendall(head.encode())
        return int(connection.recv(1000).split()[1])


@pytest.mark.parametrize("path", ["/predict", "/train", "/datasets", "/jobs/x/cancel"])
def test_a_body_declared_too_large_is_refused_before_it_is_sent(strict_server, path):
    assert send_head(strict_server, path, 10**12) == 413


@pytest.mark.parametrize(
    ("method", "path", "words"),
    [
        ("POST", "/predict", "MANYLEAF_MAX_BODY_BYTES"),
        ("POST", "/train", "MANYLEAF_MAX_BODY_BYTES"),
        ("POST", "/datasets", "MANYLEAF_MAX_UPLOAD_BYTES"),
        ("PUT", "/models/numbers/aliases/a", "65,536 bytes"),
    ],
)
def test_a_body_of_undeclared_length_is_cut_off_at_the_limit(strict_server, method, path, words):
    response = strict_server.request(method, path, content=iter([b" " * 1000] * 70))
    assert words in problem(response, 413)["detail"]


def test_a_body_exactly_at_the_limit_is_served(strict_server):
    body = b'{"model": "numbers", "rows": []}'.ljust(10_000)
    assert strict_server.post("/predict", content=body).status_code == 200
    assert strict_server.post("/predict", content=iter([body])).status_code == 200
    problem(strict_server.post("/predict", content=body + b" "), 413)


def test_uploads_have_their_own_limit(strict_server):
    problem(strict_server.post("/train", files={"file": b"1" * 15_000}), 422)
    response = strict_server.post("/train", files={"file": b"1" * 25_000})
    assert "MANYLEAF_MAX_UPLOAD_BYTES" in problem(response, 413)["detail"]


def test_an_answer_with_too_many_values_is_refused(strict_server):
    assert strict_server.predict("numbers", [[1, 2, 3]] * 50).status_code == 200
    response = strict_server.predict("numbers", [[1, 2, 3]] * 51)
    assert "51 rows x 2 outputs" in problem(response, 413)["detail"]


def test_a_stalled_upload_times_out(strict_server):
    assert send_head(strict_server, "/train", 100) == 408


@pytest.mark.parametrize(
    ("body", "setting"),
    [
        (gzip.compress(b"a,b,c\n" + b"1,2,3\n" * 100_000), "MAX_BODY_BYTES"),
        (gzip.compress(gzip.compress(b" " * 100_000)), "MAX_BODY_BYTES"),
        (WRITERS["parquet"](pl.DataFrame({"a": [0] * 10**5, "b": 0, "c": 0})), "MAX_ANSWER_VALUES"),
        ("a,b,c," + ",".join(f"x{i}" for i in range(18)) + "\n", "MAX_COLUMNS"),
        ('{"rows": [{"a": 1, "b": 2, "c": 3, "note": [[1]]}]}', "MAX_JSON_DEPTH"),
    ],
    ids=["gzip", "gzip twice", "parquet", "columns", "nesting"],
)
def test_a_small_body_that_stands_for_too_much_is_told_the_setting(strict_server, body, setting):
    response = strict_server.post("/predict?model=numbers", content=body)
    assert f"raise MANYLEAF_{setting}" in problem(response, 413)["detail"]


def test_a_training_table_over_a_limit_is_refused_without_a_job(strict_server):
    table = pl.DataFrame({f"x{i}": [1.5, 2.5] for i in range(21)})
    order = {"model": "wide", "targets": ["x0"]}
    for response in (
        strict_server.post("/train", data=order, files={"file": WRITERS["csv"](table)}),
        strict_server.post("/train", json=order | {"rows": table.to_dicts()}),
    ):
        assert "MANYLEAF_MAX_COLUMNS" in problem(response, 413)["detail"]
