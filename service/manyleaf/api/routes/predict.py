"""POST /predict. It is the hot path, so it is a bare ASGI callable: decode, predict, encode."""

import asyncio
from functools import lru_cache
from time import perf_counter
from typing import Any
from urllib.parse import parse_qsl

from numpy.typing import NDArray
from starlette.types import Receive, Scope, Send

from manyleaf.api.bodies import INLINE_BYTES, read_body
from manyleaf.api.decoding import Format, body_format, parse_prediction, read_npy
from manyleaf.api.encoding import VALUES_AT_ONCE, Encoder, Headers, encoder_for
from manyleaf.api.problems import Refusal, refusal_for
from manyleaf.api.services import Services
from manyleaf.store.catalog import Loaded
from manyleaf.tables.arrays import feature_matrix

PATH = "/predict"
# Rows x trees x outputs that the event loop predicts itself: a millisecond or so. For less, the
# trip to a thread would cost more than it frees.
INLINE_WORK = 4_000_000
# Finding a row's leaf costs about as much as adding this many outputs.
WALK_WORK = 16


class Predict:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._catalog = services.catalog
        self._metrics = services.metrics
        self._small_body = min(INLINE_BYTES, services.settings.max_body_bytes)
        self._max_values = services.settings.max_answer_values

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        try:
            headers = dict(scope["headers"])
            format_, encoder, reference = _terms(
                headers.get(b"content-type", b""),
                headers.get(b"accept", b""),
                scope["query_string"],
            )
            length = headers.get(b"content-length")
            if length is not None and int(length) <= self._small_body:
                body = await read_body(receive)
                head, answer = await self._answer(body, format_, reference, encoder)
            else:
                receive = self._services.within_body_limit(scope, receive)
                async with self._services.large_bodies:
                    body = await read_body(receive)
                    head, answer = await self._answer(body, format_, reference, encoder)
        except Exception as error:
            refusal = refusal_for(error)
            self._metrics.count_error(refusal.status_code)
            await refusal.response()(scope, receive, send)
        else:
            # Lets the other requests that have arrived be predicted first. Predicting for all and
            # then sending to all keeps each step's code in the processor's caches.
            await asyncio.sleep(0)
            head.append((b"content-length", b"%d" % len(answer)))
            await send({"type": "http.response.start", "status": 200, "headers": head})
            await send({"type": "http.response.body", "body": answer})
        self._metrics.routes[PATH].add(perf_counter() - started)

    async def _answer(
        self, body: bytes, format_: Format, reference: str | None, encode: Encoder
    ) -> tuple[Headers, bytes]:
        started = perf_counter()
        loaded, matrix = await self._decode(body, format_, reference)
        decoded = perf_counter()

        model, rows = loaded.model, len(matrix)
        outputs = len(model.schema.outputs)
        if rows * outputs > self._max_values:
            raise Refusal(
                413,
                f"{rows:,} rows x {outputs:,} outputs is over the limit of {self._max_values:,} "
                "values; send fewer rows at once, or raise MANYLEAF_MAX_ANSWER_VALUES",
            )
        if rows * (model.n_trees + 1) * (outputs + WALK_WORK) <= INLINE_WORK:
            predictions = model.predict(matrix, 1)
        else:
            predictions = await asyncio.to_thread(model.predict, matrix)
        predicted = perf_counter()

        if rows * outputs <= VALUES_AT_ONCE:
            answer = encode(loaded, predictions)
        else:
            answer = await asyncio.to_thread(encode, loaded, predictions)

        metrics = self._metrics.models[loaded.version.model]
        metrics.encode.add(perf_counter() - predicted)
        metrics.predict.add(predicted - decoded)
        metrics.decode.add(decoded - started)
        metrics.rows += rows
        return answer

    async def _decode(
        self, body: bytes, format_: Format, reference: str | None
    ) -> tuple[Loaded, NDArray[Any]]:
        small = len(body) <= INLINE_BYTES
        if format_ == "json":
            if not small:
                return await self._services.parsers.json_matrix(body, reference)
            reference, rows, columns = parse_prediction(body, reference)
            loaded = self._catalog.in_memory(reference) or await self._load(reference)
            return loaded, loaded.reader.matrix(rows, columns)
        if reference is None:
            raise Refusal(422, "name the model in the address: /predict?model=name", field="model")
        loaded = self._catalog.in_memory(reference) or await self._load(reference)
        schema = loaded.model.schema
        if format_ == "csv":
            return loaded, await self._services.parsers.csv_matrix(body, schema)
        if small:
            return loaded, feature_matrix(read_npy(body), schema)
        return loaded, await asyncio.to_thread(lambda: feature_matrix(read_npy(body), schema))

    async def _load(self, reference: str) -> Loaded:
        return await asyncio.to_thread(self._catalog.load, self._catalog.resolve(reference))


@lru_cache(maxsize=256)
def _terms(content_type: bytes, accept: bytes, query: bytes) -> tuple[Format, Encoder, str | None]:
    """The body's format, the answer's encoder, and the model that the address names."""
    format_ = body_format(content_type)
    if format_ is None or format_ == "form":
        raise Refusal(415, "send application/json, application/x-npy or text/csv")
    return format_, encoder_for(accept), dict(parse_qsl(query.decode("latin-1"))).get("model")
