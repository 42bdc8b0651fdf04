"""A parser process: decodes large JSON and all CSV for ParserPool.

Each exchange is a task name, an argument and a body. A reply is a kind and a payload, and the
kind "refusal" can come in place of any other.
"""

import gc
from contextlib import suppress

from manyleaf.api.decoding import parse_prediction, parse_training
from manyleaf.api.encoding import write_npy
from manyleaf.api.problems import refusal_for
from manyleaf.api.requests import TrainOrder
from manyleaf.jobs.channel import Channel
from manyleaf.jobs.child import join_parent
from manyleaf.tables.rows import matrix_from_rows
from manyleaf.tables.schema import Schema


def main() -> None:
    channel = join_parent()
    # Parsed JSON has no cycles, and looking for them as it grows would slow the parse.
    gc.disable()
    with suppress(EOFError, ConnectionError):
        while True:
            _serve_one(channel)
            gc.collect(0)


def _serve_one(channel: Channel) -> None:
    task, argument, body = (channel.receive() for _ in range(3))
    try:
        kind, payload = b"result", _run(channel, task.decode(), argument.decode(), body)
    except EOFError:
        raise
    except Exception as error:
        kind, payload = b"refusal", refusal_for(error).problem.model_dump_json().encode()
    channel.send(kind, payload)


def _run(channel: Channel, task: str, argument: str, body: bytes) -> bytes:
    if task == "train":
        fields = set(TrainOrder.model_fields)
        return parse_training(body).model_dump_json(include=fields, exclude_unset=True).encode()
    if task == "csv":
        # Only CSV needs polars, which is slow to import.
        from manyleaf.tables.files import read_matrix

        return write_npy(read_matrix(body, Schema.model_validate_json(argument)).matrix)
    reference, rows, columns = parse_prediction(body, argument or None)
    # The body names the model, and only the server knows that model's inputs.
    channel.send(b"reference", reference.encode())
    if not (schema := channel.receive()):
        return b""
    return write_npy(matrix_from_rows(rows, Schema.model_validate_json(schema), columns))


if __name__ == "__main__":
    main()
