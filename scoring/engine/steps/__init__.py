"""Pure steps from a batch to statistics, and the step and the sprite sheet of each stage."""

from collections.abc import Callable, Collection

import numpy as np

from scoring.engine.batches import Batch, Setting, Truth
from scoring.engine.loop import Step
from scoring.engine.steps import diagnostics, lpips, rank
from scoring.protocol import Values
from scoring.results.stages import DIAGNOSTICS, LPIPS, RANK, Stage

STAGE_STEPS: dict[Stage, Step] = {
    RANK: rank.measure,
    DIAGNOSTICS: diagnostics.measure,
    LPIPS: lpips.measure,
}
_SHEET_RENDERERS: dict[Stage, Callable[[Batch], bytes]] = {
    RANK: rank.draw,
    DIAGNOSTICS: diagnostics.draw,
}


def step_of(stage: Stage) -> Step:
    return STAGE_STEPS[stage]


def sheets(
    stages: Collection[Stage], predictions: np.ndarray, values: Values, truth: np.ndarray
) -> dict[str, bytes]:
    """PNGs of a few clips for the player, by the key of each stage that has one."""
    batch = batch_of(predictions, values, truth)
    return {
        stage.key: render(batch) for stage, render in _SHEET_RENDERERS.items() if stage in stages
    }


def batch_of(predictions: np.ndarray, values: Values, truth: np.ndarray) -> Batch:
    """On the CPU."""
    return Batch(predictions, values, Truth(truth, 0, Setting()), 0, Setting())
