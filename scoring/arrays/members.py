"""Zip members read in place. zipfile's own reader copies every byte several times."""

import struct
import zipfile
from collections import deque
from typing import Any, cast

from zlib_ng import zlib_ng

from scoring.arrays.budget import Budget
from scoring.arrays.layout import quoted
from scoring.arrays.streams import Positional, Readable, read_at, read_into, size_of
from scoring.errors import InputError

_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_ZIP64_SIZES = struct.Struct("<HHQQ")
# The directory of an archive with one member is shorter; a second member would not be.
_SOLE_DIRECTORY_BYTES = 46 + 28 + 56 + 20 + 22
_STEP = 1 << 20
_CHECKPOINT_BYTES = 64 << 20
# Headers are read twice, and a zip's directory from its end backwards.
_RECENT_BYTES = 1 << 18


class Member(Positional):
    """A stored member, which checks its CRC as it is read."""

    def __init__(self, archive: Readable, info: zipfile.ZipInfo) -> None:
        super().__init__(info.file_size)
        self._archive, self._info = archive, info
        self._crc = self._checked = 0
        if not 0 <= info.header_offset <= size_of(archive) - info.compress_size:
            raise self._damaged()
        header = read_at(archive, info.header_offset, _LOCAL_HEADER.size)
        magic, *_, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        if magic != b"PK\x03\x04":
            raise self._damaged()
        self._start = info.header_offset + _LOCAL_HEADER.size + name_length + extra_length

    def read_some(self, offset: int, view: memoryview) -> int:
        count = self._fill(offset, view)
        if offset <= self._checked < offset + count:
            self._crc = zlib_ng.crc32(view[self._checked - offset : count], self._crc)
            self._checked = offset + count
        return count

    def verify(self) -> None:
        while self._checked < self.size:
            read_at(self, self._checked, min(_STEP, self.size - self._checked))
        if self._crc != self._info.CRC:
            raise self._damaged()

    def _fill(self, offset: int, view: memoryview) -> int:
        read_into(self._archive, self._start + offset, view)
        return len(view)

    def _damaged(self) -> InputError:
        return InputError(
            f"{quoted(self._info.filename)} in the archive is damaged. Save or copy the file again."
        )


class DeflatedMember(Member):
    """Seeks by resuming from saved states, so that an .npz inside a zip needs no unpacking."""

    def __init__(self, archive: Readable, info: zipfile.ZipInfo, budget: Budget) -> None:
        super().__init__(archive, info)
        self._budget = budget
        self._inflater = cast(Any, zlib_ng.decompressobj(-zlib_ng.MAX_WBITS))
        self._produced = self._consumed = 0
        self._checkpoints: list[tuple[int, int, Any]] = [(0, 0, self._inflater.copy())]
        # What was inflated last, by offset.
        self._recent: deque[tuple[int, bytes]] = deque()

    def _fill(self, offset: int, view: memoryview) -> int:
        if not self._recent or not self._recent[0][0] <= offset < self._produced:
            self._inflate_up_to(offset, len(view))
        start, data = next(piece for piece in reversed(self._recent) if piece[0] <= offset)
        found = memoryview(data)[offset - start :][: len(view)]
        view[: len(found)] = found
        return len(found)

    def _inflate_up_to(self, offset: int, wanted: int) -> None:
        """Until the byte at `offset` is among the recent ones."""
        produced, consumed, inflater = next(c for c in self._checkpoints[::-1] if c[0] <= offset)
        if not produced <= self._produced <= offset:
            self._produced, self._consumed, self._inflater = produced, consumed, inflater.copy()
            self._recent.clear()
        while self._produced <= offset:
            data = self._inflate(offset + wanted - self._produced)
            if data:  # a piece of the stream may hold only block headers
                self._recent.append((self._produced - len(data), data))
            while len(self._recent) > 1 and self._recent[1][0] < self._produced - _RECENT_BYTES:
                self._recent.popleft()

    def _inflate(self, most: int) -> bytes:
        if self._produced >= self._checkpoints[-1][0] + _CHECKPOINT_BYTES:
            self._checkpoints.append((self._produced, self._consumed, self._inflater.copy()))
        compressed = self._inflater.unconsumed_tail
        if not compressed:
            # Small at first: before an upload, only the start of a member is at hand.
            count = min(
                self._info.compress_size - self._consumed, _STEP // 4, 8192 + self._consumed
            )
            compressed = read_at(self._archive, self._start + self._consumed, count)
            self._consumed += count
            self._budget.spend(count)
        try:
            data = self._inflater.decompress(compressed, min(most, _STEP))
        except zlib_ng.error as error:  # type: ignore[misc]
            raise self._damaged() from error
        if not data and (self._inflater.eof or not compressed):
            raise self._damaged()
        self._produced += len(data)
        self._budget.spend(len(data))
        return data


def open_member(archive: Readable, info: zipfile.ZipInfo, budget: Budget) -> Member:
    if info.flag_bits & 1:
        raise InputError("The archive is encrypted. Zip it again without a password.")
    if info.compress_type == zipfile.ZIP_STORED:
        return Member(archive, info)
    if info.compress_type == zipfile.ZIP_DEFLATED:
        return DeflatedMember(archive, info, budget)
    raise InputError(
        "The archive uses a compression other than deflate, as Windows Explorer does above 2 GB. "
        "Use the array file itself, or save it with numpy.savez_compressed."
    )


def sole_member(archive: Readable) -> zipfile.ZipInfo | None:
    """The first member, if the archive has no room for another. Reads only the archive's start."""
    if size_of(archive) < _LOCAL_HEADER.size:
        return None
    header = _LOCAL_HEADER.unpack(read_at(archive, 0, _LOCAL_HEADER.size))
    _, flags, method, crc, packed, size, name_length, extra_length = header
    name = read_at(archive, _LOCAL_HEADER.size, name_length)
    if extra_length == _ZIP64_SIZES.size:  # as numpy writes it
        extra = read_at(archive, _LOCAL_HEADER.size + name_length, extra_length)
        *_, size, packed = _ZIP64_SIZES.unpack(extra)
    rest = size_of(archive) - (_LOCAL_HEADER.size + name_length + extra_length + packed)
    if not 0 < rest <= _SOLE_DIRECTORY_BYTES + name_length:
        return None
    info = zipfile.ZipInfo(name.decode(errors="replace"))
    info.flag_bits, info.compress_type, info.CRC, info.header_offset = flags, method, crc, 0
    info.compress_size, info.file_size = packed, size
    return info
