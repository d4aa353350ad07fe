"""A model's forecasts for a file of inputs, as a file of predictions."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import starmap
from pathlib import Path

import numpy as np
import torch

from scoring.arrays.atomic import write_atomically
from scoring.arrays.writing import npy_head
from scoring.clips.truth import BinaryClips
from scoring.compatibility import expand_path
from scoring.engine.pipeline import map_ahead, read_ahead
from scoring.errors import InputError
from scoring.local import open_as
from scoring.progress import progress_bar
from scoring.training.calling import evaluating, forecast, inputs_for
from scoring.training.state import require_stateless


def predict(
    model: torch.nn.Module,
    inputs: "str | os.PathLike[str]",
    out: "str | os.PathLike[str]",
    *,
    batch_size: int = 16,
    half: bool = False,
) -> Path:
    """Write an .npy file in float32. `half` takes float16, which halves an upload.

    Raises `scoring.errors.InputError` if the model keeps state from one call to the next.
    """
    out, kind = expand_path(out), torch.float16 if half else torch.float32
    if batch_size < 1:
        raise InputError("The batch size must be at least 1.")
    with (
        open_as("inputs", inputs) as source,
        evaluating(model) as plain,
        write_atomically(out) as file,
        progress_bar("Predicting") as progress,
    ):
        is_path = isinstance(inputs, str | os.PathLike)
        if is_path and out.exists() and out.samefile(expand_path(inputs)):
            raise InputError(f"{out} holds the inputs. Name another file for the predictions.")

        def forecasts(batches: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray]]:
            done = 0
            for batch in batches:
                model_inputs = inputs_for(plain, torch.from_numpy(batch))
                if done == 0:
                    require_stateless(plain, model_inputs)
                output = forecast(plain, model_inputs)
                yield (_on_host(output.to(kind, memory_format=torch.contiguous_format)),)
                progress(done := done + len(batch), source.clips)

        file.write(npy_head(source.clips, np.float16 if half else np.float32))
        batches = BinaryClips(source).batches(batch_size)
        if inputs_for(plain, torch.zeros(0)).is_cpu:  # torch needs every core
            deque(starmap(file.write, forecasts(batches)), 0)
        else:
            # The model stays on the caller's thread, which has its autocast and its stream.
            with closing(read_ahead(batches)) as ahead:
                deque(map_ahead(file.write, forecasts(ahead), 1, "writing"), 0)
    return out


def _on_host(output: torch.Tensor) -> np.ndarray:
    if output.is_cuda:
        output = torch.empty_like(output, device="cpu", pin_memory=True).copy_(output)
    return output.cpu().contiguous().numpy()
