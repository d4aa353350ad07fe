"""Masks, and the scores that rank. They are in float64, as exact masks need that."""

import numpy as np
import torch
from torch import Tensor

from scoring.clips.order import BLOCKS
from scoring.kernels import otsu
from scoring.kernels.shared import AREA, C1, C2, Reading, window_ssim
from scoring.kernels.tensor.sums import count, window_sums
from scoring.kernels.tensor.transfers import to_device
from scoring.protocol import CHANNELS, OTSU_BINS, SIZE, SSIM_WINDOW, Values

# Partial histograms for each frame: most cells share a bin, and atomic adds to one would queue.
_LANES = 64


def reading(
    exact: Tensor, truth: Tensor, values: Values | None, low: np.ndarray, high: np.ndarray
) -> Reading:
    p = exact.double()
    if values is not None:
        p = p.neg().exp_().add_(1).reciprocal_() if values is Values.LOGITS else p.clamp(0, 1)
    thresholds = _thresholds(p, otsu.bin_edges(low, high))
    masks = (p > to_device(thresholds, p.device)[..., None, None, None]).view(torch.uint8)
    guessed, error = _planes(masks), (p - truth).square_().sum((2, 3, 4))
    return Reading(p, thresholds, masks, count(guessed & _planes(truth)), count(guessed), error)


def _thresholds(p: Tensor, edges: np.ndarray) -> np.ndarray:
    inner = to_device(np.ascontiguousarray(edges[:, 1:-1]), p.device)
    bins = torch.searchsorted(inner, p.view(len(edges), -1), right=True)
    bins = bins.view(len(edges), _LANES, -1)
    lanes = bins.new_zeros((len(edges), _LANES, OTSU_BINS), dtype=torch.int32)
    lanes.scatter_add_(2, bins, lanes.new_ones(1).expand_as(bins))
    # The split is found on the host: a parallel running sum would break ties differently.
    histograms = lanes.sum(1, dtype=torch.int32).cpu().numpy()
    return otsu.thresholds(histograms.astype(np.int64), edges).reshape(p.shape[:2])


def counts(clips: Tensor) -> Tensor:
    return count(_planes(clips))


def _planes(clips: Tensor) -> Tensor:
    return torch.cat([clips[:, :, :1] | clips[:, :, 1:], clips], 2)


def block_counts(frames: Tensor) -> Tensor:
    """As `order.sketch`."""
    blocks = frames.reshape(-1, CHANNELS, BLOCKS, SIZE // BLOCKS, BLOCKS, SIZE // BLOCKS)
    return blocks.sum((1, 3, 5), dtype=torch.uint8).flatten(1)


def ssim(p: Tensor, truth: Tensor) -> Tensor:
    p_sums, t, pp, pt = (
        window_sums(each, SSIM_WINDOW).double() for each in (p, truth, p * p, p * truth)
    )
    return window_ssim(p_sums, t, pp, pt, AREA, C1, C2).mean((2, 3, 4))
