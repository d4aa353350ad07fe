from collections import Counter

import numpy as np
import pytest

import scoring
from scoring.clips.baselines import BASELINES, estimate_motion
from scoring.datasets.demo import SCENES, prepare_demo
from scoring.datasets.simulator.sensor import Actor, Stage, record, step_times
from scoring.datasets.simulator.sprites import Sketch
from tests.scoring.datasets.recordings import dataset_of, load, manifest_of


def film(shade, speed, noise_rate=0.0):
    """A 20-pixel square over grey, moving right from the middle for a second."""
    square = Sketch(20, 20).box(shade, -10, -10, 10, 10).sprite()
    actor = Actor(square, 64 + speed * step_times(1), 64)
    stage = Stage(np.full((128, 128), 0.2), [actor], threshold=0.3, noise_rate=noise_rate)
    return record(stage, 1, np.random.default_rng(0))


@pytest.fixture(scope="module", params=SCENES)
def demo(request, demos):
    return demos.prepared(request.param)


@pytest.mark.parametrize(("shade", "leading_is_on"), [(1.0, True), (0.04, False)])
def test_edges_fire_with_the_sign_of_their_contrast(shade, leading_is_on):
    events = film(shade, speed=30)
    offset = events["x"] - (64 + 30 * events["t"] / 1e6)
    assert len(events) > 1000 and (np.diff(events["t"]) >= 0).all()
    assert np.allclose(np.abs(offset), 10, atol=1.5)
    assert np.array_equal(events["p"], (offset > 0) == leading_is_on)


@pytest.mark.parametrize(("shade", "speed"), [(1.0, 0), (0.22, 30)])
def test_stillness_and_low_contrast_are_silent(shade, speed):
    assert len(film(shade, speed)) == 0


def test_noise_comes_at_its_rate():
    assert len(film(1.0, 0, noise_rate=0.5)) == pytest.approx(0.5 * 128 * 128, rel=0.05)


def test_a_demo_is_a_whole_benchmark_labelled_as_simulated(demo):
    dataset, manifest = dataset_of(demo), manifest_of(demo)
    assert dataset["simulated"] and "simulated" in dataset["name"]
    manifest.check_no_leaks()
    assert Counter(clip.role for clip in manifest.clips) == {"public": 40, "showcase": 3}
    assert len(manifest.splits["test"]) == 8
    tags = {tag for clip in manifest.clips for tag in clip.tags}
    assert tags == ({"day", "night"} if demo.name == "traffic" else set())
    speeds = estimate_motion(load(demo, "public/test_inputs")["inputs"])
    assert speeds.max() > 2 * speeds.min() > 0


def test_the_demo_rewards_modelling_motion(demo):
    inputs, truth = load(demo, "public/val_inputs")["inputs"], demo / "public/val_truth.npz"
    persistence, blurred, extrapolated, empty = (
        scoring.score(each.predict(inputs), truth, values=each.values, lpips=None)["metrics"][
            "aiou"
        ]
        for each in BASELINES.values()
    )
    assert empty < persistence < blurred < extrapolated


@pytest.mark.parametrize("demo", ["high-speed"], indirect=True)
def test_a_demo_is_the_same_every_time(demo, tmp_path):
    prepare_demo(demo.name, tmp_path / "again")
    assert dataset_of(tmp_path / "again") == dataset_of(demo)
