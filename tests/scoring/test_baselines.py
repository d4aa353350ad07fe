import subprocess
import sys

import numpy as np
import pytest

import scoring
from scoring.clips.baselines import BASELINES, estimate_motion
from scoring.protocol import CLIP_SHAPE
from tests.support import make_truth


def drifting(down, right):
    """The inputs and truth of one clip in which a random patch moves at a steady velocity."""
    frame = np.zeros((2, 128, 128), np.uint8)
    frame[:, 48:80, 48:80] = np.random.default_rng(0).random((2, 32, 32)) < 0.15
    steps = range(-10, 10)
    clip = np.stack([np.roll(frame, (down * step, right * step), (1, 2)) for step in steps])
    return clip[None, :10], clip[None, 10:]


@pytest.mark.parametrize("key", BASELINES)
def test_it_scores_as_declared_whatever_the_batch(key):
    baseline = BASELINES[key]
    inputs = np.concatenate([make_truth(1), drifting(1, 2)[0], np.zeros((1, *CLIP_SHAPE), "u1")])
    predictions = baseline.predict(inputs)
    assert (predictions.dtype, predictions.shape) == (np.float32, inputs.shape)
    assert np.array_equal(predictions, [baseline.predict(clip[None])[0] for clip in inputs])
    assert scoring.score(predictions, inputs, values=baseline.values, lpips=None)["clips"] == 3


def test_persistence_repeats_the_last_frame():
    inputs = make_truth(2)
    assert (BASELINES["persistence"].predict(inputs) == inputs[:, -1:]).all()


def test_blurred_history_favours_recent_frames_and_widens():
    inputs = np.zeros((1, *CLIP_SHAPE), np.uint8)
    inputs[0, 5, 0, 30, 30] = inputs[0, 9, 0, 90, 90] = 1
    (forecast,) = BASELINES["blurred-history"].predict(inputs)
    assert forecast[0, 0, 90, 90] > forecast[0, 0, 30, 30] > 0
    assert (np.diff(forecast[:, 0, 90, 90]) < 0).all() and not forecast[:, 1].any()


@pytest.mark.parametrize("velocity", [(0, 0), (0, 1), (-2, 1), (3, -4)])
def test_steady_motion_is_measured_and_carried_on(velocity):
    inputs, truth = drifting(*velocity)
    assert estimate_motion(inputs) == pytest.approx([np.hypot(*velocity)])
    likely, actual = (
        BASELINES["motion-extrapolation"].predict(inputs)[:, :2] > -0.7,
        truth[:, :2] > 0,
    )
    assert (likely & actual).sum() / (likely | actual).sum() > 0.8


def test_an_empty_clip_has_no_motion():
    assert estimate_motion(np.zeros((2, *CLIP_SHAPE), np.uint8)).tolist() == [0, 0]


def test_the_web_process_can_afford_the_import():
    code = (
        "import sys, scoring.clips.baselines; sys.exit(bool({'numba', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
