"""XGBoost's JSON and UBJSON models. XGBoost itself is not needed."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from manyleaf.core.arrays import Floats
from manyleaf.core.forest import LinkKind
from manyleaf.errors import InputError
from manyleaf.model.imports import ubjson
from manyleaf.model.imports.foreign import (
    Foreign,
    Tree,
    check_known,
    last_rounding_to,
    reading,
    refusal,
)

_LINKS: dict[str, LinkKind] = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:linear"), "identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:pseudohubererror", "binary:logitraw"), "identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), "logistic"),
    **dict.fromkeys(("multi:softmax", "multi:softprob"), "softmax"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "exp"),
    "reg:expectileerror": "identity",
}
# Every field that releases 1.0 to 3.4 write in each part of a model.
_FIELDS = {
    "document": "learner version",
    "learner": "attributes feature_names feature_types gradient_booster "
    "learner_model_param objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "objective": "name aft_loss_param expectile_loss_param lambda_rank_param lambdarank_param "
    "poisson_regression_param pseudo_huber_param quantile_loss_param reg_loss_param "
    "softmax_multiclass_param tweedie_regression_param ti+ tj-",
    "gradient_booster": "name model gbtree weight_drop",
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type utf8_bytes values",
    "tree": "base_weights categories categories_nodes categories_segments categories_sizes "
    "default_left id leaf_child_counts leaf_weights left_children loss_changes parents "
    "right_children split_conditions split_indices split_type sum_hessian tree_param",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
}
_NUMERIC_SPLIT, _CATEGORY_SPLIT = 0, 1
# By a list of categories' type. UBJSON has no unsigned numbers this wide.
_UNSIGNED = {12: np.uint16, 14: np.uint32}
_SORTS_QUANTILES = [3, 4]
_LEAST_PROBABILITY = np.float32(1e-6)
_NAN_ASSUMED = (
    "XGBoost does not record its marker for missing values, and NaN is assumed. If it was given "
    "another, such as -999, import it with that as missing; use 0 if it was trained on a sparse "
    "matrix and will be sent dense rows"
)
_UBJSON = re.compile(rb"{[iUIlL]").match
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*{\s*"(?:learner|version)"').match


def is_xgboost(data: bytes) -> bool:
    return bool((_UBJSON(data) and b"learner" in data[:32]) or _JSON(data))


def from_object(model: Any, missing: float | None) -> Foreign:
    if not hasattr(model, "get_booster"):
        return from_file(bytes(model.save_raw("ubj")), missing, stops_at_best=False)
    # NaN says nothing: it is also the marker after load_model, and after a fit to a sparse matrix.
    if model.missing is not None and not np.isnan(marker := float(model.missing)):
        if missing not in (None, marker):
            raise InputError(f"missing is {missing}, but the estimator's is {marker}; leave it out")
        missing = marker
    return from_file(bytes(model.get_booster().save_raw("ubj")), missing, stops_at_best=True)


def from_file(data: bytes, missing: float | None, stops_at_best: bool | None = None) -> Foreign:
    """After early stopping, XGBoost's estimators predict by the best round and a Booster by all."""
    with reading("XGBoost"):
        document = ubjson.loads(data) if _UBJSON(data) else from_json(data[data.index(b"{") :])
        learner, version = document["learner"], list(document["version"])
        booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
        if booster["name"] == "gblinear":
            raise refusal("XGBoost's gblinear", "it has no trees")
        check_known("XGBoost's booster", [booster["name"]], ("gbtree", "dart"))
        if (objective := learner["objective"]["name"]) not in _LINKS:
            raise refusal(f"XGBoost's objective {objective:.60}", "train with another")
        model, link = booster.get("gbtree", booster)["model"], _LINKS[objective]
        outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
        if not 0 < outputs <= len(data):
            raise ValueError(f"it has {outputs} outputs")
        if objective == "binary:logitraw" and version < [1, 4]:
            raise refusal("XGBoost's binary:logitraw before 1.4", "train with a later release")
        if objective == "reg:expectileerror" and outputs > 1:
            raise refusal(
                "XGBoost's reg:expectileerror of several levels", "train a model for each"
            )
        _check_fields(document=document, learner=learner, learner_model_param=sizes)
        _check_fields(objective=learner["objective"], gradient_booster=booster, model=model)
        _check_fields(gbtree_model_param=model["gbtree_model_param"], cats=model.get("cats", {}))

        if version < [3, 1] and learner.get("feature_names") and "c" in learner["feature_types"]:
            remedy = "before 3.1 it does not store their names, so train with a later one"
            raise refusal("a frame's categories in XGBoost", remedy)

        attributes, count = learner.get("attributes", {}), len(model["trees"])
        if stops_at_best is None:
            stops_at_best = "scikit_learn" in attributes
        if stops_at_best and "best_iteration" in attributes:
            parallel = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
            ends = model.get("iteration_indptr") or range(0, count + 1, outputs * parallel)
            count = ends[int(attributes["best_iteration"]) + 1]
        weights = booster.get("weight_drop", model.get("weight_drop", ()))
        trees = defaultdict(list)
        for number, tree in enumerate(model["trees"][:count]):
            weight = float(weights[number]) if len(weights) else 1.0
            trees[int(model["tree_info"][number])].append(_tree(tree, weight))

        base = np.array(sizes["base_score"].strip("[]").split(","), np.float32)
        classes = {"binary:logistic": [(0, 1)] * outputs}.get(objective, [])
        is_sorted = objective == "reg:quantileerror" and version >= _SORTS_QUANTILES
        return Foreign(
            library="XGBoost",
            feature_count=int(sizes["num_feature"]),
            feature_names=learner.get("feature_names") or None,
            trees=trees,
            offset=np.broadcast_to(_offset(base, link, version), outputs).copy(),
            link="sort" if is_sorted else link,
            classes=[range(outputs)] if link == "softmax" else classes,
            categories=_categories(model.get("cats", {}).get("enc", [])),
            missing=np.nan if missing is None else float(missing),
            assumptions=[_NAN_ASSUMED] if missing is None else [],
        )


