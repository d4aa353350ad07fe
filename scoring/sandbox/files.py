"""A model's files, as bytes that are never parsed here, and the limits on running them."""

import hashlib
import os
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from scoring.compatibility import expand_path
from scoring.errors import InputError
from scoring.protocol import MODEL_HEAD_BYTES, starts_like_model


def is_model_file(candidate: Any) -> bool:
    if not isinstance(candidate, (str, os.PathLike)) or not expand_path(candidate).is_file():
        return False
    with expand_path(candidate).open("rb") as file:
        return starts_like_model(file.read(MODEL_HEAD_BYTES))


def weights_files_of(path: "str | os.PathLike[str]") -> list[Path]:
    """NAME.data or NAME_data beside NAME. What a model says of files is never followed."""
    beside = (Path(f"{expand_path(path)}{ending}") for ending in (".data", "_data"))
    return list(filter(Path.is_file, beside))


def by_the_clock(cpu_seconds: float) -> float:
    """A child that sleeps uses no CPU time, so the clock limits it too. A busy machine is slow."""
    return 10 * cpu_seconds + 120


@dataclass(frozen=True)
class Limits:
    # For both files together.
    megabytes: int = 500
    memory_gb: float = 4.0
    # Of CPU time on one thread.
    seconds_per_clip: float = 30.0

    # Every other time limit follows from that one.

    @property
    def most_for_a_clip(self) -> float:
        """Timings vary, and a model that passed its trial must not fail on one clip by chance."""
        return 2 * self.seconds_per_clip

    @property
    def most_for_other_work(self) -> float:
        """For loading or counting."""
        return 10 + self.megabytes / 10 + 5 * self.most_for_a_clip

    @property
    def longest_silence(self) -> float:
        """By the clock: the longest that a model can run without getting further."""
        return by_the_clock(self.most_for_a_clip) + by_the_clock(self.most_for_other_work)

    def require_size(self, size: int) -> None:
        if size > self.megabytes * 10**6:
            raise InputError(
                f"The model has {size / 1e6:,.1f} MB, and the limit is {self.megabytes:,} MB. "
                "Export it in float16, or make it smaller."
            )


AT_HOME = Limits(seconds_per_clip=inf)


@dataclass(frozen=True)
class ModelFiles:
    graph: bytes
    # The second file that torch writes. Empty if there is none.
    weights: bytes = b""
    # For messages.
    name: str = "model.onnx"

    @classmethod
    def read(cls, path: "str | os.PathLike[str]", limits: Limits | None = None) -> "ModelFiles":
        paths = [expand_path(path), *weights_files_of(path)][:2]
        if limits:
            limits.require_size(sum(each.stat().st_size for each in paths))
        graph, *weights = (each.read_bytes() for each in paths)
        return cls(graph, b"".join(weights), paths[0].name)

    @property
    def size(self) -> int:
        return len(self.graph) + len(self.weights)

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.graph)
        digest.update(self.weights)
        return digest.hexdigest()[:32]
