"""scikit-learn's trees, forests and gradient boosting, as fitted objects."""

from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import dummy, ensemble, tree
from sklearn.utils.validation import check_is_fitted

from manyleaf.core.forest import LinkKind
from manyleaf.model.imports.foreign import (
    Foreign,
    Tree,
    check_known,
    codes_in,
    last_rounding_to,
    refusal,
)

_SINGLE = tree.DecisionTreeRegressor, tree.DecisionTreeClassifier
_FORESTS = (
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)
_BOOSTED = ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier
_BINNED = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
_LINKS: dict[str, LinkKind] = {
    **dict.fromkeys(("squared_error", "absolute_error", "huber", "quantile"), "identity"),
    **dict.fromkeys(("log_loss", "exponential"), "logistic"),
    **dict.fromkeys(("poisson", "gamma"), "exp"),
}
# Every setting and node field of release 1.10.
_SETTINGS = (
    "alpha bootstrap categorical_features ccp_alpha class_weight criterion early_stopping init "
    "interaction_cst l2_regularization learning_rate loss max_bins max_depth max_features max_iter "
    "max_leaf_nodes max_samples min_impurity_decrease min_samples_leaf min_samples_split "
    "min_weight_fraction_leaf monotonic_cst n_estimators n_iter_no_change n_jobs oob_score "
    "quantile random_state scoring splitter subsample tol validation_fraction verbose warm_start"
)
_NODE_FIELDS = (
    "left_child right_child feature threshold left_cat_bitset impurity n_node_samples "
    "weighted_n_node_samples missing_go_to_left split_kind"
)
_BINNED_NODE_FIELDS = (
    "value count feature_idx num_threshold missing_go_to_left left right gain depth is_leaf "
    "bin_threshold is_categorical bitset_idx"
)
_LEAF, _NUMERIC_SPLIT, _BITSET_SPLIT, _HASH_SPLIT = -1, 0, 1, 2


def from_object(model: Any) -> Foreign:
    if not isinstance(model, (*_SINGLE, *_FORESTS, *_BOOSTED, *_BINNED)):
        remedy = "give a decision tree, a random forest, extra trees or gradient boosting"
        raise refusal(f"a {type(model).__name__}", remedy)
    check_is_fitted(model)
    changed = (
        name
        for name, parameter in signature(type(model)).parameters.items()
        if getattr(model, name, parameter.default) is not parameter.default
    )
    check_known("scikit-learn's setting", changed, _SETTINGS.split())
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
    if model.is_categorical_ is not None:
        foreign.categories = _categories(model, model._categorical_encoder)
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
        foreign.categories = _categories(model, model._preprocessor.named_transformers_["encoder"])

    def of(predictor: Any) -> Tree:
        nodes, words = predictor.nodes, predictor.raw_left_cat_bitsets
        check_known("scikit-learn's node field", nodes.dtype.names, _BINNED_NODE_FIELDS.split())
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


def _categories(model: Any, encoder: Any) -> dict[int, list[Any]]:
    categories = {}
    features = np.flatnonzero(model.is_categorical_).tolist()
    for feature, known in zip(features, encoder.categories_, strict=True):
        categories[feature] = [value for value in known.tolist() if value == value]
        if None in categories[feature]:
            # To scikit-learn it is neither NaN nor an unseen category. Here all three are missing.
            what = f"the category None, or null, of scikit-learn's feature {feature + 1}"
            raise refusal(what, "fill those cells with a name or with NaN, and train again")
    return categories


def _link(foreign: Foreign, loss: str) -> LinkKind:
    check_known("scikit-learn's loss", [loss], _LINKS)
    return "softmax" if len(foreign.offset) > 1 else _LINKS[loss]


def _tree(own: Any, values: Any) -> Tree:
    nodes = own.__getstate__()["nodes"]
    check_known("scikit-learn's node field", nodes.dtype.names, _NODE_FIELDS.split())
    kinds = np.unique(nodes["split_kind"]).tolist()
    check_known(
        "scikit-learn's split_kind", kinds, (_LEAF, _NUMERIC_SPLIT, _BITSET_SPLIT, _HASH_SPLIT)
    )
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
        sets=_sets(nodes, own._n_categories) if kinds[-1] > _NUMERIC_SPLIT else {},
    )


def _sets(nodes: NDArray[Any], category_counts: NDArray[Any]) -> dict[int, NDArray[Any]]:
    """Only codes that can reach a split are listed, as a hash takes half of all there are."""
    sets, fields = {}, ["left_child", "right_child", "feature", "split_kind"]
    reaching: dict[int, dict[int, NDArray[Any]]] = {0: {}}
    for node, (left, right, feature, kind) in enumerate(nodes[fields].tolist()):
        codes_by_feature = reaching[left] = reaching[right] = reaching.pop(node)
        if kind <= _NUMERIC_SPLIT:
            continue
        codes = codes_by_feature.get(feature)
        if codes is None:
            codes = np.arange(category_counts[feature], dtype=np.uint32)
        words = nodes["left_cat_bitset"][node]
        bits = (
            _hashed(codes ^ words[0]) if kind == _HASH_SPLIT else words[codes // 32] >> codes % 32
        )
        sets[node] = codes[bits & 1 == 1]
        reaching[left] = codes_by_feature | {feature: sets[node]}
        reaching[right] = codes_by_feature | {feature: codes[bits & 1 == 0]}
    return sets


def _hashed(numbers: NDArray[Any]) -> NDArray[Any]:
    """The lowbias32 hash, by which extra trees send a category left or right."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        numbers = (numbers ^ numbers >> shift) * np.uint32(factor)
    return numbers
