import re

import h5py
import numpy as np
import pytest

from scoring.datasets.options import Options, SensorSize
from scoring.datasets.prepare import prepare
from scoring.errors import InputError
from tests.scoring.datasets.recordings import DAVIS, HD, as_table, dataset_of, make_events, save
from tests.support import shared

EVENTS = make_events()
TABLE = as_table(EVENTS)
SUFFIXES = [".raw", ".aedat4", ".h5", ".npz", ".npy"]


@pytest.fixture
def refuses(tmp_path):
    def check(path, cause, kind="events", **options):
        with pytest.raises(InputError) as refusal:
            prepare(kind, path, tmp_path / "out", Options(**options))
        # The folder is named after the test, and so may hold the cause's words.
        message = str(refusal.value).replace(str(tmp_path), "")
        assert re.search(f"(?s){re.escape(path.stem)}.*{cause}", message), message
        assert not (tmp_path / "out").exists()

    return check


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file(tmp_path, refuses, suffix):
    path = save(tmp_path / f"cut{suffix}", EVENTS)
    path.write_bytes(path.read_bytes()[:-20_001])
    refuses(path, "truncated", sensor_size=DAVIS)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"<html>403", "header|format")])
def test_a_failed_download(tmp_path, refuses, suffix, content, cause):
    (path := tmp_path / f"failed{suffix}").write_bytes(content)
    refuses(path, f"({cause})", sensor_size=DAVIS)


@pytest.mark.parametrize("suffix", [".raw", ".h5", ".npz"])
def test_a_recording_without_events(tmp_path, refuses, suffix):
    refuses(save(tmp_path / f"none{suffix}", EVENTS[:0]), "no events")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (TABLE * [1e-6, 1, 1, 1], "seconds or milliseconds.*--time-unit"),
        (TABLE * [1e-3, 1, 1, 1], "seconds or milliseconds.*--time-unit"),
        (TABLE * [1e3, 1, 1, 1], "nanoseconds.*--time-unit"),
        (as_table(EVENTS, "tyxp"), "outside the 346x260 sensor.*--columns"),
        (as_table(EVENTS, "xytp"), "column 0 is not monotonic.*--columns xytp"),
        (as_table(EVENTS, "xypt"), "column 3 is .*--columns xypt"),
        (as_table(EVENTS, "pxyt").T, "--columns pxyt"),
        (TABLE / [1, 346, 260, 1], "normalised"),
        (TABLE / [1, 173, 130, 1] - [0, 1, 1, 0], "normalised"),
        (as_table(np.sort(EVENTS, order="x")), "Sort the events"),
        (as_table(np.sort(EVENTS, order="p")), "Sort the events"),
        (as_table(np.sort(EVENTS[:8000], order="y")), "Sort the events"),
        (np.c_[np.diff(TABLE[:, 0], prepend=TABLE[0, 0]), TABLE[:, 1:]], "cumulative sum"),
        (TABLE % [50_000, 999, 999, 2], "restarts in each window"),
        (EVENTS[EVENTS["p"] == 0], "0 ON and .* OFF events.*merge them"),
        (np.c_[TABLE[:, :3], np.ones(len(TABLE))], "15,000 ON and 0 OFF.*cast to bool"),
        (TABLE[:, 0], r"shape \(15000,\).*in one file"),
        (np.zeros((5, 2, 26, 34)), "frames, histograms or batches"),
        (as_table(EVENTS, "tpyx"), "polarity runs from 0 to 345.*--columns"),
        (TABLE[::-1], "steps back by 1.7 s"),
        (TABLE * [1, np.nan, 1, 1], "x column holds NaN"),
        (TABLE[:, :3], r"shape \(15000, 3\)"),
        (EVENTS[["t", "x", "y"]], "fields t, x, y, not"),
        (np.array([{"t": 1}]), "pickled"),
        ((TABLE + np.array([1.6e15, 0, 0, 0])).astype("f4"), "steps of 134 s.*too coarse.*float32"),
        (TABLE // [50_000, 1, 1, 1] * [50_000, 1, 1, 1], "steps of 0.05 s.*too coarse"),
        (
            np.r_[TABLE[:40] * [0, 1, 1, 1], TABLE + np.array([9e6, 0, 0, 0])],
            "no event for 14.0 s.*clock",
        ),
        (EVENTS[:3000], "too short for a clip"),
    ],
)
def test_arrays_that_cannot_be_meant_as_read(tmp_path, refuses, array, cause):
    refuses(save(tmp_path / "odd.npy", array), cause, sensor_size=DAVIS)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5", ".txt"])
