"""LightGBM's text models. LightGBM itself is not needed."""

import json
import re
from typing import Any

import numpy as np

from manyleaf.core.arrays import Floats
from manyleaf.core.forest import LinkKind
from manyleaf.model.imports.foreign import Foreign, Tree, codes_in, reading, refusal

_LINKS: dict[str, LinkKind] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile"), "identity"),
    **dict.fromkeys(("mape", "lambdarank", "rank_xendcg", "custom"), "identity"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "logistic"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    "multiclass": "softmax",
}
_START = re.compile(rb"(?:\xef\xbb\xbf)?tree\r?\nversion=").match
# The bits of a split's decision_type.
_IS_CATEGORY, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
# LightGBM reads anything this small as zero.
_TINY = float(np.float32(1e-35))


def is_lightgbm(data: bytes) -> bool:
    return bool(_START(data))


def from_object(model: Any) -> Foreign:
    foreign = from_file(getattr(model, "booster_", model).model_to_string().encode())
    if foreign.link != "identity" and hasattr(model, "classes_"):
        foreign.classes = [model.classes_.tolist()]
    return foreign


def from_file(data: bytes) -> Foreign:
    with reading("LightGBM"):
        body, tail = data.decode("utf-8-sig").replace("\r\n", "\n").split("\nend of trees\n", 1)
        head, *trees = map(_fields, body.split("\nTree="))
        objective, *options = head.get("objective", "custom").split()
        if objective not in _LINKS or "sqrt" in options:
            name = "reg_sqrt" if objective in _LINKS else f"objective {objective:.60}"
            raise refusal(f"LightGBM's {name}")
        slope = float(dict(own.partition(":")[::2] for own in options).get("sigmoid", 1))
        outputs, names = int(head["num_tree_per_iteration"]), head["feature_names"].split(" ")
        if not 0 < outputs <= len(trees):
            raise ValueError("it has fewer trees than outputs")
        has_classes = objective == "binary" or objective.startswith("multiclass")
        return Foreign(
            library="LightGBM",
            feature_count=len(names),
            feature_names=None if names[-1] == f"Column_{len(names) - 1}" else names,
            trees={at: [_tree(own, slope) for own in trees[at::outputs]] for at in range(outputs)},
            offset=np.zeros(outputs),
            link=_LINKS[objective],
            classes=[range(max(outputs, 2))] if has_classes else (),
            averages="average_output" in head,
            categories=_categories(tail, head["feature_infos"].split(" ")),
        )


def _fields(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.split("\n"))


def _tree(fields: dict[str, str], slope: float) -> Tree:
    def numbers(name: str, dtype: type = int) -> Any:
        return np.array(list(map(dtype, fields.get(name, "").split())), dtype)

    if fields.get("is_linear") == "1":
        raise refusal("LightGBM's linear_tree")
    values, kinds = numbers("leaf_value", float) * slope, numbers("decision_type")
    thresholds, splits = numbers("threshold", float), len(kinds)
    is_category = kinds & _IS_CATEGORY > 0
    if (kinds[~is_category] & _ZERO_IS_MISSING).any():
        raise refusal("LightGBM's zero_as_missing")
    bounds, words = numbers("cat_boundaries"), numbers("cat_threshold")
    places = zip(
        np.flatnonzero(is_category).tolist(), thresholds[is_category].astype(int), strict=True
    )
    # Where training saw no missing value, one is read as zero.
    missing_left = np.where(kinds & _NAN_IS_MISSING, kinds & _DEFAULT_LEFT, thresholds >= 0)

    def by_node(of_splits: Any, of_leaves: Any) -> Any:
        return np.concatenate([of_splits, np.full(len(values), of_leaves)])

    children = (numbers(f"{side}_child") for side in ("left", "right"))
    left, right = (by_node(np.where(own < 0, splits + ~own, own), -1) for own in children)
    return Tree(
        left=left,
        right=right,
        feature=by_node(numbers("split_feature"), 0),
        threshold=by_node(_beyond_tiny(thresholds), 0),
        missing_left=by_node((missing_left > 0) & ~is_category, False),
        cover=by_node(numbers("internal_count"), numbers("leaf_count") if splits else 1),
        values=by_node(np.zeros(splits), values)[:, None],
        sets={node: codes_in(words[bounds[at] : bounds[at + 1]]) for node, at in places},
    )


def _beyond_tiny(thresholds: Floats) -> Floats:
    beyond = np.where(thresholds < 0, np.nextafter(-_TINY, -1), _TINY)
    return np.where(abs(thresholds) <= _TINY, beyond, thresholds)


def _categories(tail: str, ranges: list[str]) -> dict[int, list[Any]]:
    """The file has the categories of each of pandas' category columns, but not their places."""
    found = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    if not (lists := found and json.loads(found[1])):
        return {}
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", tail, re.MULTILINE)
    seen = (at for at, own in enumerate(ranges) if own != "none" and not own.startswith("["))
    features = sorted({*seen, *map(int, declared[1].split(",") if declared else ())})
    if len(features) != len(lists) or not all(
        _can_list(own, ranges[at], ranges) for at, own in zip(features, lists, strict=True)
    ):
        raise refusal(
            "a LightGBM model whose categorical features are not just pandas' category columns",
            "its file does not say which are which, so give them all an unordered category type",
        )
    return dict(zip(features, lists, strict=True))


def _can_list(categories: list[Any], codes: str, ranges: list[str]) -> bool:
    """False where the categories are too few for the codes, or fit a numeric feature better."""
    if codes == "none":
        return True
    top, last = max(map(int, codes.split(":"))), len(categories) - 1
    return top == last or (top < last and f"[0:{last}]" not in ranges)
