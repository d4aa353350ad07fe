"""Recordings of the same moments stay together, and their clips keep apart."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from scoring.datasets.options import Options
from scoring.datasets.prepare import prepare
from scoring.datasets.readers import open_events
from scoring.datasets.simulator import scenes
from scoring.datasets.simulator.sensor import record, step_times
from scoring.errors import InputError
from scoring.protocol import Role
from tests.scoring.datasets.recordings import DAVIS, EVENT, as_table, make_events, manifest_of, save
from tests.support import shared

EPOCH = 1_680_000_000_000_000


def run(tmp_path, files, size=DAVIS, **options):
    for name, events in files.items():
        save(tmp_path / "source" / f"{name}.npz", events, size)
    return prepare("events", tmp_path / "source", tmp_path / "out", Options(**options), seed=1)


def groups_in(report):
    members = defaultdict(list)
    for recording in report["recordings"]:
        members[recording["group"], recording["split"]].append(recording["name"])
    return sorted(sorted(names) for names in members.values() if len(names) > 1)


def two_cameras(events, width, clock_offset=0):
    """They share no event, and the second starts later and sees the scene from the side."""
    first = np.random.default_rng(0).random(len(events)) < 0.5
    second = events[~first & (events["t"] > events["t"][0] + 100_000)]
    second["t"] += clock_offset
    second["x"] = (second["x"] + 9) % width
    return events[first], second


def simulated(seed):
    rng = np.random.default_rng(seed)
    stage = scenes.high_speed(step_times(3), rng, pace=1, crowd=3)
    return record(stage, 3, rng)


@pytest.mark.parametrize("clock_offset", [0, 3000, 123_456_789])
def test_two_cameras_of_one_scene_are_one_group_and_other_scenes_are_not(tmp_path, clock_offset):
    files = {f"other{seed}": simulated(seed) for seed in range(3, 9)}
    files["a"], files["z"] = two_cameras(simulated(2), 128, clock_offset)
    assert groups_in(run(tmp_path, files, DAVIS._replace(width=128, height=128))) == [["a", "z"]]


@pytest.mark.parametrize("name", ["ros_evt3.raw", "boxes_davis240.npz"])
def test_the_twin_of_a_real_test_recording_is_left_out_of_training(tmp_path, name):
    file = open_events(shared(f"recordings/{name}"))
    events = np.rec.fromarrays(map(np.concatenate, zip(*file.chunks, strict=True)), EVENT)
    left, right = two_cameras(np.asarray(events), file.sensor_size.width)
    report = run(tmp_path, {"test_left": left, "train_right": right}, file.sensor_size)
    assert [recording["name"] for recording in report["recordings"]] == ["test_left"]
    assert "shows the same moments as test_left" in report["skipped"][0]["reason"]


def test_a_flickering_lamp_and_a_burst_at_the_start_link_nothing(tmp_path):
    def lit(seed):
        events = make_events(seed, 60, per_frame=2000)
        phase = 2 * np.pi * events["t"] / 10_000
        events["p"] = np.cos(phase) > 0
        chance = np.where(np.arange(len(events)) < 2000, 1, 0.3 + 0.25 * np.sin(phase))
        return events[np.random.default_rng(seed).random(len(events)) < chance]

    assert groups_in(run(tmp_path, {f"room{seed}": lit(seed) for seed in range(8)})) == []


def slices(seed, step):
    events = make_events(seed, 160, start=EPOCH)
    starts = EPOCH + step * np.arange(6)
    return [events[(events["t"] >= start) & (events["t"] < start + 680_000)] for start in starts]


@pytest.mark.parametrize("step", [333_334, 650_000, 680_000, 900_000])
def test_the_gap_holds_across_the_slices_of_a_sequence(tmp_path, step):
    root, lists, begins = tmp_path / "source", defaultdict(str), {}
    for seed, (name, split) in enumerate({"a": "test", "b": "test", "c": "train"}.items()):
        for number, events in enumerate(slices(seed, step)):
            save(root / name / str(number) / "events_680.npy", as_table(events))
            lists[split] += f"{name}/{number}\n"
            begins[f"{name}/{number}"] = events["t"][0]
    for split, text in lists.items():
        (root / f"{split}.txt").write_text(text)
    report = prepare("e3dtrack", root, tmp_path / "out", seed=1)

    for group in "ab":
        clips = [clip for clip in manifest_of(tmp_path / "out").clips if clip.group == group]
        times = sorted(begins[clip.recording] + clip.start_frame * 1e6 / 30 for clip in clips)
        assert times and all(later - earlier >= 1e6 for earlier, later in pairwise(times))
    # The objects' clocks are the same, and they still do not hold each other back.
    assert {recording["timeline"] for recording in report["recordings"]} >= {"a/0", "b/0", "c/0"}
    assert report["splits"]["train"]["clips"] == 6


@pytest.mark.parametrize("step", [333_334, 680_000])
def test_slices_in_any_folder_are_one_group(tmp_path, step):
    files = {f"part{n}": events for n, events in enumerate(slices(0, step))}
    assert groups_in(run(tmp_path, files | {"other": make_events(9)})) == [sorted(files)]


def test_a_training_slice_keeps_clear_of_the_test_slice_before_it(tmp_path):
    parts = slices(0, 680_000)
    report = run(tmp_path, {"test_0": parts[0], "train_1": parts[1], "train_2": parts[2]})
    clips = {recording["name"]: recording["clips"] for recording in report["recordings"]}
    assert clips == {"test_0": 1, "train_1": 0, "train_2": 1}


def test_named_groups_stay_in_one_split_and_on_one_board(tmp_path):
    names = [f"{scene}/take{n}" for scene in "abcdefgh" for n in (1, 2)]
    files = {name: make_events(seed, 20) for seed, name in enumerate(names)}
    named = tuple(f"scene {scene}={scene}/*" for scene in "abcdefgh")
    report = run(tmp_path, files, group=named, private_share=0.5)
    assert groups_in(report) == [names[at : at + 2] for at in range(0, 16, 2)]
    scored = [
        clip for clip in manifest_of(tmp_path / "out").clips if clip.role is not Role.SHOWCASE
    ]
    assert (len(scored), len({(clip.group, clip.role) for clip in scored})) == (4, 2)


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        (("x=nothing*",), "no recording's name"),
        (("x=*",), "belongs to one split"),
        (("x=test*", "y=*_a"), "fits both"),
    ],
)
def test_a_group_that_cannot_be_meant_is_refused(tmp_path, named, cause):
    with pytest.raises(InputError, match=cause):
        run(tmp_path, {"test_a": make_events(0), "train_b": make_events(1)}, group=named)


def test_a_copy_that_no_clock_shows_is_caught_by_its_content(tmp_path):
    secret, other = make_events(0, 20), make_events(1)
    frame_of = lambda events: (events["t"] - events["t"][0]) * 30 // 1_000_000  # noqa: E731
    copied = secret[frame_of(secret) == 15]
    copied["t"] += 500_000
    mixed = np.sort(np.r_[other[frame_of(other) != 30], copied], order="t")
    with pytest.raises(InputError, match=r"test_a\.npz \(frame 15\) is nearly.*train_b\.npz"):
        run(tmp_path, {"test_a": secret, "train_b": mixed})
