"""Finding predictions that belong to other clips, as after joining several GPUs' outputs.

A sketch is one frame's set cells, counted in blocks. The first predicted frame of any useful
forecast resembles its own clip far more than any other, so sketches tell where a forecast belongs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from scoring.arrays.source import spans
from scoring.compatibility import count_bits
from scoring.errors import InputError
from scoring.protocol import CHANNELS, SIZE

_BLOCK = 8
BLOCKS = SIZE // _BLOCK
_MOST_GPUS = 64
_LEAST_CORRELATION = 0.4


def sketch(masks: np.ndarray) -> np.ndarray:
    """From one binary frame for each clip."""
    # Eight cells in a row are one block's width.
    rows = count_bits(np.ascontiguousarray(masks).view(np.uint64))
    blocks = rows.reshape(-1, CHANNELS, BLOCKS, _BLOCK, BLOCKS).sum((1, 3), np.uint8)
    return blocks.reshape(len(blocks), -1)


class _Likeness(NamedTuple):
    """For each forecast."""

    likeliest: np.ndarray  # the clip that it resembles most
    fits: np.ndarray  # it does resemble that clip
    astray: np.ndarray  # and far more than its own
    clear: np.ndarray  # and clearly more than any other
    above_median: np.ndarray  # it resembles its own clip more than it does most


def require_own_order(predicted: np.ndarray, reference: np.ndarray) -> None:
    """Noise, constant and merely poor forecasts resemble no clip clearly, and so they pass."""
    # BLAS's own threads would spin for a while afterwards, and take cores from the next stage.
    with threadpool_limits(1, "blas"):
        found = _compare(_standardised(predicted), _standardised(reference))
    clips, astray = np.arange(len(predicted)), found.astray
    # Where clips overlap, a forecast that lags resembles an earlier clip, but also its own.
    lagging = found.above_median[astray].sum() > astray.sum() / 2 + 1.5 * np.sqrt(astray.sum())
    if astray.sum() < 2 or lagging:
        return
    swapped = _swapped(found)
    for order, cause in _common_mistakes(len(clips)):
        explained = astray & (found.likeliest == order)
        if explained.sum() >= max((order != clips).sum() / 2, 2 if swapped.any() else 4):
            raise _misplaced(explained, found.likeliest, cause)
    if swapped.any():
        raise _misplaced(swapped, found.likeliest, "Check that the data loader does not shuffle.")


def _swapped(found: _Likeness) -> np.ndarray:
    """Forecasts that have clearly taken each other's places, if there are too many for chance."""
    count, moved = len(found.astray), found.astray & found.clear
    moved &= moved[found.likeliest]
    if moved.sum() >= max(4, 0.3 * count):
        return moved
    # A few are enough if they form closed rings, and the other forecasts are plainly right.
    clips, before = np.arange(count), None
    while moved.sum() != before:
        before = moved.sum()
        moved &= moved[found.likeliest] & np.isin(clips, found.likeliest[moved])
    at_home = (found.fits & (found.likeliest == clips)).sum()
    return moved & (at_home >= max(2, 0.8 * (count - moved.sum())))


def _standardised(sketches: np.ndarray) -> np.ndarray:
    # The root keeps one crowded block from deciding.
    values = np.sqrt(sketches, dtype=np.float32)
    values -= values.mean(axis=1, keepdims=True)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-3)


def _compare(predicted: np.ndarray, reference: np.ndarray) -> _Likeness:
    parts = []
    for start, stop in spans(len(predicted), 128):
        correlations, rows = predicted[start:stop] @ reference.T, np.arange(stop - start)
        likeliest, own = correlations.argmax(axis=1), correlations[rows, start + rows]
        best = correlations[rows, likeliest]
        median = np.median(correlations[:, :: len(reference) // 64 + 1], axis=1)
        correlations[rows, likeliest] = -1
        fits = best > _LEAST_CORRELATION
        astray = fits & _clearly_above(best, own) & (own < (median + best) / 2)
        parts.append(
            (likeliest, fits, astray, _clearly_above(best, correlations.max(axis=1)), own > median)
        )
    return _Likeness(*map(np.concatenate, zip(*parts, strict=True)))


def _clearly_above(higher: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """By how far each correlation falls short of 1."""
    return 1.001 - higher < 0.6 * (1.001 - lower)


def _common_mistakes(count: int) -> Iterator[tuple[np.ndarray, str]]:
    """Each order gives, for each place in the file, the clip whose forecast is there."""
    clips = np.arange(count)
    yield clips[::-1], "They are in reverse order."
    for gpus in range(2, min(count // 2, _MOST_GPUS) + 1):
        # A distributed sampler pads the last round with the first clips.
        padded = np.resize(clips, -(-count // gpus) * gpus).reshape(-1, gpus).T.ravel()[:count]
        cause = (
            f"This comes from multi-GPU sampling: {gpus} processes took the clips in turn, and "
            "their outputs were joined one after the other. Put each forecast back at its clip's "
            "index, or predict on one GPU."
        )
        yield np.argsort(clips % gpus, kind="stable"), cause
        yield padded, cause
    for first in (0, 1):
        as_text = np.argsort((clips + first).astype(str))
        yield as_text, "They are sorted as text, with 10 before 2. Sort their files by number."
    for step in (1, -1):
        yield np.roll(clips, step), "They are shifted by one clip."


def _misplaced(found: np.ndarray, likeliest: np.ndarray, cause: str) -> InputError:
    example = found.argmax()
    return InputError(
        f"The clips are in the wrong order: at least {found.sum()} of {len(found)} forecasts "
        f"belong to other clips, such as forecast {example} to clip {likeliest[example]} "
        f"(counting from 0). {cause}"
    )
