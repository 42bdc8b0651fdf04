"""An object store that refuses, or is badly named."""

import os
from contextlib import closing
from functools import partial

import pytest

from manyleaf.store import bucket
from manyleaf.store.bucket import Bucket
from manyleaf.store.errors import RefusedError, RepositoryError, UnreachableError
from tests.api.serving import problem, serving
from tests.backends import needs_servers, new_place
from tests.store.samples import ENDLESS, regressor, table
from tests.store.stub_store import stub_store


@pytest.fixture
def store(monkeypatch):
    with stub_store(monkeypatch) as store:
        store.error_for = lambda *_: (403, "AccessDenied")
        yield store


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (403, "AccessDenied", "403 AccessDenied"),
        (400, "ExpiredToken", "400 ExpiredToken"),
        (401, "Unauthorized", "401 Unauthorized"),
        (404, "NoSuchBucket", "404 NoSuchBucket"),
        (301, "PermanentRedirect", "AWS_REGION"),
    ],
)
def test_a_refusal_is_logged_and_never_waited_out(store, monkeypatch, caplog, status, code, cause):
    monkeypatch.setattr(Bucket, "is_patient", True)
    store.error_for, files = lambda *_: (status, code), Bucket("s3://private")
    with closing(files.draft("x")) as draft:
        clear = partial(files.delete_under, suffix="")
        for request in (files.read, files.delete, clear, lambda _: draft.commit()):
            with pytest.raises(RefusedError, match=cause):
                request("x")
    assert len(store.requests) == 4
    (line,) = caplog.messages
    assert cause in line
    assert "private" not in line


@pytest.mark.parametrize("error", [(503, "SlowDown"), (400, "RequestTimeout")])
def test_only_a_jobs_process_waits_out_an_outage(store, monkeypatch, caplog, error):
    def recover(_seconds):
        store.error_for = lambda *_: (404, "NoSuchKey")

    store.error_for, files = lambda *_: error, Bucket("s3://private")
    with pytest.raises(UnreachableError, match=error[1]):
        files.read("x")
    monkeypatch.setattr(Bucket, "is_patient", True)
    monkeypatch.setattr(bucket.time, "sleep", recover)
    with pytest.raises(FileNotFoundError):
        files.read("x")
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT", "127.0.0.1:{port}"),
        ("AWS_ENDPOINT_URL", "localhost:{port}"),
        ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:{port}\n"),
        ("AWS_ACCESS_KEY_ID", "tests\n"),
    ],
)
def test_a_variable_that_makes_no_request_is_named(store, monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(port=store.server_port))
    with pytest.raises(RepositoryError, match=f"^{name} "):
        Bucket("s3://private")


@pytest.mark.parametrize(
    ("name", "value", "sign"),
    [
        ("AWS_ENDPOINT_URL", "{url}/there", "/there/private/x"),
        ("AWS_ENDPOINT_URL_S3", "{url}/there", "/there/private/x"),
        ("AWS_ACCESS_KEY_ID", "someone", "Credential=someone/"),
        ("AWS_SESSION_TOKEN", "ticket", "x-amz-security-token: ticket"),
        ("AWS_REGION", "eu-north-1", "/eu-north-1/s3/"),
        ("AWS_DEFAULT_REGION", "eu-north-1", "/eu-north-1/s3/"),
        ("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true", "PUT /x"),
        ("AWS_REQUEST_PAYER", "true", "x-amz-request-payer: requester"),
        ("AWS_SERVER_SIDE_ENCRYPTION", "aws:kms", "x-amz-server-side-encryption: aws:kms"),
    ],
)
def test_the_documented_variables_reach_the_request(store, monkeypatch, name, value, sign):
    if "ENDPOINT" in name:
        monkeypatch.delenv("AWS_ENDPOINT")
    monkeypatch.setenv(name, value.format(url=store.url))
    with closing(Bucket("s3://private").draft("x")) as draft, pytest.raises(RefusedError):
        draft.commit()
    assert sign in "PUT {} {}".format(*store.requests[0])


@needs_servers
@pytest.mark.shared
def test_a_job_that_the_store_refuses_fails_at_once_and_the_next_runs(monkeypatch):
    def refuse(method, folder):
        def error_for(asked, path):
            is_refused = asked == "POST" or (asked == method and folder in path)
            return (403, "AccessDenied") if is_refused else None

        store.error_for = error_for

    upstream = os.environ["AWS_ENDPOINT"].removeprefix("http://")
    with (
        stub_store(monkeypatch, upstream) as store,
        new_place("shared") as place,
        serving(**place.settings, checkpoint_seconds=0.05) as server,
    ):
        server.publish("served", regressor())
        # Deletes are POSTs, and are refused throughout.
        for method, folder, fields in [
            ("GET", "datasets", {}),
            ("PUT", "checkpoints", {"params": ENDLESS} | table(20_000)),
            ("PUT", "versions", {}),
            ("GET", "", {}),
        ]:
            refuse(method, folder)
            job = server.outcome(server.submit("m", **fields))
            assert (job["status"], job["attempts"]) == ("failed", 1)
            assert "403 AccessDenied" in job["error"]
        refuse("PUT", "datasets")
        assert "403 AccessDenied" in problem(server.submit("m"), 503)["detail"]
        refuse("GET", "versions")
        server.publish("unread", regressor()).raise_for_status()
        assert "403 AccessDenied" in problem(server.predict("unread", [[1, 2, 3]]), 503)["detail"]
        assert server.predict("served", [[1, 2, 3]]).status_code == 200
        store.error_for = lambda *_: None
        assert server.outcome(server.submit("m"))["version"] == 1
        assert server.predict("unread", [[1, 2, 3]]).status_code == 200
