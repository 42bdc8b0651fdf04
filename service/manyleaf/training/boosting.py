"""The loop of rounds. Python owns the rounds and the stopping; C does the work of each round."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from manyleaf.core.columns import Columns
from manyleaf.core.forest import OutputMap
from manyleaf.model.model import Model
from manyleaf.training.binning import Binning
from manyleaf.training.evaluation import Evaluation
from manyleaf.training.learners.adaboost import AdaBoostLearner
from manyleaf.training.learners.custom import CustomLearner
from manyleaf.training.learners.forest import ForestLearner
from manyleaf.training.learners.gradient import GradientLearner
from manyleaf.training.learners.learner import Learner, Rows, Setup
from manyleaf.training.losses.block import Floats
from manyleaf.training.losses.choice import fit_blocks
from manyleaf.training.plan import Plan
from manyleaf.training.stopping import EarlyStopping, FixedRounds, Stopping
from manyleaf.training.subsets import Subset
from manyleaf.training.weighting import without_some_of_the_majority

# Takes the round, the training loss and the validation loss. It may raise to stop the run.
OnRound = Callable[[int, float, float | None], None]

_LEARNERS: dict[str, type[Learner]] = {
    "gbdt": GradientLearner,
    "adaboost": AdaBoostLearner,
    "forest": ForestLearner,
}


@dataclass
class Track:
    """One learner's way through the rounds."""

    learner: Learner
    stopping: Stopping
    # (sides, units): each unit's share of the overall loss.
    shares: Floats
    # Each round's losses by column, as Booster gives them. Rounds past the best are included.
    history: list[Floats] = field(default_factory=list)
    by_unit: list[Floats] = field(default_factory=list)

    @property
    def is_running(self) -> bool:
        return not (self.stopping.is_finished or self.learner.is_exhausted)

    def step(self) -> None:
        self.history.append(losses := self.learner.step())
        self.by_unit = [self.learner.by_unit(own) for own in losses[: len(self.shares)]]

    def judge(self, losses: Floats) -> None:
        if (frozen := self.stopping.update(losses)) is not None:
            self.learner.freeze(frozen)


@dataclass(frozen=True)
class Run:
    columns: Columns
    output_map: OutputMap
    tracks: Sequence[Track]
    # By target: whether the last side has a cell of it, and training one to learn it from.
    is_measured: NDArray[np.bool_]
    eval_metric: list[float]


