"""Losses that compare rows with each other: ranking and survival."""

import numpy as np

from manyleaf.core.booster import Head
from manyleaf.errors import InputError
from manyleaf.training.losses.block import Block
from manyleaf.training.subsets import Subset

_HIGHEST_RELEVANCE = 30


class LambdaRank(Block):
    metric = "ndcg_loss"

    def _fit(self, training: Subset) -> None:
        """Only differences between scores matter, so they start from zero."""

    def _head(self, subset: Subset) -> Head:
        if (queries := subset.examples.groups) is None:
            raise InputError(
                "loss lambdarank needs each row's query, in the validation set too; "
                "set group_column, or in Python pass groups and eval_groups"
            )
        relevance = subset.targets().astype(np.float64)
        is_valid = (relevance >= 0) & (relevance <= _HIGHEST_RELEVANCE)
        self._require(subset, is_valid, f"a relevance from 0 to {_HIGHEST_RELEVANCE}")
        head = Head("lambdarank", len(subset), self.width)
        head.targets[:] = 2**relevance - 1
        head.set_runs(subset.take(queries))
        return head


class Cox(Block):
    """The targets are a duration and whether it ended in the event. The score is a log risk."""

    metric = "partial_likelihood"

    def _fit(self, training: Subset) -> None:
        self.unit_targets, self.counts = self.targets[:1], np.ones(1, bool)
        if not training.targets()[:, 1].any():
            raise InputError("loss cox needs an event, but every training row is censored")

    def _head(self, subset: Subset) -> Head:
        if subset.cell_weights() is not None:
            raise InputError("loss cox takes no weights by cell; give one weight for each row")
        durations, events = subset.targets().T
        is_valid = np.column_stack([durations >= 0, np.isin(events, (0, 1))])
        self._require(subset, is_valid, "a duration of zero or more, and then an event of 0 or 1")
        head = Head("cox", len(subset), 1)
        head.targets[:, 0] = events
        head.set_runs(-durations)
        return head
