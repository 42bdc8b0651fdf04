"""A model as an ONNX graph. docs/interop.md describes its inputs."""

import json
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from manyleaf.core.columns import MAX_SET_CATEGORIES, SET_KINDS, Column
from manyleaf.core.forest import Part
from manyleaf.core.leaves import count_values
from manyleaf.errors import InputError
from manyleaf.model.export.onnx_graph import FLOAT32, FLOAT64, INT64, Graph
from manyleaf.model.model import Model
from manyleaf.tables.conventions import Conventions
from manyleaf.tables.messages import show
from manyleaf.tables.time_zones import UTC, transitions

_DAY_SECONDS, _DAYS_IN_400_YEARS = 86_400.0, 146_097
# From 1900 to 2100, in Unix time. Outside them a zone keeps its first or last offset.
_ZONE_YEARS = -2_208_988_800.0, 4_102_444_800.0
# A leaf's value takes up to 14 bytes and a node 45, and protobuf stops at 2 GB.
_MOST_BYTES = 2 * 10**9


def to_onnx(model: Model, dtype: DTypeLike = np.float64) -> Any:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise InputError(f"dtype is {np.dtype(dtype)}; give float32 or float64")
    for feature in model.schema.features:
        if feature.kind == "date" and np.dtype(dtype) == np.float32:
            raise InputError(f"float32 would round the dates of {show(feature.name)}; give float64")
        if len(feature.time_zones) > 1:
            problem = f"the offsets of {show(feature.name)} fit several time zones"
            raise InputError(f"{problem}, and ONNX takes bare seconds; train with time_zone")
    size = sum(14 * count_values(p.leaves) + 90 * len(p.leaves) for p in model.parts)
    if size > _MOST_BYTES:
        raise InputError(
            "the model is too large for ONNX's limit of 2 GB; prune it, or use fewer rounds"
        )
    graph, schema, output_map = Graph(), model.schema, model.output_map
    features = _features(graph, model, dtype)
    columns, places = _columns(graph, model, features)
    outputs = len(schema.outputs)

    # Zeros, so that a model of no trees still answers each row.
    rows = graph.Concat(graph.Shape(features, end=1), [outputs], axis=0)
    scores = graph.Expand(output_map.offset, rows)
    if linear := output_map.linear:
        low, centre, high = linear.ranges.T
        cells = graph.Gather(features, linear.inputs, axis=1)
        held = graph.Max(graph.Min(graph.Where(graph.IsNaN(cells), centre, cells), high), low)
        total = graph.MatMul(graph.Sub(held, centre), linear.weights)
        scores = graph.Add(scores, graph.Max(graph.Min(total, linear.limits[1]), linear.limits[0]))
    for part in (own for own in model.parts if len(own.trees)):
        sums = graph.Cast(_trees(graph, model, part, columns, places), to=FLOAT64)
        own = (
            graph.MatMul(sums, part.scale) if part.scale.ndim == 2 else graph.Mul(sums, part.scale)
        )
        if part.outputs.tolist() == list(range(outputs)):
            scores = graph.Add(scores, own)
        else:
            where = graph.Expand(part.outputs.astype(np.int64), graph.Shape(own))
            scores = graph.ScatterElements(scores, where, own, axis=1, reduction="add")

    answers = _linked(graph, model, scores)
    if output_map.bounds is not None:
        answers = graph.Max(graph.Min(answers, output_map.bounds[1]), output_map.bounds[0])
    notes = {"features": json.dumps(schema.feature_names), "outputs": json.dumps(schema.outputs)}
    taken, name = {own.name for own in graph.body.input}, "predictions"
    while name in taken:
        name += "_"
    return graph.finish(answers, name, outputs, notes)


