"""Changes to a model file that know its structure, so that most get past the first checks."""

import copy
import json

import numpy as np
import safetensors.numpy

from manyleaf.model import container

INTEGERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 7, 8, 255, 256, 10_000, 65_535, 2**31 - 1]
FLOATS = [0.0, -0.0, -1.0, 0.5, 5e-324, 1e-40, 1e14, 1e38, 3e38, 1e300, 1.7e308, np.inf, np.nan]
DTYPES = ["?", "i1", "u1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
WORDS = [
    *("", " ", "\0", "\ud800", "\U0001f333", '"\\\n', "*", "^.*$", "1e999", "9" * 30, "x" * 5000),
    *("number", "boolean", "category", "date", "time", "regression", "multilabel", "multiclass"),
    *("identity", "logistic", "softmax", "exp", "sort", "BF16", "F8_E4M3", "F4", "target_1_lower"),
]
VALUES = [None, True, False, [], {}, [[]], {"": {}}, 2**63, 2**64, 10**400]
# Around the sizes at which the predictor changes its method.
LEAVES = [1, 2, 3, 16, 17, 64, 65, 256, 257, 700]
WIDTHS = [1, 2, 3, 5, 8, 9, 24, 130]


def mutated(data, random):
    document, arrays = container.unpack(data)
    arrays = {name: arrays[name].copy() for name in sorted(arrays)}
    if random.random() < 0.3:
        regrow(document, arrays, random)
    for _ in range(pick(random, [0, 1, 1, 1, 1, 2, 4])):
        kind = pick(random, [*[change_cells, change_json] * 4, change_array, add_array, inflate])
        kind(document if kind is change_json else arrays, random)
    data = pack(document, arrays, random if random.random() < 0.05 else None)
    return signed(change_bytes(data, random) if random.random() < 0.08 else data)


def pick(random, choices):
    return choices[random.integers(len(choices))]


def pack(document, arrays, random=None):
    """In a fixed order, and with a changed safetensors header if `random` is given."""
    data = safetensors.numpy.save({k: np.array(v, order="C") for k, v in arrays.items()})
    end = 8 + int.from_bytes(data[:8], "little")
    text = json.dumps({"sha256": "0" * 64, **document}, separators=(",", ":"))
    header = json.loads(data[8:end])
    if random:
        change_json(header, random)
    head = json.dumps({"__metadata__": {"manyleaf": text}, **header}, separators=(",", ":"))
    return len(head).to_bytes(8, "little") + head.encode() + data[end:]


def signed(data):
    if container._MARKER not in data:
        return data
    head, _, tail = container._around_checksum(data)
    return b"".join((head, container._checksum(head, tail), tail))


def change_bytes(data, random):
    at, size = random.integers(len(data)), pick(random, [1, 1, 4, 8])
    at = pick(random, [at, at, at % 8])
    new = pick(random, [random.bytes(size), random.bytes(size), b"\xff" * size, b""])
    return data[:at] + new + pick(random, [data[at + size :]] * 5 + [data[at:], b""])


def change_cells(arrays, random):
    cells = pick(random, [array for array in arrays.values() if array.size]).flat
    at = pick(random, [0, -1, slice(None), *random.integers(len(cells), size=3)])
    other = cells[random.integers(len(cells))].item()
    extreme = pick(random, FLOATS) * pick(random, [1, -1])
    extreme = extreme if isinstance(other, float) else pick(random, INTEGERS)
    with np.errstate(all="ignore"):
        value = np.array(pick(random, [other, other + 1, other - 1, extreme, extreme]))
        cells[at] = value.astype(cells.base.dtype)


def change_array(arrays, random):
    array = np.atleast_1d(arrays.pop(name := pick(random, list(arrays))))
    with np.errstate(all="ignore"):
        retyped = array.astype(pick(random, DTYPES))
    forms = [array[1:], array[:0], array[::-1], array.T, array.ravel(), array[None], retyped]
    forms += [np.concatenate([array, array[-1:]]), np.zeros((), array.dtype)]
    if random.random() < 0.8:
        arrays[name] = pick(random, forms)


def add_array(arrays, random):
    name, rows = pick(random, [("margins", 52), ("bounds", 2), ("linear_limits", 2), ("x", 1)])
    arrays[name] = random.random((rows, np.size(arrays.get("offset"))))


def inflate(arrays, random):
    """Numbers that are each finite may not be when they meet."""
    for array in arrays.values():
        if array.dtype.kind == "f" and random.random() < 0.4:
            array.fill(np.finfo(array.dtype).max * pick(random, [1, -1, 0.3, 0.1]))


def change_json(holder, random):
    if not holder:
        return
    key = pick(random, list(holder) if isinstance(holder, dict) else range(len(holder)))
    old = holder[key]
    if old and isinstance(old, dict | list) and random.random() < 0.85:
        change_json(old, random)
        return
    action = random.integers(10)
    if action == 0:
        del holder[key]
    elif action == 1 and isinstance(holder, list):
        holder += copy.deepcopy([old] * pick(random, [1, 1, 300]))
    elif action == 1:
        holder[pick(random, WORDS)] = holder.pop(key)
    elif action == 2:
        depth = pick(random, [1, 30, 250, 300])
        holder[key] = json.loads("[" * depth + "]" * depth)
    else:
        alike = {bool: [not old], int: INTEGERS, float: FLOATS, str: WORDS}.get(type(old), VALUES)
        choices = alike if action > 5 else pick(random, [INTEGERS, FLOATS, WORDS, VALUES])
        holder[key] = copy.deepcopy(pick(random, choices))


def regrow(document, arrays, random):
    """Puts in valid columns and trees of shapes that no training would give."""
    count, outputs = pick(random, [1, 5, 300]), len(arrays["offset"])
    kinds, table_sizes = random.integers(8, size=count), random.integers(1, 9, count)
    parts, lefts, leaf_sizes, value_columns, values, scales = [], [], [], [], 0, 0
    for _ in range(pick(random, [1, 1, 2, 5])):
        own = [_tree(random) for _ in range(pick(random, [0, 1, 3, 9]))]
        lefts += own
        width, leaves = pick(random, WIDTHS), sum(left.count(-1) for left in own)
        mixes, sparse, averages = (random.random(3) < 0.4).tolist()
        fields = {"trees": len(own), "first_round": pick(random, [0, 2]), "width": width}
        fields |= {"outputs": pick(random, WIDTHS) if mixes else width}
        parts.append(fields | {"mixes": mixes, "sparse": sparse, "averages": averages})
        is_stored = random.random((leaves, width)) < (pick(random, [0.02, 0.5]) if sparse else 1)
        leaf_sizes += is_stored.sum(axis=1).tolist() if sparse else []
        value_columns += is_stored.nonzero()[1].tolist() if sparse else []
        values += is_stored.sum()
        scales += fields["outputs"] * (width if mixes else 1)
    left = np.array([child for own in lefts for child in own], np.int32)
    feature = random.integers(count, size=(left >= 0).sum())
    thresholds = np.r_[random.normal(size=pick(random, [2, 999])), FLOATS[:-1], -np.inf, -1.7e308]
    new = {
        "column_input": random.integers(len(document["table"]["features"]), size=count),
        "column_kind": kinds,
        "table_start": np.r_[0, table_sizes.cumsum()],
        "tables": random.normal(size=table_sizes.sum()),
        "first_node": np.cumsum([0, *map(len, lefts)]),
        "left": left,
        "cover": np.ones(len(left)),
        "feature": feature,
        "threshold": random.choice(thresholds, len(feature)),
        "missing_left": random.integers(2, size=len(feature)),
        "gain": np.ones(len(feature)),
        "sets": random.integers(256, size=((kinds[feature] == 1).sum(), 32)),
        "values": random.normal(size=values),
        "leaf_sizes": leaf_sizes,
        "value_column": value_columns,
        "part_outputs": random.integers(outputs, size=sum(part["outputs"] for part in parts)),
        "scale": random.normal(size=scales),
    }
    arrays |= {name: np.array(cells, arrays[name].dtype) for name, cells in new.items()}
    document["parts"] = parts


def _tree(random):
    """Each node's left child: a chain, a balanced tree, or one of any shape."""
    left, open_nodes, shape = [-1], [0], random.integers(3)
    for draw in random.random(pick(random, LEAVES) - 1):
        left[open_nodes.pop([-1, 0, int(draw * len(open_nodes))][shape])] = len(left)
        open_nodes += len(left), len(left) + 1
        left += -1, -1
    return left
