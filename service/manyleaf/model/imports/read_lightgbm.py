"""LightGBM's text models. LightGBM itself is not needed."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from manyleaf.core.arrays import Floats
from manyleaf.core.forest import LinkKind
from manyleaf.model.imports.foreign import Foreign, Tree, check_known, codes_in, reading, refusal
from manyleaf.model.imports.lightgbm_categories import frame_categories

_LINKS: dict[str, LinkKind] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile"), "identity"),
    **dict.fromkeys(("mape", "lambdarank", "rank_xendcg", "custom"), "identity"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "logistic"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    "multiclass": "softmax",
}
# Every field of the formats v2 to v4.
_HEAD_FIELDS = (
    "tree version num_class num_tree_per_iteration label_index max_feature_idx objective "
    "average_output feature_names monotone_constraints feature_infos tree_sizes"
)
_TREE_FIELDS = (
    "num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child "
    "leaf_value leaf_weight leaf_count internal_value internal_weight internal_count "
    "cat_boundaries cat_threshold is_linear shrinkage"
)
# An estimator hands its parameters to each prediction, where these change nothing by themselves.
_IDLE_SETTINGS = (
    "pred_early_stop_freq pred_early_stop_margin predict_disable_shape_check predict_contrib "
    "predict_leaf_index predict_raw_score predict_name predict_result pred_name"
)
# LightGBM replaces these by categorical_column when it makes the choice.
_CATEGORY_SETTINGS = "categorical_feature categorical_features cat_feature cat_column"
_STOPS_EARLY = ("binary", "multiclass", "multiclassova", "lambdarank", "rank_xendcg")
_START = re.compile(rb"(?:\xef\xbb\xbf)?tree\r?\nversion=").match
_FORCES_BINS = re.compile(r"^\[forcedbins_filename: [^\]]", re.MULTILINE).search
# The bits of a split's decision_type.
_IS_CATEGORY, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
# LightGBM reads anything this small as zero.
_TINY = float(np.float32(1e-35))


def is_lightgbm(data: bytes) -> bool:
    return bool(_START(data))


def from_object(model: Any, category_columns: Sequence[str] | None) -> Foreign:
    if not hasattr(model, "get_params"):
        text = model.model_to_string().encode()
        return from_file(text, category_columns, is_auto=_is_auto(model))
    settings = {name: value for name, value in model.get_params().items() if value is not None}
    stops_early = str(settings.pop("pred_early_stop", False)).lower() not in ("false", "-", "0")
    of_prediction = (name for name in settings if name.startswith(("pred_", "predict_")))
    check_known("LightGBM's setting", of_prediction, _IDLE_SETTINGS.split())
    foreign = from_file(model.booster_.model_to_string().encode(), category_columns, stops_early)
    if foreign.link in ("logistic", "softmax") and hasattr(model, "classes_"):
        foreign.classes = [model.classes_.tolist()]
    return foreign


def _is_auto(booster: Any) -> bool:
    """Whether LightGBM chose the categorical features. Only the training's Dataset knows, which a
    Booster has after keep_training_booster or cv."""
    dataset = getattr(booster, "train_set", None)
    if dataset is None or dataset.categorical_feature != "auto":
        return False
    return set(dataset.params).isdisjoint(_CATEGORY_SETTINGS.split())


def from_file(
    data: bytes,
    category_columns: Sequence[str] | None,
    stops_early: bool = False,
    is_auto: bool = False,
) -> Foreign:
    with reading("LightGBM"):
        body, tail = data.decode("utf-8-sig").replace("\r\n", "\n").split("\nend of trees\n", 1)
        head, *trees = map(_fields, re.split(r"\nTree=.*", body))
        check_known("LightGBM's format", [head["version"]], ("v2", "v3", "v4"))
        check_known("LightGBM's field", head, _HEAD_FIELDS.split())
        objective, *options = head.get("objective", "custom").split()
        if objective not in _LINKS or "sqrt" in options:
            name = "reg_sqrt" if objective in _LINKS else f"objective {objective:.60}"
            raise refusal(f"LightGBM's {name}")
        if stops_early and objective in _STOPS_EARLY:
            remedy = "call set_params(pred_early_stop=False), and all its trees will answer"
            raise refusal("LightGBM's pred_early_stop", remedy)
        settings = dict(option.partition(":")[::2] for option in options)
        check_known("LightGBM's option", settings, ("num_class", "sigmoid"))
        slope = float(settings.get("sigmoid", 1))
        outputs, names = int(head["num_tree_per_iteration"]), head["feature_names"].split(" ")
        if not 0 < outputs <= len(trees):
            raise ValueError("it has fewer trees than outputs")
        has_classes = objective == "binary" or objective.startswith("multiclass")
        ranges = head["feature_infos"].split(" ")
        parsed = [_tree(fields, slope) for fields in trees]

        def not_codes() -> Collection[int]:
            if is_auto:
                return range(len(names))
            return () if _FORCES_BINS(tail) else _fractional_features(parsed)

        categories, assumptions = frame_categories(tail, names, ranges, category_columns, not_codes)
        return Foreign(
            library="LightGBM",
            feature_count=len(names),
            feature_names=None if names[-1] == f"Column_{len(names) - 1}" else names,
            trees={at: parsed[at::outputs] for at in range(outputs)},
            offset=np.zeros(outputs),
            link=_LINKS[objective],
            classes=[range(max(outputs, 2))] if has_classes else (),
            averages="average_output" in head,
            categories=categories,
            assumptions=assumptions,
        )


def _fractional_features(trees: Sequence[Tree]) -> set[int]:
    """Those that are shown to hold fractions: a threshold is halfway between two values."""
    features = np.concatenate([tree.feature for tree in trees])
    sums = 2 * np.concatenate([tree.threshold for tree in trees]).clip(-1e9, 1e9)
    return set(features[abs(sums - sums.round()) > 1e-6].tolist())


def _fields(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.split("\n") if line)


def _tree(fields: dict[str, str], slope: float) -> Tree:
    def numbers(name: str, dtype: type = int) -> Any:
        return np.array(list(map(dtype, fields.get(name, "").split())), dtype)

    if fields.get("is_linear") == "1":
        raise refusal("LightGBM's linear_tree")
    check_known("LightGBM's tree field", fields, _TREE_FIELDS.split())
    values, kinds = numbers("leaf_value", float) * slope, numbers("decision_type")
    check_known(
        "LightGBM's decision_type", kinds.tolist(), range(_ZERO_IS_MISSING | _NAN_IS_MISSING)
    )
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
