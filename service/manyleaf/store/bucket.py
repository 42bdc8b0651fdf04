"""Files in an S3 bucket. Its endpoint and credentials are the usual AWS_* variables."""

import shutil
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar

from manyleaf.extras import import_extra
from manyleaf.store.disk import Draft, check_room
from manyleaf.store.errors import RepositoryError, UnreachableError

_SECONDS_BETWEEN_TRIES = 1


class Bucket:
    # A job's process waits for the store to come back, where a request must get an answer.
    is_patient: ClassVar[bool] = False

    def __init__(self, url: str) -> None:
        obstore = import_extra("obstore", "shared", "an s3:// models setting")
        self._errors = obstore.exceptions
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
        self._call(lambda: self._store.delete(name))

    def delete_drafts(self, name: str) -> None:
        """They are temporary files, which go with the scratch folder."""

    def folders_in(self, name: str) -> list[str]:
        found = self._call(lambda: self._store.list_with_delimiter(name))["common_prefixes"]
        return [prefix.rstrip("/").rpartition("/")[2] for prefix in found]

    def delete_under(self, name: str, suffix: str) -> None:
        for entry in self._call(lambda: self._store.list(name).collect()):
            if entry["path"].endswith(suffix):
                self.delete(entry["path"])

    def _call[Result](self, request: Callable[[], Result]) -> Result:
        while True:
            try:
                return request()
            except self._errors.BaseError as error:
                if not self.is_patient:
                    # Its own words would name the endpoint and the bucket to any caller.
                    kind = type(error).__name__
                    raise UnreachableError(
                        f"the object store cannot be used now ({kind})"
                    ) from error
            time.sleep(_SECONDS_BETWEEN_TRIES)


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
