"""E-3DTrack's lists, and folders of one's own recordings."""

import h5py
import numpy as np
import pytest

from scoring.datasets.options import Options
from scoring.datasets.prepare import prepare
from scoring.datasets.sources import find_recordings
from scoring.errors import InputError
from tests.scoring.datasets.recordings import (
    as_table,
    load,
    make_events,
    manifest_of,
    plain_frames,
    save,
)

TRAIN, TEST = ["cup/1", "cup/2", "toy car/1", "toy car/2"], ["ball/1", "ball/2", "bat/1"]
EVENTS = {name: make_events(seed, frames=20) for seed, name in enumerate(TRAIN + TEST)}


@pytest.fixture
def e3dtrack(tmp_path):
    root = tmp_path / "E-3DTrack"
    for name, events in EVENTS.items():
        save(root / name / "events_680.npy", as_table(events))
        save(root / name / "events_688.npy", as_table(make_events(99)))
    (root / "train.txt").write_text("".join(f"/data/E-3DTrack/{name}\n" for name in TRAIN))
    (root / "test.txt").write_text("\n".join(TEST))
    return root


def own_folder(folder, *names):
    for seed, name in enumerate(names):
        save(folder / name, make_events(seed, frames=20))
    return folder


def test_e3dtrack_takes_the_left_camera_and_holds_out_whole_objects(e3dtrack, tmp_path):
    prepare("e3dtrack", e3dtrack, tmp_path / "out")
    manifest = manifest_of(tmp_path / "out")
    assert manifest.splits["test"] == TEST
    assert sorted([manifest.splits["train"], manifest.splits["val"]]) == [TRAIN[:2], TRAIN[2:]]
    truth = load(tmp_path / "out", "private/test_truth")["truth"]
    for answer, clip in zip(truth, manifest.clips, strict=True):
        assert (clip.group, clip.crop) == (clip.recording.split("/")[0], None)
        assert np.array_equal(answer, plain_frames(EVENTS[clip.recording])[10:])


@pytest.mark.parametrize(
    "listing",
    [
        "\ufeffball/1\r\nball/2\r\nbat/1\r\n",
        "\n  ./ball/1/ \n\nD:\\data\\ball\\2\nbat/1\t\nbat/1\n\n",
        '"ball/1"\n"ball/2"\n"D:\\my data\\bat\\1"\n',
    ],
)
def test_lists_as_people_save_them(e3dtrack, listing):
    clean = find_recordings("e3dtrack", e3dtrack.parent)
    (e3dtrack / "test.txt").write_bytes(listing.encode())
    assert find_recordings("e3dtrack", e3dtrack.parent) == clean


