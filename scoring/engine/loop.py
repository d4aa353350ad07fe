"""The one loop over clips. It reads and checks each batch once, and hands it to every step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count, repeat, starmap
from typing import Any

import numpy as np

from scoring.arrays import ClipSource
from scoring.clips.truth import PackedClips
from scoring.engine.batches import Batch, Setting, Truth
from scoring.engine.cores import cpu_threads
from scoring.engine.pipeline import Progress, map_ahead
from scoring.errors import InputError
from scoring.kernels.interface import Array
from scoring.protocol import Backbone, Values
from scoring.results.statistics import Statistics

Step = Callable[[Batch], Statistics]
# One entry's statistics, by the step that gave them.
Measured = dict[Step, Statistics]

# In clips. Small batches stay in a CPU's cache; large ones fill a GPU.
CPU_BATCH, GPU_BATCH = 4, 32
_GPU_THREADS = 4


@dataclass(frozen=True)
class Forecast:
    clips: ClipSource
    values: Values
    # For messages, where there are several.
    name: str = ""


def measure(
    forecasts: Sequence[Forecast],
    truth: ClipSource | None,
    steps: Sequence[Step],
    setting: Setting,
    progress: Progress | None = None,
    first_clip: int = 0,
) -> list[Measured]:
    """The forecasts share the work on the truth. Without one, no step may ask for it.

    `first_clip` is for messages, if these clips are a part of a larger set.
    """
    (size, threads), total = _pace(setting, forecasts), forecasts[0].clips.clips
    readers = [each.clips.batches(size) for each in forecasts]
    readers.append(_truth_batches(truth, size, total))
    # Strict, so that every reader runs to its end, where it checks its CRC.
    batches = zip(count(first_clip, size), zip(*readers, strict=True))
    work = _Work(forecasts, steps, setting, size, own_streams=threads > 0)
    measured: list[Measured] = [{step: {} for step in steps} for _ in forecasts]
    wholes = [found[step] for found in measured for step in steps]
    with ExitStack() as stack:
        if setting.on_device or setting.network:
            from scoring.kernels.perceptual import full_precision

            stack.enter_context(full_precision())
        done = map_ahead(work, batches, threads, "scoring") if threads else starmap(work, batches)
        for pieces in done:
            for start, stop, parts in pieces:
                for whole, part in zip(wholes, parts, strict=True):
                    for name, values in part.items():
                        if name not in whole:
                            whole[name] = np.empty((total, *values.shape[1:]), values.dtype)
                        whole[name][start - first_clip : stop - first_clip] = values
            if progress:
                progress(stop - first_clip, total)
    return measured


def _pace(setting: Setting, forecasts: Sequence[Forecast]) -> tuple[int, int]:
    """The clips in a batch, and the threads. With none, the caller's own does the work."""
    # VGG's features are 13 times the size of AlexNet's.
    shrink = 8 if setting.network and setting.network.backbone is Backbone.VGG else 1
    if setting.on_device:
        # A training loop's tensors are ready only on its own thread's stream.
        return GPU_BATCH // shrink, 0 if setting.in_training else _GPU_THREADS
    if setting.network:
        return max(1, CPU_BATCH // shrink), 0  # torch spreads each batch over the cores
    # Once glibc has freed a block this large, it keeps smaller ones for the next batch.
    np.empty(30 << 20, np.uint8)
    # Smaller if there are many forecasts to keep in memory, or too few clips for every thread.
    most = CPU_BATCH if len(forecasts) == 1 else CPU_BATCH // 2
    return max(1, min(most, forecasts[0].clips.clips // (2 * cpu_threads()))), cpu_threads()


def _truth_batches(truth: ClipSource | None, size: int, total: int) -> Iterator[Array]:
    if truth is None:
        return repeat(np.empty((size, 0), np.uint8), -(-total // size))
    return truth.bits(size) if isinstance(truth, PackedClips) else truth.batches(size)


@dataclass
class _Work:
    forecasts: Sequence[Forecast]
    steps: Sequence[Step]
    setting: Setting
    # It shrinks if the device runs out of memory, and stays so for the rest of the pass.
    most_clips: int
    own_streams: bool

    def __call__(self, first: int, arrays: Sequence[Array]) -> list[tuple[int, int, list[Any]]]:
        """In pieces: the first clip, the end, and the statistics of each forecast and step."""
        if not self.setting.on_device:
            return [(first, first + len(arrays[0]), self._measure(first, arrays))]
        pieces, at, kernels = [], 0, self.setting.device_kernels
        while size := min(self.most_clips, len(arrays[0]) - at):
            try:
                with kernels.working_on(self.setting.device, own_stream=self.own_streams):
                    parts = self._measure(first + at, [each[at : at + size] for each in arrays])
                    kernels.fetch(parts)
            except RuntimeError as error:
                if size == 1 or not kernels.is_out_of_memory(error):
                    raise
                self.most_clips = size // 2
            else:
                pieces.append((first + at, first + at + size, parts))
                at += size
        return pieces

    def _measure(self, first: int, arrays: Sequence[Array]) -> list[Statistics]:
        truth, parts = Truth(arrays[-1], first, self.setting), []
        for forecast, sent in zip(self.forecasts, arrays, strict=False):
            try:
                batch = Batch(sent, forecast.values, truth, first, self.setting)
            except InputError as error:
                raise error.about(forecast.name) from None
            parts += [step(batch) for step in self.steps]
        return parts
