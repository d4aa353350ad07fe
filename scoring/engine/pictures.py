"""Clips as PNG sheets for the player: one row for each clip, twenty frames across."""

import io

import numpy as np
from PIL import Image

from scoring.protocol import SIZE

# Chosen to differ in lightness as well as hue. The legends in static/site.css repeat them.
_BACKGROUND, _ON, _OFF, _BOTH = "0d1420", "ffc933", "4f9dff", "ffffff"
_FALSE_ALARM, _MISS, _HIT = "8f6bff", "ff7a1a", "e6edf5"
_CLEAR, _TRACKS = 8, ("3dff8a", "ff5cd6", "ff4d4d", "2df2f2")
_PALETTE = bytes.fromhex(
    "".join(
        [
            _BACKGROUND,
            _ON,
            _OFF,
            _BOTH,
            _BACKGROUND,
            _FALSE_ALARM,
            _MISS,
            _HIT,
            _BACKGROUND,
            *_TRACKS,
        ]
    )
)


def truth_sheet(inputs: np.ndarray | None, truth: np.ndarray) -> bytes:
    """The ten input frames, blank if there are none, then the ten true ones."""
    return _sheet(_polarity(np.zeros_like(truth) if inputs is None else inputs), _polarity(truth))


def prediction_sheet(masks: np.ndarray, truth: np.ndarray) -> bytes:
    """The ten masks that were scored, then their ten error maps."""
    errors = np.asarray(4 + masks.any(axis=2) + 2 * truth.any(axis=2))
    return _sheet(_polarity(masks), errors)


def outline_sheet(predicted: np.ndarray, true: np.ndarray) -> bytes:
    """From track numbers: the outlines of the predicted tracks, then of the true ones."""
    return _sheet(_outlines(predicted), _outlines(true))


def _outlines(tracks: np.ndarray) -> np.ndarray:
    around = np.pad(tracks > 0, ((0, 0), (0, 0), (1, 1), (1, 1)))
    inner = (
        around[..., :-2, 1:-1]
        & around[..., 2:, 1:-1]
        & around[..., 1:-1, :-2]
        & around[..., 1:-1, 2:]
    )
    return np.where((tracks > 0) & ~inner, _CLEAR + 1 + (tracks - 1) % len(_TRACKS), _CLEAR)


def _polarity(clips: np.ndarray) -> np.ndarray:
    return (clips[:, :, 0] != 0) + 2 * (clips[:, :, 1] != 0)


def _sheet(left: np.ndarray, right: np.ndarray) -> bytes:
    frames = np.concatenate([left, right], axis=1).astype(np.uint8)
    image = Image.fromarray(frames.swapaxes(1, 2).reshape(len(frames) * SIZE, -1))
    image.putpalette(_PALETTE)
    file = io.BytesIO()
    image.save(file, "PNG", transparency=_CLEAR)
    return file.getvalue()
