"""Each loss: its gradient against finite differences, and what it makes a model predict."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from manyleaf import InputError, ManyleafClassifier, ManyleafRegressor
from manyleaf.core.bins import Bins, find_edges
from manyleaf.core.booster import BinnedExamples, Booster, Head
from manyleaf.core.columns import Columns
from manyleaf.tables.schema import Feature, Schema, Target
from manyleaf.training.params import Params
from manyleaf.training.presets import Situation, resolve
from tests import problems

ROWS, OUTPUTS = 24, 3
QUERIES = np.arange(ROWS) % 3
DURATIONS = np.arange(ROWS) * 7 % 9


def differentiated(head, weights=None):
    """The gradients, Hessians and mean losses that C finds for a head."""
    gradients, hessians = head.share("gradients"), head.share("hessians")
    matrix, columns = np.zeros((ROWS, 1)), Columns.numbers(1)
    bins = Bins(matrix, None, columns, find_edges(matrix, None, columns, 2, 1), 1)
    schema = Schema(task="regression", features=[Feature(name="x")], targets=[Target(name="y")])
    settings = resolve(Params(), schema, Situation(ROWS, False, False)).settings(1, 1)
    examples = BinnedExamples(bins, [head], weights)
    losses = Booster(settings, examples, None, np.ones(head.outputs), None).losses()[0]
    return gradients, hessians, losses


def differences(loss, scores, step=1e-4):
    first, second = np.zeros_like(scores), np.zeros_like(scores)
    for cell in np.ndindex(scores.shape):
        nudge = np.zeros_like(scores)
        nudge[cell] = step
        below, at, above = loss(scores - nudge), loss(scores), loss(scores + nudge)
        first[cell], second[cell] = (above - below) / 2 / step, (above - 2 * at + below) / step**2
    return first, second


def log_loss(scores, labels):
    return np.logaddexp(0, scores) - labels * scores


def softmax_loss(scores, labels):
    return -labels * (scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))


def tweedie_loss(scores, y, power):
    if power in (1, 2):
        return np.exp(scores) - y * scores if power == 1 else scores + y * np.exp(-scores)
    return np.exp((2 - power) * scores) / (2 - power) - y * np.exp((1 - power) * scores) / (
        1 - power
    )


CELL_LOSSES = [
    ("squared_error", 0, lambda s, y: s**2 / 2),
    ("quantile", 0.2, lambda s, y: np.maximum(-0.2 * s, 0.8 * s)),
    ("huber", 0.7, lambda s, y: np.where(abs(s) < 0.7, s**2 / 2, 0.7 * (abs(s) - 0.35))),
    ("tweedie", 1, lambda s, y: tweedie_loss(s, y, 1)),
    ("tweedie", 1.4, lambda s, y: tweedie_loss(s, y, 1.4)),
    ("tweedie", 2, lambda s, y: tweedie_loss(s, y, 2)),
    ("logistic", 0, log_loss),
    ("logistic", 0.2, lambda s, y: log_loss(s, 0.8 * y + 0.1)),
    ("softmax", 0, softmax_loss),
    ("softmax", 0.3, lambda s, y: softmax_loss(s, 0.7 * y + 0.1)),
]


@pytest.mark.parametrize(("name", "parameter", "cell_losses"), CELL_LOSSES)
def test_a_gradient_agrees_with_finite_differences(name, parameter, cell_losses):
    random = np.random.default_rng(0)
    head, classes = Head(name, ROWS, OUTPUTS, parameter), random.integers(OUTPUTS, size=ROWS)
    head.scores[:] = random.normal(size=(ROWS, OUTPUTS))
    y = (classes[:, None] == np.arange(OUTPUTS)) * (2.5 if name == "tweedie" else 1)
    if head.targets.size:
        head.targets[:] = classes if name == "softmax" else y
    weights = random.integers(3, size=(ROWS, 1 if name == "softmax" else OUTPUTS))
    head.weigh_cells(weights)
    gradients, hessians, _ = differentiated(head)
    scores = head.scores.astype(np.float64)
    first, second = differences(lambda s: (cell_losses(s, y) * weights).sum(), scores)
    np.testing.assert_allclose(gradients, first, atol=1e-5)
    if name == "tweedie":
        # Its Hessian is the expected one: that of a target equal to the prediction.
        second = differences(lambda s: (cell_losses(s, np.exp(scores)) * weights).sum(), scores)[1]
    if name not in ("quantile", "huber"):
        np.testing.assert_allclose(hessians, second, atol=1e-4)


def test_the_cox_gradient_agrees_with_finite_differences():
    random = np.random.default_rng(0)
    head, weights = Head("cox", ROWS, 1), random.uniform(1, 3, ROWS).astype(np.float32)
    head.scores[:], head.targets[:] = random.normal(size=(ROWS, 1)), random.random((ROWS, 1)) < 0.6
    head.set_runs(-DURATIONS)

    def loss(scores):
        at_risk = (DURATIONS[:, None] <= DURATIONS) @ (weights * np.exp(scores[:, 0]))
        return (weights * head.targets[:, 0] * (np.log(at_risk) - scores[:, 0])).sum()

    gradients, _, losses = differentiated(head, weights)
    scores = head.scores.astype(np.float64)
    np.testing.assert_allclose(
        gradients * weights[:, None], differences(loss, scores)[0], atol=1e-5
    )
    assert losses[0] == pytest.approx(loss(scores) / weights.sum())
    np.testing.assert_allclose(differentiated(head)[1], differences_unweighted(head), atol=1e-4)


def differences_unweighted(head):
    def loss(scores):
        at_risk = (DURATIONS[:, None] <= DURATIONS) @ np.exp(scores)
        return (head.targets * (np.log(at_risk) - scores)).sum()

    return differences(loss, head.scores.astype(np.float64))[1]


def test_the_ranking_gradient_is_that_of_pairs_weighed_by_their_change_in_ndcg():
    random = np.random.default_rng(0)
    head = Head("lambdarank", ROWS, 1)
    head.scores[:], head.targets[:] = (
        random.normal(size=(ROWS, 1)),
        random.integers(4, size=(ROWS, 1)),
    )
    head.set_runs(QUERIES)
    gradients, hessians, losses = differentiated(head)
    ndcgs = []
    for rows in (np.flatnonzero(query == QUERIES) for query in range(3)):
        scores, gains = head.scores[rows].astype(np.float64), head.targets[rows]
        ndcgs.append(metrics.ndcg_score(gains.T, scores.T))
        discounts = 1 / np.log2((-scores).argsort(axis=0).argsort(axis=0) + 2)
        ideal = metrics.dcg_score(gains.T, gains.T)
        stakes = (gains - gains.T).clip(0) * abs(discounts - discounts.T) / ideal
        first, second = differences(
            lambda s, w=stakes: (w * np.logaddexp(0, s.T - s)).sum(), scores
        )
        total = 2 * (stakes / (1 + np.exp(scores - scores.T))).sum()
        np.testing.assert_allclose(gradients[rows], first * np.log2(1 + total) / total, atol=1e-5)
        np.testing.assert_allclose(hessians[rows], second * np.log2(1 + total) / total, atol=1e-5)
    assert losses[0] == pytest.approx(1 - np.mean(ndcgs))


def skewed(rows=3000, seed=0):
    """Two positive targets whose scale depends on one feature of four values."""
    random = np.random.default_rng(seed)
    X = np.c_[np.arange(rows) % 4, random.normal(size=rows)]
    return X, (1 + X[:, :1]) * [1, 500] * random.exponential(size=(rows, 2))


ONE_FULL_STEP = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 2}


def by_level(X, Y, summary):
    return np.array([summary(Y[X[:, 0] == level]) for level in range(4)])[X[:, 0].astype(int)]


@pytest.mark.parametrize(
    ("params", "summary"),
    [
        ({"loss": "absolute_error"}, lambda Y: np.median(Y, axis=0)),
        (
            {"quantiles": [0.1, 0.8]},
            lambda Y: np.quantile(Y, [0.1, 0.8], axis=0, method="averaged_inverted_cdf").T.ravel(),
        ),
        ({"loss": "huber", "huber_delta": 1e3}, lambda Y: Y.mean(axis=0)),
        ({"loss": "poisson"}, lambda Y: Y.mean(axis=0)),
        ({"loss": "gamma"}, lambda Y: Y.mean(axis=0)),
        ({"loss": "tweedie", "tweedie_power": 1.2}, lambda Y: Y.mean(axis=0)),
    ],
)
def test_one_full_step_reaches_each_leafs_minimum(params, summary):
    X, Y = skewed()
    model = problems.fit_everywhere(X[:, :1], Y, **ONE_FULL_STEP | {"max_depth": 3}, **params)
    np.testing.assert_allclose(model.predict(X[:, :1]), by_level(X, Y, summary), rtol=1e-4)


def test_a_huber_leaf_is_where_its_clipped_residuals_cancel():
    X, Y = skewed()
    model = problems.fit(X[:, :1], Y, **ONE_FULL_STEP, loss="huber", huber_delta=0.5)
    residuals = (Y - model.predict(X[:, :1])) / model.parts[0].scale
    assert abs(by_level(X, residuals.clip(-0.5, 0.5), lambda r: r.mean(axis=0))).max() < 1e-3


def test_weights_count_as_repeats_in_a_line_search():
    X, Y = skewed(400)
    weights = np.random.default_rng(0).integers(1, 4, 400)
    params = {**ONE_FULL_STEP, "max_depth": 3, "quantiles": [0.5], "learning_rate": 0.5}
    weighted = problems.fit(X[:, :1], Y, weights=weights, **params)
    repeated = problems.fit(X[:, :1].repeat(weights, 0), Y.repeat(weights, 0), **params)
    np.testing.assert_allclose(weighted.predict(X[:, :1]), repeated.predict(X[:, :1]), rtol=1e-5)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
@pytest.mark.parametrize(("preset", "wild"), [("auto", 1e4), ("plain", 1e4), ("plain", 1e12)])
def test_wild_targets_do_not_move_a_robust_loss(loss, preset, wild):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = np.where(np.arange(1000) % 100 == 0, wild, X[:, 0])
    answers = problems.fit(X, y, loss=loss, preset=preset).predict(X)[:, 0]
    assert abs(answers - X[:, 0]).mean() < 0.1


@pytest.mark.parametrize("preset", ["plain", "auto"])
def test_close_quantiles_never_cross(preset):
    X, Y = skewed(1000)
    model = problems.fit(X, Y, preset=preset, quantiles=[0.4, 0.5, 0.6])
    assert model.schema.outputs[2:4] == ("target_1_q0.6", "target_2_q0.4")
    X, Y = skewed(seed=1)
    answers = model.predict(X).reshape(-1, 2, 3)
    assert (np.diff(answers) >= 0).all()
    np.testing.assert_allclose(
        (Y[:, :, None] < answers).mean(axis=(0, 1)), [0.4, 0.5, 0.6], atol=0.06
    )


@pytest.mark.parametrize(
    ("params", "metric", "measure"),
    [
        ({"loss": "absolute_error"}, "mae", metrics.mean_absolute_error),
        ({"quantiles": [0.9]}, "pinball", lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9)),
        ({"loss": "poisson"}, "deviance", metrics.mean_poisson_deviance),
        ({"loss": "gamma"}, "deviance", metrics.mean_gamma_deviance),
        (
            {"loss": "tweedie"},
            "deviance",
            lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.5),
        ),
    ],
)
def test_scores_are_in_the_targets_own_units(params, metric, measure):
    (X, Y), held_out = skewed(), skewed(500, seed=1)
    model = problems.fit(X, Y, eval_set=held_out, n_estimators=9, **params)
    expected = list(map(measure, held_out[1].T, model.predict(held_out[0]).T, strict=True))
    assert model.report.metric == metric
    np.testing.assert_allclose(list(model.report.scores.values()), expected, rtol=1e-4)


def test_each_target_can_have_its_own_loss():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(6000, 3)).astype(float)
    means = np.c_[0.2 + 0.5 * X[:, 0], 30 + 60 * X[:, 1], 1 + 4 * X[:, 2], -X[:, 0]]
    Y = pd.DataFrame(
        {
            "bought": random.random(6000) < means[:, 0],
            "basket": random.gamma(4, means[:, 1] / 4),
            "days": random.poisson(means[:, 2]),
            "mood": random.normal(means[:, 3], 0.2),
        }
    )
    Y.loc[~Y["bought"], "basket"] = np.nan
    loss = {"bought": "log_loss", "basket": "gamma", "days": "poisson"}
    model = problems.fit_everywhere(X, Y, loss=loss, n_estimators=60, early_stopping=True)
    assert (abs(model.predict(X) - means).mean(axis=0) < 0.08 * abs(means).mean(axis=0)).all()
    assert list(model.report.metrics["auc"].outputs) == ["bought"]
    assert list(model.report.metrics["r2"].outputs) == ["basket", "days", "mood"]


@pytest.mark.parametrize(
    ("loss", "value", "need"),
    [
        ("poisson", -1, "zero or more"),
        ("gamma", 0, "above zero"),
        ({"target_2": "log_loss"}, 2, "0 or 1"),
    ],
)
def test_a_value_that_a_loss_cannot_take_is_named(loss, value, need):
    Y = np.ones((200, 2))
    Y[6, 1] = value
    with pytest.raises(InputError, match=f'row 7, column "target_2": .* needs .*{need}'):
        problems.fit(problems.step()[0], Y, loss=loss)


def test_ranking_orders_rows_within_their_query():
    random = np.random.default_rng(0)
    queries = random.permutation(3000) // 15
    X = np.c_[random.normal(size=3000), random.normal(size=200)[queries]]
    relevance = (X[:, 0] > 0.5) + 2.0 * (X[:, 1] > 0) + (X[:, 0] > 1.5)
    models = [
        ManyleafRegressor(loss="lambdarank", n_jobs=n).fit(X, relevance, groups=queries).model_
        for n in (1, 3)
    ]
    report = models[0].report
    assert models[0].to_bytes() == models[1].to_bytes()
    assert (report.held_out, report.metrics["ndcg"].overall > 0.99) == ("cross-validation", True)
    with pytest.raises(InputError, match="lambdarank needs each row's query"):
        ManyleafRegressor(loss="lambdarank").fit(X, relevance)


def test_cox_finds_the_hazard_ratio_despite_censoring():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(6000, 1)).astype(float)
    lives, follow_up = random.exponential(1 / (1 + 2 * X[:, 0])), random.exponential(0.5, 6000)
    Y = np.c_[np.minimum(lives, follow_up).round(3), lives < follow_up]
    model = problems.fit_everywhere(X, Y, loss="cox", n_estimators=60)
    (low,), (high,) = model.predict([[0], [1]])
    assert (model.schema.outputs, high / low) == (("hazard_ratio",), pytest.approx(3, rel=0.1))
    estimator = ManyleafRegressor(loss="cox").fit(X, Y)
    assert estimator.predict(X).shape == (6000,)
    assert 0.6 < estimator.model_.report.metrics["concordance"].overall < 0.7


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_label_smoothing_keeps_probabilities_from_the_extremes(task):
    X = np.arange(300.0)[:, None] % 3
    Y = {"binary": X[:, 0] > 0, "multiclass": X[:, 0], "multilabel": X == [0, 1]}[task]
    model = problems.fit_everywhere(
        X, Y, task, label_smoothing=0.3, learning_rate=0.5, n_estimators=30
    )
    assert model.predict(X).min() == pytest.approx(0.1 if task == "multiclass" else 0.15, abs=0.005)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(("class_weight", "expected"), [("balanced", 0.5), ({1: 3}, 0.25)])
def test_class_weights_move_the_probabilities(width, class_weight, expected):
    X, Y = np.zeros((1000, 1)), np.tile(np.arange(1000)[:, None] % 10 == 0, width) * 1
    model = problems.fit_everywhere(X, Y, "multilabel", class_weight=class_weight, n_estimators=2)
    assert model.predict(X[:1])[0, -1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("weighted", [False, True])
def test_fewer_majority_rows_keep_the_probabilities_right(weighted):
    random = np.random.default_rng(0)
    X = random.normal(size=(40_000, 3))
    y = random.random(40_000) < 0.03 + 0.1 * (X[:, 0] > 0)
    params = {
        "majority_fraction": 0.1,
        "max_depth": 4,
        "label_smoothing": 1e-6 * weighted,
        "n_estimators": 40,
    }
    model = problems.fit_everywhere(
        X[:20_000], y[:20_000], "binary", np.full(20_000, 2.0) if weighted else None, **params
    )
    assert model.predict(X[20_000:])[:, 1].mean() == pytest.approx(0.08, rel=0.15)
    own = metrics.log_loss(y[:20_000], model.predict(X[:20_000]))
    assert model.curves.training[-1, 0] == pytest.approx(own, rel=1e-4)


def test_a_function_is_not_stopped_by_the_usual_loss_nor_ruled_by_its_largest_target():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 2))
    y = 0.5 * X[:, 0] + random.normal(size=1000)
    upper = ManyleafRegressor(loss=lambda y, s: (np.where(y > s, -0.9, 0.1), np.ones_like(s)))
    assert (upper.fit(X, y).predict(X) > y).mean() > 0.8
    squared = ManyleafRegressor(loss=lambda y, s: (s - y, np.ones_like(s)))
    assert (squared.fit(X, X * [1, 1e6]).predict(X)[:, 0] - X[:, 0]).std() < 0.1


def test_quantiles_and_survival_have_scores_of_their_own():
    X, Y = skewed(300)
    quantiles = ManyleafRegressor(preset="plain", quantiles=[0.2, 0.7]).fit(X, Y[:, 0])
    losses = [
        metrics.mean_pinball_loss(Y[:, 0], p, alpha=q)
        for p, q in zip(quantiles.predict(X).T, (0.2, 0.7), strict=True)
    ]
    assert quantiles.score(X, Y[:, 0]) == pytest.approx(-np.mean(losses))
    lives = np.c_[Y[:, 0], Y[:, 1] > 300]
    assert 0.6 < ManyleafRegressor(preset="plain", loss="cox").fit(X, lives).score(X, lives) < 1


@pytest.mark.parametrize("task", problems.TASKS)
def test_a_function_that_is_the_usual_loss_gives_the_usual_model(task):
    X, Y = problems.make(task)
    Y = (Y - Y.mean(axis=0)) / Y.std(axis=0) + 5 if task == "regression" else Y
    usual = problems.fit(X, Y, task, eval_set=(X, Y), n_estimators=5, max_depth=2, sketch=0)

    def loss(truth, raw):
        if task == "regression":
            return raw - truth, np.ones_like(raw)
        p = 1 / (1 + np.exp(-raw)) if task == "binary" else usual.output_map.answers(raw)
        return p - truth, p * (1 - p)

    own = problems.fit(
        X, Y, task, eval_set=(X, Y), n_estimators=5, max_depth=2, sketch=0, loss=loss
    )
    np.testing.assert_allclose(own.predict(X), usual.predict(X), atol=1e-5)
    np.testing.assert_allclose(own.curves.validation, usual.curves.validation, rtol=1e-4)
    assert own.report.params["loss"] == "custom"


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda y, raw: raw, "gradients and Hessians, each of shape"),
        (lambda y, raw: (raw.T, raw.T), "each of shape"),
        (lambda y, raw: (raw * np.nan, raw * 0), "finite gradients"),
        (lambda y, raw: (raw, raw * 0 - 1), "no negative Hessian"),
    ],
)
def test_a_function_that_returns_nonsense_is_refused(loss, message):
    with pytest.raises(InputError, match=message):
        ManyleafClassifier(loss=loss).fit(*problems.step())
