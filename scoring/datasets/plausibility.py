"""Stop when a recording was evidently read with the wrong size, column order or time unit.

Also stop when preprocessing has removed information that the frames need.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from scoring.clips.manifest import CLIP_FRAMES
from scoring.datasets.binning import LONGEST_STEP_BACK, MOST_FRAMES, SECOND, Tally
from scoring.datasets.options import SensorSize
from scoring.datasets.readers.columns import MIN_SAMPLE_EVENTS, Events
from scoring.errors import InputError

STRAY_EVENTS = 10
STRAY_SHARE = 0.001
# Seconds or milliseconds make a recording look brief and dense; nanoseconds, long and sparse.
DENSEST_RATE = 20_000_000
SPARSEST_RATE = 20_000
LONG_SECONDS = 400
DOWNSAMPLING_FACTORS = range(2, 9)


def check_resolution(chunks: Iterable[Events], assumed_sensor: SensorSize) -> Iterator[Events]:
    """Yield `chunks`, or raise an InputError if the first fits a downsampled `assumed_sensor`."""
    downsampled_sizes = [
        tuple(side // factor for side in assumed_sensor) for factor in DOWNSAMPLING_FACTORS
    ]
    for index, chunk in enumerate(chunks):
        if index == 0 and len(chunk.t) >= MIN_SAMPLE_EVENTS:
            extent = SensorSize(int(chunk.x.max()) + 1, int(chunk.y.max()) + 1)
            if extent in downsampled_sizes:
                raise InputError(
                    f"its events cover {extent} pixels of the {assumed_sensor} sensor, so they "
                    "were downsampled. Use the original file, or give the size with --sensor-size."
                )
        yield chunk


def check_polarities(activity: np.ndarray) -> None:
    """`activity` holds the event counts by tick, polarity (OFF, ON) and band."""
    off_count, on_count = activity.sum((0, 2), np.int64).tolist()
    if min(off_count, on_count) == 0 and off_count + on_count >= MIN_SAMPLE_EVENTS:
        raise InputError(
            f"it has {on_count:,} ON and {off_count:,} OFF events, and clips need both. If each "
            "polarity has its own file, merge them by time. If -1 and 1 were cast to bool, save "
            "`p > 0` instead."
        )


def check_recording(tally: Tally, sensor: SensorSize, *, unit_is_known: bool) -> None:
    seconds = tally.span / SECOND
    if tally.events == 0:
        raise InputError("it holds no events.")
    if tally.outside > max(STRAY_EVENTS, STRAY_SHARE * tally.events):
        raise InputError(
            f"{tally.outside:,} of its {tally.events:,} events lie outside the {sensor} sensor, "
            "so the sensor size (--sensor-size) or the column order (--columns) is wrong."
        )
    if _is_unordered(tally):
        raise InputError(
            "its timestamps are not monotonic. Sort the events by time. If t is the interval since "
            "the previous event, save its cumulative sum. If t restarts in each window, add the "
            "window's start time."
        )
    if not unit_is_known and (likely := _other_unit(tally)):
        raise InputError(
            f"its times do not look like microseconds: {tally.events:,} events would span "
            f"{seconds:,.6g} s. They may be {likely}. Name the unit with --time-unit s|ms|us|ns."
        )
    if tally.longest_step_back > LONGEST_STEP_BACK:
        raise InputError(
            f"its time steps back by {tally.longest_step_back / SECOND:,.1f} s. Sort the events "
            "by time, or split the file where the camera's clock was reset."
        )
    if tally.frames > MOST_FRAMES:
        raise InputError(
            f"it spans {seconds:,.0f} s, and a recording may last one hour. Split it, or check "
            "that its times are microseconds (--time-unit)."
        )


def _is_unordered(tally: Tally) -> bool:
    """Detect unordered timestamps whose range is too small to exceed LONGEST_STEP_BACK."""
    # A step of 1 can come from rounding, if the timestamps are seconds.
    has_large_step = max(1, tally.span / 2) < tally.longest_step_back <= LONGEST_STEP_BACK
    loses_events = tally.frames < CLIP_FRAMES or tally.before_start > STRAY_SHARE * tally.events
    return has_large_step and loses_events and tally.events >= MIN_SAMPLE_EVENTS


def _other_unit(tally: Tally) -> str | None:
    rate = tally.events * SECOND / max(tally.span, 1)
    brief = tally.frames == 0 or (tally.frames < CLIP_FRAMES and rate > DENSEST_RATE)
    in_order = tally.longest_step_back <= LONGEST_STEP_BACK
    if brief and in_order and tally.events >= MIN_SAMPLE_EVENTS:
        return "seconds or milliseconds"
    if tally.span > LONG_SECONDS * SECOND and rate < SPARSEST_RATE:
        return "nanoseconds"
    return None
