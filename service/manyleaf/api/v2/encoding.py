"""Predictions to an inference response."""

from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from manyleaf.api.encoding import Headers, Kept, json_array
from manyleaf.api.problems import Refusal
from manyleaf.api.v2.messages import HEADER_LENGTH, LABELS, PREDICTIONS, InferRequest, WantedOutput
from manyleaf.store.loaded import Loaded
from manyleaf.tables.messages import nearest_hint, show
from manyleaf.tables.schema import Schema, label_text

_OF_NUMBERS: list[WantedOutput] = [{"name": PREDICTIONS}]
_OF_CLASSES: list[WantedOutput] = [*_OF_NUMBERS, {"name": LABELS}]


def write(
    request: InferRequest, loaded: Loaded, predictions: NDArray[np.float64], _: Kept
) -> tuple[Headers, bytes]:
    schema, version = loaded.model.schema, loaded.version
    usually_binary = (request.get("parameters") or {}).get("binary_data_output", False)
    usual = _OF_NUMBERS if schema.task == "regression" else _OF_CLASSES
    wanted = {own["name"]: own.get("parameters") or {} for own in request.get("outputs") or usual}
    outputs, blocks = [], []
    for name, parameters in wanted.items():
        if parameters.get("classification"):
            detail = f'the classification extension is not served; ask for the output "{LABELS}"'
            raise Refusal(422, detail, field="outputs")
        cells = _cells(name, schema, predictions)
        is_text = cells.dtype == object
        output: dict[str, Any] = {
            "name": name,
            "datatype": "BYTES" if is_text else "FP64",
            "shape": cells.shape,
        }
        if parameters.get("binary_data", usually_binary):
            blocks.append(
                _strings(cells) if is_text else cells.ravel().data.cast("B") if cells.size else b""
            )
            output["parameters"] = {"binary_data_size": len(blocks[-1])}
        else:
            output["data"] = cells.ravel().tolist() if is_text else json_array(cells.ravel())
        outputs.append(output)
    answer = {"model_name": version.model, "model_version": str(version.number), "outputs": outputs}
    if (own_id := request.get("id")) is not None:
        answer["id"] = own_id
    header = orjson.dumps(answer)
    if not blocks:
        return [(b"content-type", b"application/json")], header
    headers = [(b"content-type", b"application/octet-stream"), (HEADER_LENGTH, b"%d" % len(header))]
    return headers, b"".join([header, *blocks])


def _cells(name: str, schema: Schema, predictions: NDArray[np.float64]) -> NDArray[Any]:
    if name == PREDICTIONS:
        return predictions
    if name == LABELS and schema.task != "regression":
        chosen = zip(schema.targets, schema.class_positions(predictions).T, strict=True)
        return np.column_stack(
            [np.array(list(map(label_text, own.classes)), object)[at] for own, at in chosen]
        )
    if name in schema.outputs:
        return predictions[:, [schema.outputs.index(name)]]
    hint = nearest_hint(name, [PREDICTIONS, *schema.outputs])
    detail = (
        f'the model has no output {show(name)}{hint}; ask for "{PREDICTIONS}", or leave outputs out'
    )
    raise Refusal(422, detail, field="outputs")


def _strings(cells: NDArray[Any]) -> bytes:
    texts = cells.ravel().tolist()
    encoded = {text: text.encode() for text in set(texts)}
    framed = {text: len(own).to_bytes(4, "little") + own for text, own in encoded.items()}
    return b"".join(map(framed.__getitem__, texts))
