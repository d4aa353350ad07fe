"""Reading a model's graph and weights. Only the child imports this."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, helper

from scoring.errors import InputError

Part = TypeVar("Part", bound=Message)

_LARGE_BYTES = 1 << 16
_PLAIN_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT8, TensorProto.UINT8)


class Parsed(NamedTuple):
    model: onnx.ModelProto
    # By name. Inside the model, they would be copied several times while it loads.
    large: dict[str, np.ndarray]


def parse(graph: bytearray, weights: bytearray, name: str) -> Parsed:
    """It follows no path that the model names. It empties `graph`, to save memory."""
    model = onnx.ModelProto()
    try:
        model.ParseFromString(memoryview(graph))
    except DecodeError as error:
        raise InputError("The model's file is damaged or cut short. Export it again.") from error
    graph.clear()
    _require_weights(model, weights, name)
    large, emptied = {}, []
    for tensor in model.graph.initializer:
        if tensor.data_type in _PLAIN_TYPES and len(own := _bytes(tensor, weights)) >= _LARGE_BYTES:
            values = np.frombuffer(own, helper.tensor_dtype_to_np_dtype(tensor.data_type))
            large[tensor.name] = np.require(values.reshape(tensor.dims), requirements="A")
            _put_inside(tensor, b"")
            emptied.append(tensor)
    for tensor in parts(model, TensorProto):
        if tensor.data_location == TensorProto.EXTERNAL:
            _put_inside(tensor, bytes(_bytes(tensor, weights)))
    for tensor in emptied:
        # ONNX Runtime takes from memory only those tensors that claim to be in a file.
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="in memory")
    # A new copy, as protobuf never frees a part of a message.
    return Parsed(onnx.load_model_from_string(model.SerializeToString()), large)


def parts(message: Any, kind: type[Part]) -> Iterator[Part]:
    """At any depth: in branches, loops, functions and attributes too."""
    if isinstance(message, kind):
        yield message
    if isinstance(message, TensorProto):
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from parts(part, kind)


def _require_weights(model: onnx.ModelProto, weights: bytearray, name: str) -> None:
    outside = (t for t in parts(model, TensorProto) if t.data_location == TensorProto.EXTERNAL)
    files = sorted({_place_of(tensor).get("location", "") for tensor in outside})
    if len(files) > 1:
        raise InputError(
            f"The model keeps its weights in {len(files)} files. Save them in one, with "
            "`onnx.save(onnx.load(OLD), NEW)`."
        )
    if files and not weights:
        raise InputError(
            f"The model keeps its weights in a second file, {files[0][:80]!r}. In a browser, "
            f"choose both. Elsewhere, keep it beside the model under the name {name + '.data'!r}."
        )


def _place_of(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _bytes(tensor: TensorProto, weights: bytearray) -> Any:
    if tensor.data_location != TensorProto.EXTERNAL:
        return tensor.raw_data
    place = _place_of(tensor)
    start = int(place.get("offset", 0))
    stop = start + int(place.get("length", len(weights) - start))
    if not 0 <= start <= stop <= len(weights):
        raise InputError(
            "The weights file is cut short, or belongs to another model. Export both again."
        )
    return memoryview(weights)[start:stop]


def _put_inside(tensor: TensorProto, content: bytes) -> None:
    tensor.ClearField("external_data")
    tensor.data_location, tensor.raw_data = TensorProto.DEFAULT, content
