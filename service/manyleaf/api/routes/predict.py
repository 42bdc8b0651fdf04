"""POST /predict. It is the hot path, so it is a bare ASGI callable: decode, predict, encode."""

import asyncio
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from time import perf_counter
from typing import Any
from urllib.parse import quote

from numpy.typing import NDArray
from starlette.types import Receive, Scope, Send

from manyleaf.api.bodies import GZIP_MAGIC, INLINE_BYTES, is_form, read_body, unwanted_form
from manyleaf.api.bulk_arrow import ARROW_STARTS, parse_arrow
from manyleaf.api.bulk_npy import NPY_START, parse_npy
from manyleaf.api.decoding import parse_array, parse_prediction
from manyleaf.api.encoding import Encoder, Headers, encoder_for
from manyleaf.api.fields import parse_query
from manyleaf.api.observing import REQUEST_ID, observed, request_id_of
from manyleaf.api.parser_pool import Decoded
from manyleaf.api.problems import Refusal, refusal_for
from manyleaf.api.requests import PredictQuery
from manyleaf.api.services import Services
from manyleaf.api.stalls import STALLED
from manyleaf.errors import InputError
from manyleaf.store.loaded import Loaded
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.schema import Schema

PATH = "/predict"
# The work that the event loop does itself: under a millisecond. For less, the trip to a thread
# would cost more than it frees.
INLINE_CYCLES = 2_000_000

_ARRAY_STARTS = (NPY_START, *ARROW_STARTS)

type RequestHeaders = dict[bytes, bytes]


