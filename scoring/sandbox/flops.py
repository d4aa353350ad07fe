"""Counting a model's work for one clip. Only the child imports this."""

import re
from collections.abc import Callable, Mapping, Sequence
from graphlib import TopologicalSorter
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, helper, inliner

from scoring.results.costs import Uncounted
from scoring.sandbox.graph import parts

Shape = Sequence[int]


class UncountableError(Exception):
    """Its argument is the reason."""


def _attribute(node: NodeProto, name: str) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), None)


def _einsum(node: NodeProto, inputs: list[Shape], _: Shape) -> int:
    terms, arrow, result = _attribute(node, "equation").decode().replace(" ", "").partition("->")
    if len(inputs) > 2:
        raise UncountableError(Uncounted.OTHER_WORK)  # its cost depends on the products' order
    sizes: dict[str | int, int] = {}
    for term, shape in zip(terms.split(","), inputs, strict=True):
        before, _, after = term.partition("...")
        unnamed = range(len(before) + len(after) - len(shape), 0)
        for axis, size in zip([*before, *unnamed, *after], shape, strict=True):
            sizes[axis] = max(size, sizes.get(axis, 1))
    shared = set.intersection(*(set(term) - {"."} for term in terms.split(",")))
    is_product = len(inputs) == 2 and (shared - set(result) if arrow else shared)
    return prod(sizes.values()) if is_product else 0


def _attention(_: NodeProto, inputs: list[Shape], output: Shape) -> int:
    keys = inputs[1][-2] + (inputs[4][-2] if len(inputs) > 4 and inputs[4] else 0)
    return keys * (prod(inputs[0]) + prod(output))


def _recurrence(_: NodeProto, inputs: list[Shape], __: Shape) -> int:
    return prod(inputs[0][:2]) * (prod(inputs[1]) + prod(inputs[2]))


# Each gives a node's multiply-adds, from the shapes of its inputs and of its first output.
_PRODUCTS: dict[str, Callable[[NodeProto, list[Shape], Shape], int]] = {
    **dict.fromkeys(
        ("Conv", "ConvInteger", "DeformConv"), lambda _, ins, out: prod(out) * prod(ins[1][1:])
    ),
    "QLinearConv": lambda _, ins, out: prod(out) * prod(ins[3][1:]),
    "ConvTranspose": lambda _, ins, out: prod(ins[0]) * prod(ins[1][1:]),
    **dict.fromkeys(
        ("MatMul", "MatMulInteger", "MatMulNBits", "QLinearMatMul"),
        lambda _, ins, out: prod(out) * ins[0][-1],
    ),
    "Gemm": lambda _, ins, out: prod(ins[0]) * out[1],
    "Einsum": _einsum,
    "Attention": _attention,
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrence),
}


