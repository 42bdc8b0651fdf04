"""A parser process: reads files and large JSON for ParserPool.

An exchange starts with a task's name, an argument and a body. Each reply is a kind and a payload.
"model" and "schema" ask the server for something; "result" or "refusal" ends the exchange.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import orjson

from manyleaf.api.bodies import gunzip
from manyleaf.api.decoding import parse_prediction, parse_training
from manyleaf.api.limits import BodyLimits
from manyleaf.api.problems import Refusal, refusal_for
from manyleaf.api.requests import PredictQuery, TrainOrder
from manyleaf.api.v2.decoding import matrix_of, parse_header
from manyleaf.jobs.channel import Channel
from manyleaf.jobs.child import join_parent
from manyleaf.jobs.tasks import Recipe
from manyleaf.tables.context import in_validation_set
from manyleaf.tables.limits import LimitError
from manyleaf.tables.options import DataOptions, ReadOptions
from manyleaf.tables.output.npy import npy_bytes
from manyleaf.tables.rows import RowReader
from manyleaf.tables.schema import Schema

# A schema can hold a million categories, so each crosses once and is remembered.
SCHEMAS_KEPT = 16


class _Parser:
    """The file readers need polars, which is slow to import, so they are imported on first use."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._limits = BodyLimits.model_validate_json(channel.receive())
        self._schemas: dict[bytes, tuple[Schema, RowReader]] = {}
        self._tasks: dict[bytes, Callable[[bytes, bytes], list[bytes]]] = {
            b"predict": self._predict,
            b"infer": self._infer,
            b"import": self._import,
            b"order": self._order,
            b"preview": self._preview,
            b"check": self._check,
        }

    def serve_one(self) -> None:
        task, argument, body = (self._channel.receive() for _ in range(3))
        try:
            reply = [b"result", *self._tasks[task](argument, body)]
        except EOFError:
            raise
        except Exception as error:
            reply = [b"refusal", refusal_for(error).problem.model_dump_json().encode()]
        self._channel.send(*reply)

    def _order(self, _: bytes, body: bytes) -> list[bytes]:
        order = parse_training(gunzip(body, self._limits.max_body_bytes), self._limits)
        fields = set(TrainOrder.model_fields)
        return [order.model_dump_json(include=fields, exclude_unset=True).encode()]

    def _preview(self, options: bytes, path: bytes) -> list[bytes]:
        from manyleaf.tables.files import preview

        found = preview(Path(path.decode()), ReadOptions.model_validate_json(options), self._limits)
        return [found.model_dump_json().encode()]

    def _check(self, recipe_json: bytes, paths_json: bytes) -> list[bytes]:
        """Reads the start of a job's files, and looks there for the columns that it names."""
        from manyleaf.tables.files import check_columns

        recipe = Recipe.model_validate_json(recipe_json)
        training, validation = orjson.loads(paths_json)
        if training is not None:
            check_columns(
                Path(training), recipe.targets, recipe.options, self._limits, recipe.spelling
            )
        if validation is not None:
            # It need not have the columns that training leaves out.
            options = DataOptions(
                **recipe.options.model_dump(include={*ReadOptions.model_fields, "features"})
            )
            with in_validation_set():
                check_columns(
                    Path(validation), recipe.targets, options, self._limits, recipe.spelling
                )
        return [b""]

    def _predict(self, query_json: bytes, body: bytes) -> list[bytes]:
        """The unseen categories' counts with the findings, the matrix, and the kept columns."""
        query = PredictQuery.model_validate_json(query_json)
        body = gunzip(body, self._limits.max_body_bytes)
        request = parse_prediction(body, query.model, self._limits.max_json_depth)
        schema, reader = self._schema(request[0] if request else query.model or "")
        if request and query.plain:
            unseen: dict[str, int] = {}
            matrix = reader.matrix(request[1], request[2], unseen)
            return [orjson.dumps([unseen, []]), npy_bytes(matrix), b""]
        del request

        from manyleaf.tables.files import read_matrix
        from manyleaf.tables.output.writers import table_bytes

        limits, settings = self._limits.for_prediction(len(schema.outputs))
        try:
            batch = read_matrix(body, schema, query, limits, query.keep)
        except LimitError as error:
            raise refusal_for(error, settings.get(error.limit)) from None
        kept = b"" if batch.kept is None else table_bytes(batch.kept, "arrow-stream")
        return [orjson.dumps([batch.unseen, batch.findings]), npy_bytes(batch.matrix), kept]

    def _infer(self, order_json: bytes, body: bytes) -> list[bytes]:
        order, body = orjson.loads(order_json), gunzip(body, self._limits.max_body_bytes)
        size = len(body) if order["header_bytes"] is None else order["header_bytes"]
        request = parse_header(body[:size])
        unseen: dict[str, int] = {}
        matrix = matrix_of(request, memoryview(body)[size:], *self._schema(order["model"]), unseen)
        return [
            orjson.dumps([unseen, []]),
            npy_bytes(matrix),
            orjson.dumps({**request, "inputs": []}),
        ]

    def _import(self, order_json: bytes, body: bytes) -> list[bytes]:
        from manyleaf.api.importing import imported

        return [imported(body, *orjson.loads(order_json)).to_bytes()]

    def _schema(self, reference: str) -> tuple[Schema, RowReader]:
        # The body may name the model, and only the server knows which version that is.
        self._channel.send(b"model", reference.encode())
        if not (key := self._channel.receive()):
            raise Refusal(404, "")
        if key not in self._schemas:
            self._channel.send(b"schema", b"")
            schema = Schema.model_validate_json(self._channel.receive())
            self._schemas[key] = schema, RowReader(schema)
        # The most recently used comes last.
        found = self._schemas[key] = self._schemas.pop(key)
        if len(self._schemas) > SCHEMAS_KEPT:
            del self._schemas[next(iter(self._schemas))]
        return found


def main() -> None:
    channel = join_parent()
    # Parsed JSON has no cycles, and looking for them as it grows would slow the parse.
    gc.disable()
    with suppress(EOFError, ConnectionError):
        parser = _Parser(channel)
        while True:
            parser.serve_one()
            gc.collect(0)


if __name__ == "__main__":
    main()