def test_the_advice_for_x_y_seconds_p_gives_the_clean_result(tmp_path, refuses, suffix):
    path, table = tmp_path / f"events{suffix}", as_table(EVENTS, "xytp") * [1, 1, 1e-6, 1]
    if suffix == ".txt":
        np.savetxt(path, table, "%.6f")
    elif suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["events"] = table
    else:
        save(path, table)
    for time_unit in (None, "s"):
        cause = "column 0 is not monotonic.*`--columns xytp`.*`--time-unit s`"
        refuses(path, cause, sensor_size=DAVIS, time_unit=time_unit)
    prepare("events", path, tmp_path / "out", Options(DAVIS, "s", "xytp"), seed=1)
    prepare("events", save(tmp_path / "clean/events.npz", EVENTS), tmp_path / "expected", seed=1)
    assert dataset_of(tmp_path / "out")["files"] == dataset_of(tmp_path / "expected")["files"]


@pytest.mark.parametrize("kind", ["etram", "events"])
def test_rvt_output_is_identified(tmp_path, refuses, kind):
    recording_directory = tmp_path / "rvt/test/test_day_001"
    directory = recording_directory / "event_representations_v2/stacked_histogram_dt=50_nbins=10"
    save(directory / "timestamps_us.npy", np.arange(4))
    save(recording_directory / "labels_v2/labels.npz", np.arange(4))
    with h5py.File(directory / "event_representations.h5", "w") as file:
        file.create_dataset("data", (4, 20, 360, 640), np.uint8)
    refuses(tmp_path / "rvt", "Skipped 1:.*50 ms histograms.*RAW or _td.h5 files", kind)
    renamed = (directory / "event_representations.h5").rename(tmp_path / "test_day_001_td.h5")
    refuses(renamed, "frames, histograms or batches", kind)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("test_day_001_td (1).h5", "Restore its name"), ("test_day_001_td.h5.gz", "archive. Unpack")],
)
def test_a_renamed_or_compressed_etram_file_is_listed(tmp_path, refuses, name, cause):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / name).touch()
    refuses(tmp_path / "source", f"{re.escape(name)}.*{cause}", "etram")


def test_parts_with_the_same_name_are_not_skipped_as_copies(tmp_path, refuses):
    save(tmp_path / "source/part1/test_day_1_td.h5", EVENTS[:7000], HD)
    save(tmp_path / "source/part2/test_day_1_td.h5", EVENTS[7000:], HD)
    refuses(tmp_path / "source", "differ in size.*its own name", "etram")


def test_a_recording_split_into_short_files(tmp_path, refuses):
    for index, part in enumerate(np.array_split(EVENTS, 10)):
        save(tmp_path / f"source/{index}.npz", part)
    refuses(tmp_path / "source", "10 of 10 recordings are too short.*join the slices")


def test_arrays_appended_to_one_npy_file(tmp_path, refuses):
    with (tmp_path / "appended.npy").open("wb") as file:
        for part in np.array_split(TABLE, 2):
            np.save(file, part)
    refuses(tmp_path / "appended.npy", "several arrays.*np.concatenate", sensor_size=DAVIS)


def test_downsampled_etram_without_a_sensor_size(tmp_path, refuses):
    path = save(tmp_path / "test_day_1_td.h5", make_events(size=(640, 360)), None)
    refuses(path, "640x360 pixels of the 1280x720 sensor.*downsampled", "etram")


def test_a_source_with_only_a_validation_recording(tmp_path, refuses):
    refuses(save(tmp_path / "val_day_1.raw", EVENTS, HD), "begin with test_", "etram")


@pytest.mark.parametrize(
    ("suffix", "option", "value", "cause"),
    [
        (".raw", "sensor_size", HD, r"states its own size \(346x260\)"),
        (".raw", "time_unit", "ms", "microseconds"),
        (".raw", "columns", "txyp", "names its columns"),
        (".h5", "columns", "xytp", "names its columns"),
        (".npz", "columns", "xytp", "names its columns"),
        (".csv", "columns", "xytp", "names its columns"),
    ],
)
def test_a_read_option_without_effect_is_rejected(tmp_path, suffix, option, value, cause):
    path = save(tmp_path / f"a{suffix}", EVENTS)
    expected = f"--{option.replace('_', '-')} {value} has no effect.*{cause}"
    with pytest.raises(InputError, match=expected):
        prepare("events", path, tmp_path / "out", Options(**{option: value}))
    assert list(tmp_path.iterdir()) == [path]


