"""Check the declared order of a table without column names against its values."""

from collections.abc import Iterator

import numpy as np

from scoring.datasets.options import LARGEST_SENSOR_SIDE
from scoring.datasets.readers.columns import MIN_SAMPLE_EVENTS, Events
from scoring.errors import InputError

# Timestamps may decrease a little. This is the limit, as a fraction of their range.
_MAX_RELATIVE_DECREASE = 0.1


def check_column_order(chunks: Iterator[Events], order: str) -> Iterator[Events]:
    """Yield `chunks`, or raise an InputError that gives the order which the first one fits."""
    for index, chunk in enumerate(chunks):
        if index == 0 and len(chunk.t) >= MIN_SAMPLE_EVENTS and chunk.t.dtype.kind in "iuf":
            _check_sample([getattr(chunk, name) for name in order], order)
        yield chunk


def _check_sample(columns: list[np.ndarray], order: str) -> None:
    declared_time = order.index("t")
    if _is_monotonic(columns[declared_time]):
        return
    polarities = [index for index, column in enumerate(columns) if len(np.unique(column)) == 2]
    times = [
        index
        for index, column in enumerate(columns)
        if _is_monotonic(column) and not _is_possible_sort_key(column, columns[declared_time])
    ]
    if len(times) != 1 or len(polarities) != 1 or times == polarities:
        return
    known, coordinates = {times[0]: "t", polarities[0]: "p"}, iter("xy")
    inferred = "".join(known.get(index) or next(coordinates) for index in range(len(columns)))
    swapped = inferred.translate(str.maketrans("xy", "yx"))
    message = (
        f"it was read in the column order {order}, but column {declared_time} is not monotonic "
        f"and column {times[0]} is (counting from 0). Use `--columns {inferred}`, or {swapped} if "
        "y comes before x."
    )
    if _has_fractions(columns[times[0]]):
        message += " Its timestamps have fractions: if they are seconds, use `--time-unit s` too."
    raise InputError(message)


def _is_monotonic(column: np.ndarray) -> bool:
    values = column.astype(np.float64)
    if not np.isfinite(values).all():
        return False
    largest_decrease = (np.maximum.accumulate(values) - values).max()
    return bool(largest_decrease < _MAX_RELATIVE_DECREASE * np.ptp(values))


def _is_possible_sort_key(column: np.ndarray, declared_times: np.ndarray) -> bool:
    """A coordinate or the polarity is monotonic too, if the events were sorted by it."""
    return (
        not _has_fractions(column)
        and column.max() < LARGEST_SENSOR_SIDE
        and len(np.unique(column)) < len(np.unique(declared_times))
    )


def _has_fractions(column: np.ndarray) -> bool:
    return bool((column % 1).any())
