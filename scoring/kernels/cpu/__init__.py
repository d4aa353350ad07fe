"""Compiled loops over numpy arrays."""

import numpy as np

from scoring.kernels.cpu.masks import counts, reading
from scoring.kernels.cpu.precision import precisions
from scoring.kernels.cpu.shapes import regions, structure, tracks, window_counts
from scoring.kernels.cpu.ssim import ssim


def ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.stack([numerators, denominators], 2, dtype=float)
