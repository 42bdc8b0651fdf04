"""A job's own process. It reads the job's files, and tells the runner what came of them."""

import gc
import logging
import tempfile
from importlib import import_module
from types import ModuleType

from manyleaf.errors import ManyleafError
from manyleaf.jobs.child import join_parent
from manyleaf.jobs.messages import Message, Order, Update
from manyleaf.jobs.work.reporter import Reporter
from manyleaf.store.bucket import Bucket
from manyleaf.tables.context import naming_setting
from manyleaf.tables.limits import LimitError


def main() -> None:
    reporter = Reporter(channel := join_parent())
    # A spare process has time for these before its job comes, and most jobs train.
    _work_for("train")
    try:
        order = Order.model_validate_json(channel.receive())
    except EOFError:
        return
    Bucket.is_patient = True
    # Beside the models, or else in a folder that the runner removes however the process ends.
    tempfile.tempdir = str(order.scratch)
    try:
        for table in order.tables:
            table.fetch(order.scratch)
        _work_for(order.task.kind).run(order, order.task, reporter)
    except Exception as error:
        reporter.send(Message(update=Update(error=reason_for(error)), is_last=True))


def _work_for(kind: str) -> ModuleType:
    # Searching modules for cycles as they load would be a tenth of a small job.
    gc.disable()
    work = import_module(f"manyleaf.jobs.work.{kind}")
    gc.freeze()
    gc.enable()
    return work


def reason_for(error: Exception) -> str:
    """What the job's owner is told."""
    if isinstance(error, LimitError):
        return naming_setting(error, f"MANYLEAF_{error.limit.upper()}")
    if isinstance(error, ManyleafError):
        return str(error)
    if isinstance(error, MemoryError):
        return "the job ran out of memory; use fewer rows, columns or outputs, or smaller trees"
    if isinstance(error, OSError):
        cause = error.strerror or "one is missing"
        return f"the server could not read or write the job's files: {cause}"
    logging.getLogger("manyleaf.jobs").error("a job failed", exc_info=error)
    return f"the job failed unexpectedly ({type(error).__name__}); the server's log has more"


if __name__ == "__main__":
    main()
