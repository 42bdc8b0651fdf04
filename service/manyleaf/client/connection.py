"""Requests, their errors, and their retries."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import httpx

from manyleaf.errors import InputError, ManyleafError

if TYPE_CHECKING:
    from manyleaf.jobs.job import Job

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 60
_BUSY = (429, 502, 503, 504)


class ServiceError(ManyleafError):
    """The service refused a request, or could not be reached; then `status` is None."""

    def __init__(self, message: str, status: int | None = None, problem: Any = None) -> None:
        super().__init__(message)
        self.status, self.problem = status, problem or {}


class JobError(ManyleafError):
    """A job failed, or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.error or f"job {job.id} was {job.status}")
        self.job = job


class Connection:
    def __init__(self, url: str, key: str | None, timeout: float, retries: int) -> None:
        key = (key or "").strip()
        if not key.isprintable():
            # httpx would quote it in its own error.
            raise InputError("the key holds a line break or a control character; correct it")
        headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise InputError(f"the service's address is not a URL: {error}") from None
        # A proxy that the environment names cannot reach this machine's loopback.
        is_local = address.host in ("localhost", "::1") or address.host.startswith("127.")
        self._http = httpx.Client(
            base_url=address, headers=headers, timeout=timeout, trust_env=not is_local
        )
        self._retries = retries

    def close(self) -> None:
        self._http.close()

    def send(
        self, method: str, path: str, *, is_repeatable: bool = True, **request: Any
    ) -> httpx.Response:
        """A request that is not repeatable is sent again only if it never left."""
        with self._in_our_words():
            return self._answer(method, path, request, is_repeatable=is_repeatable)

    @contextmanager
    def stream(self, path: str) -> Iterator[httpx.Response]:
        with (
            self._in_our_words(),
            closing(self._answer("GET", path, {}, is_streamed=True)) as response,
        ):
            yield response

    @contextmanager
    def _in_our_words(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            place = self._http.base_url.copy_with(userinfo=b"")
            raise ServiceError(
                f"{place} did not answer: {str(error) or type(error).__name__}"
            ) from None

    def _answer(
        self,
        method: str,
        path: str,
        request: dict[str, Any],
        *,
        is_repeatable: bool = True,
        is_streamed: bool = False,
    ) -> httpx.Response:
        retries, pause = self._retries, _FIRST_PAUSE_SECONDS
        while True:
            if hasattr(request.get("content"), "seek"):
                request["content"].seek(0)
            try:
                response = self._http.send(
                    self._http.build_request(method, path, **request), stream=is_streamed
                )
            except httpx.TransportError as error:
                never_left = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                if retries <= 0 or not (is_repeatable or never_left):
                    raise
            else:
                if response.is_success:
                    return response
                refusal, asked = _refusal(response), response.headers.get("Retry-After", "")
                if retries <= 0 or not is_repeatable or refusal.status not in _BUSY:
                    raise refusal
                pause = max(pause, int(asked) if asked.isdigit() else 0)
            time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
            retries, pause = retries - 1, 2 * pause


def _refusal(response: httpx.Response) -> ServiceError:
    response.read()
    if response.headers.get("content-type") != "application/problem+json":
        return ServiceError(f"the service answered {response.status_code}", response.status_code)
    return ServiceError(response.json()["detail"], response.status_code, response.json())
