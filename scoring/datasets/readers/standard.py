"""Columns of any type become int64 microseconds, uint16 pixels and booleans."""

from collections.abc import Iterable, Iterator

import numpy as np

from scoring.datasets.options import MICROSECONDS_PER
from scoring.datasets.readers.columns import MIN_SAMPLE_EVENTS, Events
from scoring.errors import InputError
from scoring.protocol import FRAME_RATE

OUTSIDE_EVERY_SENSOR = np.iinfo(np.uint16).max
# Half a frame, in microseconds. With coarser times, frames get unequal shares of the events.
COARSEST_STEP = 1e6 / FRAME_RATE / 2


def standardise(chunks: Iterable[Events], time_unit: str | None) -> Iterator[Events]:
    """Leaves out empty chunks. Camera formats need no copy."""
    polarity, resolution = _Polarity(), _Resolution()
    for chunk in chunks:
        if len(chunk.t):
            t, x, y, p = map(_numbers, Events._fields, chunk)
            _require_pixel_coordinates(x, y)
            on, times = polarity.is_on(p), _microseconds(t, time_unit)
            resolution.see(times)
            yield Events(times, _pixels(x), _pixels(y), on)
    resolution.require_fine()


def _numbers(name: str, column: np.ndarray) -> np.ndarray:
    kinds = "biufmM" if name == "t" else "biuf"
    if column.dtype.kind not in kinds or column.size != len(column):
        raise InputError(f"its {name} is not one number for each event.")
    if column.dtype.kind in "fmM" and not np.isfinite(column).all():
        raise InputError(f"its {name} column holds NaN or infinity.")
    return column.reshape(-1)


def _require_pixel_coordinates(x: np.ndarray, y: np.ndarray) -> None:
    is_testable = x.dtype.kind == "f" and len(x) >= MIN_SAMPLE_EVENTS
    if is_testable and all(column.max() <= 1 for column in (x, y)) and np.ptp(x) > 0:
        raise InputError(
            "its x and y never exceed 1, so they were normalised. Convert them back to pixels."
        )


class _Polarity:
    """255 is ON beside 0. Beside 1 it is a -1 that has wrapped round, as are larger values."""

    def __init__(self) -> None:
        self._seen: set[float] = set()

    def is_on(self, polarity: np.ndarray) -> np.ndarray:
        if polarity.dtype == bool:
            return polarity
        low, high = polarity.min(), polarity.max()
        self._seen |= {low, high}
        if high <= 1:
            return polarity > 0
        two_valued = len(self._seen) <= 2 and ((polarity == low) | (polarity == high)).all()
        if (
            two_valued
            and high >= 255
            and (1 in self._seen or (low == high > 255 and 0 not in self._seen))
        ):
            return polarity == 1
        if two_valued and self._seen <= {0, high}:
            return polarity > 0
        raise InputError(
            f"its polarity runs from {low:g} to {high:g}, where 0 and 1, or -1 and 1, are "
            "expected. Is the column order (--columns) right?"
        )


class _Resolution:
    """Finds times that were rounded before they were saved, whatever their type is now."""

    def __init__(self) -> None:
        self._finest, self._events = np.inf, 0

    def see(self, times: np.ndarray) -> None:
        if self._finest > COARSEST_STEP:
            steps = np.abs(np.diff(times))
            self._finest = min(self._finest, steps[steps > 0].astype(float).min(initial=np.inf))
            self._events += len(times)

    def require_fine(self) -> None:
        if COARSEST_STEP < self._finest < np.inf and self._events >= MIN_SAMPLE_EVENTS:
            raise _too_coarse(self._finest, "Check --time-unit, or save the times without rounding")


def _microseconds(times: np.ndarray, unit: str | None) -> np.ndarray:
    scale = MICROSECONDS_PER[unit or "us"]
    if times.dtype.kind in "mM":
        return times.astype(f"{times.dtype.kind}8[us]").view(np.int64)
    if times.dtype.kind == "f":
        if (step := float(np.spacing(np.abs(times).max())) * scale) > COARSEST_STEP:
            raise _too_coarse(step, f"Save them as integers or float64, not as {times.dtype.name}")
        return np.rint(times.astype(np.float64) * scale).astype(np.int64)
    whole = times.view(np.int64) if times.dtype == np.uint64 else times.astype(np.int64, copy=False)
    if scale == 1:
        return whole
    # In integers: nanoseconds since 1970 do not fit a float64.
    return whole * round(scale) if scale > 1 else whole // round(1 / scale)


def _too_coarse(step: float, remedy: str) -> InputError:
    return InputError(
        f"its times move in steps of {step / 1e6:.3g} s, which is too coarse for frames of "
        f"1/{FRAME_RATE} s. {remedy}."
    )


def _pixels(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint16:
        return values
    whole = np.rint(values) if values.dtype.kind == "f" else values
    return np.clip(whole.astype(np.int64), -1, OUTSIDE_EVERY_SENSOR).astype(np.uint16)
