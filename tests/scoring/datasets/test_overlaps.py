"""Slices of one recording are matched by their events, in every format and with any clock."""

from collections import defaultdict
from itertools import count, pairwise

import numpy as np
import pytest

from scoring.datasets.fingerprints import FingerprintSampler
from scoring.datasets.prepare import prepare
from scoring.datasets.readers import open_events
from scoring.datasets.readers.columns import Events
from scoring.protocol import Role
from tests.scoring.datasets.recordings import (
    DAVIS,
    EVENT,
    HD,
    as_table,
    dataset_of,
    load,
    make_events,
    manifest_of,
    plain_frames,
    save,
)
from tests.support import shared

EVENTS = make_events(frames=200, size=HD, start=359_004_208)
FORMATS = {"raw": [".raw"], "hdf5": ["_td.h5"], "mixed": ["_td.h5", ".raw"]}


def slice_events(events, start_us, end_us):
    elapsed_us = events["t"] - events["t"][0]
    return events[(start_us <= elapsed_us) & (elapsed_us < end_us)]


def reset_clock(events):
    """Restart at the first time word, as eTraM's HDF5 files do."""
    events = events.copy()
    events["t"] -= events["t"][0] // 64 * 64
    return events


def prepare_slices(output_directory, slices, suffixes, **arguments):
    source = output_directory.with_suffix(".source")
    for index, (name, events) in enumerate(slices.items()):
        suffix = suffixes[index % len(suffixes)]
        save(source / f"{name}{suffix}", events if suffix == ".raw" else reset_clock(events), HD)
    return prepare("etram", source, output_directory, **(arguments or {"as_standard": True}))


def assert_clip_gaps(output_directory, slices):
    """Check on the original clock that 30 frames separate the starts of any two test clips."""
    start_times = sorted(
        30 * int(slices[clip.recording.removesuffix("_td")]["t"][0]) + clip.start_frame * 10**6
        for clip in manifest_of(output_directory).clips
        if clip.role is not Role.SHOWCASE
    )
    assert len(start_times) > 1
    assert min(later - earlier for earlier, later in pairwise(start_times)) >= 30 * 10**6


def get_groups(report):
    members = defaultdict(set)
    for recording in report["recordings"]:
        members[recording["group"]].add(recording["name"].removesuffix("_td"))
    return sorted(map(sorted, members.values()))


def assert_formats_agree(tmp_path, slices, expected_groups, **arguments):
    files = []
    for name, suffixes in FORMATS.items():
        report = prepare_slices(tmp_path / name, slices, suffixes, **arguments)
        assert get_groups(report) == expected_groups
        assert_clip_gaps(tmp_path / name, slices)
        files.append((dataset_of(tmp_path / name)["files"], report["files"]["test_truth.npz"]))
    assert files[0] == files[1] == files[2]


@pytest.mark.parametrize(
    ("cut_us", "overlap_us"), [(2_004_160, 1_000_000), (1_516_667, 40_000), (777_777, 3_000_000)]
)
def test_two_slices_are_one_group_in_every_format(tmp_path, cut_us, overlap_us):
    slices = {
        "test_day_1": slice_events(EVENTS, 0, cut_us + overlap_us),
        "test_day_2": slice_events(EVENTS, cut_us, 10**7),
    }
    assert_formats_agree(tmp_path, slices, [sorted(slices)])


@pytest.mark.parametrize("arguments", [{"as_standard": True}, {"seed": 3}])
def test_a_chain_is_found_whatever_the_order_of_its_names(tmp_path, arguments):
    slices = {
        f"test_day_{number}": slice_events(EVENTS, start_us, start_us + 2_400_000)
        for number, start_us in zip((3, 1, 4, 2), count(0, 1_412_345), strict=False)
    }
    assert_formats_agree(tmp_path, slices, [sorted(slices)], **arguments)


def test_test_slices_stay_one_group_when_the_training_slice_between_them_is_skipped(tmp_path):
    slices = {
        "test_day_1": slice_events(EVENTS, 0, 2_500_000),
        "train_day_1": slice_events(EVENTS, 1_500_000, 3_600_000),
        "test_day_2": slice_events(EVENTS, 2_600_000, 10**7),
        "train_day_2": make_events(1, 25, HD, start=359_004_208),
    }
    assert_formats_agree(tmp_path, slices, [["test_day_1", "test_day_2"], ["train_day_2"]])


def test_a_slice_too_short_for_a_clip_connects_its_neighbours(tmp_path):
    slices = {
        "test_day_1": slice_events(EVENTS, 0, 700_000),
        "train_day_1": slice_events(EVENTS, 500_000, 1_000_000),
        "test_day_2": slice_events(EVENTS, 800_000, 3_500_000),
    }
    assert_formats_agree(tmp_path, slices, [["test_day_1", "test_day_2"]])


