"""Binary clips: checking them, keeping them as bits, and the digest that names them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, starmap
from typing import IO

import numpy as np

from scoring.arrays import ClipSource
from scoring.arrays.source import spans
from scoring.arrays.streams import Readable, read_at, read_into, size_of
from scoring.clips.manifest import Manifest
from scoring.errors import InputError
from scoring.protocol import CLIP_CELLS, FRAME_SHAPE

_CLIP_BYTES = CLIP_CELLS // 8


def as_binary(
    batch: np.ndarray, first_clip: int = 0, *, may_be_swapped: bool = False
) -> np.ndarray:
    """The batch as contiguous uint8, if it holds only 0 and 1.

    `may_be_swapped` means that the user passed predictions too, perhaps in the wrong order.
    """
    if batch.dtype.itemsize == 1 and batch.view(np.uint8).max() <= 1:
        return np.ascontiguousarray(batch.view(np.uint8))
    ones, zeros = batch == 1, batch == 0
    if np.count_nonzero(ones) + np.count_nonzero(zeros) < batch.size:
        where = tuple(np.argwhere(~(ones | zeros))[0])
        raise InputError(
            f"Event frames hold only 0 and 1, but clip {first_clip + where[0]} holds "
            f"{batch[where]:g}. {_suggest_remedy(batch[where[0]], may_be_swapped)}"
        )
    return np.ascontiguousarray(ones).view(np.uint8)


def _suggest_remedy(clip: np.ndarray, may_be_swapped: bool) -> str:
    binarise = "set each pixel that has an event to 1, as with `frames != 0`."
    if not np.isfinite(clip).all():
        remedy = "Check how the frames were computed."
    elif (clip == np.round(clip)).all():
        return f"These look like event counts (a histogram) or an image: {binarise}"
    else:
        remedy = f"If these are normalised event counts or a voxel grid, {binarise}"
    if may_be_swapped:
        return f"{remedy} Also check that the predictions and the ground truth are not swapped."
    return remedy


def pack(binary: np.ndarray) -> np.ndarray:
    return np.packbits(binary.reshape(len(binary), -1), axis=1)


def unpack(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(bits).reshape(len(bits), -1, *FRAME_SHAPE)


def clip_digests(packed: np.ndarray) -> list[bytes]:
    return [hashlib.sha256(clip).digest() for clip in packed]


def digests_in(file: Readable) -> list[bytes]:
    """Of each clip that `write_packed` wrote."""
    starts = range(0, size_of(file), _CLIP_BYTES)
    return [hashlib.sha256(read_at(file, start, _CLIP_BYTES)).digest() for start in starts]


def digest_of(clips: Iterable[bytes | np.ndarray], manifest: Manifest | None = None) -> str:
    """Covers the frames, and each clip's role and group; not the file's format."""
    digest = hashlib.sha256(b"".join(map(bytes, clips)))
    if manifest:
        digest.update(json.dumps([(clip.role, clip.group) for clip in manifest.clips]).encode())
    return digest.hexdigest()


def check_manifest_fits(manifest: Manifest | None, clips: int) -> None:
    if manifest and len(manifest.clips) != clips:
        raise InputError(
            f"The manifest lists {len(manifest.clips)} clips, but the truth has {clips}. "
            "Use the two files of one `etide prepare` run."
        )


def write_packed(source: ClipSource, file: IO[bytes]) -> list[bytes]:
    """Store binary clips at one bit a cell, and return each clip's digest."""
    digests: list[bytes] = []
    for packed in map(pack, BinaryClips(source).batches(8)):
        file.write(packed.data)
        digests += clip_digests(packed)
    return digests


@dataclass(frozen=True)
class BinaryClips:
    """Those of a source that must hold only 0 and 1, as bytes."""

    source: ClipSource

    @property
    def clips(self) -> int:
        return self.source.clips

    def batches(self, size: int) -> Iterator[np.ndarray]:
        return map(as_binary, self.source.batches(size), count(0, size))


@dataclass(frozen=True)
class PackedClips:
    """Reads what `write_packed` wrote."""

    file: Readable
    # If only some of its clips are wanted.
    part: range | None = None

    @property
    def clips(self) -> int:
        return size_of(self.file) // _CLIP_BYTES if self.part is None else len(self.part)

    def batches(self, size: int) -> Iterator[np.ndarray]:
        return map(unpack, self.bits(size))

    def bits(self, size: int) -> Iterator[np.ndarray]:
        return starmap(self._read, spans(self.clips, size))

    def pick(self, numbers: Sequence[int]) -> np.ndarray:
        return unpack(np.concatenate([self._read(number, number + 1) for number in numbers]))

    def _read(self, start: int, stop: int) -> np.ndarray:
        packed = np.empty((stop - start, _CLIP_BYTES), np.uint8)
        first = start + (self.part.start if self.part else 0)
        read_into(self.file, first * _CLIP_BYTES, packed)
        return packed
