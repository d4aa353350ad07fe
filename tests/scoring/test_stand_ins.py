"""What we compute ourselves, so that old environments need nothing newer, against the libraries."""

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from scoring.clips import baselines
from scoring.compatibility import count_bits
from scoring.kernels.convolution import spectral_if_sound
from scoring.results.student import margin_95


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 30, 999])
def test_students_t(degrees):
    assert margin_95(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-9)


@pytest.mark.parametrize("sigma", [0.6, 1.5, 3.05])
def test_the_baselines_blur(sigma):
    frame = np.random.default_rng(0).random((2, 128, 128), "f4")
    expected = ndimage.gaussian_filter(frame, (0, sigma, sigma), truncate=2.5)
    assert baselines._blur(frame, sigma) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", [np.uint8, np.uint64])
def test_counting_bits(kind, monkeypatch):
    words = np.random.default_rng(0).integers(
        np.iinfo(kind).max, size=999, dtype=kind, endpoint=True
    )
    monkeypatch.delattr(np, "bitwise_count")
    assert count_bits(words).tolist() == [word.bit_count() for word in words.tolist()]


def test_private_operators_that_are_absent_or_differ_are_not_used(monkeypatch):
    layer = torch.randn(4, 4, 3, 3), torch.randn(4), 7
    assert spectral_if_sound(*layer)
    real = torch.ops.mkldnn._convolution_pointwise
    for changed in (None, lambda *arguments: real(*arguments) + 1):
        monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", changed)
        assert spectral_if_sound(*layer) is None