# These only move or name values.
_MOVING = {
    *("Cast", "CastLike", "Concat", "Constant", "ConstantOfShape", "DepthToSpace", "Expand"),
    *("Flatten", "Identity", "If", "Pad", "Reshape", "Shape", "Size", "Slice", "SpaceToDepth"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
}
# These look up a few of their input's values.
_PICKING = {"Gather", "GatherElements", "GatherND"}
_POOLING = {"AveragePool", "LpPool", "MaxPool"}
# These hand on lists, which have no shape. They too only move values.
_LISTING = {"ConcatFromSequence", "SplitToSequence", "Loop"}
# One of these can do the work of a product, in a way that shapes do not tell.
_OPAQUE = {"Det", "RoiAlign", "MaxRoiPool", "TfIdfVectorizer"}
# Their output's shape follows the values of any input, or of any but the first.
_SHAPED_BY_ANY = {
    *("ConstantOfShape", "If", "ImageDecoder", "Loop", "NonMaxSuppression", "NonZero", "Range"),
    *("HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix"),
    *("StringNormalizer", "StringSplit", "Unique"),
}
_SHAPED_BY_LATER = {
    *("AffineGrid", "CenterCropPad", "Col2Im", "Compress", "DFT", "Expand", "MaxUnpool", "OneHot"),
    *("Pad", "Reshape", "Resize", "Slice", "Split", "SplitToSequence", "Squeeze", "STFT", "Tile"),
    *("TopK", "Unsqueeze", "Upsample"),
}
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


class Counter:
    """From the shapes in a real run, as a graph's own are often unknown, and may be false."""

    def __init__(self, model: onnx.ModelProto, clip: str) -> None:
        """`clip` is the name of the input. Raises UncountableError."""
        # ONNX Runtime may run an operator of its own in place of a function with the same name.
        if any(re.match(r"$|ai\.onnx|com\.m|org\.pytorch", f.domain) for f in model.functions):
            raise UncountableError(Uncounted.UNKNOWN_OPERATOR)
        # The model to run: it also gives the shapes.
        self.model = inliner.inline_local_functions(model)
        graph = self.model.graph
        _require_countable(graph)
        # Whether a clip's values can change a shape, and so the count.
        self.varies = False
        self._nodes, changing = list[NodeProto](), {clip}
        for node in _in_order(graph):
            kind, fed = node.op_type, changing.intersection(_inputs(node))
            shaping = node.input[1:] if kind in _SHAPED_BY_LATER or "Reduce" in kind else ()
            self.varies |= bool(fed if kind in _SHAPED_BY_ANY else fed.intersection(shaping))
            from_shapes = kind in ("Shape", "Size") and not self.varies
            if changes := bool(fed and not from_shapes) or kind.startswith(_RANDOM):
                changing.update(node.output)
            # Other work on the weights alone is done once, when the model loads.
            if kind in _PRODUCTS or (changes and not _only_moves(node)):
                self._nodes.append(node)
        del graph.value_info[:]  # or a false one would be taken for the shape
        for name in {n for node in self._nodes for n in (*node.input, *node.output[:1]) if n}:
            graph.node.append(helper.make_node("Shape", [name], [f"shape of {name}"]))
            graph.output.add().name = f"shape of {name}"

    def work_in(self, outputs: Mapping[str, np.ndarray]) -> tuple[int, int]:
        """The FLOPs, and the number of other operations."""

        def shape(name: str) -> Shape:
            return outputs[f"shape of {name}"].tolist() if name else []

        flops = other = 0
        for node in self._nodes:
            shapes = [shape(name) for name in node.input], shape(node.output[0])
            products = _PRODUCTS[node.op_type](node, *shapes) if node.op_type in _PRODUCTS else 0
            flops += 2 * products
            other += 0 if products else _other_work(node, *shapes)
        return flops, other


def _other_work(node: NodeProto, inputs: list[Shape], output: Shape) -> int:
    if node.op_type in _PICKING:
        return prod(output)
    if node.op_type in _POOLING:
        return prod(output) * prod(_attribute(node, "kernel_shape"))
    cells = max(map(prod, [output, *inputs]))
    if node.op_type in ("DFT", "STFT"):
        return cells * max(output).bit_length()
    # Sum and its like take any number of inputs.
    return cells * max(1, len(inputs) - 1 if node.op_type in ("Sum", "Mean", "Max", "Min") else 1)


def _only_moves(node: NodeProto) -> bool:
    return node.op_type in _MOVING | _LISTING or node.op_type.startswith("Sequence")


def _require_countable(graph: GraphProto) -> None:
    for outer in graph.node:
        for depth, node in enumerate(parts(outer, NodeProto)):
            if node.domain not in ("", "ai.onnx") and node.op_type != "MatMulNBits":
                raise UncountableError(Uncounted.UNKNOWN_OPERATOR)
            if depth and not _only_moves(node):
                raise UncountableError(Uncounted.LOOP)
            if node.op_type in _OPAQUE:
                raise UncountableError(Uncounted.OTHER_WORK)


def _inputs(node: NodeProto) -> set[str]:
    """A branch may use any value from outside it."""
    return {name for each in parts(node, NodeProto) for name in each.input if name}


def _in_order(graph: GraphProto) -> list[NodeProto]:
    """Each after those that feed it. ONNX asks for that, but ONNX Runtime does not."""
    maker = {name: at for at, node in enumerate(graph.node) for name in node.output}
    feeding = {
        at: {maker[n] for n in _inputs(node) if n in maker} for at, node in enumerate(graph.node)
    }
    return [graph.node[at] for at in TopologicalSorter(feeding).static_order()]
