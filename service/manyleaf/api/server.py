"""Runs the service on uvicorn."""

import gc
import ipaddress
import logging
import signal
import socket
from contextlib import closing
from typing import Any

import uvicorn

from manyleaf.api.app import create_app
from manyleaf.api.services import Services
from manyleaf.api.settings import Settings
from manyleaf.errors import ManyleafError

DRAIN_SECONDS = 8
# glibc learns from blocks of up to 32 MiB.
KEPT_BYTES = 30 << 20
UVICORN_OPTIONS: dict[str, Any] = {
    "interface": "asgi3",
    "lifespan": "on",
    "ws": "none",
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,
    "timeout_graceful_shutdown": DRAIN_SECONDS,
}


class StartError(ManyleafError):
    """The service will not listen with these settings."""


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM. Raises a ManyleafError when it refuses to start."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("manyleaf").setLevel(logging.INFO)
    with _listen(settings) as listener, closing(Services(settings)) as services:
        server = uvicorn.Server(uvicorn.Config(create_app(services), **UVICORN_OPTIONS))
        # uvicorn raises the signal again once it has drained, which would skip closing the folder.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        # Full collections would otherwise walk every imported module in the middle of a request.
        gc.freeze()
        # Freeing one large block teaches glibc to keep that much, where it would return each
        # batch's buffers to the kernel and fault them in again for the next.
        bytes(KEPT_BYTES)
        print(f"manyleaf is listening on {_url(listener)}", flush=True)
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
