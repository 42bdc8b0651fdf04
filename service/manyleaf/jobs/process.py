"""A job's own process. It reads the job's files, and tells the runner what came of them."""

import logging
from importlib import import_module

from manyleaf.errors import ManyleafError
from manyleaf.jobs.child import join_parent
from manyleaf.jobs.messages import Message, Order, Update
from manyleaf.jobs.work.reporter import Reporter
from manyleaf.tables.context import naming_setting
from manyleaf.tables.limits import LimitError


def main() -> None:
    reporter = Reporter(channel := join_parent())
    order = Order.model_validate_json(channel.receive())
    try:
        import_module(f"manyleaf.jobs.work.{order.task.kind}").run(order, order.task, reporter)
    except Exception as error:
        reporter.send(Message(update=Update(error=reason_for(error)), is_last=True))


def reason_for(error: Exception) -> str:
    """What the job's owner is told."""
    if isinstance(error, LimitError):
        return naming_setting(error, f"MANYLEAF_{error.limit.upper()}")
    if isinstance(error, ManyleafError):
        return str(error)
    if isinstance(error, MemoryError):
        return "the job ran out of memory; use fewer rows, columns or outputs, or smaller trees"
    if isinstance(error, OSError) and error.strerror:
        return f"the server could not read or write the job's files: {error.strerror}"
    logging.getLogger("manyleaf.jobs").error("a job failed", exc_info=error)
    return f"the job failed unexpectedly ({type(error).__name__}); the server's log has more"


if __name__ == "__main__":
    main()
