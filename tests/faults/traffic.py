"""Predictions in a stream, over connections whose worker is known."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

import psutil

from manyleaf.tables.rows import RowReader
from tests.faults.form import KEY
from tests.jobs.processes import until


def predictions_of(model, rows):
    return model.predict_encoded(RowReader(model.schema).matrix(rows, None, {})).tolist()


class Line(HTTPConnection):
    """One connection, and so one worker. It never connects again."""

    auto_open = 0

    def __init__(self, server):
        super().__init__(server.base_url.host, server.base_url.port, timeout=120)
        self.connect()

    def ask(self, method, path, body=None):
        self.request(method, path, body, {"Authorization": f"Bearer {KEY}"})
        response = self.getresponse()
        return response.status, response.read()


def line_to(server, worker):
    """The kernel chooses who accepts a connection, so this tries until that process does."""

    def attempt():
        line = Line(server)
        line.ask("GET", "/healthz")
        address = line.sock.getsockname()
        if any(own.raddr == address for own in psutil.Process(worker).net_connections("tcp")):
            return line
        return line.close()

    return until(attempt)


class Caller:
    """Sends one request over and over. `check` judges each answer, and gives its version."""

    def __init__(self, line, path, body, check, pause=0.0):
        self.line, self._request, self._check, self._pause = line, (path, body), check, pause
        self.answers = 0
        # Each version that took over from another, and when it first answered.
        self.changes = []

    def run(self, stopping):
        while not stopping.wait(self._pause):
            status, body = self.line.ask("POST", *self._request)
            version = self._check(status, json.loads(body))
            self.answers += 1
            if not self.changes or self.changes[-1][0] != version:
                self.changes.append((version, time.monotonic()))

    def sees(self, version):
        return self.changes and self.changes[-1][0] == version


@contextmanager
def running(callers):
    """Gives an `until` that fails as soon as a caller does."""

    def until_or_failure(condition):
        def look():
            for future in futures:
                if future.done():
                    future.result()
            return condition()

        return until(look)

    stopping = threading.Event()
    with ExitStack() as lines, ThreadPoolExecutor(len(callers)) as threads:
        for caller in callers:
            lines.enter_context(closing(caller.line))
        futures = [threads.submit(caller.run, stopping) for caller in callers]
        try:
            yield until_or_failure
        finally:
            stopping.set()
    for future in futures:
        future.result()
