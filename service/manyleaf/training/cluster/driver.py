"""The client's side: finds where the partitions are, starts a member there, and watches."""

import uuid
from collections.abc import Callable, Sequence
from concurrent import futures as threads
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import dask
import distributed

from manyleaf.core.library import lib
from manyleaf.errors import CancelledError, ClusterError, InputError
from manyleaf.model.model import Model
from manyleaf.tables.examples import DataNotes, Examples
from manyleaf.tables.limits import check_has_rows
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Schema
from manyleaf.training.cluster.digests import digest, learn_schema
from manyleaf.training.cluster.exchange import open_inbox
from manyleaf.training.cluster.member import Order, take_news, take_part
from manyleaf.training.cluster.refusals import check_request, check_schema
from manyleaf.training.params import Params
from manyleaf.training.progress import OnProgress, Progress

_SECONDS_BETWEEN_LOOKS = 0.25
# A cluster that scales may start with none.
_SECONDS_WITHOUT_WORKERS = 60
_DATES = (
    "any rows held out were drawn at random, not by date; for a forecast, give a validation set"
)


def current_client() -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        raise InputError("Dask collections need a cluster; make a distributed.Client") from None


def train_on_cluster(
    client: Any,
    table: tuple[Any, Any, Any],
    params: Params,
    options: DataOptions,
    *,
    classify: bool | None,
    validation: Callable[[Schema, DataNotes, int], Examples | None],
    on_progress: OnProgress | None,
    from_file: bool = False,
) -> Model:
    """`table` is X, y and any weights. `validation` is told of the table once that is read."""
    check_request(params, options)
    partitions = client.compute(_partitions(*table))
    digests = _digests(client, partitions)
    check_has_rows(rows := sum(own.rows for own in digests))
    if rows > lib.ML_MAX_ROWS:
        raise InputError(f"{rows:,} rows are over the limit of {lib.ML_MAX_ROWS:,}; use fewer")
    schema, notes = learn_schema([own for own in digests if own.rows], options, classify, from_file)
    check_schema(schema)
    held_out = validation(schema, notes, rows)
    if held_out is None and "date" in schema.feature_kinds:
        notes = notes.model_copy(update={"findings": (_DATES,)})

    spans = list(pairwise(accumulate((own.rows for own in digests), initial=0)))
    shares = _shares(client, partitions, [own.rows for own in digests])
    keys = {address: f"manyleaf-{uuid.uuid4().hex}" for address in shares}
    order = Order(keys, schema, notes, options, params, on_progress is not None, from_file)
    members = []
    try:
        client.run(open_inbox, keys, workers=list(keys))
        for rank, (address, own) in enumerate(shares.items()):
            dealt = held_out and client.scatter(
                _dealt(held_out, rank, len(keys)), [address], hash=False
            )
            work = order, rank, [partitions[at] for at in own], [spans[at] for at in own], dealt
            members.append(
                client.submit(take_part, *work, key=keys[address], workers=[address], retries=0)
            )
        return _outcome(client, keys, members, on_progress)
    except (OSError, distributed.KilledWorker, threads.CancelledError) as error:
        raise _lost() from error
    finally:
        client.cancel(members)


def _partitions(X: Any, y: Any, weights: Any) -> list[Any]:
    def pieces(data: Any, role: str) -> list[Any]:
        if not hasattr(data, "to_delayed"):
            raise InputError(f"X is a Dask collection, so {role} must be one too")
        if not hasattr(data, "chunks"):
            # Optimising would join a narrow frame's partitions, and not a wide one's.
            return list(data.to_delayed(optimize_graph=False))
        chunks: dict[int, Any] = dict.fromkeys(range(1, data.ndim), -1)
        if hasattr(X, "chunks") and X.shape[0] == data.shape[0]:
            chunks[0] = X.chunks[0]
        return list(data.rechunk(chunks).to_delayed().ravel())

    each = [pieces(X, "X"), pieces(y, "y")]
    each.append([None] * len(each[0]) if weights is None else pieces(weights, "sample_weight"))
    if len(set(map(len, each))) > 1:
        raise InputError("X, y and sample_weight must be partitioned alike; repartition them")
    return [dask.delayed(tuple)(list(own)) for own in zip(*each, strict=True)]


def _digests(client: Any, partitions: Sequence[Any]) -> list[Any]:
    futures = client.map(digest, partitions)
    while not _are_done(futures):
        try:
            client.wait_for_workers(1, _SECONDS_WITHOUT_WORKERS)
        except TimeoutError:
            raise ClusterError("the Dask cluster has no workers; start some") from None
    try:
        return list(client.gather(futures))
    except (distributed.KilledWorker, threads.CancelledError) as error:
        raise _lost() from error


def _shares(client: Any, partitions: Sequence[Any], sizes: Sequence[int]) -> dict[str, list[int]]:
    """By address, the partitions that a worker holds. Of those with a copy, the idlest counts."""
    holders = client.who_has(partitions)
    shares: dict[str, list[int]] = {}
    for at, partition in enumerate(partitions):
        if not holders.get(partition.key):
            raise _lost()
        if sizes[at]:
            address = min(holders[partition.key], key=lambda own: len(shares.get(own, ())))
            shares.setdefault(address, []).append(at)
    return shares


def _dealt(examples: Examples, rank: int, count: int) -> Examples:
    if len(examples.targets) < count:
        raise InputError(f"the validation set needs a row for each of the {count} workers")
    arrays = {name: own for name, own in vars(examples).items() if hasattr(own, "shape")}
    return replace(examples, **{name: own[rank::count] for name, own in arrays.items()})


def _outcome(
    client: Any, keys: dict[str, str], members: Sequence[Any], on_progress: OnProgress | None
) -> Model:
    def tell(news: Sequence[Progress]) -> None:
        for progress in news:
            if on_progress and on_progress(progress):
                raise CancelledError(f"training was cancelled in round {progress.round}")

    address, key = next(iter(keys.items()))
    while not _are_done(members):
        for member in filter(distributed.Future.done, members):
            member.result()
        # A task that is tied to a lost worker would wait for ever.
        if not keys.keys() <= client.nthreads().keys():
            raise _lost()
        if on_progress:
            tell(client.run(take_news, key, workers=[address])[address])
    content, news = client.gather(members)[0]
    tell(news)
    return Model.from_bytes(content)


def _are_done(futures: Sequence[Any]) -> bool:
    with suppress(TimeoutError):
        distributed.wait(futures, _SECONDS_BETWEEN_LOOKS)
        return True
    return False


def _lost() -> ClusterError:
    return ClusterError(
        "a Dask worker or the scheduler was lost, and the training with it; train again"
    )
