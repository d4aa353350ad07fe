"""Storing a model's output while it is made."""

import mmap
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import numpy as np

from leaderboard.models import Blob, Chunk
from leaderboard.services import blobs
from leaderboard.storage.checksums import BLOCK, checksums_of
from leaderboard.storage.incoming import Incoming
from scoring.arrays.source import spans

_CHUNK_BYTES = 16 << 20


class Writer:
    """For a part of a blob. One chunk is saved while the next is filled."""

    def __init__(self, blob: Blob, offset: int) -> None:
        self._blob, self._offset, self._size = blob, offset, 0
        # Mapped, as that aligns them to pages.
        self._buffers = [np.frombuffer(mmap.mmap(-1, _CHUNK_BYTES), np.uint8) for _ in range(2)]
        self._chunks: list[Future[Chunk]] = []
        self._saver = ThreadPoolExecutor(1)

    def write(self, data: Any) -> None:
        rest = np.frombuffer(data, np.uint8)
        while rest.size:
            room = self._buffers[0][self._size % _CHUNK_BYTES :][: rest.size]
            room[:], rest = rest[: room.size], rest[room.size :]
            self._size += room.size
            if self._size % _CHUNK_BYTES == 0:
                self._hand_over(_CHUNK_BYTES)

    def finish(self) -> list[Chunk]:
        """Their rows are still to be saved."""
        if last := self._size % _CHUNK_BYTES:
            self._hand_over(last)
        return [saving.result() for saving in self._chunks]

    def close(self) -> None:
        self._saver.shutdown()

    def _hand_over(self, size: int) -> None:
        if self._chunks:
            self._chunks[-1].result()  # the other buffer is free again
        data = self._buffers[0][:size].data
        self._chunks.append(self._saver.submit(self._save, self._offset + self._size - size, data))
        self._buffers.reverse()

    def _save(self, offset: int, data: memoryview) -> Chunk:
        checksums = checksums_of(data[start:stop] for start, stop in spans(len(data), BLOCK))
        file = Incoming()
        try:
            with file.past_the_page_cache() if len(data) == _CHUNK_BYTES else nullcontext():
                file.append(data)
            file.seek(0)
            return blobs.save_chunk(self._blob, offset, file, checksums)
        finally:
            file.discard()