@pytest.mark.parametrize(
    ("listing", "cause"),
    [
        (b"ball/1\nball/9", "line 2: there is no ball/9/events_680.npy"),
        (b"\n", "lists no sequences"),
        (b"cup/1", "line 1: cup/1 is in train.txt too"),
        ("ball/1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_list_is_named(e3dtrack, listing, cause):
    (e3dtrack / "test.txt").write_bytes(listing)
    with pytest.raises(InputError, match=f"test.txt.*{cause}"):
        find_recordings("e3dtrack", e3dtrack)


def test_unlisted_sequences_are_reported(e3dtrack):
    (e3dtrack / "test.txt").write_text("ball/1\nball/2")
    assert find_recordings("e3dtrack", e3dtrack)[1] == [("bat/1", "in neither list")]


@pytest.mark.parametrize(
    ("count", "sizes"), [(1, [0, 0, 1]), (2, [1, 0, 1]), (3, [1, 1, 1]), (10, [7, 1, 2])]
)
def test_undeclared_recordings_are_split_by_the_seed(tmp_path, count, sizes):
    source = own_folder(tmp_path / "source", *(f"take_{n}.h5" for n in range(count - 1)), "a.raw")
    report = prepare("events", source, tmp_path / "out")
    assert [made["recordings"] for made in report["splits"].values()] == sizes
    assert (tmp_path / "out/public/val_truth.npz").exists() == bool(sizes[1])


def test_folders_declare_splits_and_names_give_tags(tmp_path):
    source = own_folder(tmp_path, "Training/a.h5", "validation/a.h5", "test/night/today.npz")
    found, _ = find_recordings("events", source)
    assert [(each.name, each.split, each.tags) for each in found] == [
        ("Training/a", "train", ()),
        ("today", "test", ("night",)),
        ("validation/a", "val", ()),
    ]
    save(source / "loose.h5", make_events())
    with pytest.raises(InputError, match=r"loose\.h5 is in no train, val or test folder"):
        find_recordings("events", source)


def test_copies_and_short_recordings_are_skipped_and_counted(tmp_path):
    source = own_folder(tmp_path / "source", "test/a.raw", "train/b.h5")
    for name in ("test/a.h5", "train/renamed.npz"):
        save(source / name, make_events(0, frames=20))
    save(source / "train/short.h5", make_events(frames=19))
    report = prepare("events", source, tmp_path / "out", Options())
    assert manifest_of(tmp_path / "out").splits == {"train": ["b"], "val": [], "test": ["a"]}
    assert [entry["reason"] for entry in report["skipped"]] == [
        "the same recording as a.raw",
        "the same frames as a",
        "too short for a clip (0.65 s, 19 of 20 frames)",
    ]


def test_an_output_inside_the_source_is_not_taken_for_recordings(tmp_path):
    source = own_folder(tmp_path, "a.h5", "b.h5")
    first = prepare("events", source, source / "first", seed=0)
    assert prepare("events", source, source / "second", seed=0) == first


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train_1.h5", "test_1.h5", "calibration.h5"], r"calibration\.h5 is in no train"),
        (["city_train.h5", "city_test.h5", "city.h5"], r"city\.h5 is in no train"),
        (["train/test_1.h5", "test/a.h5"], r"test_1\.h5 is named for both test and train"),
    ],
)
def test_splits_that_are_declared_in_part_or_twice_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        find_recordings("events", own_folder(tmp_path, *names))


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["city_test.h5", "city_train.h5"], ["test", "train"]),
        (["a.h5", "drop_test.h5"], [None] * 2),
    ],
)
def test_a_word_inside_the_names_declares_splits_only_beside_another(tmp_path, names, splits):
    assert [r.split for r in find_recordings("events", own_folder(tmp_path, *names))[0]] == splits


def test_every_other_file_is_listed_with_its_reason_and_stops_nothing(tmp_path):
    source = own_folder(tmp_path / "source", "train_a.dat", "test_b.es")
    with h5py.File(source / "rectify_map.h5", "w") as file:
        file["rectify_map"] = np.zeros((4, 4, 2))
    np.savez(source / "calibration.npz", matrix=np.eye(3))
    np.save(source / "pose.npy", np.eye(4))
    np.savetxt(source / "bare.csv", as_table(make_events()), "%d", ",")
    others = {
        "old.aedat": b"#!AER-DAT2.0\r\n",
        "run.bag": b"#ROS",
        "notes.txt": b"Hello",
        "x.dat": b"1",
    }
    for name, content in (others | {"1.png": b"", "2.png": b""}).items():
        (source / name).write_bytes(content)

    report = prepare("events", source, tmp_path / "out")
    reasons = {
        entry["name"].removeprefix(f"{source}/"): entry["reason"] for entry in report["skipped"]
    }
    expected = {
        "rectify_map.h5": "only: rectify_map", "calibration.npz": "shape (3, 3)",
        "pose.npy": "shape (4, 4)", "bare.csv": "--sensor-size", "old.aedat": "to AEDAT4",
        "run.bag": "ROS bag", "notes.txt": "t, x, y and p", "x.dat": "not a Prophesee DAT",
        "1.png and 1 more like it": "format is not read",
    }  # fmt: skip
    assert reasons.keys() == expected.keys() and len(report["recordings"]) == 2
    assert all(words in reasons[name] for name, words in expected.items()), reasons


def test_sequences_just_short_of_a_clip_are_pointed_out(e3dtrack, tmp_path):
    for seed, name in enumerate(TEST):
        save(e3dtrack / name / "events_680.npy", as_table(make_events(seed, frames=19)))
    with pytest.raises(InputError, match=r"3 of 7 recordings are too short.*0\.667 s"):
        prepare("e3dtrack", e3dtrack, tmp_path / "out")
