"""The times of RAW and DAT events. The expected ones follow from reading OpenEB's decoders."""

import faery
import numpy as np
import pytest

from scoring.datasets.readers import open_events
from tests.support import shared


def read(path, header, words, dtype):
    path.write_bytes(header + np.array(words, dtype).tobytes())
    file = open_events(path)
    events = [
        event for chunk in file.chunks for event in zip(*(c.tolist() for c in chunk), strict=True)
    ]
    return events, file.untimed()


def high2(time):
    return 8 << 28 | time >> 6


def event2(low, x=1):
    return 1 << 28 | low << 22 | x << 11 | 2


LAST = (1 << 34) - 64
EVT2 = {
    "start": ([event2(5), event2(6), high2(359_000_000), event2(7)], [359_000_007], 2),
    "wrap": ([high2(LAST), event2(1), high2(0), event2(2)], [LAST + 1, (1 << 34) + 2], 0),
    "words lost at a wrap": ([high2(LAST - 640), high2(640), event2(0)], [(1 << 34) + 640], 0),
    "a step back": ([high2(6400), event2(1), high2(6336), event2(2)], [6401, 6338], 0),
    "triggers and others": ([high2(64), 0xA << 28, 0xE << 28, 0xF << 28, event2(1)], [65], 0),
}


@pytest.mark.parametrize("case", EVT2)
@pytest.mark.parametrize("encoding", ["evt 2.0", "evt 2.1", "format EVT21;endianness=legacy"])
def test_evt2(tmp_path, case, encoding):
    words, times, untimed = EVT2[case]
    dtype = "<u4" if encoding == "evt 2.0" else "<u8"
    if dtype == "<u8":
        pairs = [(word, int(word >> 28 == 1)) for word in words]
        words = [b << 32 | a if "legacy" in encoding else a << 32 | b for a, b in pairs]
    found = read(tmp_path / "a.raw", f"% {encoding}\n% end\n".encode(), words, dtype)
    assert found == ([(time, 1, 2, True) for time in times], untimed)


def test_an_evt21_word_holds_32_neighbours(tmp_path):
    words = [high2(64) << 32, event2(3, x=64) << 32 | 0x80000005]
    events, _ = read(tmp_path / "a.raw", b"% format EVT21;height=320;width=320\n", words, "<u8")
    assert events == [(67, x, 2, True) for x in (64, 66, 95)]


HIGH, LOW, ROW, EVENT = 0x8000, 0x6000, 0x0002, 0x2801
EVT3 = {
    "start": ([LOW | 9, ROW, EVENT, HIGH | 7, EVENT, LOW | 5, ROW, EVENT], [7 * 4096 + 5], 2),
    "wrap": ([HIGH | 4095, ROW, EVENT, HIGH, EVENT], [4095 * 4096, 1 << 24], 0),
    "words lost at a wrap": ([HIGH | 4090, ROW, HIGH | 3, EVENT], [(1 << 24) + 3 * 4096], 0),
    "a step back": ([HIGH | 9, ROW, EVENT, HIGH | 8, LOW | 1, EVENT], [9 * 4096, 8 * 4096 + 1], 0),
    "a low word steps back": ([HIGH, ROW, LOW | 9, EVENT, LOW | 8, EVENT], [9, 8], 0),
    "only a new high word clears the low": (
        [HIGH, ROW, LOW | 9, HIGH, EVENT, HIGH | 1, EVENT],
        [9, 4096],
        0,
    ),
}


@pytest.mark.parametrize("case", EVT3)
def test_evt3(tmp_path, case):
    words, times, untimed = EVT3[case]
    found = read(tmp_path / "a.raw", b"% evt 3.0\n% end\n", words, "<u2")
    assert found == ([(time, 1, 2, True) for time in times], untimed)


def test_evt3_vectors_need_their_base(tmp_path):
    words = [HIGH, ROW, 0x4001, 0x3000 | 32, 0x4801, 0x4001, 0x5080, 0x4001]
    found = read(tmp_path / "a.raw", b"% evt 3.0\n", words, "<u2")
    assert found == ([(0, x, 2, False) for x in (32, 43, 44, 63, 64)], 1)


def test_a_first_word_that_looks_like_a_header_is_not_taken_for_one(tmp_path):
    words = [HIGH | ord("%"), ord("\n"), EVENT]
    events, _ = read(tmp_path / "a.raw", b"% evt 3.0\n", words, "<u2")
    assert events == [(ord("%") * 4096, 1, 10, True)]


@pytest.mark.parametrize(
    ("header", "version", "size"),
    [
        ("system_ID 21", 2, (640, 480)),
        ("integrator_name Prophesee|system_ID 26", 2, (1280, 720)),
        ("system_ID 40", 3, (640, 480)),
        ("subsystem_ID 21|system_ID 49", 3, (1280, 720)),
        ("system_ID 49|evt 2.0", 2, (1280, 720)),
        ("system_ID 49|geometry 320x320", 3, (320, 320)),
        ("system_ID 99|evt 2.0", 2, None),
        ("integrator_name Other|system_ID 21|evt 2.0", 2, None),
        ("plugin_integrator_name Other|integrator_name Prophesee|system_ID 21|evt 2.0", 2, None),
    ],
)
def test_a_system_id_gives_what_the_header_leaves_out(tmp_path, header, version, size):
    lines = "".join(f"% {line}\n" for line in header.split("|")).encode()
    words = {2: ([high2(0), event2(7)], "<u4"), 3: ([0x8000, 0x6007, 0x0002, 0x2801], "<u2")}
    assert read(tmp_path / "a.raw", lines, *words[version])[0] == [(7, 1, 2, True)]
    assert open_events(tmp_path / "a.raw").sensor_size == size


def test_a_dat_clock_wraps_and_may_step_back(tmp_path):
    words = [[time, 1 << 28 | 2 << 14 | 1] for time in (2**32 - 5, 9, 7)]
    events, _ = read(tmp_path / "a.dat", b"% Version 2\n\x00\x08", words, "<u4")
    assert events == [(2**32 + time, 1, 2, True) for time in (-5, 9, 7)]


@pytest.mark.parametrize("name", ["ros_evt3.raw", "no_size_evt2.raw"])
def test_sound_real_files_give_the_events_that_faery_gives(name):
    theirs = np.concatenate(list(faery.events_stream_from_file(shared(f"recordings/{name}"))))
    chunks = open_events(shared(f"recordings/{name}")).chunks
    for field, column in zip("txyp", zip(*chunks, strict=True), strict=True):
        assert np.array_equal(np.concatenate(column), theirs[field])
