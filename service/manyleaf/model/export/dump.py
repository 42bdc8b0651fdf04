"""A model as JSON for people and other programs to read. docs/interop.md describes it."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import orjson

from manyleaf.core.forest import Part
from manyleaf.model.model import Model
from manyleaf.model.splits import Split, splits_of
from manyleaf.tables.decoding import cell_of

_LARGEST = float(np.finfo(np.float64).max)


def write_json(model: Model, stream: BinaryIO) -> None:
    """A line for each field and each node."""
    schema, output_map = model.schema, model.output_map
    head: dict[str, Any] = {
        "task": schema.task,
        "features": [feature.model_dump() for feature in schema.features],
        "outputs": schema.outputs,
        "offset": output_map.offset.tolist(),
        "links": output_map.links,
    }
    if schema.spelling.missing:
        head["missing"] = schema.spelling.missing
    if output_map.bounds is not None:
        head["bounds"] = output_map.bounds.tolist()
    if linear := output_map.linear:
        terms = zip(linear.inputs, linear.ranges.tolist(), linear.weights.tolist(), strict=True)
        head["linear_limits"] = linear.limits.tolist()
        head["linear_terms"] = [
            {
                "feature": schema.feature_names[at],
                "low": low,
                "centre": centre,
                "high": high,
                "weights": weights,
            }
            for at, (low, centre, high), weights in terms
        ]
    fields = (b' "%b": %b,\n' % (key.encode(), orjson.dumps(own)) for key, own in head.items())
    stream.write(b'{\n%b "trees": [' % b"".join(fields))
    trees = (tree for part in model.parts for tree in _trees(model, part))
    for number, tree in enumerate(trees):
        stream.write(b"," * bool(number) + tree)
    stream.write(b"\n ]\n}\n")


def _trees(model: Model, part: Part) -> Iterator[bytes]:
    outputs = [model.schema.outputs[at] for at in part.outputs]
    first_leaves = part.trees.first_leaves()
    for index, tree in enumerate(part.trees.cut(range(len(part.trees) + 1), model.columns)):
        sums = part.leaves.between(*first_leaves[index : index + 2]).dense().values
        leaves = iter((sums @ part.scale if part.scale.ndim == 2 else sums * part.scale).tolist())
        splits, lines = splits_of(model, tree), []
        by_node = zip(tree.arrays["left"].tolist(), tree.arrays["cover"].tolist(), strict=True)
        for node, (left, cover) in enumerate(by_node):
            own = {"values": next(leaves)} if left < 0 else _question(model, next(splits), left)
            lines.append(orjson.dumps({"node": node, **own, "cover": cover}))
        head = orjson.dumps({"round": part.first_round + index + 1, "outputs": outputs})
        yield b'\n  %b,"nodes":[\n   %b\n  ]}' % (head[:-1], b",\n   ".join(lines))


def _question(model: Model, split: Split, left: int) -> dict[str, Any]:
    feature = model.schema.features[split.column.input]
    question: dict[str, Any] = {"feature": feature.name}
    if split.codes_left is not None:
        question["in"] = [
            cell_of(feature, code) for code in np.flatnonzero(split.codes_left).tolist()
        ]
    else:
        question |= {} if split.column.kind == "number" else {"part": split.column.kind}
        # JSON has no infinity.
        question["at_most"] = min(max(split.threshold, -_LARGEST), _LARGEST)
    return question | {"yes": left, "no": left + 1, "missing": left + (not split.missing_left)}
