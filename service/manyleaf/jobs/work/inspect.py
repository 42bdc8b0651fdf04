"""Importance and partial dependence on a data set, written to a file."""

from contextlib import closing

from manyleaf.inspection.survey import survey
from manyleaf.jobs.messages import Message, Order
from manyleaf.jobs.tasks import InspectTask
from manyleaf.jobs.work.reporter import Reporter
from manyleaf.jobs.work.stored import Stored


def run(order: Order, task: InspectTask, reporter: Reporter) -> None:
    model = Stored(order.models[0]).model
    found = survey(model, order.input, task.options, order.limits, task.features, task.max_rows)
    with closing(order.result.draft()) as draft:
        draft.stream.write(found.model_dump_json().encode())
        draft.commit()
    reporter.send(Message(is_last=True))
