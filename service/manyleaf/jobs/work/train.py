"""Training a new version."""

import hashlib
import logging

from manyleaf.extras import import_extra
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
    if task.partitioned:
        import_extra("distributed", "dask", "a partitioned table")
        from manyleaf.jobs.work.partitioned import train_partitioned

        model = train_partitioned(order, task, reporter)
        recipe = _recipe(task, Params.parse(task.params))
        trained = Trained(recipe=recipe, data_sha256=None, promotion=_unjudged(task))
        reporter.send(Message(trained=trained, is_last=True), model.to_bytes(), b"")
        return
    base = Stored(order.models[0]) if order.models else None
    params, base_model = Params.parse(task.params), base.model if base else None
    schema, examples = read_training(
        order.input, task.targets, task.options, order.limits, params, base_model, task.spelling
    )
    reporter.describe(schema, examples.notes, len(examples.targets))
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
    with order.input.open("rb") as table:
        trained = Trained(
            recipe=_recipe(task, params),
            data_sha256=hashlib.file_digest(table, "sha256").hexdigest(),
            promotion=promotion,
        )
    last = Message(update=Update(comparison=comparison), trained=trained, is_last=True)
    reporter.send(last, model.to_bytes(), _row_hashes(examples, excluded, base))


def _recipe(task: TrainTask, params: Params) -> Recipe:
    used = params.model_dump(mode="json", exclude_none=True, exclude_unset=True)
    return Recipe(targets=task.targets, options=task.options, params=used)


def _unjudged(task: TrainTask) -> Promotion:
    if task.promote == "if_better":
        return Promotion(False, "it came while this job ran, so the two were not compared")
    return Promotion.as_asked(task.promote, is_forced=task.force)


def _row_hashes(examples: Examples, excluded: Mask | None, base: Stored | None) -> bytes:
    """Held-out rows count too, since the model has gained by them. A validation set's do not, so
    that one set can judge version after version."""
    rows = Subset.weighing_anything(examples, excluded)
    own = rows.take(fingerprints.row_hashes(examples))
    if base is None:
        return fingerprints.to_bytes(own)
    return b"" if base.row_hashes is None else fingerprints.to_bytes(own, base.row_hashes)
