"""The training process: reads one job's input and sends the model back. It writes no file."""

import logging
import time

from manyleaf.errors import ManyleafError
from manyleaf.jobs.channel import Channel
from manyleaf.jobs.child import join_parent
from manyleaf.jobs.job import Data, Training
from manyleaf.jobs.messages import Order, Update
from manyleaf.model.model import Model
from manyleaf.tables.context import in_validation_set, naming_setting
from manyleaf.tables.files import read_validation
from manyleaf.tables.limits import LimitError
from manyleaf.training.files import read_training
from manyleaf.training.params import Params
from manyleaf.training.progress import Progress
from manyleaf.training.train import train

# Each update costs the server a database write.
SECONDS_BETWEEN_UPDATES = 0.25


class _Reporter:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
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
        model_file = _train(order, channel).to_bytes()
    except Exception as error:
        _send(channel, Update(error=_reason(error)))
    else:
        _send(channel, Update())
        channel.send(model_file)


def _train(order: Order, channel: Channel) -> Model:
    recipe, limits = order.recipe, order.limits
    params = Params.parse(recipe.params)
    base = Model.from_bytes(order.init_model.read_bytes()) if order.init_model else None
    schema, examples = read_training(
        order.input, recipe.targets, recipe.options, limits, params, base
    )
    data = Data(
        **dict(examples.notes),
        task=schema.task,
        rows=len(examples.targets),
        features=len(schema.features),
        outputs=len(schema.outputs),
    )
    _send(channel, Update(data=data))
    validation = None
    if order.validation is not None:
        with in_validation_set():
            validation = read_validation(order.validation, schema, recipe.options, limits)
    reporter = _Reporter(channel)
    model = train(schema, examples, params, validation=validation, on_progress=reporter, base=base)
    reporter.flush()
    return model


def _reason(error: Exception) -> str:
    if isinstance(error, LimitError):
        return naming_setting(error, f"MANYLEAF_{error.limit.upper()}")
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
