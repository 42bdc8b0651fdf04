"""One worker's part in a training: the usual loop, on its own rows."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from distributed import get_worker, secede

from manyleaf.errors import InputError
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.tables.examples import DataNotes, Examples
from manyleaf.tables.options import DataOptions
from manyleaf.tables.schema import Schema
from manyleaf.training.cluster.digests import Partition
from manyleaf.training.cluster.exchange import Exchange
from manyleaf.training.params import Params
from manyleaf.training.progress import Progress
from manyleaf.training.train import train

# By a first member's task key, the rounds that its client has yet to hear of.
_news: dict[str, list[Progress]] = {}


@dataclass(frozen=True)
class Order:
    # Each member's task key, by its worker's address, in the order of their ranks.
    keys: dict[str, str]
    schema: Schema
    notes: DataNotes
    options: DataOptions
    params: Params
    reports_progress: bool
    from_file: bool


def take_part(
    order: Order,
    rank: int,
    partitions: Sequence[Partition],
    spans: Sequence[tuple[int, int]],
    validation: Examples | None,
) -> tuple[bytes, list[Progress]] | None:
    """`spans` are the partitions' rows in the table. The first member returns the model."""
    # Two trainings could otherwise each hold a thread that the other waits for.
    secede()
    key, params = list(order.keys.values())[rank], order.params
    if params.n_jobs is None:
        params = params.model_copy(update={"n_jobs": get_worker().state.nthreads})
    news = _news[key] = []
    try:
        with closing(Exchange(order.keys, rank)) as peers:
            numbers = np.concatenate([np.arange(*own, dtype=np.int32) for own in spans])
            examples = _shared(_encoded(order, partitions), peers, numbers)
            model = train(
                order.schema,
                examples,
                params,
                validation=validation and _shared(validation, peers, None),
                on_progress=partial(_note, news) if order.reports_progress and not rank else None,
            )
    except InputError as error:
        # Its subclasses do not survive pickling.
        raise InputError(f"on a Dask worker, which sees only its own rows: {error}") from None
    finally:
        del _news[key]
    return None if rank else (model.to_bytes(), news)


def take_news(key: str) -> list[Progress]:
    news = _news.get(key, [])
    return [news.pop(0) for _ in range(len(news))]


def _note(news: list[Progress], progress: Progress) -> None:
    news.append(replace(progress, by_output=partial(_itself, progress.by_output())))


def _itself(value: Any) -> Any:
    return value


def _encoded(order: Order, partitions: Sequence[Partition]) -> Examples:
    def whole(parts: Sequence[Any]) -> Any:
        if len(parts) == 1 or parts[0] is None:
            return parts[0]
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)

    X, y, weights = map(whole, zip(*partitions, strict=True))
    classify = order.schema.task != "regression"
    _, examples = examples_from_arrays(
        X,
        y,
        weights,
        classify=classify,
        schema=order.schema,
        options=order.options,
        from_file=order.from_file,
    )
    return replace(examples, notes=order.notes)


def _shared(examples: Examples, peers: Exchange, numbers: Any) -> Examples:
    known = examples.known
    # Gaps change what a histogram holds, so every member must act on them.
    if peers.total(known is not None) and known is None:
        known = np.ones(examples.targets.shape, bool)
    return replace(examples, known=known, peers=peers, row_numbers=numbers)
