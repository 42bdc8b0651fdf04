"""The training process: reads one job's input and sends the model back. It writes no file."""

import logging
import time

from pydantic_core import from_json

from manyleaf.errors import ManyleafError
from manyleaf.jobs.channel import Channel
from manyleaf.jobs.child import join_parent
from manyleaf.jobs.job import Training
from manyleaf.jobs.messages import Order, Update
from manyleaf.tables.examples import Examples
from manyleaf.tables.rows import examples_from_rows
from manyleaf.tables.schema import Schema, Task
from manyleaf.training.params import Params
from manyleaf.training.progress import Progress
from manyleaf.training.train import train

# Each update costs the server a database write.
SECONDS_BETWEEN_UPDATES = 0.25


class _Reporter:
    def __init__(self, channel: Channel, task: Task) -> None:
        self._channel = channel
        self._task = task
        self._due = 0.0
        self._unsent: Progress | None = None

    def __call__(self, progress: Progress) -> None:
        self._unsent = progress
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if (progress := self._unsent) is None:
            return
        training = Training(
            task=self._task,
            stage=progress.stage,
            round=progress.round,
            rounds=progress.rounds,
            training_loss=progress.training_loss,
            validation_loss=progress.validation_loss,
        )
        _send(self._channel, Update(progress=progress.fraction, training=training))
        self._unsent = None
        self._due = time.monotonic() + SECONDS_BETWEEN_UPDATES


def main() -> None:
    channel = join_parent()
    order = Order.model_validate_json(channel.receive())
    try:
        schema, examples = _read(order)
        reporter = _Reporter(channel, schema.task)
        model = train(schema, examples, Params.parse(order.recipe.params), on_progress=reporter)
        reporter.flush()
        model_file = model.to_bytes()
    except Exception as error:
        _send(channel, Update(error=_reason(error)))
    else:
        _send(channel, Update())
        channel.send(model_file)


def _read(order: Order) -> tuple[Schema, Examples]:
    recipe = order.recipe
    if recipe.format == "csv":
        # Only CSV needs polars, which is slow to import.
        from manyleaf.tables.files import read_examples

        return read_examples(order.input, recipe.targets, recipe.options)
    table = from_json(order.input.read_bytes())
    return examples_from_rows(table["rows"], table.get("columns"), recipe.targets, recipe.options)


def _reason(error: Exception) -> str:
    if isinstance(error, ManyleafError):
        return str(error)
    if isinstance(error, MemoryError):
        return "training ran out of memory; use fewer rows, columns or outputs, or smaller trees"
    logging.getLogger("manyleaf.jobs").error("training failed", exc_info=error)
    return f"training failed unexpectedly ({type(error).__name__}); the server's log has more"


def _send(channel: Channel, update: Update) -> None:
    channel.send(update.model_dump_json().encode())


if __name__ == "__main__":
    main()