def _features(graph: Graph, model: Model, dtype: DTypeLike) -> str:
    """The encoded matrix."""
    schema = model.schema
    if "category" not in schema.feature_kinds:
        matrix = graph.Cast(graph.input("X", dtype, ["rows", len(schema.features)]), to=FLOAT64)
    else:
        cells = []
        for feature in schema.features:
            own = graph.input(
                feature.name, object if feature.kind == "category" else dtype, ["rows"]
            )
            if feature.kind == "category":
                words = feature.categories or ("",)
                codes = (
                    np.arange(len(words), dtype=np.float32)
                    if feature.categories
                    else np.full(1, np.nan)
                )
                own = graph.LabelEncoder(
                    own, keys_strings=words, values_floats=codes, default_float=np.nan
                )
            cells.append(graph.Unsqueeze(graph.Cast(own, to=FLOAT64), [1]))
        matrix = graph.Concat(*cells, axis=1)
    conventions = Conventions(None, schema.spelling)
    for marker in conventions.as_compared(np.array(conventions.missing_numbers)):
        is_number = np.isin(schema.feature_kinds, ["number"] + ["boolean"] * (marker not in (0, 1)))
        compared = _as_float32(graph, matrix) if marker.dtype == np.float32 else matrix
        matrix = graph.Where(
            graph.And(graph.Equal(compared, float(marker)), is_number), np.nan, matrix
        )
    for place, feature in enumerate(schema.features):
        if feature.kind == "date" and feature.time_zones not in ((), UTC):
            offset = _offset(graph, graph.Gather(matrix, [place], axis=1), feature.time_zones[0])
            is_here = np.arange(len(schema.features)) == place
            matrix = graph.Where(is_here, graph.Add(matrix, offset), matrix)
    return matrix


def _offset(graph: Graph, instant: str, zone: str) -> str:
    """From Unix time to a zone's clock."""
    starts, offsets = transitions(zone, *_ZONE_YEARS)
    passed = graph.Cast(graph.GreaterOrEqual(instant, np.append(-np.inf, starts)), to=FLOAT64)
    return graph.MatMul(passed, np.diff(offsets, prepend=0)[:, None])


def _columns(graph: Graph, model: Model, features: str) -> tuple[str, Any]:
    """The features and then the derived columns, and where each of the model's columns is there."""
    derived: list[str] = []
    places = []
    for column in model.columns:
        if column.kind == "number":
            places.append(column.input)
        else:
            places.append(len(model.schema.features) + len(derived))
            derived.append(_derived(graph, column, graph.Gather(features, [column.input], axis=1)))
    return graph.Concat(features, *derived, axis=1) if derived else features, np.array(places)


def _derived(graph: Graph, column: Column, value: str) -> str:
    if column.kind == "lookup":
        return _looked_up(graph, column, value)
    if column.kind in SET_KINDS:
        code, missing = _code(graph, column, value), float(MAX_SET_CATEGORIES)
        return graph.Where(graph.Less(code, missing), code, missing)
    is_known = graph.Less(graph.Abs(value), 1e14)
    days = graph.Floor(graph.Div(graph.Where(is_known, value, 0.0), _DAY_SECONDS))
    if column.kind == "time_of_day":
        own = graph.Sub(value, graph.Mul(days, _DAY_SECONDS))
    else:
        table = _calendar(column)
        own = graph.Gather(table, graph.Mod(graph.Cast(days, to=INT64), len(table)))
    return graph.Where(is_known, graph.Cast(own, to=FLOAT64), np.nan)


def _code(graph: Graph, column: Column, value: str) -> str:
    if column.kind == "category":
        return _looked_up(graph, column, value) if len(column.table) else value
    if column.kind == "float32_code":
        position = _as_float32(graph, value)
    else:
        position = graph.Where(graph.Less(graph.Abs(value), 1.0), 0.0, value)
    return graph.Where(graph.IsNaN(value), value, _looked_up(graph, column, position))


def _looked_up(graph: Graph, column: Column, position: str) -> str:
    last = float(len(column.table) - 1)
    is_inside = graph.And(graph.GreaterOrEqual(position, 0.0), graph.Less(position, last))
    place = graph.Cast(graph.Where(is_inside, position, last), to=INT64)
    return graph.Gather(np.array(column.table, np.float64), place)


def _as_float32(graph: Graph, value: str) -> str:
    return graph.Cast(graph.Cast(value, to=FLOAT32), to=FLOAT64)


