"""The one shape that every reader delivers, whatever a file calls its columns."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scoring.datasets.options import SensorSize
from scoring.errors import InputError

CHUNK_EVENTS = 1 << 19
# Checks on the distribution of values need this many events.
MIN_SAMPLE_EVENTS = 1_000
JOIN_COLUMNS_ADVICE = "Save all events of a recording in one file, as arrays named t, x, y and p."
SPELLINGS = {
    "t": ("t", "ts", "time", "timestamp", "timestamps"),
    "x": ("x", "xs"),
    "y": ("y", "ys"),
    "p": ("p", "ps", "on", "pol", "polarity", "polarities"),
}


class NotReadError(InputError):
    """A sound file that holds no events, or holds them in a format that is not read."""


class Events(NamedTuple):
    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    p: np.ndarray


@dataclass(frozen=True)
class EventFile:
    sensor_size: SensorSize | None
    chunks: Iterator[Events]
    # Camera formats define their time unit; arrays hold whatever their author chose.
    always_microseconds: bool = False
    # How many events had no time, once all chunks are read.
    untimed: Callable[[], int] = lambda: 0
    # Microseconds to add to every time, to get the recording's own clock.
    time_offset: int = 0
    # The order in which the columns are read, if the file does not name them.
    column_order: str | None = None


def column_names(names: Collection[str]) -> list[str] | None:
    """Those of `names` that stand for t, x, y and p, in that order."""
    found = [
        next((name for name in names if name.lower() in spellings), None)
        for spellings in SPELLINGS.values()
    ]
    return None if None in found else list(filter(None, found))


def require_table(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype.names is not None and column_names(dtype.names) is None:
        raise NotReadError(f"it has the fields {', '.join(dtype.names)}, not t, x, y and p.")
    if dtype.names is not None:
        return
    require_not_frames(shape)
    # A 4x4 or 3x4 array is a camera's matrix.
    if len(shape) != 2 or 4 not in shape or 0 < math.prod(shape) <= 16:
        raise NotReadError(
            f"its array has shape {shape}, where events are (N, 4) or structured. "
            + JOIN_COLUMNS_ADVICE
        )


def require_not_frames(shape: tuple[int, ...]) -> None:
    if sum(size > 1 for size in shape) >= 3 and math.prod(shape) >= MIN_SAMPLE_EVENTS:
        raise NotReadError(
            f"its array has shape {shape}, so it holds frames, histograms or batches, not a list "
            "of events. Use the event file that it was computed from."
        )


def table_columns(table: np.ndarray, order: str) -> Events:
    """Split a structured array by its field names, or an (N, 4) one by `order`."""
    if names := column_names(table.dtype.names or ()):
        return Events(*(table[name] for name in names))
    return Events(*(table[:, order.index(column)] for column in Events._fields))


def require_equal_lengths(lengths: Collection[int]) -> None:
    if len(set(lengths)) > 1:
        raise InputError(f"t, x, y and p differ in length ({list(lengths)}), so it is truncated.")
