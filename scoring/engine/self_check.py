"""Built-in cases that a GPU must score as the CPU does, and faster."""

import time
from collections.abc import Sequence

import numpy as np

from scoring.arrays.local import SlicedArray
from scoring.engine import loop
from scoring.engine.batches import Setting
from scoring.engine.steps import checks, step_of
from scoring.kernels.perceptual import made_up_network
from scoring.protocol import CLIP_SHAPE, Values
from scoring.results.stages import STAGES, Stage

_EXACT = ("threshold", "structure", "segmentation", "change")


def run(device: str) -> None:
    """Every stage. Raises ArithmeticError for a difference, or whatever the device raises."""
    logits, truth = _case()
    forecasts = [
        loop.Forecast(SlicedArray("", logits), Values.LOGITS),
        loop.Forecast(SlicedArray("", logits.clip(-1, 2).astype("f2")), Values.PROBABILITIES),
    ]
    steps = [*map(step_of, STAGES.values()), checks.sketches]
    found, expected = (
        loop.measure(forecasts, SlicedArray("", truth), steps, Setting(each, made_up_network(each)))
        for each in (device, "cpu")
    )
    for ours, theirs in zip(found, expected, strict=True):
        for step in steps:
            for name, values in theirs[step].items():
                tolerance = 0 if values.dtype.kind != "f" or name in _EXACT else 1e-5
                if not np.allclose(ours[step][name], values, tolerance, tolerance):
                    raise ArithmeticError(f"its result for {name} differs from the CPU's")


def seconds_for(stages: Sequence[Stage], device: str) -> float:
    """For two batches of a GPU's size, once it is warm."""
    shape = (2 * loop.GPU_BATCH, *CLIP_SHAPE)
    logits, truth = (SlicedArray("", np.broadcast_to(each, shape)) for each in _case())
    for _ in range(2):
        began = time.perf_counter()
        steps = list(map(step_of, stages))
        loop.measure([loop.Forecast(logits, Values.LOGITS)], truth, steps, Setting(device))
    return time.perf_counter() - began


def _case() -> tuple[np.ndarray, np.ndarray]:
    """At this density, regions are small and many, and they merge and split."""
    rng = np.random.default_rng(0)
    truth = (rng.random((1, *CLIP_SHAPE)) < 0.06).view(np.uint8)
    logits = (7.0 * truth - 4 + 1.5 * rng.standard_normal(truth.shape)).astype(np.float32)
    logits[0, 1], logits[0, 2] = logits[0, 1].round(), -3  # values on bin edges, and a flat frame
    return logits, truth
