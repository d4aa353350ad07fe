"""Untrained networks with the shapes and sizes of published forecasters."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from scoring.protocol import CHANNELS, CLIP_SHAPE, FRAMES


def _unit(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1), nn.GroupNorm(2, after), nn.SiLU())


class _GatedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.BatchNorm2d(width),
            nn.Conv2d(width, width, 5, padding=2, groups=width),
            nn.Conv2d(width, width, 7, padding=9, dilation=3, groups=width),
            nn.Conv2d(width, 2 * width, 1),
            nn.GLU(1),
        )
        self.mix = nn.Sequential(
            nn.Conv2d(width, 8 * width, 1), nn.GELU(), nn.Conv2d(8 * width, width, 1)
        )

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps + self.gate(maps)
        return maps + self.mix(maps)


class LikeSimVp(nn.Module):
    """An encoder for each frame, a translator over all of them, and a decoder."""

    def __init__(self, width: int = 32, blocks: int = 8) -> None:
        super().__init__()
        self.encode = nn.Sequential(_unit(CHANNELS, width), *(_unit(width, width, 2) for _ in "ab"))
        self.translate = nn.Sequential(*(_GatedBlock(FRAMES * width) for _ in range(blocks)))
        larger = (nn.Sequential(_unit(width, 4 * width), nn.PixelShuffle(2)) for _ in "ab")
        self.decode = nn.Sequential(*larger, nn.Conv2d(width, CHANNELS, 1))

    def forward(self, clip: Tensor) -> Tensor:
        maps = self.encode(clip[0])
        return self.decode(self.translate(maps.flatten(0, 1)[None]).view_as(maps))[None]


class _MemoryCell(nn.Module):
    def __init__(self, before: int, width: int, side: int) -> None:
        super().__init__()
        self.from_x, self.from_hidden, self.from_memory = (
            nn.Conv2d(inputs, gates * width, side, padding="same")
            for inputs, gates in ((before, 7), (width, 4), (width, 3))
        )
        self.from_both = nn.Conv2d(2 * width, 2 * width, 1)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor, memory: Tensor) -> list[Tensor]:
        given = torch.cat([self.from_hidden(hidden), self.from_memory(memory)], 1)
        take, keep, new, show, take_up, keep_up, new_up = (self.from_x(x) + given).chunk(7, 1)
        cell = keep.sigmoid() * cell + take.sigmoid() * new.tanh()
        memory = keep_up.sigmoid() * memory + take_up.sigmoid() * new_up.tanh()
        more, value = self.from_both(torch.cat([cell, memory], 1)).chunk(2, 1)
        return [(show + more).sigmoid() * value.tanh(), cell, memory]


class LikePredRnn(nn.Module):
    """LSTM cells in a stack. A second memory goes up the stack, and on to the next step."""

    def __init__(self, width: int = 64, layers: int = 4, side: int = 5) -> None:
        super().__init__()
        inputs = [16 * CHANNELS, *[width] * (layers - 1)]
        self.cells = nn.ModuleList(_MemoryCell(before, width, side) for before in inputs)
        self.head = nn.Conv2d(width, inputs[0], 1)
        nn.init.constant_(self.head.get_parameter("bias"), -3)  # most cells are empty

    def forward(self, clip: Tensor) -> Tensor:
        seen = functional.pixel_unshuffle(clip[0], 4).split(1)
        memory = clip.new_zeros(1, self.head.in_channels, 32, 32)
        states, frames = [[memory, memory] for _ in self.cells], list[Tensor]()
        for step in range(2 * FRAMES - 1):
            x = seen[step] if step < FRAMES else frames[-1].sigmoid()
            for cell, state in zip(self.cells, states, strict=True):
                x, state[1], memory = cell(x, *state, memory)
                state[0] = x
            frames.append(self.head(x))
        return functional.pixel_shuffle(torch.cat(frames[-FRAMES:]), 4)[None]


class Transformer(nn.Module):
    """Patches of 8x8 cells attend in turn across their frame, and across time."""

    def __init__(self, width: int = 256, layers: int = 12) -> None:
        super().__init__()
        self.embed, self.head = nn.Conv2d(CHANNELS, width, 8, 8), nn.Linear(width, 64 * CHANNELS)
        self.places = nn.Parameter(torch.randn(FRAMES, 256, width) / 50)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 8, 4 * width, 0, "gelu", batch_first=True)
            for _ in range(layers)
        )

    def forward(self, clip: Tensor) -> Tensor:
        tokens = self.embed(clip[0]).flatten(2).transpose(1, 2) + self.places
        for layer in self.layers:
            tokens = layer(tokens).transpose(0, 1)
        patches = self.head(tokens).transpose(1, 2).unflatten(2, (16, 16))
        return functional.pixel_shuffle(patches, 8)[None]


def export(kind: type[nn.Module], folder: Path, seed: int = 0) -> Path:
    torch.manual_seed(seed)
    path = folder / f"{kind.__name__}{seed}.onnx"
    torch.onnx.export(kind().eval(), (torch.zeros(1, *CLIP_SHAPE),), path, dynamo=False)
    return path
