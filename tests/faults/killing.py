"""A server that is killed, in whole or in part, and started again."""

import os
import select
import time
from contextlib import ExitStack, suppress

import httpx
import psutil

from tests.api.serving import serving
from tests.jobs.processes import children, until

MODULES = {"HTTP worker": "api.worker", "job worker": "jobs.worker", "job process": "jobs.process"}


class Victim:
    def __init__(self, models, **settings):
        self.models, self._settings = models, settings
        self._running = ExitStack()
        self._client = httpx.Client(timeout=120, trust_env=False)
        self.server = None
        self.lost_answers = 0

    def start(self):
        self.server = self._running.enter_context(serving(self.models, **self._settings))

    def stop(self):
        self.server = None
        self._running.close()

    def close(self):
        self.stop()
        self._client.close()

    def ask(self, method, path, headers=(), **request):
        """Repeats the request until it is answered, as a careful client does. No error may be."""

        def answer():
            if (server := self.server) is None:
                return None
            url, all_headers = server.base_url.join(path), {**server.headers, **dict(headers)}
            try:
                return self._client.request(method, url, headers=all_headers, **request)
            except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
                self.lost_answers += not isinstance(error, httpx.ConnectError)
                return None

        response = until(answer)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response

    def kill(self, part, wait_for_moment):
        """Whether that process was still there when the moment came."""
        server = self.server
        pid = server.process.pid if part == "server" else server.child(MODULES[part])
        family = psutil.Process(server.process.pid).children(recursive=True)
        try:
            process = psutil.Process(pid)
            wait_for_moment()
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            process.kill()
        except psutil.NoSuchProcess:
            return False
        if part == "server":
            self.server = None
            _check_all_ended(server.process, family)
            self.stop()
            self.start()
        else:
            until(lambda: pid not in children(server.process.pid, ""))
        return True


def _check_all_ended(process, family):
    """Every descendant holds the server's standard output, which so ends with the last of them."""
    if not select.select([process.stdout], [], [], 30)[0]:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        raise AssertionError("a process outlived the server")
    assert process.stdout.read() == ""


def next_file(folder, suffix):
    """Returns within a millisecond or so of a new file's first byte, with the file's key."""

    def keys():
        return {name.partition(".")[0] for name in os.listdir(folder) if suffix in name}  # noqa: PTH208

    before, deadline = keys(), time.monotonic() + 120
    while not (new := keys() - before):
        assert time.monotonic() < deadline, f"no {suffix} file came"
        time.sleep(0.0005)
    return new.pop()
