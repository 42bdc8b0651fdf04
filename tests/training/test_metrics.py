import numpy as np
import pytest
from sklearn import metrics as peer

from manyleaf.training import metrics


def case(seed):
    """Labels, scores with ties, and weights: none, by row, or by cell with some masked."""
    random = np.random.default_rng(seed)
    labels, scores = random.random((80, 3)) < 0.3, random.random((80, 3)).round(1).clip(0.05, 0.95)
    return (
        labels,
        scores,
        [None, random.uniform(1, 3, (80, 1)), random.integers(3, size=(80, 3))][seed % 3],
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (metrics.rmse, peer.root_mean_squared_error),
        (metrics.mae, peer.mean_absolute_error),
        (metrics.r2, peer.r2_score),
        (metrics.log_loss, peer.log_loss),
        (
            lambda *a: metrics.pinball(*a, 0.2),
            lambda *a, **k: peer.mean_pinball_loss(*a, alpha=0.2, **k),
        ),
        (lambda *a: metrics.auc_and_average_precision(*a)[0], peer.roc_auc_score),
        (lambda *a: metrics.auc_and_average_precision(*a)[1], peer.average_precision_score),
        (
            lambda y, p, w: metrics.f1(y, p > 0.5, w),
            lambda y, p, **k: peer.f1_score(y, p > 0.5, **k),
        ),
        (
            lambda y, p, w: metrics.accuracy(y, p > 0.5, w),
            lambda y, p, **k: peer.accuracy_score(y, p > 0.5, **k),
        ),
    ],
)
def test_a_metric_agrees_with_scikit_learns(ours, theirs, seed):
    labels, scores, weights = case(seed)
    cells = np.broadcast_to(1 if weights is None else weights, labels.shape)
    expected = [
        theirs(y * 1.0, p, sample_weight=w)
        for y, p, w in zip(labels.T, scores.T, cells.T, strict=True)
    ]
    np.testing.assert_allclose(ours(labels, scores, weights), expected)


@pytest.mark.parametrize("seed", range(3))
def test_ndcg_agrees_with_scikit_learns(seed):
    _, scores, weights = case(seed)
    relevance, groups = np.random.default_rng(seed).integers(4, size=(80, 3)), np.arange(80) % 3 * 5
    known = np.broadcast_to(True if weights is None else weights > 0, scores.shape)[:, 0]
    each = [known & (groups == group) for group in (0, 5, 10)]
    expected = np.mean(
        [peer.ndcg_score([2 ** relevance[r, 0] - 1], [scores[r, 0]], k=10) for r in each]
    )
    assert metrics.ndcg(relevance, scores, weights, groups)[0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", [0, 1, 3, 4])
def test_concordance_counts_every_comparable_pair(seed):
    events, scores, weights = case(seed)
    events, durations, risks = events[:, :1], scores[:, :1], scores[:, 1:2]
    pairs = events & ((durations < durations.T) | ((durations == durations.T) & ~events.T))
    pairs = pairs * (1 if weights is None else weights * weights.T)
    expected = np.average((np.sign(risks - risks.T) + 1) / 2, weights=pairs)
    assert metrics.concordance(durations, events, risks, weights)[0] == pytest.approx(expected)


def test_what_is_undefined_is_nan():
    constant, scores = np.full((9, 1), 0.1), np.arange(9.0)[:, None]
    assert np.isnan(metrics.r2(constant, scores, None))
    assert np.isnan(metrics.rmse(constant, scores, scores * 0))
    assert np.isnan(metrics.auc_and_average_precision(constant > 1, scores, None)).all()


def test_huge_targets_do_not_overflow():
    truth = np.array([[1e300], [-1e300]])
    assert metrics.rmse(truth, -truth, None) == metrics.mae(truth, -truth, None) == 2e300
    assert metrics.r2(truth, truth / 2, None) == 0.75
