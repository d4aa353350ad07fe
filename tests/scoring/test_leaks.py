import numpy as np
import pytest

from scoring.arrays.local import SlicedArray
from scoring.clips import leaks
from tests.support import make_truth


def find(truth, public, secret=None):
    secret = range(len(truth)) if secret is None else secret
    return leaks.find_leak(SlicedArray("", truth), secret, {"inputs": SlicedArray("", public)})


HOT = make_truth(1, seed=7, density=0.01)[0, 0]


@pytest.mark.parametrize("density", [0.003, 0.05, 0.4])
@pytest.mark.parametrize("lost", [0, 0.05])
def test_one_copied_frame_is_found_also_among_hot_pixels(density, lost):
    truth, public = (make_truth(20, seed, density) | HOT for seed in (1, 2))
    assert find(truth, public) is None
    public[18, 4] = truth[17, 9] & ~make_truth(1, 3, lost)[0, 0]
    assert find(truth, public) == leaks.Leak(17, 9, "inputs", 18, 4)
    assert find(truth, public, secret=range(17)) is None


def test_inputs_that_run_into_their_own_answer_are_found():
    frames = make_truth(2).reshape(1, 20, 2, 128, 128)
    assert find(frames[:, 9:19], frames[:, :10]) == leaks.Leak(0, 0, "inputs", 0, 9)


def flash():
    clips = make_truth(6, density=0.002)
    clips[:, 5, 0, 20:90, 20:90] = 1
    return clips


def blinking():
    return np.tile(make_truth(1)[:, :5], (6, 2, 1, 1, 1))


def creeping():
    """A texture that loses a few cells with each frame, from the inputs into the answer."""
    lifetimes = np.random.default_rng(0).integers(-200, 20, HOT.shape)
    frames = (lifetimes > np.arange(20).reshape(-1, 1, 1, 1)).view("u1")
    return np.stack([frames[10:]] * 3 + [frames[:10]] * 3)


@pytest.mark.parametrize(
    "make",
    [
        flash,
        blinking,
        creeping,
        lambda: make_truth(6, density=0) | HOT,
        lambda: make_truth(6, density=0),
    ],
)
def test_still_scenes_hot_pixels_and_flashes_are_no_leak(make):
    clips = make()
    assert find(clips[:3], clips[3:]) is None


def test_the_work_grows_with_the_frames_and_not_with_their_pairs(monkeypatch):
    compared = []

    def iou(first, second, counted, real=leaks._iou):
        compared.append(len(first) if first.ndim == 2 else 0)
        return real(first, second, counted)

    monkeypatch.setattr(leaks, "_iou", iou)
    assert find(*(make_truth(100, seed, 0.003) | HOT for seed in (1, 2))) is None
    assert 0 < sum(compared) <= 100 * 10