@dataclass(frozen=True)
class Boosting:
    """What the runs of one training share."""

    plan: Plan
    threads: int
    # The model that is continued, if any.
    base: Model | None = None

    def run(
        self,
        training: Subset,
        validation: Subset | None,
        on_round: OnRound,
        rounds: Sequence[NDArray[np.int64]] | None = None,
    ) -> Run:
        """`rounds` fixes each learner's units' rounds, in place of the recipe's."""
        recipe = self.plan.recipe
        if recipe.majority_fraction < 1:
            training = without_some_of_the_majority(
                training, recipe.majority_fraction, recipe.random_state
            )
        subsets = [training, validation] if validation else [training]
        is_measured = np.array([training.has_known() & subset.has_known() for subset in subsets])
        binning = Binning(
            self.plan.schema, training, recipe.max_bins, recipe.random_state, self.threads
        )
        setup = self._setup(binning, subsets)
        with ExitStack() as stack:
            learners = list(self._learners(setup, stack))
            tracks = self._tracks(learners, is_measured, rounds)
            output_map = self._output_map(learners)
            watch = self._watcher(setup.sides[-1], learners, output_map) if validation else None
            spreads = setup.settings.threads < self.threads
            each = stack.enter_context(ThreadPoolExecutor(self.threads)).map if spreads else map
            watched = []
            for number in range(1, recipe.n_estimators + 1):
                running = [track for track in tracks if track.is_running]
                if not running:
                    break
                list(each(Track.step, running))
                if watch:
                    watched.append(watch())
                for track in running:
                    own = track.by_unit[-1]
                    track.judge(np.full_like(own, watched[-1][1]) if watch else own)
                training_loss, *others = _overall(tracks)
                on_round(number, training_loss, others[0] if others else None)
        values = [value for value, _ in watched]
        return Run(binning.columns, output_map, tracks, is_measured[-1], values)

    def _setup(self, binning: Binning, subsets: Sequence[Subset]) -> Setup:
        groups = len(self.plan.groups)
        # With a group for every thread, it is quicker to give each its own than to share them all.
        settings = self.plan.recipe.settings(
            len(binning.columns), 1 if groups >= self.threads else self.threads
        )
        sides = [
            Rows(subset, binning.bins(subset), subset.weights(), self._start(subset))
            for subset in subsets
        ]
        settings = replace(settings, histogram_bytes=settings.histogram_bytes // groups)
        return Setup(self.plan, sides, settings, self.plan.directions(binning.columns))

    def _start(self, subset: Subset) -> Floats | None:
        if self.base is None:
            return None
        return subset.take(self.base.raw_scores(subset.examples.features, self.threads))

    def _learners(self, setup: Setup, stack: ExitStack) -> Iterator[Learner]:
        recipe = self.plan.recipe
        kind = CustomLearner if callable(recipe.loss) else _LEARNERS[recipe.method]
        for targets in self.plan.groups:
            learner = kind(setup, fit_blocks(self.plan, targets, setup.sides[0].subset))
            stack.callback(learner.close)
            yield learner

    def _tracks(
        self,
        learners: Sequence[Learner],
        is_measured: NDArray[np.bool_],
        rounds: Sequence[NDArray[np.int64]] | None,
    ) -> list[Track]:
        recipe, tracks = self.plan.recipe, []
        counted = [
            (self.plan.weights * is_measured)[:, own.unit_targets]
            * np.concatenate([block.counts for block in own.blocks])
            for own in learners
        ]
        totals = np.hstack(counted).sum(axis=1, keepdims=True)
        for index, (learner, weights) in enumerate(zip(learners, counted, strict=True)):
            stopping: Stopping
            if rounds is None and recipe.early_stopping:
                own = weights[-1] if weights[-1].any() else np.ones(weights.shape[1])
                stopping = EarlyStopping(
                    own / own.sum(),
                    recipe.n_iter_no_change,
                    len(learner.setup.sides[-1].subset),
                    freezes=recipe.freeze_outputs,
                )
            else:
                stopping = FixedRounds(
                    rounds[index] if rounds else np.full(weights.shape[1], recipe.n_estimators)
                )
            tracks.append(Track(learner, stopping, weights / np.where(totals > 0, totals, 1)))
        return tracks

    def _output_map(self, learners: Sequence[Learner]) -> OutputMap:
        if self.base is not None:
            return self.base.output_map
        offset = np.empty(len(self.plan.output_targets))
        for learner in learners:
            offset[learner.outputs] = learner.offset
        return self.plan.output_map(offset)

    def _watcher(
        self, validation: Rows, learners: Sequence[Learner], output_map: OutputMap
    ) -> Callable[[], tuple[float, float]] | None:
        """Gives the eval_metric, and the same with the sign that makes lower better."""
        if (metric := self.plan.recipe.eval_metric) is None:
            return None
        evaluation = Evaluation(self.plan, validation.subset)
        start = validation.start
        start = np.tile(output_map.offset, (len(validation.subset), 1)) if start is None else start

        def watch() -> tuple[float, float]:
            scores = start.copy()
            for learner in learners:
                scores[:, learner.outputs] += learner.to_outputs(learner.validation_sums())
            return evaluation.watched(metric, output_map.answers(scores))

        return watch


def _overall(tracks: Sequence[Track]) -> list[float]:
    """By side."""
    totals = sum((track.shares * track.by_unit).sum(axis=1) for track in tracks)
    return np.asarray(totals).tolist()  # type: ignore[no-any-return]
