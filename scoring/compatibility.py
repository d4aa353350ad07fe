"""What Python 3.10 and numpy 1.24 lack. Participants' environments are often that old."""

import hashlib
import os
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any


class StrEnum(str, Enum):
    def __str__(self) -> str:
        return self.value


def expand_path(path: "str | os.PathLike[str]") -> Path:
    """Expand a leading `~`. `Path.expanduser` would raise for a file name such as `~old.npy`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for piece in iter(partial(file.read, 1 << 18), b""):
            digest.update(piece)
    return digest.hexdigest()


def count_bits(words: Any) -> Any:
    """numpy.bitwise_count, for unsigned integers."""
    import numpy as np

    if hasattr(np, "bitwise_count"):
        return np.bitwise_count(words)
    # Sums of two bits, then four, then eight; the product adds up the bytes.
    of = words.dtype.type
    ones = np.iinfo(of).max
    words = words - ((words >> of(1)) & of(ones // 3))
    words = (words & of(ones // 5)) + ((words >> of(2)) & of(ones // 5))
    words = (words + (words >> of(4))) & of(ones // 17)
    return ((words * of(ones // 255)) >> of(8 * words.itemsize - 8)).astype(np.uint8)
