"""A check on content: no busy test answer may closely match a public frame.

Frames are compared by their corners: the set cells with no set cell above them or to their left.
The same events give the same corners, while a flash or another solid shape has hardly any. Cells
that recur within a clip do not count either, which leaves out hot pixels and still scenes.

Each frame has a few dozen keys, and is compared only with the answers that share most of them. So
the work grows in proportion to the number of frames.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import IO

import numpy as np
import xxhash

from scoring.arrays import ClipSource
from scoring.clips.truth import as_binary, pack
from scoring.compatibility import count_bits
from scoring.protocol import FRAME_CELLS, FRAMES, SIZE

LEAST_CORNERS = 30
LEAST_IOU = 0.5
# A cell that is a corner again this many frames later belongs to the scene, not to the moment.
_RECURRING_AFTER = 3
_KEYS, _CELLS_IN_A_KEY, _LEAST_SHARED_KEYS, _MOST_ANSWERS_FOR_A_KEY = 64, 4, 2, 8
_BATCH = 16
_FRAME_BYTES = FRAME_CELLS // 8
_rng = np.random.default_rng(0)
_BYTES_OF_KEY = _rng.permutation(_FRAME_BYTES).reshape(-1, _KEYS)
_WEIGHTS = _rng.integers(1 << 32, size=_BYTES_OF_KEY.shape, dtype=np.uint32)


@dataclass(frozen=True)
class Leak:
    """The answer's clip and frame, and where it shows. All count from 0."""

    clip: int
    frame: int
    source: str
    source_clip: int
    source_frame: int


def find_leak(
    truth: ClipSource, secret: Iterable[int], public: Mapping[str, ClipSource]
) -> Leak | None:
    """`secret` has the numbers of the clips whose answers count."""
    (leak,) = find_leaks(truth, secret, [public])
    return leak


def find_leaks(
    truth: ClipSource,
    secret: Iterable[int],
    public_files: Iterable[Mapping[str, ClipSource]],
    *,
    match_identical: bool = False,
) -> Iterator[Leak | None]:
    """Yield the result of `find_leak` for each of `public_files`, indexing `truth` only once.

    With `match_identical`, a copy of a whole secret clip is a leak even if it has few corners.
    """
    with tempfile.TemporaryFile() as spool:
        index = _Answers(truth, list(secret), spool)
        for arrays in public_files:
            yield _find_first_leak(index, arrays, match_identical)


def _find_first_leak(
    index: "_Answers", arrays: Mapping[str, ClipSource], match_identical: bool
) -> Leak | None:
    for name, source in arrays.items():
        for first_clip, batch in zip(count(0, _BATCH), source.batches(_BATCH)):
            packed = pack(as_binary(batch))
            if match := index.match(_corners(packed)):
                clip, frame = divmod(match[1], FRAMES)
                return Leak(*divmod(match[0], FRAMES), name, first_clip + clip, frame)
            if match_identical:
                for clip, clip_hash in enumerate(_hash_clips(packed), first_clip):
                    if clip_hash and clip_hash in index.clip_by_hash:
                        return Leak(index.clip_by_hash[clip_hash], 0, name, clip, 0)
    return None


def _hash_clips(packed: np.ndarray) -> list[bytes | None]:
    """Return a hash of each row of `packed`, or None for a blank clip."""
    return [xxhash.xxh3_128_digest(clip) if clip.any() else None for clip in packed]


