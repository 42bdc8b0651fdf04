"""Runs the service on uvicorn."""

import gc
import ipaddress
import resource
import signal
import socket
from contextlib import closing, suppress
from typing import Any

import uvicorn

from manyleaf.api.app import create_app
from manyleaf.api.heap import prepare_heap
from manyleaf.api.opening import open_repository
from manyleaf.api.services import Services
from manyleaf.api.settings import Settings
from manyleaf.api.stalls import Stalls
from manyleaf.api.team import DRAIN_SECONDS, Leader, Member, Team
from manyleaf.errors import ManyleafError
from manyleaf.jobs.cleanup import Cleanup
from manyleaf.logs import start_logging
from manyleaf.store.errors import StorageError
from manyleaf.store.repository import Repository

_TICKS_A_SECOND = 10
UVICORN_OPTIONS: dict[str, Any] = {
    "interface": "asgi3",
    "lifespan": "off",
    "ws": "none",
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,
    # Longer than the minute for which proxies commonly keep an idle connection.
    "timeout_keep_alive": 75,
    "timeout_graceful_shutdown": DRAIN_SECONDS,
}


class StartError(ManyleafError):
    """The service will not listen with these settings."""


class _Server(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        super().__init__(uvicorn.Config(create_app(services), **UVICORN_OPTIONS))
        self._services, self._stalls = services, Stalls(services.settings.body_timeout_seconds)

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_A_SECOND == 0:
            self._stalls.close_stalled(self.server_state.connections)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._services.begin_stopping()
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM. Raises a ManyleafError when it refuses to start."""
    prepare_heap()
    with _listen(settings) as listener, open_repository(settings) as repository:
        start_logging()
        # With a full disk, the server must still start and predict.
        with suppress(StorageError):
            if not repository.is_shared:
                Cleanup(repository).at_start()
        with closing(Leader(settings, listener)) as team:
            answer_requests(settings, repository, listener, team)


def answer_requests(
    settings: Settings, repository: Repository, listener: socket.socket, team: Team
) -> None:
    # The usual 1,024 descriptors would run out before the limit on requests could answer.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    services = Services(settings, repository, team)
    server = _Server(services)
    # uvicorn raises the signal again once it has drained, which would skip closing the repository.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, server.handle_exit)
    # Full collections would otherwise walk every imported module in the middle of a request.
    gc.freeze()
    if isinstance(team, Leader):
        # Only now, since whoever reads this line may send a signal at once.
        print(f"manyleaf is listening on {_url(listener)}", flush=True)
    services.start()
    with closing(services):
        # A later worker takes no request until it can answer as the others do.
        while isinstance(team, Member) and not (services.ready.wait(0.1) or server.should_exit):
            pass
        server.run([listener])


def _listen(settings: Settings) -> socket.socket:
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        # IPv4 sorts first, so that "localhost" also answers at 127.0.0.1.
        family, *_, address = min(found, key=lambda entry: entry[0])
        if settings.api_key is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise StartError(
                f"listening on {settings.host} would open the service to other machines, so it "
                'needs an API key: export MANYLEAF_API_KEY="$(openssl rand -hex 32)", '
                "or listen on 127.0.0.1"
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise StartError(
            f"cannot listen on {settings.host!r}, port {settings.port}: {error}; "
            "choose another address with MANYLEAF_HOST and MANYLEAF_PORT"
        ) from error


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
