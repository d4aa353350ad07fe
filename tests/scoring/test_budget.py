"""No small file is expensive. Work is counted where zlib does it, not timed."""

import io
import json
import struct
import zipfile
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from zlib_ng import zlib_ng

from scoring.arrays import largest_file, members, read_clips
from scoring.errors import InputError, TooCostlyError
from tests.support import make_truth, npy, zipped

CLIPS = make_truth(24, density=0.001).astype("f2")
EMPTY_BLOCK = b"\0\0\0\xff\xff"


class CountingInflater:
    def __init__(self, inner, work):
        self._inner, self._work = inner, work

    def decompress(self, data, most):
        inflated = self._inner.decompress(data, most)
        self._work.read += len(data) - len(self._inner.unconsumed_tail)
        self._work.inflated += len(inflated)
        return inflated

    def copy(self):
        return CountingInflater(self._inner.copy(), self._work)

    def __getattr__(self, name):
        return getattr(self._inner, name)


def read_counting(content, clips):
    """The clips or the refusal, and the bytes that went into and came out of zlib."""
    work, real = SimpleNamespace(read=0, inflated=0), zlib_ng.decompressobj
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(members.zlib_ng, "decompressobj", lambda w: CountingInflater(real(w), work))
        try:
            return np.concatenate(list(read_clips(io.BytesIO(content), clips).batches(2))), work
        except InputError as error:
            return error, work


def padded_archive(clips, padding, *, shared):
    """One member for each clip, padded with empty deflate blocks; or one that all names share."""
    body = directory = b""
    for number, clip in enumerate(clips):
        raw, name, packer = npy(clip), f"{number}.npy".encode(), zlib.compressobj(1, wbits=-15)
        if number == 0 or not shared:
            stream = EMPTY_BLOCK * padding + packer.compress(raw) + packer.flush()
            offset, sizes = len(body), (zlib.crc32(raw), len(stream), len(raw))
            body += struct.pack("<4s5H3I2H", b"PK\3\4", 20, 0, 8, 0, 33, *sizes, len(name), 0)
            body += name + stream
        entry = (b"PK\1\2", 20, 20, 0, 8, 0, 33, *sizes, len(name), 0, 0, 0, 0, 0, offset)
        directory += struct.pack("<4s6H3I5H2I", *entry) + name
    counts = len(clips), len(clips), len(directory), len(body)
    return body + directory + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *counts, 0)


def safetensors(header):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text


@pytest.mark.parametrize("order", ["forwards", "backwards", "as text"])
@pytest.mark.parametrize("inner", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_honest_nested_archive_is_inflated_little_more_than_twice(order, inner):
    numbers = sorted(range(24), key=str if order == "as text" else int, reverse=order[0] == "b")
    content = zipped({"p.npz": zipped({f"{n}.npy": npy(CLIPS[n]) for n in numbers}, inner)})
    found, work = read_counting(content, 24)
    assert (found == CLIPS).all()
    assert work.inflated < 2.2 * CLIPS.nbytes


def test_clips_that_share_one_stream_are_refused_unread():
    error, work = read_counting(padded_archive(CLIPS, 100_000, shared=True), 24)
    assert ("overlap" in str(error), work.read) == (True, 0)


@pytest.mark.parametrize("shape", [[9] * 200_000 + [0], [10**4000] * 60])
def test_a_shape_that_is_slow_to_multiply_is_refused(shape):
    header = safetensors({"a": {"dtype": "U8", "shape": shape, "data_offsets": [0, 0]}})
    assert "is damaged" in str(read_counting(zipped({"a": header}), 24)[0])


def test_long_headers_count_against_the_budget():
    header = safetensors({"__metadata__": {"notes": "x" * 1_000_000}})
    error, work = read_counting(zipped({f"{n}": header for n in range(16)}), 2)
    assert isinstance(error, TooCostlyError) and work.inflated < 6_000_000


def test_jumping_about_in_a_nested_archive_ends_with_the_budget():
    # Sorted by size, as they are opened, each lies before the last one.
    inner = zipped({f"{n}": bytes(4_000_000 + n) for n in range(16)}, zipfile.ZIP_STORED)
    error, work = read_counting(content := zipped({"p.npz": inner}), 2)
    assert isinstance(error, TooCostlyError)
    assert work.read + work.inflated < 4.1 * (len(content) + largest_file(2))


@settings(max_examples=40)
@given(
    clips=st.integers(2, 24),
    padding=st.sampled_from([0, 1000, 150_000]),
    shared=st.booleans(),
    ballast=st.lists(st.integers(400_000, 6_000_000), max_size=12),
    nested=st.booleans(),
)
def test_any_archive_costs_a_small_multiple_of_its_size_and_its_clips(
    clips, padding, shared, ballast, nested
):
    file = io.BytesIO(padded_archive(CLIPS[:clips], padding, shared=shared))
    with zipfile.ZipFile(file, "a") as archive:
        for number, size in enumerate(ballast):
            archive.writestr(f"ballast-{number}", bytes(size))
    content = zipped({"p.npz": file.getvalue()}) if nested else file.getvalue()
    found, work = read_counting(content, clips)
    # One budget for the headers, and one for the clips.
    assert work.read + work.inflated < 8.1 * (len(content) + largest_file(clips))
    if not shared and not ballast:
        assert (found == CLIPS[:clips]).all()
