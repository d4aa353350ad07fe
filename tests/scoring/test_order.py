"""Misarranged predictions get a cause, and poor ones get a score."""

import numpy as np
import pytest

import scoring
from scoring.errors import InputError
from scoring.protocol import CLIP_SHAPE
from tests.support import make_logits, make_scenes, make_truth

TRUTH = make_scenes(22)
LOGITS = make_logits(TRUTH, noise=1).astype("f2")
CLIPS = np.arange(22)


def score(predictions, truth=TRUTH, **options):
    return scoring.score(predictions, truth, lpips=None, **options)


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        (np.r_[CLIPS[::2], CLIPS[1::2]], "multi-GPU sampling: 2 processes"),
        (np.concatenate([np.r_[CLIPS, 0, 1][rank::4] for rank in range(4)])[:22], "4 processes"),
        (CLIPS[::-1], "reverse order"),
        (sorted(CLIPS, key=str), "sorted as text"),
        (np.roll(CLIPS, 1), "shifted by one"),
        (np.random.default_rng(0).permutation(22), "does not shuffle"),
        (np.r_[CLIPS[:5], 9, CLIPS[6:9], 5, CLIPS[10:]], "2 of 22 .* forecast 5 to clip 9"),
    ],
)
def test_a_wrong_order_is_named(order, cause):
    with pytest.raises(InputError, match=f"wrong order.*{cause}"):
        score(LOGITS[order])


@pytest.mark.parametrize(
    ("count", "multi_gpu"), [(11, True), (6, True), (23, True), (24, True), (20, False)]
)
def test_a_wrong_count_names_multi_gpu_sampling_where_that_fits(count, multi_gpu):
    with pytest.raises(InputError, match="Wrong number of clips") as refusal:
        score(LOGITS[np.resize(CLIPS, count)])
    assert ("multi-GPU sampling" in str(refusal.value)) == multi_gpu


@pytest.mark.parametrize(
    "poor",
    [
        make_logits(make_truth(22, density=0), noise=3),
        np.full_like(LOGITS, -5),
        np.broadcast_to(LOGITS[3], LOGITS.shape),
        LOGITS[..., ::-1],
        make_logits(make_scenes(22, seed=1)),
    ],
    ids=["noise", "blank", "always one clip", "mirrored", "other scenes"],
)
def test_poor_forecasts_are_scored(poor):
    assert score(poor)["metrics"]["aiou"] < 0.2


def test_persistence_on_clips_that_slide_by_one_frame_is_not_called_shifted():
    first = make_scenes(1)[0, 0]
    frames = np.stack([np.roll(first, 2 * step, axis=2) for step in range(50)])
    truth = np.stack([frames[start : start + 10] for start in range(1, 40)])
    persistence = np.broadcast_to(frames[:39, None], (39, *CLIP_SHAPE))
    assert score(persistence, truth, values="probabilities")["clips"] == 39
