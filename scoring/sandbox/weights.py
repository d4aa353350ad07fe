"""Counting the weights that a model stores. Only the child imports this."""

import hashlib
from math import isqrt

import numpy as np
from onnx import NodeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from scoring.sandbox.graph import Parsed, parts

# Lists this short, of 64-bit integers, are shapes and axes.
_LONGEST_SHAPE = 8
# Of one point of a grid: x, y, z and the homogeneous coordinate of `affine_grid`.
_MAX_COORDINATES = 4


def count(parsed: Parsed) -> int:
    """Exporters also store shapes, blank states, grids and copies. Those do not count."""
    model, large = parsed
    nodes = list(parts(model, NodeProto))
    bits = {
        node.input[1]: next((a.i for a in node.attribute if a.name == "bits"), 4)
        for node in nodes
        if node.op_type == "MatMulNBits"
    }
    places = [sparse.indices for sparse in parts(model, SparseTensorProto)]
    inside = (t for t in parts(model, TensorProto) if t.data_location != TensorProto.EXTERNAL)
    stored = [*large.items(), *((t.name, _values(t)) for t in inside if t not in places)]
    lists = (a for n in nodes for a in n.attribute if a.name in ("value_floats", "value_ints"))
    stored += [("", np.array(helper.get_attribute_value(each))) for each in lists]
    sizes = {}
    for name, values in stored:
        is_shape = values.dtype == np.int64 and values.size <= _LONGEST_SHAPE
        if not is_shape and not _is_grid(values):
            # Sorted, as a tied weight may be stored again in another order.
            words = np.sort(values.view(f"u{min(8, values.itemsize)}"), axis=None)
            sizes[hashlib.sha256(words.data).digest()] = values.size * 8 // bits.get(name, 8)
    return sum(sizes.values())


def _values(tensor: TensorProto) -> np.ndarray:
    """Of a text, its characters."""
    if tensor.data_type == TensorProto.STRING:
        return np.frombuffer(b"".join(tensor.string_data), np.uint8)
    return numpy_helper.to_array(tensor)


def _is_grid(values: np.ndarray) -> bool:
    """Constant, or evenly spaced coordinates. A vector may be a norm's untrained gain."""
    if values.ndim == 1:
        return False
    if _is_linear(values):
        return True
    coordinate_axes = [a for a, size in enumerate(values.shape) if 1 < size <= _MAX_COORDINATES]
    for axis in coordinate_axes:
        coordinates = np.moveaxis(values, axis, 0).squeeze()
        # A grid of rows and columns may be stored as a list of points.
        side = isqrt(coordinates.shape[-1])
        if coordinates.shape[1:] == (side * side,):
            coordinates = coordinates.reshape(len(coordinates), side, side)
        if coordinates.ndim > 2 and all(map(_is_linear, coordinates)):
            return True
    return False


def _is_linear(values: np.ndarray) -> bool:
    """Constant, or rising evenly along its axes."""
    # A corner settles nearly every case.
    for part in (values[(slice(3),) * values.ndim], values):
        numbers, axes = np.float32(part), [a for a, size in enumerate(part.shape) if size > 2]
        rounding = 1e-6 * np.abs(numbers).max(initial=0)
        bends = [np.diff(numbers, 2, axis) for axis in axes] or [numbers - numbers.flat[:1]]
        if any((np.abs(each) > rounding).any() for each in bends):
            return False
    return True
