"""Events to binary frames, eight cells to a byte, in memory that does not grow with the file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from scoring.datasets.options import SensorSize
from scoring.datasets.readers.columns import Events
from scoring.errors import InputError
from scoring.kernels.compiling import compiled
from scoring.protocol import CHANNELS, FRAME_RATE, SIZE

SECOND = 1_000_000
CROP = 512
# Crops start on multiples of this many pixels, so all of them share one downsampled grid.
CROP_STEP = CROP // SIZE
LONGEST_STEP_BACK = SECOND
MOST_FRAMES = 3600 * FRAME_RATE
TOO_LATE = (MOST_FRAMES // FRAME_RATE + 1) * SECOND
# Frames stay open for as long as an event may arrive late.
OPEN_FRAMES = LONGEST_STEP_BACK * FRAME_RATE // SECOND + 1
WINDOW_FRAMES = 4 * OPEN_FRAMES


@dataclass(frozen=True)
class Tally:
    events: int
    outside: int
    before_start: int
    span: int  # microseconds from the first event to the latest
    longest_step_back: int
    first: int = 0  # the first event's time

    @property
    def frames(self) -> int:
        return self.span * FRAME_RATE // SECOND


class Grid:
    """Where a sensor's pixels fall in a packed frame. If `cropped`, it is wider than a clip."""

    def __init__(self, sensor: SensorSize, *, cropped: bool = False) -> None:
        if cropped and min(sensor) < CROP:
            raise InputError(
                f"its {sensor} sensor is smaller than the {CROP}x{CROP} crop. "
                "`etide prepare events` takes the full frame instead."
            )
        column, row = (np.arange(side) * SIZE // (CROP if cropped else side) for side in sensor)
        rows, columns = (max(SIZE, int(cells[-1]) + 1) for cells in (row, column))
        self.sensor = sensor
        self.frame_shape = (CHANNELS, rows, -(-columns // 8))
        self.byte_of_row = (row * self.frame_shape[2]).astype(np.uint32)
        self.byte_and_bit_of_column = (column >> 3 << 8 | 128 >> (column & 7)).astype(np.uint32)


def bin_events(chunks: Iterable[Events], grid: Grid, write: Callable[[Any], object]) -> Tally:
    """Hand every whole frame to `write`, in blocks whose memory is then reused."""
    window = np.zeros((WINDOW_FRAMES, *grid.frame_shape), np.uint8)
    tables = grid.byte_of_row, grid.byte_and_bit_of_column
    counters = np.zeros(4, np.int64)  # those of a Tally, after `events`
    events = first = written = 0
    for chunk in chunks:
        if events == 0:
            first = int(chunk.t[0])
        events += len(chunk.t)
        done = 0
        while (done := _mark(*chunk, done, first, written, *tables, window, counters)) < len(
            chunk.t
        ):
            write(window[:-OPEN_FRAMES].data)
            window[:OPEN_FRAMES] = window[-OPEN_FRAMES:]
            window[OPEN_FRAMES:] = 0
            written += WINDOW_FRAMES - OPEN_FRAMES
    outside, before_start, span, step_back = counters.tolist()
    tally = Tally(events, outside, before_start, span, step_back, first)
    write(window[: max(0, tally.frames - written)].data)
    return tally


def any_column(dtype: Any) -> types.Array:
    return types.Array(dtype, 1, "A", readonly=True, aligned=False)


# One signature for every stride, so that it compiles once whatever the file's layout.
_SIGNATURE: tuple[Any, ...] = (
    *(any_column(dtype) for dtype in (types.int64, types.uint16, types.uint16, types.boolean)),
    *(types.int64,) * 3,
    *(types.uint32[::1],) * 2,
    types.uint8[:, :, :, ::1],
    types.int64[::1],
)


@compiled(_SIGNATURE, nogil=True, error_model="numpy")
def _mark(
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    on: np.ndarray,
    start: int,
    first: int,
    written: int,
    byte_of_row: np.ndarray,
    byte_and_bit_of_column: np.ndarray,
    window: np.ndarray,
    counters: np.ndarray,
) -> int:
    """Set the bits of events from `start` on. Returns the index of the first beyond the window."""
    outside, early, latest, step_back = counters[0], counters[1], counters[2], counters[3]
    cells, channel_bytes = window.reshape(-1), np.uint64(window.strides[1])
    # Unsigned indices spare numba its check for negative ones.
    index, count = np.uint64(start), np.uint64(len(t))
    while index < count:
        elapsed = t[index] - first
        frame = min(max(elapsed, -1), TOO_LATE) * FRAME_RATE // SECOND  # bounded against overflow
        if written + WINDOW_FRAMES <= frame <= MOST_FRAMES:
            break
        if not written <= frame <= MOST_FRAMES:
            early += frame < written
            latest = max(latest, elapsed)
            step_back = max(step_back, latest - elapsed)
            index += np.uint64(1)
            continue
        # The run of events in this one frame needs no more division.
        opens = -(-frame * SECOND // FRAME_RATE)
        closes = -(-(frame + 1) * SECOND // FRAME_RATE)
        frame_byte = np.uint64((frame - written) * window.strides[0])
        while index < count:
            elapsed = t[index] - first
            if elapsed < opens or elapsed >= closes:
                break
            latest = max(latest, elapsed)
            step_back = max(step_back, latest - elapsed)
            if x[index] < len(byte_and_bit_of_column) and y[index] < len(byte_of_row):
                column = byte_and_bit_of_column[x[index]]
                byte = frame_byte + np.uint64(not on[index]) * channel_bytes + byte_of_row[y[index]]
                cells[byte + np.uint64(column >> 8)] |= np.uint8(column)
            else:
                outside += 1
            index += np.uint64(1)
    counters[0], counters[1], counters[2], counters[3] = outside, early, latest, step_back
    return int(np.int64(index))
