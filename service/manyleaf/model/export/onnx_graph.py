"""Builds an ONNX graph by calling its operators."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from manyleaf.extras import import_extra

onnx = import_extra("onnx", "onnx", "exporting to ONNX")

FLOAT32: int = onnx.TensorProto.FLOAT
FLOAT64: int = onnx.TensorProto.DOUBLE
INT64: int = onnx.TensorProto.INT64
_OPSETS = {"": 17, "ai.onnx.ml": 3}
_OF_ML = ("LabelEncoder", "TreeEnsembleRegressor")


class Graph:
    """`graph.Add(x, 1.0)` adds a node and names its result. What is not a name is a constant."""

    def __init__(self) -> None:
        self.body = onnx.GraphProto(name="manyleaf")
        # Inputs have their features' names.
        self._names = (f"manyleaf/{number}" for number in count())

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*inputs: Any, results: int = 1, **attributes: Any) -> str:
            names = [next(self._names) for _ in range(results)]
            domain = "ai.onnx.ml" if operator in _OF_ML else ""
            node = self.body.node.add(op_type=operator, domain=domain, output=names)
            node.input.extend(
                own if isinstance(own, str) else self._constant(own) for own in inputs
            )
            for name, value in attributes.items():
                _set(node.attribute, name, value)
            return names[0]

        return add

    def input(self, name: str, dtype: Any, shape: list[str | int]) -> str:
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.body.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
        return name

    def finish(self, result: str, name: str, width: int, notes: dict[str, str]) -> Any:
        self.body.node.add(op_type="Identity", input=[result], output=[name])
        self.body.output.append(onnx.helper.make_tensor_value_info(name, FLOAT64, ["rows", width]))
        opsets = [onnx.helper.make_opsetid(*own) for own in _OPSETS.items()]
        model = onnx.helper.make_model(
            self.body, opset_imports=opsets, ir_version=8, producer_name="manyleaf"
        )
        onnx.helper.set_model_props(model, notes)
        return model

    def _constant(self, value: Any) -> str:
        self.body.initializer.append(
            onnx.numpy_helper.from_array(np.asarray(value), name := next(self._names))
        )
        return name


def _set(attributes: Any, name: str, value: Any) -> None:
    if name.endswith("_as_tensor"):
        value = onnx.numpy_helper.from_array(value)
    if not isinstance(value, np.ndarray):
        attributes.append(onnx.helper.make_attribute(name, value))
        return
    # make_attribute would look at the type of each of millions of values.
    field = {"S": "strings", "f": "floats"}.get(value.dtype.kind, "ints")
    attributes.add(
        name=name, type=getattr(onnx.AttributeProto, field.upper()), **{field: value.tolist()}
    )