def test_a_training_slice_from_the_middle_of_a_test_file_is_skipped(tmp_path):
    slices = {"test_day_1": EVENTS, "train_day_1": slice_events(EVENTS, 3_010_000, 3_700_000)}
    (skipped,) = prepare_slices(tmp_path / "out", slices, ["_td.h5"])["skipped"]
    assert skipped["name"] == "train_day_1_td" and "as test_day_1_td" in skipped["reason"]


@pytest.mark.parametrize("kind", ["events", "e3dtrack"])
def test_other_kinds_match_slices_with_reset_clocks_and_reordered_ties(tmp_path, kind):
    events = make_events(frames=130)
    events["t"] -= events["t"] % 200
    slices = {
        f"test/{index}": slice_events(events, start_us, start_us + 1_700_000)
        for index, start_us in enumerate((0, 1_450_000, 2_900_000))
    }
    slices["test/1"] = np.sort(slices["test/1"], order=["t", "y"])
    for name, part in (slices | {"train/0": make_events(1, 20)}).items():
        path = f"{name}/events_680.npy" if kind == "e3dtrack" else f"{name}.npz"
        save(tmp_path / "source" / path, as_table(reset_clock(part)), DAVIS)
    (tmp_path / "source/test.txt").write_text("\n".join(slices))
    (tmp_path / "source/train.txt").write_text("train/0")

    report = prepare(kind, tmp_path / "source", tmp_path / "out", as_standard=True)
    assert report["preparation"] == f"{kind}-standard-2"
    tests = [recording for recording in report["recordings"] if recording["split"] == "test"]
    assert len(tests) == 3 and len({(each["group"], each["timeline"]) for each in tests}) == 1
    slices_by_name = {each["name"]: slices[f"test/{each['name'][-1]}"] for each in tests}
    assert_clip_gaps(tmp_path / "out", slices_by_name)


def test_a_hot_pixel_does_not_link_different_recordings(tmp_path):
    hot_pixel = np.zeros(300, EVENT)
    hot_pixel["t"], hot_pixel["x"] = 1000 * np.arange(300), 700
    slices = {
        f"test_day_{seed}": np.r_[hot_pixel, make_events(seed, 90, HD, start=300_000)]
        for seed in (1, 2)
    }
    report = prepare_slices(tmp_path / "out", slices, [".raw"])
    assert get_groups(report) == [["test_day_1"], ["test_day_2"]]


def test_fingerprints_do_not_depend_on_chunk_boundaries():
    results = []
    for chunk_count in (1, 77):
        sampler, parts = FingerprintSampler(), np.array_split(EVENTS, chunk_count)
        chunks = [Events(part["t"], part["x"], part["y"], part["p"] > 0) for part in parts]
        assert len(list(sampler.sample_chunks(chunks))) == chunk_count
        results.append(sampler.get_fingerprints(10**7))
    assert len(results[0]) > 3000 and np.array_equal(*results)


def read_real_recording(name):
    file = open_events(shared(f"recordings/{name}"))
    assert file.sensor_size == HD
    columns = map(np.concatenate, zip(*file.chunks, strict=True))
    return np.asarray(np.rec.fromarrays(columns, EVENT))


@pytest.fixture(scope="module")
def real_events():
    return read_real_recording("val_night_011.raw")


def test_the_real_recording_has_the_same_events_in_both_formats(real_events):
    hdf5_events = read_real_recording("val_night_011_td.h5")
    assert len(hdf5_events) == 3_397_511
    assert round(np.ptp(hdf5_events["t"]) / 1e6, 2) == 5.09
    hdf5_events["t"] += 359_004_160
    assert np.array_equal(hdf5_events, real_events)


def test_the_real_recording_gives_the_same_clips_in_both_formats(tmp_path, real_events):
    results = []
    for name in ("val_night_011.raw", "val_night_011_td.h5"):
        source = tmp_path / name.replace("val", "test")
        source.symlink_to(shared(f"recordings/{name}"))
        output_directory = source.with_suffix(".out")
        report = prepare("etram", source, output_directory, as_standard=True)
        results.append((dataset_of(output_directory), report["files"]["test_truth.npz"]))
    assert results[0] == results[1]
    clip = manifest_of(output_directory).clips[0]
    expected = plain_frames(real_events, HD, clip.crop)[clip.start_frame + 10 :][:10]
    assert np.array_equal(load(output_directory, "private/test_truth")["truth"][0], expected)


def test_slices_of_the_real_recording_are_one_group_in_every_format(tmp_path, real_events):
    slices = {
        "test_night_1": slice_events(real_events, 0, 3_004_112),
        "test_night_2": slice_events(real_events, 2_004_112, 10**7),
    }
    assert_formats_agree(tmp_path, slices, [sorted(slices)])
