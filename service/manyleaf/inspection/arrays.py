"""For Python callers' arrays and frames. Each takes a Model, or a fitted estimator."""

from typing import Any

from manyleaf.errors import InputError
from manyleaf.inspection import effects
from manyleaf.model.drift import Comparer, Counts, Drift
from manyleaf.model.model import model_of
from manyleaf.tables.array_examples import examples_from_arrays
from manyleaf.tables.arrays import feature_matrix
from manyleaf.tables.names import positions_among


def importance(
    model: Any,
    X: Any = None,
    Y: Any = None,
    *,
    by: effects.Measure | None = None,
    groups: Any = None,
    max_rows: int = effects.ROWS,
) -> effects.Importance:
    """By default, by gain without X, by mean |SHAP| with it, and by permutation with Y too."""
    model = model_of(model)
    by = by or ("gain" if X is None else "shap" if Y is None else "permutation")
    if by == "gain":
        return effects.by_gain(model)
    if by == "shap" and X is not None:
        return effects.by_shap(model, effects.sampled(feature_matrix(X, model.schema), max_rows))
    if by != "permutation" or X is None or Y is None:
        raise InputError('by is "gain"; or "shap", which needs X; or "permutation", with X and Y')
    from manyleaf.inspection.permutation import by_permutation

    classify = model.schema.task != "regression"
    _, examples = examples_from_arrays(X, Y, classify=classify, schema=model.schema, groups=groups)
    return by_permutation(model, examples, max_rows)


def partial_dependence(
    model: Any, X: Any, feature: str, *, points: int = effects.POINTS, max_rows: int = effects.ROWS
) -> effects.Dependence:
    """Each output's mean prediction over X, with the feature set to each of some of its values."""
    model = model_of(model)
    (place,) = positions_among([feature], model.schema.feature_names, "feature")
    rows = effects.sampled(feature_matrix(X, model.schema), max_rows)
    return effects.dependence(model, rows, place, points)


def drift(model: Any, X: Any) -> Drift:
    """How X, and the predictions for it, differ from the training rows."""
    model = model_of(model)
    comparer, counts = Comparer(model), Counts(model)
    unseen: dict[str, int] = {}
    matrix = feature_matrix(X, model.schema, unseen)
    counts.totals[0] = matrix.shape[0]
    comparer.count(matrix, model.predict_encoded(matrix), None, 1, counts)
    comparer.count_unseen(unseen, counts)
    return comparer.report(counts)
