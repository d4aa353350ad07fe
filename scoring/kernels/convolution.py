"""A convolution on small maps with a half to a third of the multiplications, for CPUs.

Along a row it is a circular convolution, and so a product for each frequency. Down the columns it
stays an ordinary one. Unlike Winograd's transforms, the Fourier transform loses no precision.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

Layer = Callable[[torch.Tensor], torch.Tensor]

_TYPICAL_FRAMES = 40
# For fewer, oneDNN wants the weights in another layout, and would repack them on every call.
_LEAST_FRAMES = 16


def plain_convolution(weight: torch.Tensor, bias: torch.Tensor) -> Layer:
    weight = weight.contiguous(memory_format=torch.channels_last)
    return lambda maps: functional.conv2d(maps, weight, bias, padding=weight.shape[-1] // 2)


class RowSpectralConvolution:
    """Stride 1 and "same" padding, on square maps of a fixed size. Needs torch's oneDNN."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, size: int) -> None:
        taps = weight.shape[-1]
        self.plain = plain_convolution(weight, bias)
        analysis, filters, synthesis = _transforms(size, taps)
        self._analysis, self._synthesis, self._groups = (
            analysis.float(),
            synthesis.float(),
            len(filters),
        )
        spectral = torch.einsum("gx,oiyx->goiy", filters, weight.double()).float().flatten(0, 1)
        # The first group is the zero frequency, which reaches every cell of the row alike.
        self._bias = functional.pad(bias / self._synthesis[0, 0], (0, len(spectral) - len(bias)))
        # Padding, stride, dilation and groups.
        self._geometry = [taps // 2, 0], [1, 1], [1, 1], self._groups
        # conv2d would repack the weights on every call, which costs half of the gain. These two
        # operators are the ones that torch.compile uses.
        self._weight = torch.ops.mkldnn._reorder_convolution_weight(
            spectral[..., None].contiguous(),
            *self._geometry,
            [1, self._groups * weight.shape[1], size, _TYPICAL_FRAMES],
        )

    def __call__(self, maps: torch.Tensor) -> torch.Tensor:
        frames, _, size, _ = maps.shape
        if frames < _LEAST_FRAMES:
            return self.plain(maps)
        spectra = self._analysis @ maps.permute(2, 0, 3, 1).contiguous()
        # One picture, with the frames side by side as its columns.
        picture = spectra.view(1, size, frames, -1).permute(0, 3, 1, 2)
        products = torch.ops.mkldnn._convolution_pointwise(
            picture, self._weight, self._bias, *self._geometry, "none", [], ""
        )
        by_group = products.permute(0, 2, 3, 1).reshape(size, frames, self._groups, -1)
        return (self._synthesis @ by_group).permute(1, 3, 0, 2)


def spectral_if_sound(
    weight: torch.Tensor, bias: torch.Tensor, size: int
) -> RowSpectralConvolution | None:
    """None if this torch lacks the private operators, or if they do something else in it."""
    shape = _LEAST_FRAMES, weight.shape[1], size, size
    maps = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    try:
        layer = RowSpectralConvolution(weight, bias, size)
        expected = layer.plain(maps)
        error = (layer(maps) - expected).abs().max()
    except (AttributeError, RuntimeError, TypeError):
        return None
    return layer if error < 1e-4 * expected.abs().max() else None


def _transforms(width: int, taps: int) -> tuple[torch.Tensor, ...]:
    """Matrices for which synthesis @ ((filters @ kernel) * (analysis @ row)) is the correlation."""
    # What wraps round falls into the padding.
    period = width + taps // 2
    groups = []
    for frequency in range(period // 2 + 1):
        angle = 2 * np.pi * frequency / period
        cos, sin = (wave(angle * np.arange(width)) for wave in (np.cos, np.sin))
        real, imaginary = (wave(angle * (np.arange(taps) - taps // 2)) for wave in (np.cos, np.sin))
        if 2 * frequency % period == 0:
            groups.append((cos, real, cos / period))
        else:
            # A complex product in three real ones.
            scale = 2 / period
            groups.append((cos - sin, real, scale * (cos - sin)))
            groups.append((cos, imaginary - real, -scale * sin))
            groups.append((-sin, real + imaginary, -scale * cos))
    analysis, filters, synthesis = (
        torch.from_numpy(np.array(part)) for part in zip(*groups, strict=True)
    )
    return analysis, filters, synthesis.T.contiguous()
