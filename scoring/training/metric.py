"""The board's scores as a torchmetrics metric."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torchmetrics

from scoring.arrays.local import as_numpy
from scoring.arrays.source import spans
from scoring.engine import devices, loop
from scoring.engine.batches import Batch, Setting
from scoring.engine.cores import cpu_threads
from scoring.engine.steps import step_of
from scoring.errors import InputError, MisdeclaredError
from scoring.kernels.interface import Array
from scoring.local import Choices
from scoring.protocol import FRAME_SHAPE
from scoring.results.metrics import METRICS, Metric
from scoring.results.stages import RANK
from scoring.results.statistics import Statistics
from scoring.results.sums import GroupSums

# Sums are kept as a whole part and a fraction in these units. Integers add up to the same in any
# order, and exist on every device.
_UNITS = 2**32


class Scores(torchmetrics.Metric):
    """Pools every frame that it is given, as `etide score` pools a file.

    `update` takes predictions and truth of (clips, frames, 2, 128, 128), with any number of
    frames. `compute` gives a dict of tensors by key, such as "aiou". NaN means that there was
    nothing to measure.

    `values` is "logits" or "probabilities". If it is not given, logits are assumed, and `compute`
    raises `scoring.errors.InputError` if no value was outside [0, 1].
    """

    is_differentiable = False
    full_state_update = False
    sums: torch.Tensor
    frames: torch.Tensor
    frames_outside_unit_range: torch.Tensor

    def __init__(
        self,
        values: str | None = None,
        *,
        diagnostics: bool = False,
        lpips: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._choices = Choices.named(values, lpips, "auto", diagnostics)
        self._choices.require_packages()
        stages = {stage.key for stage in self._choices.stages}
        self._keys = [key for key, metric in METRICS.items() if metric.stage in stages]
        # By ratio, numerator or denominator, and whole part or fraction.
        ratios = sum(_ratio_count(METRICS[key]) for key in self._keys)
        self.add_state("sums", torch.zeros(ratios, 2, 2, dtype=torch.int64), "sum")
        self.add_state("frames", torch.tensor(0), "sum")
        self.add_state("frames_outside_unit_range", torch.tensor(0), "sum")

    @torch.compiler.disable
    def forward(self, predictions: torch.Tensor, truth: torch.Tensor) -> dict[str, torch.Tensor]:
        self._move_beside(predictions)  # before torchmetrics sets the earlier sums aside
        return super().forward(predictions, truth)

    @torch.compiler.disable
    def update(self, predictions: torch.Tensor, truth: torch.Tensor) -> None:
        shape = tuple(predictions.shape)
        if shape[2:] != FRAME_SHAPE or shape != tuple(truth.shape):
            raise InputError(
                f"The predictions have the shape {shape}, and the truth {tuple(truth.shape)}. "
                "Both must be (clips, frames, 2, 128, 128)."
            )
        if 0 in shape:
            return
        self._move_beside(predictions)
        gpu = _gpu_of(predictions)
        found = self._measure(predictions, truth, devices.checked(gpu) if gpu else "cpu")
        ratios = [ratio for key in self._keys for ratio in METRICS[key].ratios(found)]
        terms = np.empty((len(ratios), 2, *shape[:2]))
        for row, ratio in zip(terms, ratios, strict=True):
            row[0], row[1] = ratio
        fractions, wholes = np.modf(terms)
        sums = np.stack([wholes, np.rint(fractions * _UNITS)], 2).astype(np.int64).sum((3, 4))
        # Not in place, which state that was made in inference mode does not allow later.
        self.sums = self.sums + torch.from_numpy(sums).to(self.sums.device)
        self.frames = self.frames + shape[0] * shape[1]
        outside_count = int(found["outside_unit_range"].sum())
        self.frames_outside_unit_range = self.frames_outside_unit_range + outside_count

    @torch.compiler.disable
    def compute(self) -> dict[str, torch.Tensor]:
        if self._choices.declared is None and self.frames and not self.frames_outside_unit_range:
            raise MisdeclaredError(
                "All values lie in [0, 1], so they look like probabilities, not logits. Declare "
                'them with `Scores(values="probabilities")` or `Scores(values="logits")`.'
            )
        totals, figures, seen = self.sums.cpu().numpy() @ [1, 1 / _UNITS], [], bool(self.frames)
        for metric in map(METRICS.__getitem__, self._keys):
            own, totals = np.split(totals, [_ratio_count(metric)])
            figures.append(GroupSums(metric, own.T[..., None, None]).figures()[0] if seen else None)
        # Apple's GPUs have no float64.
        place = self.sums.device if _gpu_of(self.sums) else "cpu"
        found = torch.from_numpy(np.array(figures, float)).to(place)
        return {key: value.clone() for key, value in zip(self._keys, found, strict=True)}

    def _move_beside(self, predictions: torch.Tensor) -> None:
        """NCCL cannot add up sums that are on the CPU."""
        if _gpu_of(predictions) and self.sums.device != predictions.device:
            self.to(predictions.device)

    def _measure(self, predictions: Array, truth: Array, device: str) -> Statistics:
        choices, shape = self._choices, predictions.shape
        pair = [
            each.detach().to(predictions.device)
            if device != "cpu" and _gpu_of(each)
            else as_numpy(each)
            for each in (predictions, truth)
        ]

        def measure(pieces: int) -> Statistics:
            sent, true = (
                _Clips(each.reshape(shape[0] * pieces, -1, *FRAME_SHAPE)) for each in pair
            )
            found: Statistics = {}
            for stages in choices.passes(device):
                setting = Setting(device, choices.network_for(stages, device), in_training=True)
                steps = [*map(step_of, stages), _check_unit_range]
                (measured,) = loop.measure(
                    [loop.Forecast(sent, choices.values)], true, steps, setting
                )
                for part in measured.values():
                    found |= {k: v.reshape(*shape[:2], *v.shape[2:]) for k, v in part.items()}
            return found

        # For the rank each frame stands alone, so a few clips are cut up to use every core.
        most = cpu_threads() // shape[0] if device == "cpu" and choices.stages == [RANK] else 1
        try:
            return measure(max((n for n in range(1, most + 1) if shape[1] % n == 0), default=1))
        except InputError:
            pass
        return measure(1)  # which names the clip and the frame as the caller counts them


def _check_unit_range(batch: Batch) -> Statistics:
    return {"outside_unit_range": (batch.low < 0) | (batch.high > 1)}


def _gpu_of(tensor: Array) -> str:
    return str(tensor.device) if getattr(tensor, "is_cuda", False) else ""


def _ratio_count(metric: Metric) -> int:
    return len(metric.ratios(defaultdict(lambda: np.zeros(3))))


@dataclass(frozen=True)
class _Clips:
    array: Array

    @property
    def clips(self) -> int:
        return len(self.array)

    def batches(self, size: int) -> Iterator[Array]:
        return (self.array[start:stop] for start, stop in spans(self.clips, size))
