"""Files in an S3 bucket. Its endpoint and credentials are AWS_* variables, which obstore reads."""

import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from manyleaf.extras import import_extra
from manyleaf.store.disk import Draft, check_room
from manyleaf.store.errors import RefusedError, RepositoryError, StorageError, UnreachableError

_SECONDS_BETWEEN_TRIES = 1
# The first wins over the others.
_S3_ENDPOINT, *_ENDPOINTS = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"
_SENT_IN_HEADERS = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
# The HTTP status, and S3's code for the request or for one key in it.
_ANSWER = re.compile(r"status code: (\d{3})|<Code>(\w{1,64})<|\(code: (\w{1,64})\)")
# The answers that say "not now". Any other would be the same however often it was asked.
_PASSING = re.compile(
    r"\b(408|429|5(?!01|05|07)\d\d|RequestTimeout|OperationAborted|InternalError|SlowDown)\b"
)

log = logging.getLogger(__name__)
# A command that starts no log prints the error itself.
log.addHandler(logging.NullHandler())


class Bucket:
    # A job's process waits for the store to come back, where a request must get an answer.
    is_patient: ClassVar[bool] = False

    def __init__(self, url: str) -> None:
        obstore = import_extra("obstore", "shared", "an s3:// models setting")
        self._errors, self._last_fault = obstore.exceptions, ""
        _check_variables()
        retries = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
        # The whole request's limit would cut a large download short.
        client = {"connect_timeout": "3s", "read_timeout": "30s", "timeout": "24h"}
        try:
            # Plain HTTP is used only where the operator's endpoint says so.
            self._store = obstore.store.S3Store.from_url(
                url, retry_config=retries, client_options=client | {"allow_http": "true"}
            )
        except self._errors.BaseError as error:
            raise RepositoryError(str(error).partition("\n")[0]) from None

    def draft(self, name: str) -> Draft:
        return _Upload(lambda path: self._call(lambda: self._store.put(name, path)))

    def read(self, name: str) -> bytes:
        return self._call(lambda: bytes(self._store.get(name).bytes()))

    def place(self, name: str, scratch: Path) -> Path:
        return scratch / name.replace("/", "-")

    def fetch(self, name: str, scratch: Path) -> None:
        def download() -> None:
            with self.place(name, scratch).open("wb") as stream:
                for chunk in self._store.get(name).stream():
                    stream.write(chunk)
                    check_room(scratch)

        self._call(download)

    def delete(self, name: str) -> None:
        # Some stores answer 404 for a file that is gone already.
        with suppress(FileNotFoundError):
            self._call(lambda: self._store.delete(name))

    def delete_drafts(self, name: str) -> None:
        """They are temporary files, which go with the scratch folder."""

    def delete_under(self, name: str, suffix: str) -> None:
        for entry in self._call(lambda: self._store.list(name).collect()):
            if entry["path"].endswith(suffix):
                self.delete(entry["path"])

    def _call[Result](self, request: Callable[[], Result]) -> Result:
        while True:
            try:
                result, self._last_fault = request(), ""
                return result
            except BaseException as error:
                if (fault := self._fault(error)) is None:
                    raise
                if str(fault) != self._last_fault:
                    self._last_fault = str(fault)
                    log.error("%s", fault)
                if not (self.is_patient and isinstance(fault, UnreachableError)):
                    raise fault from error
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def _fault(self, error: BaseException) -> StorageError | None:
        """None if the error is not the store's. Its own words would name the endpoint and the
        bucket to any caller, so only the status and S3's code are kept."""
        text = str(error)
        # The class of a Rust panic cannot be imported.
        if type(error).__name__ == "PanicException":
            return RefusedError("the object store's settings make no valid request; check AWS_*")
        if not (isinstance(error, self._errors.BaseError) or "<Code>NoSuchBucket<" in text):
            return None
        # Only the text tells a refusal from an outage: most of both are a GenericError.
        summary = text.partition("Debug source:")[0]
        answer = " ".join(filter(None, chain(*_ANSWER.findall(summary))))
        if "InvalidCertificate" in text:
            return RefusedError("the object store's certificate is not trusted; set SSL_CERT_FILE")
        if "redirect without LOCATION" in summary:
            return RefusedError("the bucket is in another region; correct AWS_REGION")
        if _PASSING.search(answer) or (not answer and "HTTP error" in summary):
            return UnreachableError(
                f"the object store cannot be used now ({answer or 'no answer'})"
            )
        return RefusedError(
            f"the object store answered {answer or 'in another protocol than S3'}; "
            "check the bucket's name and permissions, and the AWS_* variables"
        )


def _check_variables() -> None:
    """obstore would panic on these at its first request."""
    endpoints = [_S3_ENDPOINT] if _S3_ENDPOINT in os.environ else _ENDPOINTS
    for name in os.environ.keys() & endpoints:
        if not re.fullmatch(r"(?i)https?://[^\s/]+\S*", os.environ[name]):
            raise RepositoryError(
                f"{name} is not a URL; write it as https://host or http://host:port"
            )
    for name in os.environ.keys() & _SENT_IN_HEADERS:
        if not os.environ[name].isprintable():
            raise RepositoryError(f"{name} holds a line break or a control character; correct it")


class _Upload(Draft):
    """Written to a temporary file, which stays at `path` until it is closed."""

    def __init__(self, upload: Callable[[Path], Any]) -> None:
        self._upload, self._folder = upload, Path(tempfile.mkdtemp())
        super().__init__(self._folder / "upload")

    def commit(self) -> None:
        self.stream.flush()
        self._unfinished.replace(self.path)
        self._upload(self.path)

    def close(self) -> None:
        super().close()
        shutil.rmtree(self._folder, ignore_errors=True)
