"""Progress and curves on their way to the runner."""

import time

import numpy as np
from numpy.typing import NDArray

from manyleaf.jobs.channel import Channel
from manyleaf.jobs.job import CurvePoint, Data, Training
from manyleaf.jobs.messages import Message, Update
from manyleaf.tables.examples import DataNotes
from manyleaf.tables.schema import Schema
from manyleaf.training.progress import Progress

# Each update costs the server a database write.
SECONDS_BETWEEN_UPDATES = 0.25
OUTPUTS_IN_CURVES = 128
# A curve's next point is this many times as far along as its last.
_SPACING = 1.05


class Reporter:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._due = 0.0
        self._update = Update()
        self._points: list[CurvePoint] = []
        self._last_points: dict[tuple[str, str], int] = {}

    def send(self, message: Message, *files: bytes) -> None:
        self._flush()
        self._channel.send(message.model_dump_json().encode(), *files)

    def describe(self, schema: Schema, notes: DataNotes, rows: int) -> None:
        sizes = {"features": len(schema.features), "outputs": len(schema.outputs), "rows": rows}
        self.send(Message(update=Update(data=Data(**dict(notes), **sizes, task=schema.task))))

    def advance(self, update: Update) -> None:
        """It may wait, and give way to a later one."""
        self._update = update
        if time.monotonic() >= self._due:
            self._flush()

    def on_round(self, progress: Progress) -> None:
        curve = progress.stage, progress.recipe
        is_drawn = not progress.fold and progress.stage != "search"
        if is_drawn and progress.round >= self._last_points.get(curve, 0) * _SPACING:
            self._last_points[curve] = progress.round
            self._points.append(self._point(progress))
        training = Training.model_validate(progress, from_attributes=True)
        self.advance(Update(progress=progress.fraction, training=training))

    def _point(self, progress: Progress) -> CurvePoint:
        def named(losses: NDArray[np.float64]) -> dict[str, float | None]:
            return dict(zip(progress.outputs[:OUTPUTS_IN_CURVES], losses.tolist(), strict=False))

        training, validation = progress.by_output()
        return CurvePoint(
            stage=progress.stage,
            recipe=progress.recipe,
            round=progress.round,
            training=named(training),
            validation=None if validation is None else named(validation),
        )

    def _flush(self) -> None:
        if self._update.model_fields_set:
            message = Message(update=self._update, points=self._points)
            self._channel.send(message.model_dump_json().encode())
            self._update, self._points = Update(), []
            self._due = time.monotonic() + SECONDS_BETWEEN_UPDATES
