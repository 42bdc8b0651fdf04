"""scikit-learn's trees, forests and gradient boosting, as fitted objects."""

from typing import Any

import numpy as np
from sklearn import dummy, ensemble, tree
from sklearn.utils.validation import check_is_fitted

from manyleaf.core.forest import LinkKind
from manyleaf.model.imports.foreign import Foreign, Tree, codes_in, last_rounding_to, refusal

_SINGLE = tree.DecisionTreeRegressor, tree.DecisionTreeClassifier
_FORESTS = (
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)
_BOOSTED = ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier
_BINNED = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier


def from_object(model: Any) -> Foreign:
    if not isinstance(model, (*_SINGLE, *_FORESTS, *_BOOSTED, *_BINNED)):
        remedy = "give a decision tree, a random forest, extra trees or gradient boosting"
        raise refusal(f"a {type(model).__name__}", remedy)
    check_is_fitted(model)
    classes = getattr(model, "classes_", [])
    foreign = Foreign(
        library="scikit-learn",
        feature_count=model.n_features_in_,
        feature_names=list(getattr(model, "feature_names_in_", ())) or None,
        trees={},
        offset=np.zeros(0),
        classes=[own.tolist() for own in (classes if isinstance(classes, list) else [classes])],
    )
    if isinstance(model, _BINNED):
        _binned(model, foreign)
    elif isinstance(model, _BOOSTED):
        _boosted(model, foreign)
    else:
        _forest(model, foreign)
    return foreign


def _forest(model: Any, foreign: Foreign) -> None:
    def values(own: Any) -> Any:
        # Targets with fewer classes than the others are padded.
        shares = [own.value[:, at, : len(names)] for at, names in enumerate(foreign.classes)]
        return np.hstack(shares) if shares else own.value[:, :, 0]

    trees = [_tree(own.tree_, values(own.tree_)) for own in getattr(model, "estimators_", [model])]
    foreign.trees, foreign.averages = {0: trees}, True
    foreign.offset = np.zeros(trees[0].values.shape[1])


def _boosted(model: Any, foreign: Foreign) -> None:
    start = model.init_
    is_constant = isinstance(start, dummy.DummyRegressor) or (
        isinstance(start, dummy.DummyClassifier) and start.strategy == "prior"
    )
    if start != "zero" and not is_constant:
        raise refusal(f"boosting that starts from a {type(start).__name__}")
    slope = 2 if model.loss == "exponential" else 1
    foreign.offset = slope * model._raw_predict_init(np.zeros((1, model.n_features_in_), "f4"))[0]
    foreign.trees = {
        at: [
            _tree(own.tree_, own.tree_.value[:, 0] * model.learning_rate * slope) for own in column
        ]
        for at, column in enumerate(model.estimators_.T)
    }
    foreign.link = _link(foreign, model.loss)


def _binned(model: Any, foreign: Foreign) -> None:
    places = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:
        # It moves its categories to the front, as codes.
        places = np.argsort(~model.is_categorical_, kind="stable")
        known = model._preprocessor.named_transformers_["encoder"].categories_
        foreign.categories = {
            int(place): [value for value in own.tolist() if value == value and value is not None]
            for place, own in zip(places, known, strict=False)
        }

    def of(predictor: Any) -> Tree:
        nodes, words = predictor.nodes, predictor.raw_left_cat_bitsets
        with_sets = np.flatnonzero(
            nodes["is_categorical"] & ~nodes["is_leaf"].astype(bool)
        ).tolist()
        return Tree(
            left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
            right=nodes["right"],
            feature=places[nodes["feature_idx"]],
            threshold=nodes["num_threshold"],
            missing_left=nodes["missing_go_to_left"],
            cover=nodes["count"],
            values=nodes["value"][:, None],
            sets={node: codes_in(words[nodes["bitset_idx"][node]]) for node in with_sets},
        )

    if not isinstance(model.loss, str):
        raise refusal("a loss given as an object", "name it")
    foreign.trees = {
        at: list(map(of, own)) for at, own in enumerate(zip(*model._predictors, strict=True))
    }
    foreign.offset = model._baseline_prediction.ravel()
    foreign.link = _link(foreign, model.loss)


def _link(foreign: Foreign, loss: str) -> LinkKind:
    if foreign.classes:
        return "logistic" if len(foreign.offset) == 1 else "softmax"
    return "exp" if loss in ("poisson", "gamma") else "identity"


def _tree(own: Any, values: Any) -> Tree:
    with np.errstate(over="ignore"):
        rounded = own.threshold.astype(np.float32)
    below = np.where(rounded > own.threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return Tree(
        left=own.children_left,
        right=own.children_right,
        feature=own.feature,
        threshold=last_rounding_to(below),
        missing_left=own.missing_go_to_left,
        cover=own.weighted_n_node_samples,
        values=values,
    )
