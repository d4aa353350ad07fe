import h5py
import hdf5plugin
import numpy as np
import pytest

from scoring.datasets.readers import hdf5, numpy_files, open_events, prophesee, text_files
from scoring.errors import InputError
from tests.scoring.datasets.recordings import (
    DAVIS,
    as_table,
    make_events,
    plain_frames,
    read_frames,
    save,
)
from tests.support import shared

EVENTS = make_events()
FRAMES = plain_frames(EVENTS)
TABLE = as_table(EVENTS)


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    for reader in (hdf5, numpy_files):
        monkeypatch.setattr(reader, "CHUNK_EVENTS", 4001)
    monkeypatch.setattr(prophesee, "CHUNK_WORDS", 4001)
    monkeypatch.setattr(text_files, "CHUNK_LINES", 4001)


@pytest.mark.parametrize(
    ("name", "events", "on", "off"),
    [
        ("ros_evt3.raw", 343_474, 51_561, 96_675),
        ("test_day_001_td.h5", 343_474, 51_561, 96_675),
        ("boxes_davis240.npz", 162_771, 61_809, 53_325),
    ],
)
def test_real_recordings_give_the_known_counts(name, events, on, off):
    frames, tally = read_frames(shared(f"recordings/{name}"))
    assert (tally.events, len(frames)) == (events, 62)
    assert frames.sum((0, 2, 3)).tolist() == [on, off]


@pytest.mark.parametrize(
    ("name", "size", "events"),
    [("cradle.aedat4", (346, 260), 319_512), ("no_size_evt2.raw", (640, 480), 521_252)],
)
def test_real_headers_are_read_and_never_guessed(name, size, events):
    file = open_events(shared(f"recordings/{name}"))
    assert (file.sensor_size, sum(len(chunk.t) for chunk in file.chunks)) == (size, events)


@pytest.mark.parametrize(
    "name", ["a.h5", "a.npz", "evt2.raw", "evt3.raw", "a.aedat4", "a.dat", "a.es", "a.csv"]
)
def test_every_format_gives_the_same_frames(tmp_path, name):
    path = save(tmp_path / name, EVENTS, version=name[:4])
    assert np.array_equal(read_frames(path)[0], FRAMES)


@pytest.mark.parametrize(
    "array",
    [
        pytest.param(EVENTS, id="structured"),
        pytest.param(
            EVENTS.astype([("ts", ">u8"), ("X", ">u2"), ("Y", "i4"), ("polarity", "?")]),
            id="other names and big-endian",
        ),
        pytest.param(TABLE, id="floats"),
        pytest.param(TABLE.astype(np.int32), id="integers"),
        pytest.param(TABLE + np.array([0, 0.4, -0.4, 0]), id="rectified coordinates"),
        pytest.param(TABLE * [1, 1, 1, 2] - [0, 0, 0, 1], id="polarity -1 and 1"),
        pytest.param(TABLE * [1, 1, 1, 255], id="polarity 0 and 255"),
        pytest.param(
            (TABLE * [1, 1, 1, 2] - [0, 0, 0, 1]).astype("i8").astype("u4"), id="-1 as uint32"
        ),
        pytest.param(
            EVENTS.astype([("t", "m8[us]"), ("x", "u2"), ("y", "u2"), ("p", "i1")]), id="durations"
        ),
        pytest.param(np.asfortranarray(TABLE), id="column-major"),
        pytest.param(TABLE.T, id="transposed"),
        pytest.param(TABLE.T.copy(), id="one row a column"),
    ],
)
@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_arrays_as_people_save_them(tmp_path, name, array):
    assert np.array_equal(read_frames(save(tmp_path / name, array), DAVIS)[0], FRAMES)


def test_npz_with_an_array_for_each_column(tmp_path):
    np.savez(tmp_path / "a.npz", **{name: EVENTS[name] for name in "xytp"}, width=[346], height=260)
    assert np.array_equal(read_frames(tmp_path / "a.npz")[0], FRAMES)


@pytest.mark.parametrize("geometry", ["346x260", np.bytes_("346x260")])
def test_metavision_hdf5(tmp_path, geometry):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["CD/events"], file.attrs["geometry"] = EVENTS, geometry
    assert np.array_equal(read_frames(tmp_path / "a.hdf5")[0], FRAMES)


def test_another_column_order(tmp_path):
    path = save(tmp_path / "a.npy", as_table(EVENTS, "xytp"))
    assert np.array_equal(read_frames(path, DAVIS, columns="xytp")[0], FRAMES)