def _calendar(column: Column) -> Any:
    """The column on each day from 1970 on, until the calendar repeats."""
    if column.kind == "weekday":
        return (np.arange(7, dtype=np.int16) + 3) % 7 + 1
    days = np.arange(_DAYS_IN_400_YEARS).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    day, month = (days - months).astype(np.int16) + 1, months.astype(np.int16) % 12
    leap_year = np.arange("2024-01", "2025-01", dtype="datetime64[M]").astype("datetime64[D]")
    before = (leap_year - leap_year[0]).astype(np.int16)
    return {"day_of_month": day, "month": month + 1}.get(column.kind, before[month] + day)


def _trees(graph: Graph, model: Model, part: Part, columns: str, places: Any) -> str:
    arrays = part.trees.arrays
    first_node, is_leaf = arrays["first_node"], arrays["left"] < 0
    tree = np.arange(len(part.trees)).repeat(np.diff(first_node))
    node = np.arange(len(tree)) - first_node[tree]
    is_set = np.append(model.columns.is_kind(*SET_KINDS), False)[arrays["feature"]]
    nodes = {
        "treeids": tree,
        "nodeids": node,
        "featureids": np.where(is_leaf, 0, places[arrays["feature"]]),
        "modes": np.select([is_leaf, is_set], [b"LEAF", b"BRANCH_EQ"], b"BRANCH_LEQ"),
        "values_as_tensor": arrays["threshold"].copy(),
        "truenodeids": np.where(is_leaf, 0, arrays["left"]),
        "falsenodeids": np.where(is_leaf, 0, arrays["left"] + 1),
        "missing_value_tracks_true": arrays["missing_left"].astype(np.int64),
    }
    if is_set.any():
        nodes = _with_sets_as_chains(
            nodes, np.flatnonzero(is_set), arrays["sets"], np.diff(first_node)
        )
    values = part.leaves.dense().values
    leaf, target = np.nonzero((values != 0) | (np.arange(values.shape[1]) == 0))
    return graph.TreeEnsembleRegressor(
        columns,
        n_targets=values.shape[1],
        **{f"nodes_{name}": own for name, own in nodes.items()},
        target_treeids=tree[is_leaf][leaf],
        target_nodeids=node[is_leaf][leaf],
        target_ids=target,
        target_weights=values[leaf, target],
    )


def _with_sets_as_chains(
    nodes: dict[str, Any], splits: Any, sets: Any, sizes: Any
) -> dict[str, Any]:
    """The operator with vector leaves cannot test membership, so each member gets a node."""
    members = np.unpackbits(sets, axis=1, bitorder="little")
    # The last code stands for missing. ONNX Runtime joins chains whatever way they send NaN.
    members[:, MAX_SET_CATEGORIES] = nodes["missing_value_tracks_true"][splits]
    # A further one is never met, and gives an empty set something to test.
    members = np.column_stack([members, ~members.any(axis=1)])
    owner, code = np.nonzero(members)
    is_first, is_last = np.diff(owner, prepend=-1) > 0, np.diff(owner, append=len(sets)) > 0
    chain = {name: own[splits[owner]] for name, own in nodes.items()}
    trees = chain["treeids"][~is_first]
    chain["nodeids"][~is_first] = sizes[trees] + np.arange(len(trees)) - trees.searchsorted(trees)
    chain["falsenodeids"][~is_last] = chain["nodeids"][~is_first]
    chain["values_as_tensor"] = code.astype(np.float64)
    joined = {
        name: np.concatenate([np.delete(own, splits), chain[name]]) for name, own in nodes.items()
    }
    order = np.lexsort((joined["nodeids"], joined["treeids"]))
    return {name: own[order] for name, own in joined.items()}


def _linked(graph: Graph, model: Model, scores: str) -> str:
    pieces, start = [], 0
    for kind, size in model.output_map.links:
        own, start = graph.Slice(scores, [start], [start + size], [1]), start + size
        if kind == "logistic":
            own = graph.Div(1.0, graph.Add(1.0, graph.Exp(graph.Neg(own))))
        elif kind == "softmax":
            own = graph.Softmax(own, axis=1)
        elif kind == "exp":
            own = graph.Exp(graph.Min(own, 700.0))
        elif kind == "sort":
            own = graph.TopK(own, [size], axis=1, largest=0, results=2)
        pieces.append(own)
    return graph.Concat(*pieces, axis=1)
