"""Which recordings show the same moments: two cameras of one rig, or slices of one recording.

Clocks alone cannot tell, as most start near zero. So the activity of two recordings must rise and
fall together, in ways that neither its own past nor a flickering lamp explains.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from scoring.arrays.source import spans
from scoring.clips.manifest import MINIMUM_GAP
from scoring.datasets.activity import TICKS_A_SECOND, tick_of
from scoring.datasets.binning import SECOND
from scoring.datasets.frames import Frames
from scoring.protocol import FRAME_RATE

LEAST_CORRELATION, LEAST_LIKENESS_OF_BANDS = 0.4, 0.92
# In standard deviations of chance. A shift that was searched for has had many more chances.
EVIDENCE_BY_CLOCK, EVIDENCE_BY_SEARCH = 5, 6.5
_PAST_STEPS = 12
# Consecutive slices may overlap by this much, as when they are cut between packets.
_MAX_ADJACENT_OVERLAP_US = 2 * SECOND // FRAME_RATE
_VALUES_AT_ONCE = 1 << 18
_FRAME = SECOND // FRAME_RATE


@dataclass(frozen=True)
class _View:
    """A shaking camera shows in short steps of time, and a calm scene in long ones."""

    ticks: int
    by_band: bool

    def counts(self, activity: np.ndarray) -> np.ndarray:
        steps = activity[: len(activity) // self.ticks * self.ticks]
        summed = steps.reshape(-1, self.ticks, *activity.shape[1:]).sum(1)
        return summed if self.by_band else summed.sum(2, keepdims=True)


_VIEWS = (_View(1, False), _View(2, False), _View(4, True), _View(8, True), _View(16, True))


@dataclass(frozen=True)
class Link:
    first: Frames
    second: Frames
    # Microseconds from the first one's beginning to the second one's.
    delay: int
    # If not, the second follows the first so closely that their clips must keep a gap.
    overlapping: bool


def find_links(recordings: Sequence[Frames], *, slices_anywhere: bool) -> list[Link]:
    """Slices are looked for within each group, and also across groups if `slices_anywhere`."""
    links = list(_find_adjacent_slices(recordings, slices_anywhere))
    for view in _VIEWS if len(recordings) > 1 else ():
        links += _same_activity(recordings, view)
    return links


def _find_adjacent_slices(recordings: Sequence[Frames], anywhere: bool) -> Iterator[Link]:
    in_order = sorted(recordings, key=lambda frames: frames.begins)
    for index, first in enumerate(in_order):
        for second in in_order[index + 1 :]:
            pause, delay = second.begins - first.ends, second.begins - first.begins
            if pause > MINIMUM_GAP * _FRAME:
                break
            same_group = first.recording.group == second.recording.group
            if pause >= -_MAX_ADJACENT_OVERLAP_US and (same_group or (anywhere and pause < _FRAME)):
                yield Link(first, second, delay, overlapping=False)


def _same_activity(recordings: Sequence[Frames], view: _View) -> Iterator[Link]:
    longest_first = sorted(recordings, key=lambda frames: -frames.tally.span)
    surprises = [_surprises(view.counts(frames.activity())) for frames in longest_first]
    for at, first in enumerate(longest_first):
        # These rough figures spare nearly all pairs the exact test.
        rough = _evidence_by_shift(surprises[at], surprises[at + 1 :])
        for second, by_shift in zip(longest_first[at + 1 :], rough, strict=True):
            by_clock, best = tick_of(second.begins) - tick_of(first.begins), int(by_shift.argmax())
            searched = view.ticks * (best if best < len(surprises[at]) else best - len(by_shift))
            clocks_overlap = first.begins < second.ends and second.begins < first.ends
            likely = clocks_overlap and by_shift[round(by_clock / view.ticks)] > 3.5
            if likely and _evidence(first, second, by_clock, view) > EVIDENCE_BY_CLOCK:
                yield Link(first, second, second.begins - first.begins, overlapping=True)
            elif (
                by_shift[best] > 6 and _evidence(first, second, searched, view) > EVIDENCE_BY_SEARCH
            ):
                yield Link(first, second, searched * SECOND // TICKS_A_SECOND, overlapping=True)


def _evidence_by_shift(longer: np.ndarray, others: list[np.ndarray]) -> Iterator[np.ndarray]:
    """For each of the others, and each number of steps by which it may begin later."""
    size = fft.next_fast_len(2 * len(longer) + 2, real=True)
    ours = fft.rfft(longer.T, size)
    shifts = np.where(np.arange(size) < len(longer), np.arange(size), np.arange(size) - size)
    for start, stop in spans(len(others), max(1, _VALUES_AT_ONCE // ours.size)):
        batch = others[start:stop]
        padded = np.zeros((len(batch), len(ours), size), np.float32)
        for row, other in zip(padded, batch, strict=True):
            row[:, : len(other)] = other.T
        products = fft.irfft((ours * fft.rfft(padded).conj()).sum(1), size)
        lengths = np.array([[len(other)] for other in batch])
        shared = np.minimum(len(longer), shifts + lengths) - np.maximum(0, shifts)
        variances = (padded**2).sum(2) @ (longer**2).mean(0)[:, None] / lengths
        yield from products / np.sqrt(variances * np.maximum(shared, _PAST_STEPS) + 1e-9)


def _evidence(first: Frames, second: Frames, shift: int, view: _View) -> float:
    pair = [view.counts(part) for part in _overlap(first.activity(), second.activity(), shift)]
    if len(pair[0]) < 8:
        return 0
    # Two objects that happen to move alike agree in a few bands; one scene agrees in all.
    if view.by_band and np.corrcoef(np.sqrt(pair).reshape(2, -1))[0, 1] < LEAST_LIKENESS_OF_BANDS:
        return 0
    ours, theirs = map(_surprises, pair)
    products = ours * theirs
    if products.sum() <= LEAST_CORRELATION * np.linalg.norm(ours) * np.linalg.norm(theirs):
        return 0
    # Against the products' own spread, so that one shared burst proves nothing.
    return products.sum() / np.linalg.norm(products)


def _overlap(first: np.ndarray, second: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = first[max(0, shift) :], second[max(0, -shift) :]
    return first[: len(second)], second[: len(first)]


def _surprises(counts: np.ndarray) -> np.ndarray:
    """What the last few steps do not predict, in ON plus OFF and in ON minus OFF of each band."""
    off, on = np.sqrt(counts).transpose(1, 2, 0)
    series = np.concatenate([on + off, on - off])
    past = min(_PAST_STEPS, max(1, len(counts) // 8))
    windows = sliding_window_view(series - series.mean(1, keepdims=True), past + 1, axis=1)
    moments = windows.transpose(0, 2, 1) @ windows
    weights = np.linalg.solve(moments[:, :-1, :-1] + 1e-6 * np.eye(past), moments[:, :-1, -1:])
    errors = windows[..., -1] - (windows[..., :-1] @ weights)[..., 0]
    spread = errors.std(1, keepdims=True)
    # Real events are never this steady. Made-up ones can be, and would all agree.
    errors = errors.clip(-2 * spread, 2 * spread) * (spread > 0.2)
    return np.pad(errors.T, ((past, 0), (0, 0))).astype(np.float32)
