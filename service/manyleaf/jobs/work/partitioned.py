"""Training on a folder of Parquet files, which the workers of the operator's Dask cluster read."""

import dask.dataframe
import distributed

from manyleaf.errors import ClusterError, InputError
from manyleaf.jobs.messages import Order
from manyleaf.jobs.tasks import TrainTask
from manyleaf.jobs.work.reporter import Reporter
from manyleaf.model.model import Model
from manyleaf.tables.context import in_validation_set
from manyleaf.tables.examples import DataNotes, Examples
from manyleaf.tables.files import read_validation
from manyleaf.tables.messages import show
from manyleaf.tables.names import positions_of
from manyleaf.tables.schema import Schema
from manyleaf.training.cluster.driver import train_on_cluster
from manyleaf.training.params import Params


def train_partitioned(order: Order, task: TrainTask, reporter: Reporter) -> Model:
    def validation(schema: Schema, notes: DataNotes, rows: int) -> Examples | None:
        reporter.describe(schema, notes, rows)
        if order.validation is None:
            return None
        with in_validation_set():
            return read_validation(order.validation, schema, task.options, order.limits)

    if not (order.dask_scheduler and order.dask_tables):
        raise ClusterError(
            "the job's worker needs MANYLEAF_DASK_SCHEDULER and MANYLEAF_DASK_TABLES"
        )
    try:
        frame = dask.dataframe.read_parquet(f"{order.dask_tables.rstrip('/')}/{task.partitioned}")
        names = list(frame.columns)
    except OSError, ValueError:
        # Their words would show the operator's path.
        raise InputError(
            f"partitioned: {show(task.partitioned)} is not a folder of Parquet files"
        ) from None
    targets = [names[at] for at in positions_of(task.targets, names)]
    params = Params.parse(task.params)
    try:
        client = distributed.Client(order.dask_scheduler)
    except OSError:
        raise ClusterError("the Dask scheduler does not answer; try again when it does") from None
    with client:
        return train_on_cluster(
            client,
            (frame.drop(columns=targets), frame[targets], None),
            params,
            task.options,
            classify=False if params.regresses and task.options.task is None else None,
            validation=validation,
            on_progress=reporter.on_round,
            from_file=True,
        )
