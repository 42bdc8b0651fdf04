"""A manyleaf regression model in the peers' formats, so that all predictors walk the same trees."""

import struct
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.data import Array
from manyleaf import Model


@dataclass(frozen=True)
class _Tree:
    """Arrays by node. A row goes to `left` if it is at most `threshold`, else to `left + 1`."""

    left: Array
    is_leaf: Array
    feature: Array
    threshold: Array
    missing_left: Array
    cover: Array
    # (leaves, outputs), in node order and in the targets' units.
    values: Array


def _trees(model: Model) -> list[_Tree]:
    (part,) = model.parts
    arrays, leaf_values = part.trees.arrays, part.leaves.dense().values
    trees = []
    for index, (start, stop) in enumerate(pairwise(arrays["first_node"])):
        left, exact = arrays["left"][start:stop], arrays["threshold"][start:stop]
        is_leaf = left < 0
        # Every tree has one more leaf than it has splits.
        leaves = slice((start + index) // 2, (stop + index + 1) // 2)
        values = leaf_values[leaves] * part.scale
        if index == 0:
            # As a base score, TL2cgen would add the first output's offset to every output.
            values += model.output_map.offset
        # The largest float32 that is not above a threshold divides float32 inputs as it does.
        rounded = exact.clip(-3e38, 3e38).astype(np.float32)
        threshold = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
        feature = np.where(is_leaf, 0, arrays["feature"][start:stop])
        missing_left, cover = (arrays[name][start:stop] for name in ("missing_left", "cover"))
        leaf_vectors = values.astype("f4")
        trees.append(_Tree(left, is_leaf, feature, threshold, missing_left, cover, leaf_vectors))
    return trees


def to_xgboost(model: Model) -> bytearray:
    """XGBoost's UBJSON model, with vector leaves when there are several outputs."""
    features, outputs = len(model.schema.features), len(model.schema.outputs)
    trees = [_xgboost_tree(tree, number, features) for number, tree in enumerate(_trees(model))]
    booster = {
        "cats": {"enc": [], "feature_segments": np.empty(0, "i4"), "sorted_idx": np.empty(0, "i4")},
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(len(trees) + 1)),
        "tree_info": [0] * len(trees),
        "trees": trees,
    }
    learner = {
        "attributes": {},
        "feature_names": [],
        "feature_types": [],
        "gradient_booster": {"model": booster, "name": "gbtree"},
        "learner_model_param": {
            "base_score": str([0.0] * outputs),
            "boost_from_average": "1",
            "num_class": "0",
            "num_feature": str(features),
            "num_target": str(outputs),
        },
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    encoded = bytearray()
    _append_ubjson(encoded, {"learner": learner, "version": [3, 4, 0]})
    return encoded


def _xgboost_tree(tree: _Tree, number: int, features: int) -> dict[str, Any]:
    nodes, outputs = len(tree.left), tree.values.shape[1]
    splits = np.flatnonzero(~tree.is_leaf)
    parents = np.full(nodes, -1 if outputs > 1 else 2**31 - 1, np.int32)
    parents[tree.left[splits]] = parents[tree.left[splits] + 1] = splits
    weights = np.zeros((nodes, outputs), np.float32)
    weights[tree.is_leaf] = tree.values
    # A vector leaf's right child is its place in leaf_weights. A scalar leaf's value is its
    # split condition, and a row goes left when it is strictly below a condition.
    leaf_place = tree.is_leaf.cumsum() - 1 if outputs > 1 else -1
    conditions = np.where(tree.is_leaf, weights[:, 0], np.nextafter(tree.threshold, np.inf))
    return {
        "base_weights": weights.ravel(),
        "categories": np.empty(0, np.int32),
        "categories_nodes": np.empty(0, np.int32),
        "categories_segments": np.empty(0, np.int64),
        "categories_sizes": np.empty(0, np.int64),
        "default_left": tree.missing_left,
        "id": number,
        **({"leaf_weights": tree.values.ravel()} if outputs > 1 else {}),
        "left_children": np.where(tree.is_leaf, -1, tree.left).astype(np.int32),
        "loss_changes": np.zeros(nodes, np.float32),
        "parents": parents,
        "right_children": np.where(tree.is_leaf, leaf_place, tree.left + 1).astype(np.int32),
        "split_conditions": conditions,
        "split_indices": tree.feature,
        "split_type": np.zeros(nodes, np.uint8),
        "sum_hessian": tree.cover,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(features),
            "num_nodes": str(nodes),
            "size_leaf_vector": str(outputs),
        },
    }


def _append_ubjson(encoded: bytearray, value: Any) -> None:
    """Only the forms that XGBoost writes. JSON text would take gigabytes for the largest model."""
    if isinstance(value, dict):
        encoded += b"{"
        for key, item in value.items():
            encoded += _length(len(key)) + key.encode()
            _append_ubjson(encoded, item)
        encoded += b"}"
    elif isinstance(value, list):
        encoded += b"[#" + _length(len(value))
        for item in value:
            _append_ubjson(encoded, item)
    elif isinstance(value, np.ndarray):
        marker = {"float32": b"d", "int32": b"l", "int64": b"L", "uint8": b"U"}[value.dtype.name]
        encoded += b"[$" + marker + b"#" + _length(len(value)) + value.byteswap().tobytes()
    elif isinstance(value, str):
        encoded += b"S" + _length(len(value)) + value.encode()
    else:
        encoded += _length(value)


def _length(number: int) -> bytes:
    return b"L" + struct.pack(">q", number)


def to_onnx(model: Model) -> bytes:
    """One TreeEnsembleRegressor from a float32 input X to an output Y."""
    from onnx import TensorProto, helper

    trees, outputs = _trees(model), len(model.schema.outputs)
    is_leaf, left = (
        np.concatenate([getattr(t, name) for t in trees]) for name in ("is_leaf", "left")
    )
    tree_ids = np.repeat(np.arange(len(trees)), [len(tree.left) for tree in trees])
    node_ids = np.concatenate([np.arange(len(tree.left)) for tree in trees])
    arrays = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": node_ids,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": np.concatenate([tree.feature for tree in trees]),
        "nodes_values": np.concatenate([tree.threshold for tree in trees]),
        "nodes_truenodeids": np.where(is_leaf, 0, left),
        "nodes_falsenodeids": np.where(is_leaf, 0, left + 1),
        "nodes_missing_value_tracks_true": np.concatenate([t.missing_left for t in trees]),
        "target_treeids": tree_ids[is_leaf].repeat(outputs),
        "target_nodeids": node_ids[is_leaf].repeat(outputs),
        "target_ids": np.tile(np.arange(outputs), is_leaf.sum()),
        "target_weights": np.concatenate([tree.values.ravel() for tree in trees]),
    }
    attributes = {name: array.tolist() for name, array in arrays.items()}
    node = helper.make_node(
        "TreeEnsembleRegressor", ["X"], ["Y"], domain="ai.onnx.ml", n_targets=outputs, **attributes
    )
    graph = helper.make_graph(
        [node],
        "trees",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, len(model.schema.features)])],
        [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [None, outputs])],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())
