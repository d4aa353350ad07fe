"""A recording's events in each tick of its own clock, which tell when two show the same moments."""

from collections.abc import Iterable, Iterator

import numba
import numpy as np

from scoring.datasets.binning import SECOND, TOO_LATE, any_column
from scoring.datasets.readers.columns import Events
from scoring.kernels.compiling import compiled
from scoring.protocol import CHANNELS

TICKS_A_SECOND = 120
# Events are counted in horizontal bands, which the two cameras of a stereo pair share.
BANDS = 8


def tick_of(time: int) -> int:
    return time * TICKS_A_SECOND // SECOND


class ActivityCounter:
    def __init__(self, height: int, time_offset: int | None) -> None:
        """With a `time_offset` of None, ticks count from the first event."""
        self._time_offset = time_offset
        self._band_of_row = (
            (np.arange(1 << 16) * BANDS // height).clip(max=BANDS - 1).astype(np.uint8)
        )
        # Pages that are never touched take no memory.
        self._counts = np.zeros((tick_of(TOO_LATE), CHANNELS * BANDS), np.int32)
        self._origin: int | None = None

    def watch(self, chunks: Iterable[Events]) -> Iterator[Events]:
        for chunk in chunks:
            if self._origin is None:
                self._origin = int(chunk.t[0])
                if self._time_offset is not None:
                    # A whole second of the clock, so that the ticks of all recordings line up.
                    self._origin -= (self._origin + self._time_offset) % SECOND
            _count(chunk.t, chunk.y, chunk.p, self._origin, self._band_of_row, self._counts)
            yield chunk

    def between(self, first: int, last: int) -> np.ndarray:
        """The counts from the tick of the first time to that of the last."""
        origin = self._origin or 0
        counts = self._counts[tick_of(first - origin) : tick_of(last - origin) + 1]
        return counts.reshape(-1, CHANNELS, BANDS)


_SIGNATURE = (
    *map(any_column, (numba.int64, numba.uint16, numba.boolean)),
    *(numba.int64, numba.uint8[::1], numba.int32[:, ::1]),
)


@compiled(_SIGNATURE, nogil=True, error_model="numpy")
def _count(
    t: np.ndarray,
    y: np.ndarray,
    on: np.ndarray,
    origin: int,
    band_of_row: np.ndarray,
    counts: np.ndarray,
) -> None:
    index, count = np.uint64(0), np.uint64(len(t))
    while index < count:
        elapsed = t[index] - origin
        if not 0 <= elapsed < TOO_LATE:
            index += np.uint64(1)
            continue
        # The run of events in this one tick needs no more division.
        tick = elapsed * TICKS_A_SECOND // SECOND
        opens = origin - (-tick * SECOND // TICKS_A_SECOND)
        closes = origin - (-(tick + 1) * SECOND // TICKS_A_SECOND)
        row = counts[tick]
        while index < count and opens <= t[index] < closes:
            row[np.uint64(on[index]) * np.uint64(BANDS) + band_of_row[y[index]]] += 1
            index += np.uint64(1)