@pytest.mark.parametrize(("unit", "per_microsecond"), [("s", 1e-6), ("ms", 1e-3), ("ns", 1000)])
def test_a_declared_time_unit(tmp_path, unit, per_microsecond):
    path = save(tmp_path / "a.npy", TABLE * [per_microsecond, 1, 1, 1])
    assert np.array_equal(read_frames(path, DAVIS, time_unit=unit)[0], FRAMES)


def test_nanoseconds_since_1970_lose_nothing(tmp_path):
    events = EVENTS.copy()
    events["t"] = (events["t"] + 1_700_000_000_000_000) * 1000
    (first, *_) = open_events(save(tmp_path / "a.npy", events), time_unit="ns").chunks
    assert np.array_equal(first.t * 1000, events["t"][: len(first.t)])


@pytest.mark.parametrize("version", ["evt2", "evt3"])
def test_raw_goes_on_past_an_event_outside_its_stated_sensor(tmp_path, version):
    events = make_events(per_frame=1000)
    events["x"][40_000] = 500
    path = save(tmp_path / "a.raw", events, DAVIS._replace(width=999), version)
    header, end, rest = path.read_bytes().partition(b"% geometry 999x260")
    path.write_bytes((header + end).replace(b"999", b"346") + rest)
    frames, tally = read_frames(path)
    assert (tally.events, tally.outside) == (len(events), 1)
    assert np.array_equal(frames, plain_frames(events))


@pytest.mark.parametrize(("off", "on"), [(255, 1), (0, 255)])
def test_a_last_chunk_of_one_polarity_is_read_like_the_others(tmp_path, off, on):
    events = EVENTS.copy()
    events["p"][-4000:] = on == 255
    stored = events.copy()
    stored["p"] = np.where(events["p"], on, off)
    assert np.array_equal(read_frames(save(tmp_path / "a.h5", stored))[0], plain_frames(events))


@pytest.mark.parametrize(
    ("group", "shape", "options"),
    [("events", (-1,), hdf5plugin.Blosc("zstd")), ("/", (-1, 1), {}), ("cam/left", (1, -1), {})],
)
def test_hdf5_as_other_tools_write_it(tmp_path, group, shape, options):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in "txyp":
            file.create_dataset(f"{group}/{name}", data=EVENTS[name].reshape(shape), **options)
    assert np.array_equal(read_frames(tmp_path / "a.h5", DAVIS)[0], FRAMES)


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{t} {x} {y} {p}\n"),
        ("%geometry:346,260\n", "{x},{y},{p},{t}\n"),
        ("\ufeffA title\r\n\r\nX;Y;Polarity;Time [us]\r\n", "{x};{y};{p};{t},0\r\n;;;\r\n"),
        (',"t","x","y","on"\n', '7,"{t}",{x},{y},{on}\n'),
        ("# t\tx\ty\tp\n", "{t}\t{x}\t{y}\t{p}\n"),
    ],
)
def test_text_as_people_save_it(tmp_path, head, line):
    lines = [line.format(t=t, x=x, y=y, p=p, on=bool(p)) for t, x, y, p in EVENTS.tolist()]
    (path := tmp_path / "a.txt").write_text(head + "".join(lines), newline="")
    assert np.array_equal(read_frames(path, DAVIS)[0], FRAMES)


def test_a_fifth_column_needs_names(tmp_path):
    rows = "".join(f"{y},{x},7,{p},{t}\n" for t, x, y, p in EVENTS.tolist())
    (path := tmp_path / "a.csv").write_text(rows)
    with pytest.raises(InputError, match=r"has 5 columns.*first line such as y,x,b,p,t"):
        read_frames(path, DAVIS)
    path.write_text("y,x,b,p,t\n" + rows)
    assert np.array_equal(read_frames(path, DAVIS)[0], FRAMES)


def test_a_missing_column_is_not_blamed_on_the_encoding(tmp_path):
    (path := tmp_path / "a.csv").write_text("t,x,y\n1,2,3\n")
    with pytest.raises(InputError, match="only 3 of the four columns"):
        read_frames(path)


@pytest.mark.parametrize("cell", ["", "n/a", "#DIV/0!"])
def test_a_bad_first_line_is_not_taken_for_a_title(tmp_path, cell):
    (path := tmp_path / "a.csv").write_text(f"{cell},5,1,1\n20,5,1,1\n")
    with pytest.raises(InputError, match="line 1 is not an event"):
        read_frames(path, DAVIS)


def test_a_bad_line_is_named(tmp_path):
    lines = save(path := tmp_path / "a.csv", EVENTS).read_text().splitlines()
    path.write_text("\n".join([*lines[:9000], "#N/A,5,1,1", *lines[9000:]]))
    with pytest.raises(InputError, match="line 9001 is not an event: '#N/A,5,1,1'"):
        read_frames(path)
