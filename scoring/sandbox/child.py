"""The program that runs one model. It confines itself, and only then reads its first request."""

import os
import re
import sys
import time
from typing import Any

import numpy as np
import onnxruntime

from scoring.errors import InputError
from scoring.protocol import CLIP_SHAPE
from scoring.results.costs import Uncounted
from scoring.sandbox import flops, graph, messages, weights
from scoring.sandbox.confinement import confine

_SHAPE = (1, *CLIP_SHAPE)
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_OUTPUT_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"} | {
    f"tensor({name})": name for name in ("float16", "bool", "uint8", "int8", "int32", "int64")
}
_EXPORT_AGAIN = f"Export it with one float32 input of {_SHAPE}, and one output of that shape."


def _session(parsed: graph.Parsed, *, optimised: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Shapes are then taken at once, and hold no tensor in memory.
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    large = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, parsed.large.values()))
    options.add_external_initializers(list(parsed.large), large)
    content = parsed.model.SerializeToString()
    return onnxruntime.InferenceSession(
        content, options, ["CPUExecutionProvider"], enable_fallback=0
    )


class _Runner:
    """Each method answers the request of its name, with a message and its bytes."""

    def take_weights(self, content: bytearray) -> tuple[dict[str, Any], Any]:
        self._weights = content
        return {}, b""

    def load(self, content: bytearray, name: str) -> tuple[dict[str, Any], Any]:
        self._parsed = graph.parse(content, self._weights, name)
        self._model = _session(self._parsed)
        inputs, outputs = self._model.get_inputs(), self._model.get_outputs()
        if len(inputs) != 1 or len(outputs) != 1:
            raise InputError(
                f"The model has {len(inputs)} inputs and {len(outputs)} outputs. {_EXPORT_AGAIN}"
            )
        (self._input,) = inputs
        shape = tuple(self._input.shape)
        fixed = [(a, b) for a, b in zip(shape, _SHAPE, strict=False) if isinstance(a, int)]
        fits = len(shape) in (0, len(_SHAPE)) and all(a == b for a, b in fixed)
        if not fits or self._input.type not in _INPUT_TYPES:
            raise InputError(f"The model takes {self._input.type} of {shape}. {_EXPORT_AGAIN}")
        kind = _OUTPUT_TYPES.get(outputs[0].type)
        if kind is None:
            raise InputError(f"The model gives {outputs[0].type}. {_EXPORT_AGAIN}")
        return {"type": kind}, b""

    def predict(self, bits: bytearray) -> tuple[dict[str, Any], Any]:
        clip = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(_SHAPE)
        self._feed = {self._input.name: clip.astype(_INPUT_TYPES[self._input.type])}
        # CPU time, which does not grow while other programs take their turns.
        began = time.process_time()
        (output,) = self._model.run(None, self._feed)
        seconds = time.process_time() - began
        if output.shape != _SHAPE:
            raise InputError(f"The model gives a shape of {output.shape}. {_EXPORT_AGAIN}")
        self._output = output
        return {"seconds": seconds}, np.ascontiguousarray(output)

    def count_parameters(self, _: bytearray) -> tuple[dict[str, Any], Any]:
        return {"count": weights.count(self._parsed)}, b""

    def count_work(self, _: bytearray) -> tuple[dict[str, Any], Any]:
        """Of the clip that was predicted last."""
        try:
            counter = flops.Counter(self._parsed.model, self._input.name)
            session = _session(self._parsed._replace(model=counter.model), optimised=False)
            names = [output.name for output in session.get_outputs()]
            outputs = dict(zip(names, session.run(names, self._feed), strict=True))
            # A model could notice this run, and do less in it.
            if counter.varies and not _alike(outputs[names[0]], self._output):
                raise flops.UncountableError(Uncounted.OTHER_FORECAST)
            return {"work": counter.work_in(outputs), "varies": counter.varies}, b""
        except flops.UncountableError as error:
            return {"uncounted": error.args[0].value}, b""
        except Exception:  # a model that runs is scored, also if it cannot be counted
            return {"uncounted": Uncounted.FAILED.value}, b""


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """By the cells that stand out, as a forecast is nearly all background."""
    ours, theirs = (each > each.mean(dtype=float) for each in (first, second))
    return bool((ours ^ theirs).sum() <= 0.02 * min(theirs.sum(), (~theirs).sum()))


def _remedy(text: str) -> str:
    if most := re.search(r"max supported IR version: (\d+)", text):
        return (
            f"Its IR version is too new: the highest that works is {most[1]}. "
            f"Load it with `onnx.load`, set `model.ir_version = {most[1]}`, and save it."
        )
    if most := re.search(r"support for domain ai.onnx is till opset (\d+)", text):
        return (
            f"Its opset is too new: the highest that works is {most[1]}. "
            f"Export it with `opset_version={most[1]}`, or a lower one."
        )
    if re.search(r"No Op registered|not a registered|not find an implementation", text):
        return (
            "It has an unknown operator, or one that the CPU lacks in this type. Export it in "
            "float32, with standard ONNX operators."
        )
    return "Export it again, and check it with `etide score`."


def _explain(error: Exception) -> dict[str, Any]:
    text = str(error)
    if isinstance(error, InputError):
        return {"error": text[:400]}
    if isinstance(error, MemoryError) or re.search(r"bad_alloc|[Ff]ailed to allocate", text):
        return {"error": "", "out_of_memory": True}
    # Without the places in ONNX Runtime's own source code.
    cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+:\d+ [^(]*\([^)]*\)", "", text)
    problem = f"ONNX Runtime {onnxruntime.__version__} cannot run the model."
    return {"error": f"{problem} {_remedy(text)} It says: {cause[:250]}"}


def main() -> None:
    # Libraries may print, so the answers get a descriptor of their own.
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.environ.clear()
    try:
        confine()
    except Exception as error:  # a missing library or an old kernel fails in many ways
        messages.send(answers, {"unconfined": str(error)[:200] or type(error).__name__})
    else:
        messages.send(answers, {"unconfined": ""})

    runner = _Runner()
    while True:
        request, length = messages.receive(requests)
        data = messages.fill(requests, bytearray(length))
        try:
            answer = getattr(runner, request.pop("do"))(data, **request)
        except Exception as error:
            answer = _explain(error), b""
        messages.send(answers, *answer)
