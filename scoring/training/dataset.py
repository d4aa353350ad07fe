"""Prepared clips as a torch Dataset. They are kept as bits in files that all processes map."""

import operator
import os
from bisect import bisect
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from scoring.compatibility import expand_path
from scoring.errors import InputError
from scoring.protocol import CLIP_SHAPE
from scoring.training.clip_cache import build_cache, map_cache_file

# The eight cells of each byte.
_CELLS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)
_MIRRORED = _CELLS[:, ::-1].copy()


class Clips(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Each item is (inputs, truth): float32 zeros and ones of (10, 2, 128, 128).

    `folder` is from `etide prepare` or `etide download`, and `split` is "train" or "val".
    `augment` mirrors an item left to right, and top to bottom, each with a chance of one half.
    """

    def __init__(
        self, folder: "str | os.PathLike[str]", split: str = "train", augment: bool = False
    ) -> None:
        self.augment = augment
        self._files = build_cache(_sources(expand_path(folder).absolute(), split))
        self._map()
        self._starts = [0, *accumulate(map(len, self._bits))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        index = range(len(self))[operator.index(index)]
        file = bisect(self._starts, index) - 1
        bits, cells = self._bits[file][index - self._starts[file]], _CELLS
        if self.augment:
            across, down = torch.randint(2, (2,), device="cpu").tolist()
            bits = bits[..., :: -1 if down else 1, :: -1 if across else 1]
            cells = _MIRRORED if across else _CELLS
        inputs, truth = (cells.take(each, 0, mode="wrap").reshape(CLIP_SHAPE) for each in bits)
        return torch.from_numpy(inputs), torch.from_numpy(truth)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker maps the files itself, and gets no copy of them."""
        return vars(self) | {"_bits": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._map()

    def _map(self) -> None:
        self._bits = list(map(map_cache_file, self._files))


def _sources(folder: Path, split: str) -> list[tuple[Path, Path]]:
    """The files of the inputs and of the truth."""
    if split not in ("train", "val"):
        raise InputError(
            f'The split must be "train" or "val", not {split!r}. For the test clips, use '
            "`predict` and then `etide score` or `etide submit`."
        )
    folder = folder / "public" if (folder / "public").is_dir() else folder
    pattern = "train_*.npz" if split == "train" else "val_inputs.npz"
    if not (found := sorted(folder.glob(pattern))):
        raise InputError(
            f"{folder} has no {pattern}. Give the folder from `etide prepare` or `etide download`."
        )
    return [(path, path if split == "train" else folder / "val_truth.npz") for path in found]
