"""What the benchmarks score, and how they time it."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from scoring.arrays.source import spans
from scoring.arrays.writing import write_npy, write_npz
from scoring.clips.baselines import BASELINES
from scoring.datasets.demo import SCENES, prepare_demo


@cache
def _simulated() -> tuple[np.ndarray, np.ndarray]:
    """The demo's test truth, and a real baseline's logits with a network's fine noise."""
    truths, logits = [], []
    for scene in SCENES:
        with tempfile.TemporaryDirectory() as scratch:
            prepare_demo(scene, folder := Path(scratch, scene))
            truths.append(np.load(folder / "private/test_truth.npz")["truth"])
            inputs = np.load(folder / "public/test_inputs.npz")["inputs"]
            logits.append(BASELINES["motion-extrapolation"].predict(inputs))
    forecast = np.concatenate(logits)
    forecast += np.random.default_rng(0).standard_normal(forecast.shape, np.float32) / 2
    return np.concatenate(truths), forecast


@dataclass(frozen=True)
class Clips:
    """Any number of simulated clips: the demo's, shifted further each time round."""

    clips: int
    truth: bool = False
    dtype: str = "f4"
    offset: float = 0  # makes one entry differ from another

    def batches(self, size: int) -> Iterator[np.ndarray]:
        pool = _simulated()[0 if self.truth else 1]
        for start, stop in spans(self.clips, size):
            batch = np.stack(
                [np.roll(pool[n % len(pool)], n // len(pool), -1) for n in range(start, stop)]
            )
            yield batch if self.truth else (batch + self.offset).astype(self.dtype)

    def array(self) -> np.ndarray:
        return next(self.batches(self.clips))

    def save(self, folder: Path) -> Path:
        """Truth as `etide prepare` writes it; predictions as numpy.save does."""
        name = (
            f"truth-{self.clips}.npz"
            if self.truth
            else f"{self.dtype}-{self.clips}-{self.offset}.npy"
        )
        if not (path := folder / name).exists():
            with path.open("wb") as file:
                write_npz(file, truth=self) if self.truth else write_npy(self, file)
                file.flush()
                os.fsync(file.fileno())  # or writing back would compete with the timing
        return path


@dataclass(frozen=True)
class Mirrored:
    """Inputs that look like the truth, but do not give it away."""

    source: Clips

    @property
    def clips(self) -> int:
        return self.source.clips

    def batches(self, size: int) -> Iterator[np.ndarray]:
        return (batch[:, :, ::-1, ::-1] for batch in self.source.batches(size))


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of several runs, as other work on a machine only ever adds time."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def table(title: str, *heads: str) -> Callable[..., None]:
    """Start a Markdown table, and return what prints its rows."""

    def row(*cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print(f"\n### {title}\n")
    row(*heads)
    print("|" + "---|" * len(heads))
    return row