def test_a_column_order_that_a_text_file_does_not_fit_is_rejected(tmp_path):
    np.savetxt(path := tmp_path / "a.csv", as_table(EVENTS, "xypt"), "%d", ",")
    with pytest.raises(InputError, match=r"--columns tyxp has no effect.*xypt"):
        prepare("events", path, tmp_path / "out", Options(DAVIS, columns="tyxp"))


def test_read_options_that_agree_with_the_files_are_accepted(tmp_path):
    path = save(tmp_path / "a.raw", EVENTS)
    report = prepare("events", path, tmp_path / "out", Options(DAVIS, "us"))
    assert report["splits"]["test"]["clips"] == 2


def test_a_recording_of_over_an_hour(tmp_path, refuses):
    events = EVENTS.copy()
    events["t"][-1] = 2**62
    refuses(save(tmp_path / "jump.npz", events), "one hour", time_unit="us")


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".npy"])
def test_an_unknown_sensor_size_is_asked_for(tmp_path, refuses, suffix):
    refuses(save(tmp_path / f"bare{suffix}", EVENTS, None), "--sensor-size")


def test_a_raw_header_without_a_size_is_not_taken_for_hd(tmp_path, refuses):
    (path := tmp_path / "bare.raw").write_bytes(b"% system_ID 99\n% evt 2.0\n" + bytes(8))
    refuses(path, "--sensor-size")


def test_an_encoding_that_is_not_read(tmp_path, refuses):
    (path := tmp_path / "new.raw").write_bytes(b"% format EVT4;width=320;height=320\n" + bytes(8))
    refuses(path, "EVT4. Convert")


def test_a_sensor_smaller_than_the_crop(tmp_path, refuses):
    refuses(save(tmp_path / "test_day_1_td.h5", EVENTS), "346x260.*smaller than", "etram")


def test_columns_of_different_lengths(tmp_path, refuses):
    path = save(tmp_path / "uneven.h5", EVENTS)
    with h5py.File(path, "a") as file:
        del file["events/p"]
        file["events/p"] = EVENTS["p"][:-1]
    refuses(path, "differ in length")


def test_ecf_compression_says_how_to_convert(tmp_path, refuses):
    with h5py.File(tmp_path / "ecf.hdf5", "w") as file:
        file.create_dataset(
            "CD/events", (9,), EVENTS.dtype, compression=0x8ECF, allow_unknown_filter=True
        )
    refuses(tmp_path / "ecf.hdf5", "ECF.*h5repack")


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("ros_ecf.hdf5", "events", "ECF.*h5repack"),
        ("no_size_evt2.raw", "events", "too short for a clip"),
        ("cradle.aedat4", "events", r"too short for a clip \(0.51 s"),
        ("test_day_001_td.h5", "etram", "640x480.*smaller than the 512x512 crop"),
    ],
)
def test_real_files_that_cannot_be_used(refuses, name, kind, cause):
    refuses(shared(f"recordings/{name}"), cause, kind)


def test_only_idle_clips(tmp_path, refuses):
    path = save(tmp_path / "test_day_1_td.h5", make_events(size=HD, per_frame=20), HD)
    refuses(path, "nearly idle.*--min-activity", "etram")


def test_a_private_share_of_one_recording(tmp_path):
    with pytest.raises(InputError, match="two or more"):
        prepare(
            "events", save(tmp_path / "a.h5", EVENTS), tmp_path / "o", Options(private_share=0.5)
        )


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("events", "no recording"), ("etram", "no file named like"), ("e3dtrack", "no train.txt")],
)
def test_a_folder_without_recordings(tmp_path, refuses, kind, cause):
    (tmp_path / "source").mkdir()
    refuses(tmp_path / "source", cause, kind)
    refuses(tmp_path / "typo", "does not exist", kind)


@pytest.mark.parametrize(
    "option", [{"columns": "txy"}, {"time_unit": "min"}, {"private_share": 30}, {"min_activity": 2}]
)
def test_an_impossible_option_is_named(option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        Options(**option)


@pytest.mark.parametrize("text", ["640", "0x480", "640x480x2", "99999x9"])
def test_an_impossible_sensor_size(text):
    with pytest.raises(InputError, match="WIDTHxHEIGHT"):
        SensorSize.parse(text)
