"""LPIPS 0.1, batched, with the truth's features reusable across predictions."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from scoring.errors import LpipsUnavailableError
from scoring.kernels import weights
from scoring.kernels.convolution import Layer, plain_convolution, spectral_if_sound
from scoring.kernels.tensor.transfers import to_device
from scoring.protocol import FRAME_SHAPE, SIZE, Backbone, Values

# LPIPS's own scaling of R, G and B, applied to pictures in [-1, 1].
_SHIFT = (-0.030, -0.088, -0.188)
_SCALE = (0.458, 0.448, 0.450)
# ON is red and OFF is blue.
_ON_OFF = ((0, 0), (1, 2))
_HEAD = "lin{}.model.1.weight"


@dataclass(frozen=True)
class _Trunk:
    # The convolutions of each compared stage, by their index in torchvision's `features`.
    stages: tuple[tuple[int, ...], ...]
    pooled_before: tuple[int, ...]
    pool_size: int
    first_stride: int
    first_padding: int
    # The layers whose maps are small enough for RowSpectralConvolution, with their sizes.
    small_maps: Mapping[int, int]


_TRUNKS = {
    Backbone.ALEX: _Trunk(
        ((0,), (3,), (6,), (8,), (10,)), (3, 6), 3, 4, 2, {3: 15, 6: 7, 8: 7, 10: 7}
    ),
    Backbone.VGG: _Trunk(
        ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)), (5, 10, 17, 24), 2, 1, 1, {}
    ),
}


@contextmanager
def full_precision() -> Iterator[None]:
    """TF32 and bfloat16 move LPIPS past the tolerance. A caller's own choice returns afterwards."""
    backends: Any = torch.backends
    with ExitStack() as stack:
        if hasattr(backends.cudnn, "conv"):
            cuda_operators = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul
            cpu_operators = backends.mkldnn.conv, backends.mkldnn.rnn, backends.mkldnn.matmul
            for operator in (*cuda_operators, *cpu_operators):
                stack.callback(setattr, operator, "fp32_precision", operator.fp32_precision)
                operator.fp32_precision = "ieee"
        else:  # before torch 2.9
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        # Newer versions need this too: reading cuBLAS's `allow_tf32` raises if the two disagree.
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        stack.enter_context(disable_autocast())
        yield


@contextmanager
def disable_autocast() -> Iterator[None]:
    with ExitStack() as stack:
        # Asking whether CUDA is available would start its driver.
        for kind in ("cpu", "cuda") if torch.cuda.is_initialized() else ("cpu",):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


class Network:
    """Make and use it within `full_precision`."""

    def __init__(
        self, backbone: Backbone, tensors: Mapping[str, torch.Tensor], device: str
    ) -> None:
        """The tensors are the trunk's and the heads', under torchvision's and lpips's names."""
        self.backbone, self.device = backbone, torch.device(device)
        self._trunk, digest = _TRUNKS[backbone], hashlib.sha256()
        self._layers: dict[int, Layer] = {}
        for index in (index for stage in self._trunk.stages for index in stage):
            try:
                pair = [tensors[f"features.{index}.{part}"].float() for part in ("weight", "bias")]
            except KeyError as error:
                raise LpipsUnavailableError(f"The {backbone} weights lack {error}.") from error
            for tensor in pair:
                digest.update(tensor.contiguous().numpy().data)
            self._layers[index] = self._layer(index, *(tensor.to(device) for tensor in pair))
        self.digest = digest.hexdigest()
        self._heads = [tensors[_HEAD.format(stage)].flatten().to(device) for stage in range(5)]
        if self.device.type == "cuda":
            torch.cuda.synchronize(device)  # other streams will read these tensors

    def features(self, frames: Any, values: Values = Values.PROBABILITIES) -> list[torch.Tensor]:
        """Each stage's unit-length features, as (frames, rows, columns, channels)."""
        raw = to_device(frames, self.device).view(-1, *FRAME_SHAPE).float()
        p = raw.sigmoid() if values is Values.LOGITS else raw.clamp(0, 1)
        planes = [
            p[:, at].mul_(2 / _SCALE[c]).sub_((1 + _SHIFT[c]) / _SCALE[c]) for at, c in _ON_OFF
        ]
        x = torch.stack(planes, 3).permute(0, 3, 1, 2)
        outputs = []
        for stage in self._trunk.stages:
            for index in stage:
                if index in self._trunk.pooled_before:
                    x = x.contiguous(memory_format=torch.channels_last)
                    x = functional.max_pool2d(x, self._trunk.pool_size, 2)
                x = self._layers[index](x).relu_()
            outputs.append(x.permute(0, 2, 3, 1))
        return [x.div_(torch.linalg.vector_norm(x, dim=3, keepdim=True) + 1e-10) for x in outputs]

    def distances(self, features: list[torch.Tensor], truth: list[torch.Tensor]) -> torch.Tensor:
        """LPIPS of each frame. Overwrites `features`."""
        stages = zip(features, truth, self._heads, strict=True)
        parts = [(a.sub_(b).square_().mean((1, 2)) * head).sum(1) for a, b, head in stages]
        return torch.stack(parts).sum(0).double()

    def _layer(self, index: int, weight: torch.Tensor, bias: torch.Tensor) -> Layer:
        if index == 0:
            return self._first_layer(weight, bias)
        size = self._trunk.small_maps.get(index)
        if size and str(self.device) == "cpu" and (fast := spectral_if_sound(weight, bias, size)):
            return fast
        return plain_convolution(weight, bias)

    def _first_layer(self, weight: torch.Tensor, bias: torch.Tensor) -> Layer:
        """Takes red and blue alone: green is the same in every picture, so it is done once."""
        geometry = self._trunk.first_stride, self._trunk.first_padding
        green = weight.new_full((1, 1, SIZE, SIZE), (-1 - _SHIFT[1]) / _SCALE[1])
        constant = functional.conv2d(green, weight[:, 1:2], bias, *geometry)
        constant, weight = (
            tensor.contiguous(memory_format=torch.channels_last)
            for tensor in (constant, weight[:, ::2])
        )
        return lambda x: functional.conv2d(x, weight, None, *geometry).add_(constant)


@cache
@full_precision()
def load_network(backbone: Backbone, device: str) -> Network:
    # Read as a file: importing the lpips package takes seconds.
    path = distribution("lpips").locate_file(f"lpips/weights/v0.1/{backbone}.pth")
    heads = torch.load(str(path), "cpu", weights_only=True)
    return Network(backbone, weights.load_trunk(backbone) | heads, device)


@full_precision()
def made_up_network(device: str) -> Network:
    """AlexNet's shape with random weights. It is only for comparing one device with another."""
    rng, tensors = np.random.default_rng(0), {}
    widths, sizes = (3, 64, 192, 384, 256, 256), (11, 5, 3, 3, 3)
    for stage, (index,) in enumerate(_TRUNKS[Backbone.ALEX].stages):
        before, width, size = widths[stage], widths[stage + 1], sizes[stage]
        weight = rng.standard_normal((width, before, size, size), np.float32)
        tensors[f"features.{index}.weight"] = weight * np.float32(1.4 / size / before**0.5)
        tensors[f"features.{index}.bias"] = rng.random(width, np.float32) / 10
        tensors[_HEAD.format(stage)] = rng.random(width, np.float32)
    return Network(Backbone.ALEX, {k: torch.from_numpy(v) for k, v in tensors.items()}, device)
