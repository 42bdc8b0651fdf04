"""One recipe on one fold. Python owns the rounds and the stopping; C does each round's work."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.arrays import Floats, Memory
from manyleaf.core.columns import Columns
from manyleaf.core.forest import Forest, OutputMap, Part
from manyleaf.model.model import Model
from manyleaf.training.checkpoints import Checkpoints, Slot
from manyleaf.training.evaluation import Evaluation
from manyleaf.training.fold import Fold
from manyleaf.training.learners.adaboost import AdaBoostLearner
from manyleaf.training.learners.components import ComponentsLearner
from manyleaf.training.learners.custom import CustomLearner
from manyleaf.training.learners.forest import ForestLearner
from manyleaf.training.learners.gradient import GradientLearner
from manyleaf.training.learners.learner import Learner, Rows, Setup
from manyleaf.training.losses.choice import fit_blocks
from manyleaf.training.plan import Plan
from manyleaf.training.progress import OutputLosses, Stage
from manyleaf.training.stopping import EarlyStopping, FixedRounds, Following, Stopping
from manyleaf.training.subsets import Subset
from manyleaf.training.track import Track

_LEARNERS: dict[str, type[Learner]] = {
    "gbdt": GradientLearner,
    "adaboost": AdaBoostLearner,
    "forest": ForestLearner,
}


class Label(NamedTuple):
    """Tells a run from the others of its training."""

    stage: Stage
    recipe: str
    fold: int


class _Start(NamedTuple):
    """What the trees add to, if that is more than a constant."""

    output_map: OutputMap
    raw_scores: Callable[[Subset], Floats]


class Run:
    """`base` is a model to continue. `rounds` fixes each learner's units' rounds."""

    def __init__(
        self,
        label: Label,
        plan: Plan,
        fold: Fold,
        threads: int,
        base: Model | None,
        rounds: Sequence[NDArray[np.int64]] | None,
    ) -> None:
        self.plan, self.fold, self.threads, self.base = plan, fold, threads, base
        self.label, self.rounds, self.restored_rounds = label, 0, 0
        # The latest overall loss in training, and in validation if there is any.
        self.losses: tuple[float, float | None] = (0.0, None)
        self.held_out_losses: list[float] = []
        # Each round's eval_metric, and the same with the sign that makes lower better.
        self.watched: list[Sequence[float]] = []
        self._fixed_rounds = rounds
        self._slot: Slot | None = None
        start = self._start()
        setup = self._setup(start)
        with ExitStack() as stack:
            learners = list(self._learners(setup, stack))
            self.tracks = self._tracks(learners)
            self.output_map = start.output_map if start else self._output_map(learners)
            self._watch = self._watcher(setup.sides[-1], learners) if fold.validation else None
            spreads = setup.settings.threads < threads
            self._each = stack.enter_context(ThreadPoolExecutor(threads)).map if spreads else map
            self.close = stack.pop_all().close

    @property
    def is_running(self) -> bool:
        return self.rounds < self.plan.recipe.n_estimators and any(
            track.is_running for track in self.tracks
        )

    def step(self) -> None:
        began, is_new = time.perf_counter(), self.rounds >= self.restored_rounds
        running = [track for track in self.tracks if track.is_running]
        list((self._each if is_new else map)(Track.step, running))
        if self._watch and is_new:
            self.watched.append(self._watch())
        watched = self.watched[self.rounds] if self._watch else None
        self.rounds += 1
        for track in running:
            track.judge(
                np.full_like(track.by_unit[-1], watched[1]) if watched else track.by_unit[-1]
            )
        training, *others = np.sum(
            [(t.shares * t.by_unit).sum(axis=1) for t in self.tracks], axis=0
        ).tolist()
        self.losses = training, others[0] if others else None
        self.held_out_losses += others
        if self._slot and is_new:
            self._slot.unsaved_work += time.perf_counter() - began
            self._slot.offer(self._saved, is_last=not self.is_running)

    def keep_in(self, checkpoints: Checkpoints, began: float) -> None:
        """Takes up its checkpoint, if there is one, and saves from now on. It must not have stepped
        yet. `began` is when the training did."""
        recipe, learners = self.plan.recipe, [track.learner for track in self.tracks]
        # Nothing tells whether a function is the one of last time.
        if callable(recipe.loss) or callable(recipe.eval_metric):
            return
        rows = [array for own in learners for array in own.row_state(can_step=True)]
        identity = (
            self.label,
            recipe.as_json(),
            self.fold.fingerprint,
            [own.tolist() for own in self._fixed_rounds or ()],
            [own.first_losses.tolist() for own in learners],
            [array.shape for array in rows],
        )
        self._slot = Slot(checkpoints, began, identity, sum(array.nbytes for array in rows))
        if saved := self._slot.load():
            self._restore(saved)

    def abandon(self) -> None:
        if self._slot:
            self._slot.offer(self._saved, is_last=True)
        self.close()

    def _saved(self) -> list[Memory]:
        can_step = self.is_running
        saved: list[Memory] = [bytes([can_step]), np.array(self.watched, np.float64).ravel()]
        for track in self.tracks:
            saved += track.saved()
            saved += track.learner.saved(can_step=can_step) if self._needs_trees(can_step) else []
        return saved

    def _restore(self, saved: Iterator[memoryview]) -> None:
        can_step = bool(next(saved)[0])
        self.watched += np.frombuffer(next(saved)).reshape(-1, 2).tolist()
        for track in self.tracks:
            track.restore(saved)
            if self._needs_trees(can_step):
                track.learner.restore(saved, can_step=can_step)
        self.restored_rounds = max(len(track.history) for track in self.tracks)

    def _needs_trees(self, can_step: bool) -> bool:
        """A search takes only the losses from its many runs."""
        return can_step or self.label.stage != "search"

    def by_output(self, number: int) -> OutputLosses:
        sides = len(self.fold.sides)
        losses = np.zeros((sides, len(self.plan.output_targets)))
        for track in self.tracks:
            own = track.losses_at(number)[:sides]
            losses[:, track.learner.outputs] = track.learner.by_output(own)
        return losses[0], losses[1] if sides > 1 else None

    def out_of_bag(self) -> tuple[Floats | None, Subset | None]:
        """A forest's raw scores from the trees that did not see a row, and the rows with any."""
        training = self.fold.training
        scores, is_unseen = np.tile(self.output_map.offset, (len(training), 1)), np.zeros(0, bool)
        for track in self.tracks:
            if isinstance(track.learner, ForestLearner):
                # Every group's trees draw the same rows.
                own, is_unseen = track.learner.out_of_bag_scores()
                scores[:, track.learner.outputs] += own
        return (
            (scores[is_unseen], training.parted(is_unseen)[1]) if is_unseen.any() else (None, None)
        )

    def _setup(self, start: _Start | None) -> Setup:
        groups, columns = len(self.plan.groups), self.fold.binning.columns
        # With a group for every thread, it is quicker to give each its own than to share them all.
        spreads = groups >= self.threads and self.fold.training.peers.is_alone
        settings = self.plan.recipe.settings(len(columns), 1 if spreads else self.threads)
        sides = [
            Rows(subset, bins, subset.weights(), start.raw_scores(subset) if start else None)
            for subset, bins in zip(self.fold.sides, self.fold.bins, strict=True)
        ]
        settings = replace(settings, histogram_bytes=settings.histogram_bytes // groups)
        return Setup(
            self.plan, sides, settings, self.plan.directions(columns), self.fold.sample_rates
        )

    def _start(self) -> _Start | None:
        if self.base is not None:
            parts, columns, output_map = self.base.parts, self.base.columns, self.base.output_map
        elif self.plan.recipe.linear_term:
            offset, linear = self.fold.ridge
            output_map = replace(self.plan.output_map(offset), linear=linear)
            parts, columns = (Part.empty(),), Columns.numbers(1)
        else:
            return None
        forest = Forest(parts, columns, output_map.raw(), len(self.plan.schema.features))
        return _Start(
            output_map, lambda rows: rows.take(forest.predict(rows.examples.features, self.threads))
        )

    def _learners(self, setup: Setup, stack: ExitStack) -> Iterator[Learner]:
        recipe = self.plan.recipe
        kind = CustomLearner if callable(recipe.loss) else _LEARNERS[recipe.method]
        if recipe.principal_components and any(
            side.cell_weights() is not None for side in self.fold.sides
        ):
            kind = ComponentsLearner
        for targets in self.plan.groups:
            learner = kind(setup, fit_blocks(self.plan, targets, setup.sides[0].subset))
            stack.callback(learner.close)
            yield learner

    def _tracks(self, learners: Sequence[Learner]) -> list[Track]:
        recipe, rounds, tracks = self.plan.recipe, self._fixed_rounds, []
        counted = [
            (self.plan.weights * self.fold.is_measured)[:, own.unit_targets]
            * np.concatenate([block.counts for block in own.blocks])
            for own in learners
        ]
        totals = np.hstack(counted).sum(axis=1, keepdims=True)
        held_out_rows = self.fold.sides[-1].known_counts() * self.fold.is_measured[-1]
        leaders: list[Stopping] = []
        for index, (learner, weights) in enumerate(zip(learners, counted, strict=True)):
            stopping: Stopping
            rows = held_out_rows[learner.unit_targets]
            stops_early = rounds is None and recipe.early_stopping
            if stops_early and not rows.any():
                stopping = Following(leaders, len(rows))
            elif stops_early:
                own = weights[-1] if weights[-1].any() else np.ones(weights.shape[1])
                stopping = EarlyStopping(
                    own / own.sum(), recipe.n_iter_no_change, rows, freezes=recipe.freeze_outputs
                )
                leaders.append(stopping)
            else:
                stopping = FixedRounds(
                    rounds[index] if rounds else np.full(weights.shape[1], recipe.n_estimators)
                )
            tracks.append(Track(learner, stopping, weights / np.where(totals > 0, totals, 1)))
        return tracks

    def _output_map(self, learners: Sequence[Learner]) -> OutputMap:
        offset = np.empty(len(self.plan.output_targets))
        for learner in learners:
            offset[learner.outputs] = learner.offset
        return self.plan.output_map(offset)

    def _watcher(
        self, validation: Rows, learners: Sequence[Learner]
    ) -> Callable[[], tuple[float, float]] | None:
        if (metric := self.plan.recipe.eval_metric) is None:
            return None
        evaluation = Evaluation(self.plan, validation.subset)
        start, output_map = validation.start, self.output_map
        start = np.tile(output_map.offset, (len(validation.subset), 1)) if start is None else start

        def watch() -> tuple[float, float]:
            scores = start.copy()
            for learner in learners:
                scores[:, learner.outputs] += learner.to_outputs(learner.validation_sums())
            return evaluation.watched(metric, output_map.answers(scores))

        return watch
