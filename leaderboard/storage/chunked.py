"""The one reader of stored files. It hands out no byte that it has not checked."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, cast

from django.core.files.storage import default_storage

from leaderboard.storage import StorageAwayError
from leaderboard.storage.checksums import BLOCK, are_sound
from leaderboard.storage.interface import ByteStream, FileStorage
from scoring.arrays.streams import Positional

if TYPE_CHECKING:
    from leaderboard.storage.disk import Disk
    from leaderboard.storage.s3 import Bucket

# mypy checks here that both back ends implement the protocol.
storage: FileStorage = cast("Disk | Bucket", default_storage)
_MOST_RECONNECTIONS = 3


class StoredChunk(NamedTuple):
    offset: int
    size: int
    name: str
    # None if it was stored before there were any.
    checksums: bytes | None


class Fault(NamedTuple):
    """Somewhere in so many bytes from the offset."""

    offset: int
    length: int
    # It completes a sentence about the file.
    cause: str
    # Otherwise it could not be read at all, which may pass.
    changed: bool = False


class ChunkedFile(Positional):
    """Chunks, in order, read in place as one file. For a fault it raises what `error_for` gives."""

    def __init__(
        self, chunks: Sequence[StoredChunk], error_for: Callable[[Fault], Exception]
    ) -> None:
        super().__init__(sum(chunk.size for chunk in chunks))
        self._chunks, self._error_for = chunks, error_for
        self._stream: ByteStream | None = None
        self._stream_at = -1
        # The last block of which only a part was wanted, and its offset.
        self._block, self._block_at = memoryview(b""), 0

    def read_some(self, offset: int, view: memoryview) -> int:
        if not 0 <= offset - self._block_at < len(self._block):
            chunk = self._chunks[bisect_right(self._chunks, offset, key=lambda c: c.offset) - 1]
            skipped = (offset - chunk.offset) % BLOCK
            left = chunk.offset + chunk.size - offset
            whole_blocks = left if len(view) >= left else len(view) // BLOCK * BLOCK
            if whole_blocks and not skipped:
                self._read_blocks(chunk, offset, view[:whole_blocks])
                return whole_blocks
            block = memoryview(bytearray(min(BLOCK, skipped + left)))
            self._read_blocks(chunk, offset - skipped, block)
            self._block, self._block_at = block, offset - skipped
        found = self._block[offset - self._block_at :][: len(view)]
        view[: len(found)] = found
        return len(found)

    def _read_blocks(self, chunk: StoredChunk, offset: int, view: memoryview) -> None:
        done = 0
        while done < len(view):
            done += self._read_patiently(chunk, offset + done, view[done:])
        if chunk.checksums and not are_sound(chunk.checksums, offset - chunk.offset, view):
            raise self._error_for(Fault(offset, len(view), "is damaged", changed=True))

    def _read_patiently(self, chunk: StoredChunk, offset: int, view: memoryview) -> int:
        # A bucket may drop a connection at any time, and boto does not continue the read.
        for _ in range(_MOST_RECONNECTIONS):
            with suppress(StorageAwayError):
                return self._read_once(chunk, offset, view)
        return self._read_once(chunk, offset, view)

    def _read_once(self, chunk: StoredChunk, offset: int, view: memoryview) -> int:
        follows_on = offset == self._stream_at and offset != chunk.offset
        self._stream_at = -1  # so that a failure leads to a new stream
        try:
            if self._stream is None or not follows_on:
                self._close_stream()
                self._stream = storage.open_at(chunk.name, offset - chunk.offset)
            count = self._stream.readinto(view)
        except OSError as error:
            raise self._error_for(Fault(offset, 1, f"cannot be read: {error.strerror}")) from error
        if not count:
            raise self._error_for(Fault(offset, 1, "is shorter than when it was saved"))
        self._stream_at = offset + count
        return count

    def close(self) -> None:
        self._close_stream()
        super().close()

    def _close_stream(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream, self._stream_at = None, -1
