"""Closes the connections of clients that stop sending or reading.

uvicorn has no such limit, and a timer for each request would slow the smallest by a tenth. So the
connections are looked over once a second.
"""

import fcntl
import termios
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from manyleaf.api.bodies import INLINE_BYTES, IS_TIMED, SLOWEST_RATE, too_slow

# A key of the ASGI scope: the refusal that a request's client has been sent.
STALLED = "manyleaf.stalled"


class Stalls:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._since: dict[tuple[Any, ...], float] = {}

    def close_stalled(self, connections: Iterable[Any]) -> None:
        """They are uvicorn's protocol objects."""
        now, earlier, self._since = time.monotonic(), self._since, {}
        for connection in list(connections):
            cycle, unsent = connection.cycle, connection.transport.get_write_buffer_size()
            # uvicorn does time a connection that is merely idle.
            if connection.timeout_keep_alive_task and not unsent:
                continue
            is_between_requests = cycle is None or cycle.response_complete
            awaits_body = not is_between_requests and cycle.more_body
            if not (unsent or is_between_requests or (awaits_body and IS_TIMED not in cycle.scope)):
                continue
            state = connection, cycle, unsent, unsent and _queued(connection), is_between_requests
            waited = now - self._since.setdefault(state, earlier.get(state, now))
            if awaits_body and not unsent:
                length = int(dict(cycle.scope["headers"]).get(b"content-length", 0))
                if waited > self._timeout + min(length, INLINE_BYTES) / SLOWEST_RATE:
                    self._refuse(connection)
            elif waited > self._timeout:
                connection.transport.abort()

    def _refuse(self, connection: Any) -> None:
        refusal = connection.cycle.scope[STALLED] = too_slow(self._timeout)
        response = refusal.response(connection.cycle.scope)
        headers = b"".join(b"%s: %s\r\n" % pair for pair in response.raw_headers)
        connection.transport.write(
            b"HTTP/1.1 408 Request Timeout\r\n%s\r\n%s" % (headers, response.body)
        )
        connection.transport.close()


def _queued(connection: Any) -> bytes:
    """What the kernel has yet to send. It takes no more until a slow reader has had much of it."""
    with suppress(OSError, ValueError):
        descriptor: int = connection.transport.get_extra_info("socket").fileno()
        return fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4))
    return b""
