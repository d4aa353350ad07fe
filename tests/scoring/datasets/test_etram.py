import hashlib
import json
import zipfile
from collections import Counter

import numpy as np
import pytest

from scoring.datasets import output
from scoring.datasets.options import Options
from scoring.datasets.prepare import prepare
from scoring.protocol import Role
from tests.scoring.datasets.recordings import (
    HD,
    dataset_of,
    load,
    make_events,
    manifest_of,
    plain_frames,
    save,
)

NAMES = ["train_day_001", "train_night_002", "val_day_001", "val_night_002"]
NAMES += ["test_day_001", "test_day_002", "test_night_003"]
EVENTS = {name: make_events(seed, 85, HD) for seed, name in enumerate(NAMES)}
SEED = 7_654_321_987


def write_tree(folder, ending):
    for name, events in EVENTS.items():
        save(folder / f"{name.split('_')[0]}_1" / f"{name}{ending}", events, HD)
    np.save(folder / "test_1/test_day_001_bbox.npy", np.zeros(3))
    (folder / "test_1/._test_day_001_td.h5").write_bytes(b"a Mac's resource fork")
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("etram"), "_td.h5")


@pytest.fixture(scope="module")
def out(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    prepare("etram", source, folder, seed=SEED)
    return folder


def test_each_test_clip_is_what_the_manifest_says(out):
    inputs, truth = load(out, "public/test_inputs"), load(out, "private/test_truth")
    assert (list(inputs), list(truth)) == (["inputs"], ["truth"])
    clips = np.concatenate([inputs["inputs"], truth["truth"]], axis=1)
    assert (clips.dtype, clips.shape) == (np.uint8, (12, 20, 2, 128, 128))
    for clip, entry in zip(clips, manifest_of(out).clips, strict=True):
        frames = plain_frames(EVENTS[entry.recording.removesuffix("_td")], HD, entry.crop)
        assert np.array_equal(clip, frames[entry.start_frame : entry.start_frame + 20])
        assert entry.crop[0] <= 1280 - 512 and entry.crop[1] <= 720 - 512
        assert (entry.group, entry.tags) == (entry.recording, (entry.recording.split("_")[1],))


def test_nothing_leaks(out):
    manifest = manifest_of(out)
    manifest.check_no_leaks()
    assert sorted(manifest.splits["test"]) == [f"{name}_td" for name in NAMES[4:]]
    showcase = [clip.recording for clip in manifest.clips if clip.role is Role.SHOWCASE]
    assert len(showcase) == 3 and set(showcase) == set(manifest.splits["val"])
    order = [(clip.recording, clip.start_frame) for clip in manifest.clips]
    assert order != sorted(order)
    public = (out / "public/dataset.json").read_text()
    assert str(SEED) not in public and "test_day" not in public
    assert (out / "private").stat().st_mode & 0o077 == 0


def test_the_output_records_its_checksums(out):
    preparation = json.loads((out / "private/preparation.json").read_text())
    assert preparation["seed"] == SEED and preparation["skipped"] == []
    assert list(preparation["files"]) == ["test_manifest.json", "test_truth.npz"]
    files = dataset_of(out)["files"]
    assert list(files) == [
        "test_inputs.npz",
        "train_000.npz",
        "val_inputs.npz",
        "val_manifest.json",
        "val_truth.npz",
    ]
    for folder, listed in (("public", files), ("private", preparation["files"])):
        for name, facts in listed.items():
            data = (out / folder / name).read_bytes()
            assert facts == {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    for entry in zipfile.ZipFile(out / "public/train_000.npz").infolist():
        assert (entry.compress_type, entry.date_time[0]) == (zipfile.ZIP_DEFLATED, 1980)
    assert (out / "private/contact_sheet.png").read_bytes().startswith(b"\x89PNG")


def test_raw_and_hdf5_count_once_and_give_the_same_bytes(out, tmp_path):
    write_tree(tmp_path / "both/hdf5", "_td.h5"), write_tree(tmp_path / "both/raw", ".raw")
    report = prepare("etram", tmp_path / "both", tmp_path / "out", seed=SEED)
    assert [entry["reason"][-4:] for entry in report["skipped"]] == [".raw"] * len(NAMES)
    assert dataset_of(tmp_path / "out") == dataset_of(out)


def test_without_a_seed_a_secret_one_is_drawn_and_repeats_the_run(source, out, tmp_path):
    seed = prepare("etram", source, tmp_path / "drawn")["seed"]
    prepare("etram", source, tmp_path / "again", seed=seed)
    assert seed > 2**64
    assert dataset_of(tmp_path / "drawn") == dataset_of(tmp_path / "again") != dataset_of(out)


def test_a_private_share_takes_whole_groups_and_changes_no_array(source, out, tmp_path):
    prepare("etram", source, tmp_path / "out", Options(private_share=0.3), seed=SEED)
    roles = Counter((clip.group, clip.role) for clip in manifest_of(tmp_path / "out").clips)
    assert sorted((role, count) for (group, role), count in roles.items() if "test" in group) == [
        (Role.PRIVATE, 3),
        (Role.PUBLIC, 3),
        (Role.PUBLIC, 3),
    ]
    assert dataset_of(tmp_path / "out")["files"] == dataset_of(out)["files"]


def test_caps_spread_over_recordings_and_shards(source, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "SHARD_CLIPS", 4)
    options = Options(test_clips=6, clips_per_recording=5)
    report = prepare("etram", source, tmp_path / "out", options)
    assert [recording["clips"] for recording in report["recordings"]] == [5, 5, 3, 3, 2, 2, 2]
    shards = [load(tmp_path / "out", f"public/train_00{number}") for number in range(3)]
    assert [(len(each["inputs"]), len(each["truth"])) for each in shards] == [
        (4, 4),
        (4, 4),
        (2, 2),
    ]
    assert dataset_of(tmp_path / "out")["command"] == (
        "etide prepare etram SOURCE --out DIR --test-clips 6 --clips-per-recording 5"
    )


def test_crops_follow_the_inputs_and_never_the_answer(tmp_path):
    events = make_events(frames=20, size=(200, 720), per_frame=500)
    events["x"][(events["t"] - events["t"][0]) * 30 >= 10_000_000] += 1000
    path = save(tmp_path / "test_day_1_td.h5", events, HD)
    crops = set()
    for seed in range(8):
        prepare("etram", path, tmp_path / str(seed), seed=seed)
        crops.add(manifest_of(tmp_path / str(seed)).clips[0].crop)
    assert len(crops) > 4 and all(x < 200 for x, _ in crops)


def test_idle_clips_and_stray_events_are_dropped_and_counted(tmp_path):
    events = make_events(frames=80, size=HD)
    frame = (events["t"] - events["t"][0]) * 30 // 1_000_000
    events = events[(frame < 30) | (frame >= 40)]
    events["y"][5] = 720
    report = prepare("etram", save(tmp_path / "test_day_1_td.h5", events, None), tmp_path / "out")
    assert sorted(clip.start_frame for clip in manifest_of(tmp_path / "out").clips) == [0, 60]
    (recording,) = report["recordings"]
    assert (recording["idle_clips"], recording["events_outside_sensor"]) == (1, 1)
