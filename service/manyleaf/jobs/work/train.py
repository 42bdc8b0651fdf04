"""Training a new version."""

import hashlib
import logging

from manyleaf.jobs.job import Data
from manyleaf.jobs.messages import Message, Order, Trained, Update
from manyleaf.jobs.tasks import Recipe, TrainTask
from manyleaf.jobs.work.compare import Mask
from manyleaf.jobs.work.contest import Contest
from manyleaf.jobs.work.reporter import Reporter
from manyleaf.jobs.work.stored import Stored
from manyleaf.store.files import Files
from manyleaf.store.versions import Promotion
from manyleaf.tables.context import in_validation_set
from manyleaf.tables.examples import Examples
from manyleaf.tables.files import read_validation
from manyleaf.training import fingerprints
from manyleaf.training.continuation import inherited_params
from manyleaf.training.files import read_training
from manyleaf.training.params import Params
from manyleaf.training.subsets import Subset
from manyleaf.training.train import train

log = logging.getLogger(__name__)


class _Checkpoints:
    def __init__(self, files: Files, seconds: float) -> None:
        self._files, self.seconds = files, seconds

    def load(self, key: str) -> bytes | None:
        try:
            return self._files[key].read()
        except OSError:
            return None

    def save(self, key: str, content: bytes) -> None:
        try:
            self._files[key].write(content)
        except OSError as error:
            log.warning("a checkpoint could not be written; training goes on", exc_info=error)


def run(order: Order, task: TrainTask, reporter: Reporter) -> None:
    base = Stored(order.models[0]) if order.models else None
    params, base_model = Params.parse(task.params), base.model if base else None
    schema, examples = read_training(
        order.input, task.targets, task.options, order.limits, params, base_model, task.spelling
    )
    sizes = {"features": len(schema.features), "outputs": len(schema.outputs)}
    data = Data(**dict(examples.notes), **sizes, task=schema.task, rows=len(examples.targets))
    reporter.send(Message(update=Update(data=data)))
    validation, contest = None, None
    if order.validation is not None:
        with in_validation_set():
            validation = read_validation(order.validation, schema, task.options, order.limits)
    if order.rival is not None:
        contest = Contest(order, task, Stored(order.rival), base, schema, examples, validation)
    excluded = contest.excluded if contest else None

    model = train(
        schema,
        examples,
        params,
        validation=validation,
        on_progress=reporter.on_round,
        base=base_model,
        excluded=excluded,
        checkpoints=_Checkpoints(order.checkpoints, order.checkpoint_seconds),
    )

    promotion, comparison = contest.judge(model) if contest else (_unjudged(task), None)
    params = inherited_params(base_model, params) if base_model else params
    used = params.model_dump(mode="json", exclude_none=True, exclude_unset=True)
    with order.input.open("rb") as table:
        trained = Trained(
            recipe=Recipe(targets=task.targets, options=task.options, params=used),
            data_sha256=hashlib.file_digest(table, "sha256").hexdigest(),
            promotion=promotion,
        )
    last = Message(update=Update(comparison=comparison), trained=trained, is_last=True)
    reporter.send(last, model.to_bytes(), _row_hashes(examples, excluded, base))


def _unjudged(task: TrainTask) -> Promotion:
    if task.promote == "if_better":
        return Promotion(False, "it came while this job ran, so the two were not compared")
    return Promotion(task.promote == "always", f'promote is "{task.promote}"', task.force)


def _row_hashes(examples: Examples, excluded: Mask | None, base: Stored | None) -> bytes:
    """Held-out rows count too, since the model has gained by them. A validation set's do not, so
    that one set can judge version after version."""
    rows = Subset.weighing_anything(examples, excluded)
    own = rows.take(fingerprints.row_hashes(examples))
    if base is None:
        return fingerprints.to_bytes(own)
    return b"" if base.row_hashes is None else fingerprints.to_bytes(own, base.row_hashes)
