"""Per-clip, per-frame counts and sums. Every figure derives from these, without the frames."""

from collections.abc import Sequence
from typing import IO

import numpy as np

FORMAT = 2

# Arrays of (clips, frames, ...) by name. What is not measured is absent.
Statistics = dict[str, np.ndarray]


def of_clips(statistics: Statistics, numbers: Sequence[int]) -> Statistics:
    return {name: values[list(numbers)] for name, values in statistics.items()}


def save(statistics: Statistics, file: IO[bytes]) -> None:
    np.savez(file, format=FORMAT, **statistics)  # type: ignore[arg-type]


def load(file: IO[bytes]) -> Statistics:
    with np.load(file) as stored:
        if stored["format"] == 1:
            # One table, with NaN for what was not measured.
            table = stored["statistics"]
            return {n: table[n] for n in table.dtype.names if not np.isnan(table[n]).all()}
        if stored["format"] != FORMAT:
            raise ValueError(f"Statistics have format {stored['format']}; expected {FORMAT}.")
        return {name: stored[name] for name in stored.files if name != "format"}
