"""Window counts and tracks. A run is a stretch of set cells in one row."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from scoring.kernels.shared import (
    DENSE_WINDOW,
    LEAST_DENSE_CELLS,
    LEAST_TRACK_CELLS,
    STRUCTURE_WINDOW,
)
from scoring.kernels.tensor.sums import count, window_sums
from scoring.protocol import SIZE


class Tracks(NamedTuple):
    inside: Tensor
    # For each flat cell that is inside, its track's number. No two clips share one.
    numbers: Tensor
    # By number.
    sizes: Tensor
    # For each clip and frame: the cells in tracks, and those that have entered or left.
    cells: Tensor
    changes: Tensor


def window_counts(clips: Tensor, window: int = STRUCTURE_WINDOW) -> Tensor:
    return window_sums(functional.pad(clips, (window // 2,) * 4), window)


def structure(guessed: Tensor, actual: Tensor) -> list[Tensor]:
    """The sums of 2ab and of a^2 + b^2, for two sets of window counts."""
    a, b = guessed.short(), actual.short()
    return [each.sum((2, 3, 4), dtype=torch.int32) for each in (2 * a * b, a * a + b * b)]


def tracks(clips: Tensor) -> Tracks:
    dense = window_counts(clips[:, :, 0] | clips[:, :, 1], DENSE_WINDOW) >= LEAST_DENSE_CELLS
    starts, _, lengths = _runs(dense)
    # From 1. A cell that is in no run has the number of the run before it.
    run_of = starts.flatten().cumsum(0)
    pairs = []
    for axis, step in ((1, SIZE * SIZE), (2, SIZE)):
        # Two runs that touch do so where one of them starts.
        touching = dense & _moved(dense, axis) & (starts | _moved(starts, axis))
        later = touching.flatten().nonzero()[:, 0]
        pairs.append(run_of[torch.stack([later - step, later])])
    roots = _roots(len(lengths) + 1, torch.cat(pairs, 1), dense[0].numel())
    sizes = torch.zeros_like(roots).index_add_(0, roots[1:], lengths)
    inside = dense & (sizes[roots] >= LEAST_TRACK_CELLS)[run_of].view_as(dense)
    changes = count(inside ^ _moved(inside, 1))
    changes[:, 0] = 0
    return Tracks(inside, roots[run_of], sizes, count(inside), changes)


def regions(guessed: Tracks, actual: Tracks) -> tuple[Tensor, ...]:
    """The cells in both, those weighted by their tracks' IoU, and each side's cells and changes."""
    both = guessed.inside & actual.inside
    _, firsts, lengths = _runs(both)
    ours, theirs = guessed.numbers[firsts], actual.numbers[firsts]
    pairs, pair_of = (ours * len(actual.sizes) + theirs).unique(return_inverse=True)
    shared = torch.zeros_like(pairs).index_add_(0, pair_of, lengths)[pair_of]
    ious = shared.double() / (guessed.sizes[ours] + actual.sizes[theirs] - shared)
    weighted = ious.new_zeros(both.shape[:2])
    weighted.view(-1).index_add_(0, firsts // (SIZE * SIZE), ious * lengths)
    return count(both), weighted, *guessed[3:], *actual[3:]


def _moved(cells: Tensor, axis: int) -> Tensor:
    """One step on, with nothing in the first place."""
    blank, kept = torch.zeros_like(cells.narrow(axis, 0, 1)), cells.shape[axis] - 1
    return torch.cat([blank, cells.narrow(axis, 0, kept)], axis)


def _runs(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where they start, as a mask and as flat places, and their lengths."""
    padded = functional.pad(cells, (1, 1))
    flips = padded[..., 1:] ^ padded[..., :-1]
    first, end = flips.flatten().nonzero().view(-1, 2).unbind(1)
    return flips[..., :-1] & cells, first - first // (SIZE + 1), end - first


def _roots(runs: int, pairs: Tensor, longest_chain: int) -> Tensor:
    """For each run, the first one that it is joined to through the pairs.

    Two rounds at least halve the number of parts that are still apart, so there are few.
    """
    roots = torch.arange(runs, device=pairs.device)
    while (pairs[0] != pairs[1]).any():
        low, high = pairs.aminmax(dim=0)
        roots.scatter_reduce_(0, high, low, "amin")
        # Each jump halves the way to a root. That costs less than asking whether all are there.
        for _ in range(longest_chain.bit_length()):
            roots = roots[roots]
        pairs = roots[pairs]
    return roots