def _check_fields(**parts: dict[str, Any]) -> None:
    for name, fields in parts.items():
        check_known(f"XGBoost's {name} field", fields, _FIELDS[name].split())


def _offset(base: NDArray[np.float32], link: LinkKind, version: list[int]) -> Floats:
    """The raw score of base_score. Near a probability of 1, XGBoost's float32 rounding shows."""
    if link == "logistic":
        if version >= [3, 2]:
            base = base.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        base = -np.log(1 / base - 1)
    offset = base.astype(np.float64)
    # A count that was always 0 starts from the logarithm of 0.
    return np.log(offset + np.finfo(np.float64).tiny) if link == "exp" else offset


def _tree(tree: dict[str, Any], weight: float) -> Tree:
    _check_fields(tree=tree, tree_param=tree["tree_param"])
    kinds = np.array(tree.get("split_type", ()), np.int64)
    check_known("XGBoost's split_type", kinds.tolist(), (_NUMERIC_SPLIT, _CATEGORY_SPLIT))
    left, right = (np.array(tree[f"{side}_children"], np.int64) for side in ("left", "right"))
    conditions = np.array(tree["split_conditions"], np.float32)
    missing_left = np.array(tree["default_left"], bool)
    width = int(tree["tree_param"]["size_leaf_vector"])
    if width <= 1:
        values = conditions[:, None]
    elif "leaf_weights" in tree:
        # A leaf's right child is its place among the leaves.
        values = np.array(tree["leaf_weights"], np.float32).reshape(-1, width)[right * (left < 0)]
    else:
        values = np.array(tree["base_weights"], np.float32).reshape(-1, width)
    listed, sets = np.array(tree.get("categories", ()), np.int64), {}
    spans = (tree.get(f"categories_{name}", ()) for name in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*spans, strict=True):
        # XGBoost lists the categories that go right.
        sets[int(node)] = listed[start : start + size]
        if left[node] >= 0:
            left[node], right[node] = right[node], left[node]
            missing_left[node] = ~missing_left[node]
    if any(left[node] >= 0 for node in sets.keys() ^ set(np.flatnonzero(kinds).tolist())):
        raise ValueError("its splits on categories are not those that list some")
    return Tree(
        left=left,
        right=right,
        feature=np.array(tree["split_indices"], np.int64),
        threshold=last_rounding_to(np.nextafter(conditions, np.float32(-np.inf))),
        missing_left=missing_left,
        # Old vector leaves have no cover.
        cover=np.array(tree.get("sum_hessian", np.ones(len(left))), np.float64),
        values=values.astype(np.float64) * weight,
        sets=sets,
    )


def _categories(encodings: list[dict[str, Any]]) -> dict[int, list[Any]]:
    found = {}
    for feature, own in enumerate(encodings):
        _check_fields(enc=own)
        values = np.array(own.get("utf8_bytes", own.get("values", ())))
        if "offsets" not in own:
            found[feature] = values.astype(_UNSIGNED.get(own.get("type", 0), values.dtype)).tolist()
        elif len(own["offsets"]):
            text = values.astype(np.int64).astype(np.uint8).tobytes()
            if "utf8_bytes" not in own and not text.isascii():
                remedy = "this release stores them wrongly, so train with 3.5 or later"
                raise refusal("XGBoost's categories that are not ASCII", remedy)
            found[feature] = [text[start:end].decode() for start, end in pairwise(own["offsets"])]
    return found