class _Answers:
    def __init__(self, truth: ClipSource, secret: list[int], spool: IO[bytes]) -> None:
        keys, least_ious, clip_hashes = [], [], []
        for batch in truth.batches(_BATCH):
            packed = pack(as_binary(batch))
            clip_hashes += _hash_clips(packed)
            corners = _corners(packed).reshape(len(batch), FRAMES, -1)
            counted = ~_recurring(corners)
            spool.write(np.stack([corners, counted], axis=2).data)
            keys.append(_keys(corners.reshape(-1, _FRAME_BYTES)))
            least_ious.append(_least_iou(corners, counted).ravel())
        self.clip_by_hash = {clip_hashes[clip]: clip for clip in secret}
        spool.flush()
        self._frames = np.memmap(spool, np.uint8, "r").reshape(-1, 2, _FRAME_BYTES)
        self._least_iou = np.concatenate(least_ious)
        is_secret = np.isin(np.arange(truth.clips), secret).repeat(FRAMES)
        all_keys = np.concatenate(keys) * (is_secret & (self._least_iou <= 1))[:, None]
        order = np.argsort(all_keys, axis=None)
        self._owners = order // _KEYS
        self._keys, self._starts, self._counts = np.unique(
            all_keys.ravel()[order], return_index=True, return_counts=True
        )
        self._counts[(self._keys == 0) | (self._counts > _MOST_ANSWERS_FOR_A_KEY)] = 0

    def match(self, corners: np.ndarray) -> tuple[int, int] | None:
        """An answer frame and the row of `corners` that matches it, if there is one."""
        answers, rows = self._likeliest(_keys(corners).ravel())
        theirs, counted = self._frames[answers].transpose(1, 0, 2)
        (close,) = np.nonzero(_iou(theirs, corners[rows], counted) >= self._least_iou[answers])
        return (int(answers[close[0]]), int(rows[close[0]])) if close.size else None

    def _likeliest(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each frame, the answer that shares most keys with it, if any shares enough."""
        at = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        hits = np.where(self._keys[at] == keys, self._counts[at], 0)
        within = np.arange(hits.sum()) - (hits.cumsum() - hits).repeat(hits)
        answers = self._owners[self._starts[at].repeat(hits) + within]
        rows = (np.arange(len(keys)) // _KEYS).repeat(hits)
        pairs, shared = np.unique(rows * len(self._frames) + answers, return_counts=True)
        pairs = pairs[np.argsort(-shared)[: (shared >= _LEAST_SHARED_KEYS).sum()]]
        rows, best = np.unique(pairs // len(self._frames), return_index=True)
        return pairs[best] % len(self._frames), rows


def _corners(packed: np.ndarray) -> np.ndarray:
    """A row of packed bits for each frame."""
    cells = packed.reshape(-1, SIZE, SIZE // 8)
    covered = cells >> 1
    covered[:, :, 1:] |= cells[:, :, :-1] << 7
    covered[:, 1:] |= cells[:, :-1]
    return (cells & ~covered).reshape(-1, _FRAME_BYTES)


def _recurring(corners: np.ndarray) -> np.ndarray:
    found, far = np.zeros_like(corners), _RECURRING_AFTER
    found[:, far:] = np.bitwise_or.accumulate(corners[:, :-far], axis=1)
    found[:, :-far] |= np.bitwise_or.accumulate(corners[:, : far - 1 : -1], axis=1)[:, ::-1]
    return found


def _least_iou(corners: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """A match must be twice as close as the frames beside it are. Infinite if it is not busy."""
    beside = np.zeros(corners.shape[:2])
    beside[:, 1:] = _iou(corners[:, 1:], corners[:, :-1], counted[:, 1:])
    beside[:, :-1] = np.maximum(
        beside[:, :-1], _iou(corners[:, :-1], corners[:, 1:], counted[:, :-1])
    )
    busy = (_cells(corners & counted) >= LEAST_CORNERS) & (beside < 0.9)
    return np.where(busy, np.maximum(LEAST_IOU, (1 + beside) / 2), np.inf)


def _keys(corners: np.ndarray) -> np.ndarray:
    """Each names the first few corners in its own random set of bytes. 0 if there are none."""
    chosen = corners[:, _BYTES_OF_KEY]
    keys, found = (np.zeros((len(corners), _KEYS), kind) for kind in (np.uint32, np.uint8))
    for byte, weights in zip(chosen.transpose(1, 0, 2), _WEIGHTS, strict=True):
        byte = byte * (found < _CELLS_IN_A_KEY)
        keys += byte * weights
        found += count_bits(byte)
    return keys


def _iou(first: np.ndarray, second: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return _cells(first & second & counted) / np.maximum(_cells((first | second) & counted), 1)


def _cells(packed: np.ndarray) -> np.ndarray:
    return count_bits(packed.view(np.uint64)).sum(axis=-1)
