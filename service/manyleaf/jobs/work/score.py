"""A data set's predictions, written to a file."""

from contextlib import closing

from manyleaf.jobs.job import Result
from manyleaf.jobs.messages import Message, Order, Update
from manyleaf.jobs.tasks import ScoreTask
from manyleaf.jobs.work.reporter import Reporter
from manyleaf.jobs.work.stored import Stored
from manyleaf.model.scoring import Scored, score_file


def run(order: Order, task: ScoreTask, reporter: Reporter) -> None:
    with closing(order.result.draft()) as draft:
        scored = score_file(
            Stored(order.models[0]).model,
            order.input,
            task.options,
            order.limits,
            draft.stream,
            task.format,
            keep=task.keep,
            coverage=task.coverage,
            on_batch=lambda so_far: reporter.advance(_update(so_far)),
        )
        draft.commit()
    reporter.send(Message(update=_update(scored), is_last=True))


def _update(scored: Scored) -> Update:
    return Update(result=Result.model_validate(scored, from_attributes=True))
