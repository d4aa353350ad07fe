"""To a device and back, and its streams. With the CPU as the device, they do nothing special."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scoring.protocol import FRAME_SHAPE

# torch caches memory for each stream, so all threads and jobs of a process share a few.
_idle_streams: dict[torch.device, SimpleQueue[torch.cuda.Stream]] = {}


@contextmanager
def working_on(name: str, *, own_stream: bool) -> Iterator[None]:
    """On a stream that no other thread is using, transfers overlap with computing."""
    device = torch.device(name)
    if device.type != "cuda" or not own_stream:
        yield
        return
    idle = _idle_streams.setdefault(device, SimpleQueue())
    try:
        stream = idle.get_nowait()
    except Empty:
        stream = torch.cuda.Stream(device)
    try:
        with torch.cuda.device(device), torch.cuda.stream(stream):
            yield
    finally:
        idle.put(stream)


def to_device(array: Any, device: torch.device | str) -> Tensor:
    """In its own type, as far as torch has that. A tensor that is there already is not copied."""
    if isinstance(array, Tensor):
        return array.to(device)
    lacking = array.dtype.kind == "u" and array.itemsize > 1
    kind = np.dtype("f4") if lacking else array.dtype.newbyteorder("=")
    tensor = torch.from_numpy(np.require(array, kind, ["C", "W"]))
    if torch.device(device).type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def load(sent: Any, device: str) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """The values in the narrower of float32 and float64 that is exact, and each frame's range."""
    raw = to_device(sent, device)
    exact = (raw if raw.dtype == torch.float64 else raw.float()).contiguous()
    low, high = torch.stack(exact.flatten(2).aminmax(dim=2)).cpu().numpy().astype(float)
    return exact, low, high


def unpack(bits: np.ndarray, device: str) -> Tensor:
    shifts = torch.arange(7, -1, -1, dtype=torch.uint8, device=device)
    cells = (to_device(bits, device)[..., None] >> shifts).bitwise_and_(1)
    return cells.view(len(bits), -1, *FRAME_SHAPE)


def fetch(statistics: Sequence[dict[str, Any]]) -> None:
    """Replace each tensor with an array, all in one transfer."""
    places = [(s, name) for s in statistics for name in s if isinstance(s[name], Tensor)]
    if places:
        tensors = [found[name] for found, name in places]
        joined = torch.cat([each.flatten().double() for each in tensors]).cpu()
        parts = joined.split([each.numel() for each in tensors])
        for (found, name), like, part in zip(places, tensors, parts, strict=True):
            found[name] = part.view(like.shape).to(like.dtype).numpy()


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only torch's allocator has a class for it. The driver, cuBLAS and cuDNN say it in words."""
    words = ("out of memory", "ALLOC_FAILED")
    return isinstance(error, torch.cuda.OutOfMemoryError) or any(
        word in str(error) for word in words
    )
