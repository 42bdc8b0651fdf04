"""What a line of the losses suite asks of every library: its settings and its rows."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from benchmarks.data import Array, Real

ROUNDS = 500
PATIENCE = 30
HUBER_DELTA = 0.5
TWEEDIE_POWER = 1.5
RANKS = 10
LOG_LINKS = ("poisson", "gamma", "tweedie")
CLASS_LOSSES = ("binary", "softmax")
_STANDARDISED = ("squared_error", "absolute_error", "quantile")
_NORMAL_QUARTILE_RANGE = 1.349
_SHARE_PER_SEED = 0.9


@dataclass(frozen=True)
class Line:
    name: str
    data: str
    # manyleaf's name, except that its log_loss is binary, multilabel or softmax here.
    loss: str
    # Columns to predict in place of the set's own targets, which are never features.
    targets: tuple[str, ...] = ()
    method: str = "gbdt"
    rounds: int = ROUNDS
    depth: int = 6
    seeds: int = 1
    quantiles: tuple[float, ...] = ()
    balanced: bool = False
    max_leaves: int | None = None
    # The direction, 1 or -1, by feature name.
    monotone: dict[str, int] = field(default_factory=dict)
    # For a forest.
    max_features: float = 1.0
    min_samples_leaf: int = 1


@dataclass(frozen=True)
class Rows:
    X: Array
    # (rows, targets). Classes are numbered from 0, and Cox has a duration and an event.
    Y: Array
    weights: Array | None
    # Rising query numbers.
    groups: Array | None

    @property
    def y(self) -> Array:
        """Flat if there is one target."""
        return self.Y[:, 0] if self.Y.shape[1] == 1 else self.Y

    def take(self, chosen: Array) -> Rows:
        weights, groups = (None if a is None else a[chosen] for a in (self.weights, self.groups))
        return Rows(self.X[chosen], self.Y[chosen], weights, groups)


@dataclass(frozen=True)
class Splits:
    train: Rows
    valid: Rows
    test: Rows
    # A direction for every feature, or None without constraints.
    directions: list[int] | None

    def sampled(self, seed: int) -> Splits:
        """Most of the training rows or queries, so that a seed matters to every library."""
        train = self.train
        units = np.arange(len(train.X)) if train.groups is None else train.groups
        kept = np.random.default_rng(seed).random(units.max() + 1) < _SHARE_PER_SEED
        return replace(self, train=train.take(kept[units]))


def load(line: Line, source: Real) -> Splits:
    description = source.description()
    names = ("train", "valid", "test")
    frame = pl.concat(source.split(name).with_columns(split=i) for i, name in enumerate(names))
    group = description.get("group")
    if group:
        frame = frame.sort(group, maintain_order=True)
    frame = frame.with_columns(pl.col(pl.String).rank("dense") - 1)
    split = frame["split"].to_numpy()
    targets = list(line.targets or description["targets"])
    features = frame.drop({"split", *targets, *description["targets"], *filter(None, [group])})
    X = features.cast(pl.Float32).to_numpy(order="c")
    Y = frame.select(targets).cast(pl.Float64).to_numpy(order="c")
    if line.method == "adaboost":
        # scikit-learn's takes no missing values.
        X = np.where(np.isnan(X), np.nanmedian(X[split == 0], axis=0), X)
    weights = None
    if line.loss in _STANDARDISED:
        Y = (Y - Y[split == 0].mean(axis=0)) / Y[split == 0].std(axis=0)
    elif line.loss == "huber":
        # In manyleaf's unit for huber_delta, so that one delta means the same to every library.
        low, middle, high = np.quantile(Y[split == 0], [0.25, 0.5, 0.75], axis=0)
        Y = (Y - middle) / (high - low) * _NORMAL_QUARTILE_RANGE
    elif line.loss == "cox":
        # XGBoost marks censoring by the duration's sign, which 0 lacks. Only the order counts.
        Y = Y + np.array([1, 0])
    elif line.loss == "multilabel":
        Y = Y.astype(np.int8)
    elif line.loss in CLASS_LOSSES:
        Y = np.unique(Y, return_inverse=True)[1].reshape(-1, 1)
        if line.balanced:
            counts = np.bincount(Y[split == 0, 0])
            weights = (counts.mean() / counts)[Y[:, 0]]
    directions = [0] * features.width
    for name, direction in line.monotone.items():
        directions[features.columns.index(name)] = direction
    rows = Rows(X, Y, weights, frame[group].to_numpy() if group else None)
    train, valid, test = (rows.take(split == i) for i in range(len(names)))
    return Splits(train, valid, test, directions if line.monotone else None)
