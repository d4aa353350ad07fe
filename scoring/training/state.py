"""Detecting a model whose output depends on its earlier calls, such as a spiking network."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scoring.errors import InputError
from scoring.protocol import CLIP_SHAPE
from scoring.training.calling import forecast, get_tolerance

_MAX_ATTRIBUTE_DEPTH = 3
_MAX_REPORTED_NAMES = 3


def require_stateless(model: nn.Module, inputs: Tensor) -> None:
    """Raise InputError unless `inputs` give the same output before and after another batch.

    Every call starts from the same random state, so a stochastic model passes.
    """

    def call_model(batch: Tensor) -> Tensor:
        with preserve_random_state(model):
            # Copies, as a model may write to its input, or reuse its output tensor.
            return forecast(model, batch.clone()).clone()

    other_clip = torch.from_numpy(np.random.default_rng(0).random(CLIP_SHAPE) < 0.1)
    other_inputs = other_clip.to(inputs).expand_as(inputs).contiguous()
    first_output = call_model(inputs)
    call_model(other_inputs)
    second_output = call_model(inputs)

    # NaN and infinity are reported with their clip and frame when the output is scored.
    first, second = (output.float().nan_to_num(0, 0, 0) for output in (first_output, second_output))
    difference = (first - second).abs().max().item()
    # Some CUDA kernels are not deterministic, so the outputs need not be identical.
    dtype = torch.float16 if torch.is_autocast_enabled() else inputs.dtype
    if difference > get_tolerance(dtype, first.abs().max().item()):
        before = _summarise_attributes(model)
        call_model(other_inputs)
        changed = [k for k, value in _summarise_attributes(model).items() if before.get(k) != value]
        raise InputError(_describe_state(difference, changed))


def _describe_state(difference: float, attribute_names: list[str]) -> str:
    if attribute_names:
        names = ", ".join(f"`{name}`" for name in attribute_names[:_MAX_REPORTED_NAMES])
        cause = f"Attributes that change between calls include {names}."
    else:
        cause = (
            "No attribute changes, so look for a global variable, or for a random generator "
            "other than torch's default one."
        )
    return (
        "The model keeps state from one call to the next, so a clip's forecast would depend on "
        f"the clips before it: the same inputs gave outputs that differ by up to {difference:.3g}. "
        f"{cause} Reset the state in the first line of your model's `forward`: assign its initial "
        "value, or call `functional.reset_net(self)` for SpikingJelly, or `reset_mem()` on each "
        "neuron for snnTorch."
    )


@contextmanager
def preserve_random_state(model: nn.Module) -> Iterator[None]:
    """Restore the global generators, and those in attributes of `model`, after the block."""
    tensors = (*model.parameters(), *model.buffers())
    gpu_indices = sorted({tensor.get_device() for tensor in tensors if tensor.is_cuda})
    with torch.random.fork_rng(gpu_indices), ExitStack() as stack:
        if any(tensor.is_mps for tensor in tensors):
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        candidates: list[Any] = [random, np.random, *dict(_walk_attributes(model)).values()]
        for value in candidates:
            if value is random or isinstance(value, random.Random):
                stack.callback(value.setstate, value.getstate())
            elif value is np.random or isinstance(value, torch.Generator | np.random.RandomState):
                generator: Any = value
                stack.callback(generator.set_state, generator.get_state())
            elif isinstance(value, np.random.Generator):
                stack.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
        yield


def _summarise_attributes(model: nn.Module) -> dict[str, str]:
    """Return a checksum for each numeric attribute. It only names the state in the message."""
    summaries = {}
    for name, value in _walk_attributes(model):
        if isinstance(value, Tensor) and value.is_floating_point() and not value.is_meta:
            summaries[name] = repr(value.sum(dtype=torch.float32).item())
        elif isinstance(value, int | float):
            summaries[name] = repr(value)
    return summaries


def _walk_attributes(model: nn.Module) -> Iterator[tuple[str, Any]]:
    """Yield the buffers and plain attributes of all submodules, also from inside containers."""
    for module_name, module in model.named_modules(prefix="self"):
        for name, value in (vars(module) | module._buffers).items():
            if name not in ("_parameters", "_buffers", "_modules"):
                yield from _walk_value(f"{module_name}.{name}", value, _MAX_ATTRIBUTE_DEPTH)


def _walk_value(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    yield name, value
    if depth and isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk_value(f"{name}[{key!r}]", item, depth - 1)