class Predict:
    route = PATH

    def __init__(self, services: Services) -> None:
        self._services = services
        self._catalog = services.catalog
        self._tally = services.tally
        self._requests = services.requests
        self._small_body = min(INLINE_BYTES, services.settings.max_body_bytes)
        self._max_values = services.settings.max_answer_values
        self._max_rows = services.settings.max_rows
        self._max_depth = services.settings.max_json_depth
        self._has_polars = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, requests = perf_counter(), self._requests
        # As `with requests` would, for less.
        requests.taken += 1
        try:
            if requests.taken > requests.places:
                raise requests.refusal()
            headers = dict(scope["headers"])
            length = headers.get(b"content-length")
            if length is not None and int(length) <= self._small_body:
                body = await read_body(receive)
                head, answer = await self._answer(body, scope, headers)
            else:
                receive = self._services.within_limit(scope, receive)
                async with self._services.large_bodies:
                    body = await read_body(receive)
                    head, answer = await self._answer(body, scope, headers)
        except Exception as error:
            await observed(partial(_refuse, error), self._tally, scope, receive, send)
        else:
            # Lets the other requests that have arrived be predicted first. Predicting for all and
            # then sending to all keeps each step's code in the processor's caches.
            await asyncio.sleep(0)
            head.append((b"content-length", b"%d" % len(answer)))
            if REQUEST_ID in headers:
                head.append((REQUEST_ID, request_id_of(scope).encode()))
            await send({"type": "http.response.start", "status": 200, "headers": head})
            await send({"type": "http.response.body", "body": answer})
        finally:
            requests.taken -= 1
        self._tally.routes[self.route].add(perf_counter() - started)

    async def _answer(
        self, body: bytes, scope: Scope, headers: RequestHeaders
    ) -> tuple[Headers, bytes]:
        started = perf_counter()
        (loaded, matrix, unseen, kept, findings), encoder = await self.decode(body, scope, headers)
        decoded = perf_counter()

        model, rows = loaded.predictor, len(matrix)
        outputs = len(model.schema.outputs)
        if rows * outputs > self._max_values:
            raise Refusal(
                413,
                f"{rows:,} rows x {outputs:,} outputs is over the limit of {self._max_values:,} "
                "values; send fewer rows at once, or raise MANYLEAF_MAX_ANSWER_VALUES",
            )
        if rows > self._max_rows:
            self._services.settings.check("max_rows", rows)
        if rows * loaded.row_cycles <= INLINE_CYCLES:
            predictions = model.predict_encoded(matrix, 1)
        else:
            with self._services.large_predictions:
                predictions = await asyncio.to_thread(model.predict_encoded, matrix)
        predicted = perf_counter()

        if encoder.needs_polars and not self._has_polars:
            await asyncio.to_thread(import_module, "manyleaf.tables.output.writers")
            self._has_polars = True
        if rows * outputs <= encoder.inline_values:
            answer = encoder.write(loaded, predictions, kept)
        else:
            answer = await asyncio.to_thread(encoder.write, loaded, predictions, kept)

        version = loaded.version
        self._catalog.used[version.file_key] = predicted
        metrics = self._tally.models[version.model]
        metrics.encode.add(perf_counter() - predicted)
        metrics.predict.add(predicted - decoded)
        metrics.decode.add(decoded - started)
        metrics.rows += rows
        if unseen:
            metrics.count_unseen(unseen)
        if loaded.window is not None:
            loaded.window.add(matrix, predictions, unseen)
        if findings:
            # Findings quote the file, and a header must be plain ASCII.
            answer[0].append((b"manyleaf-note", quote("; ".join(findings), " ,:").encode()))
        return answer

    async def decode(
        self, body: bytes, scope: Scope, headers: RequestHeaders
    ) -> tuple[Decoded, Encoder]:
        query, encoder = _terms(
            headers.get(b"content-type", b""),
            headers.get(b"content-encoding", b""),
            headers.get(b"accept", b""),
            scope["query_string"],
        )
        found = await self._decode(body, query)
        if query.coverage is not None:
            found = found[0].with_intervals(query.coverage), *found[1:]
        return found, encoder

    async def _decode(self, body: bytes, query: PredictQuery) -> Decoded:
        """Small JSON and arrays of plain numbers are read here, and the rest in a parser."""
        reference, small = query.model, len(body) <= INLINE_BYTES
        if not query.plain or body.startswith(GZIP_MAGIC):
            pass
        elif reference is not None and body.startswith(_ARRAY_STARTS):
            loaded = self._catalog.in_memory(reference) or await self._load(reference)
            schema = loaded.model.schema
            matrix = _view(body, schema) if small else await asyncio.to_thread(_view, body, schema)
            if matrix is not None:
                return loaded, matrix, {}, b"", ()
        elif small and (request := parse_prediction(body, reference, self._max_depth)):
            reference, rows, columns = request
            loaded = self._catalog.in_memory(reference) or await self._load(reference)
            unseen: dict[str, int] = {}
            return loaded, loaded.reader.matrix(rows, columns, unseen), unseen, b"", ()
        elif small and reference is not None and (array := parse_array(body, self._max_depth)):
            loaded = self._catalog.in_memory(reference) or await self._load(reference)
            # This is a file, which may leave keys out and has its own way of writing dates.
            if "date" not in loaded.model.schema.feature_kinds:
                with suppress(InputError):
                    unseen = {}
                    return loaded, loaded.reader.matrix(array, None, unseen), unseen, b"", ()
        return await self._services.parsers.prediction(body, query)

    async def _load(self, reference: str) -> Loaded:
        # Other requests may be waiting for the same load.
        return await asyncio.shield(asyncio.wrap_future(self._catalog.fetch(reference)))


async def _refuse(error: Exception, scope: Scope, receive: Receive, send: Send) -> None:
    await scope.get(STALLED, refusal_for(error)).response(scope)(scope, receive, send)


def _view(body: bytes, schema: Schema) -> NDArray[Any] | None:
    if not schema.plain:
        return None
    if body.startswith(NPY_START):
        array = parse_npy(body)
        return None if array is None else feature_matrix(array, schema)
    if (table := parse_arrow(body)) is None:
        return None
    names, matrix = table
    if names == schema.feature_names:
        return matrix
    positions = {name: position for position, name in enumerate(names)}
    if len(positions) < len(names) or not all(name in positions for name in schema.feature_names):
        return None
    return matrix[:, [positions[name] for name in schema.feature_names]]


@lru_cache(maxsize=256)
def _terms(
    content_type: bytes, encoding: bytes, accept: bytes, query_string: bytes
) -> tuple[PredictQuery, Encoder]:
    if is_form(content_type, encoding):
        raise unwanted_form()
    query = parse_query(PredictQuery, query_string)
    return query, encoder_for(accept, keeps=bool(query.keep))
