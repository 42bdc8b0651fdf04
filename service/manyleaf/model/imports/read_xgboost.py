"""XGBoost's JSON and UBJSON models. XGBoost itself is not needed."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic_core import from_json

from manyleaf.core.forest import LinkKind
from manyleaf.model.imports import ubjson
from manyleaf.model.imports.foreign import Foreign, Tree, last_rounding_to, reading, refusal

_LINKS: dict[str, LinkKind] = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:linear"), "identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:pseudohubererror", "binary:logitraw"), "identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), "logistic"),
    **dict.fromkeys(("multi:softmax", "multi:softprob"), "softmax"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "exp"),
}
_SORTS_QUANTILES = [3, 4]
_UBJSON = re.compile(rb"{[iUIlL]").match
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*{\s*"(?:learner|version)"').match


def is_xgboost(data: bytes) -> bool:
    return bool((_UBJSON(data) and b"learner" in data[:32]) or _JSON(data))


def from_object(model: Any) -> Foreign:
    is_estimator = hasattr(model, "get_booster")
    booster = model.get_booster() if is_estimator else model
    foreign = from_file(bytes(booster.save_raw("ubj")), stops_at_best=is_estimator)
    foreign.missing = float(getattr(model, "missing", np.nan))
    return foreign


def from_file(data: bytes, stops_at_best: bool | None = None) -> Foreign:
    """After early stopping, XGBoost's estimators predict by the best round and a Booster by all."""
    with reading("XGBoost"):
        document = ubjson.loads(data) if _UBJSON(data) else from_json(data[data.index(b"{") :])
        learner, version = document["learner"], list(document["version"])
        booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
        if booster["name"] == "gblinear":
            raise refusal("XGBoost's gblinear", "it has no trees")
        if (objective := learner["objective"]["name"]) not in _LINKS:
            raise refusal(f"XGBoost's objective {objective:.60}", "train with another")
        model, link = booster.get("gbtree", booster)["model"], _LINKS[objective]
        outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
        if not 0 < outputs <= len(data):
            raise ValueError(f"it has {outputs} outputs")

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

        base = np.array(sizes["base_score"].strip("[]").split(","), np.float32).astype(np.float64)
        base = {"logistic": np.log(base / (1 - base)), "exp": np.log(base)}.get(link, base)
        classes = {"binary:logistic": [(0, 1)] * outputs}.get(objective, [])
        is_sorted = objective == "reg:quantileerror" and version >= _SORTS_QUANTILES
        return Foreign(
            library="XGBoost",
            feature_count=int(sizes["num_feature"]),
            feature_names=learner.get("feature_names") or None,
            trees=trees,
            offset=np.broadcast_to(base, outputs).copy(),
            link="sort" if is_sorted else link,
            classes=[range(outputs)] if link == "softmax" else classes,
            categories=_categories(model.get("cats", {}).get("enc", [])),
        )


def _tree(tree: dict[str, Any], weight: float) -> Tree:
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
        values = np.array(own.get("utf8_bytes", own.get("values", ())))
        if "offsets" not in own:
            found[feature] = values.tolist()
        elif len(own["offsets"]):
            text = values.astype(np.int64).astype(np.uint8).tobytes()
            if "utf8_bytes" not in own and not text.isascii():
                remedy = "this release stores them wrongly, so train with 3.5 or later"
                raise refusal("XGBoost's categories that are not ASCII", remedy)
            found[feature] = [text[start:end].decode() for start, end in pairwise(own["offsets"])]
    return found
