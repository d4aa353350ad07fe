import torch
from torch import Tensor

from scoring.protocol import SIZE


def count(planes: Tensor) -> Tensor:
    """The set cells of each. Eight are added at once, as 128 of them still fit into a byte."""
    words = planes.reshape(*planes.shape[:-2], 128, SIZE * SIZE // 128).view(torch.int64)
    return words.sum(-2).view(torch.uint8).sum(-1, dtype=torch.int32)


def window_sums(planes: Tensor, window: int) -> Tensor:
    """Of the windows that lie wholly inside. Sums of 1, 2 and 4 cells make up one of 7."""
    for axis in (-2, -1):
        length, parts, done = planes.shape[axis] - window + 1, [], 0
        for bit in range(window.bit_length()):
            if bit:
                step, left = 1 << (bit - 1), planes.shape[axis] - (1 << (bit - 1))
                planes = planes.narrow(axis, 0, left) + planes.narrow(axis, step, left)
            if window >> bit & 1:
                parts.append(planes.narrow(axis, done, length))
                done += 1 << bit
        planes = sum(parts[1:], parts[0])
    return planes
