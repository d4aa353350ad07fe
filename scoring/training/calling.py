"""Calling someone's model for a forecast, and leaving it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from scoring.errors import InputError
from scoring.protocol import CHANNELS, CLIP_SHAPE, FRAMES, SIZE

_ADVICE = {
    (FRAMES * CHANNELS, SIZE, SIZE): "Split its channels: `output.unflatten(1, (10, 2))`.",
    (CHANNELS, FRAMES, SIZE, SIZE): "Frames come before channels: `output.transpose(1, 2)`.",
    (FRAMES, SIZE, SIZE, CHANNELS): "Channels come before rows: `output.movedim(-1, 2)`.",
    (CHANNELS, SIZE, SIZE): "It must predict all ten frames in one call.",
}


@contextmanager
def evaluating(model: nn.Module) -> Iterator[nn.Module]:
    """Gives the module inside any wrappers. DDP's would wait for the other processes."""
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")
    while True:
        if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
            model = model.module
        elif (compiled := dict(model.named_children()).get("_orig_mod")) is not None:
            model = compiled
        else:
            break
    # Each part's own, as some may be frozen while the rest trains.
    modes = {part: part.training for part in model.modules()}
    try:
        # Not inference mode: whatever the model caches in that cannot be used in training later.
        with torch.no_grad():
            yield model.eval()
    finally:
        model.train(modes[model])
        for part, mode in modes.items():
            part.training = mode


def inputs_for(model: nn.Module, clips: Tensor) -> Tensor:
    """On its device and in its type. They travel as they are, which is as bytes."""
    tensors = (*model.parameters(), *model.buffers())
    like = next((each for each in tensors if each.is_floating_point()), torch.zeros(0))
    return clips.to(like.device).to(like.dtype)


def get_tolerance(dtype: torch.dtype, largest_output: float) -> float:
    """Return the largest difference between two outputs that rounding in `dtype` explains."""
    is_half_precision = dtype in (torch.float16, torch.bfloat16)
    return (3e-2 if is_half_precision else 1e-3) * max(1, largest_output)


def forecast(model: nn.Module, inputs: Tensor) -> Tensor:
    output: Any = model(inputs)
    if not isinstance(output, Tensor):
        raise InputError(
            f"The model returns a {type(output).__name__}. In evaluation mode, its `forward` must "
            "return one tensor: the forecast."
        )
    if output.shape != inputs.shape:
        raise InputError(
            f"For inputs of {tuple(inputs.shape)}, the model gives {tuple(output.shape)}. It must "
            f"give the same shape: (clips, {', '.join(map(str, CLIP_SHAPE))}). "
            + _ADVICE.get(tuple(output.shape[1:]), "")
        )
    return output
