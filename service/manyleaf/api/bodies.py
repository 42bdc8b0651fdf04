"""Reading request bodies within their limits."""

import asyncio
import gzip
import io
import time
import zlib

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from manyleaf.api.problems import Refusal

# Up to this size, JSON is parsed on the event loop: about 2,000 rows of 50 numbers.
INLINE_BYTES = 2 << 20
# Larger bodies wait their turn before they are read, which bounds the memory they take.
LARGE_BODIES_AT_ONCE = 4
# In bytes a second. A slower body uses up its time, however short its pauses are.
SLOWEST_RATE = 16 << 10
# A key of the ASGI scope, for a request whose body is timed as it is read.
IS_TIMED = "manyleaf.is_timed"
GZIP_MAGIC = b"\x1f\x8b"


def check_encoding(encoding: bytes) -> None:
    """Gzip is known by its bytes, so the header only has to name nothing else."""
    if encoding.lower() not in (b"", b"identity", b"gzip", b"x-gzip"):
        raise Refusal(415, "the only Content-Encoding taken is gzip")


def is_form(content_type: bytes, encoding: bytes) -> bool:
    """Whether the body is a multipart form. Any other format is known by its bytes."""
    form = content_type.lower().startswith(b"multipart/")
    if form and encoding.lower() not in (b"", b"identity"):
        raise Refusal(415, "a form cannot have a Content-Encoding; gzip the file inside it")
    check_encoding(encoding)
    return form


def has_form(scope: Scope) -> bool:
    headers = dict(scope["headers"])
    return is_form(headers.get(b"content-type", b""), headers.get(b"content-encoding", b""))


def unwanted_form() -> Refusal:
    return Refusal(415, "send the file itself as the body, as curl --data-binary @file does")


def too_slow(timeout: float) -> Refusal:
    detail = f"the request stalled, or trickled in, for {timeout:g} seconds; send it again"
    return Refusal(408, detail, {"Connection": "close"})


def limited(scope: Scope, receive: Receive, limit: int, remedy: str, timeout: float) -> Receive:
    """Refuses a body that is declared, or turns out, to be over `limit` bytes, or that stalls."""
    left, patience, is_whole = limit, timeout, False
    scope[IS_TIMED] = True

    def too_large() -> Refusal:
        return Refusal(413, f"the body is over the limit of {limit:,} bytes; {remedy}")

    async def receive_within_limits() -> Message:
        nonlocal left, patience, is_whole
        if is_whole:
            # A streamed answer listens for the client's leaving for as long as it lasts.
            return await receive()
        began = time.monotonic()
        try:
            async with asyncio.timeout(patience):
                message = await receive()
        except TimeoutError:
            raise too_slow(timeout) from None
        is_whole = not message.get("more_body")
        size = len(message.get("body", b""))
        left -= size
        patience = min(patience - (time.monotonic() - began) + size / SLOWEST_RATE, timeout)
        if left < 0:
            raise too_large()
        return message

    if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
        raise too_large()
    return receive_within_limits


async def read_body(receive: Receive) -> bytes:
    chunks: list[bytes] = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            if len(chunks) == 1:
                return chunks[0]
            if sum(map(len, chunks)) <= INLINE_BYTES:
                return b"".join(chunks)
            # A large join releases the GIL.
            return await asyncio.to_thread(b"".join, chunks)
    raise ClientDisconnect


def gunzip(body: bytes, limit: int) -> bytes:
    """The body itself if it is not gzipped."""
    if not body.startswith(GZIP_MAGIC):
        return body
    try:
        with gzip.open(io.BytesIO(body)) as stream:
            content = stream.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(400, f"the body is damaged gzip ({error}); send the whole file") from None
    if len(content) > limit:
        detail = f"the body decompresses to over the limit of {limit:,} bytes"
        raise Refusal(413, f"{detail}; send fewer rows at once, or raise MANYLEAF_MAX_BODY_BYTES")
    return content
