"""Checksums of a chunk's blocks, so that any part of it can be checked as it is read.

Each is the CRC-32 from the chunk's start to the block's end. So the last is that of the whole
chunk, which is what an upload's client sends.
"""

from collections.abc import Iterable

from zlib_ng import zlib_ng

# Part of the stored format.
BLOCK = 1 << 18
_WIDTH = 4


def checksums_of(blocks: Iterable[bytes | memoryview]) -> bytes:
    crc = 0
    return b"".join((crc := zlib_ng.crc32(block, crc)).to_bytes(_WIDTH) for block in blocks)


def crc32_of_all(checksums: bytes) -> bytes:
    return checksums[-_WIDTH:] or bytes(_WIDTH)


def find_first_mismatch(actual: bytes, expected: bytes) -> int | None:
    """Return the offset in the chunk of the first block whose checksums differ, if any."""
    for start in range(0, len(expected), _WIDTH):
        if actual[start : start + _WIDTH] != expected[start : start + _WIDTH]:
            return start // _WIDTH * BLOCK
    return None


def are_sound(checksums: bytes, start: int, blocks: memoryview) -> bool:
    """For any number of whole blocks, from `start` in the chunk."""

    def crc_up_to(end: int) -> int:
        count = -(-end // BLOCK)
        return int.from_bytes(checksums[(count - 1) * _WIDTH : count * _WIDTH]) if count else 0

    return zlib_ng.crc32(blocks, crc_up_to(start)) == crc_up_to(start + len(blocks))
