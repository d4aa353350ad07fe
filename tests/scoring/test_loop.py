"""What one pass reads, shares and asks of a device. The device is torch's kernels on the CPU."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import scoring
from scoring.arrays.local import SlicedArray
from scoring.engine import loop
from scoring.engine.batches import Setting
from scoring.engine.steps import checks, step_of
from scoring.kernels import cpu, tensor
from scoring.kernels.perceptual import load_network
from scoring.protocol import CLIP_CELLS, Backbone, Values
from scoring.results.stages import DIAGNOSTICS, RANK, STAGES
from tests.support import make_logits, make_scenes

TRUTH = make_scenes(5)
LOGITS = make_logits(TRUTH)
EVERY_STEP = [*map(step_of, STAGES.values()), checks.survey, checks.sketches]


def measure(arrays, device, steps=EVERY_STEP, truth=TRUTH):
    forecasts = [loop.Forecast(SlicedArray("", each), Values.LOGITS) for each in arrays]
    network = load_network(Backbone.ALEX, device) if steps is EVERY_STEP else None
    return loop.measure(forecasts, SlicedArray("", truth), steps, Setting(device, network))


def assert_same(found, expected):
    for step, statistics in expected.items():
        for name, values in statistics.items():
            assert found[step][name] == pytest.approx(values, rel=1e-6, abs=1e-6), name


def test_all_but_lpips_reads_each_file_once(monkeypatch):
    passes = Counter()

    def batches(self, size, real=SlicedArray.batches):
        passes[id(self.data)] += 1
        return real(self, size)

    monkeypatch.setattr(SlicedArray, "batches", batches)
    assert scoring.score(LOGITS, TRUTH, lpips=None)["metrics"]["tracking"]
    assert passes == {id(LOGITS): 1, id(TRUTH): 1}


def test_entries_that_share_a_pass_get_their_own_scores():
    entries = [LOGITS, make_logits(TRUTH, seed=1, noise=4)]
    for found, entry in zip(measure(entries, "cpu"), entries, strict=True):
        assert_same(found, measure([entry], "cpu")[0])


def test_masks_are_made_once_and_the_truths_tracks_once_for_all(monkeypatch):
    clips = {"reading": [], "tracks": []}
    for name, seen in clips.items():
        real = getattr(cpu, name)
        monkeypatch.setattr(cpu, name, lambda *a, f=real, s=seen: s.append(len(a[0])) or f(*a))
    measure([LOGITS] * 3, "cpu", [step_of(RANK), step_of(DIAGNOSTICS), checks.sketches])
    # One mask for each reading.
    assert (sum(clips["reading"]), sum(clips["tracks"])) == (3 * 2 * 5, (3 + 1) * 5)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), torch.AcceleratorError("CUDA error: out of memory")]
)
def test_only_the_batch_that_did_not_fit_is_tried_again(error, checked_gpu, monkeypatch):
    monkeypatch.setattr(loop, "GPU_BATCH", 2)
    monkeypatch.setattr(loop, "_GPU_THREADS", 1)

    def fault(_):
        if len(checked_gpu.clips) == 2:
            raise error

    checked_gpu.fault = fault
    (found,) = measure([LOGITS], "cpu:0")
    assert checked_gpu.clips == [2, 2, 1, 1, 1]
    assert_same(found, measure([LOGITS], "cpu")[0])


@pytest.mark.parametrize(
    ("error", "batches"),
    [(torch.OutOfMemoryError(), [5, 2, 1]), (torch.AcceleratorError("launch failure"), [5])],
)
def test_it_gives_up_on_one_clip_or_on_another_error(error, batches, checked_gpu):
    def fault(_):
        raise error

    checked_gpu.fault = fault
    with pytest.raises(type(error)):
        measure([LOGITS], "cpu:0", [step_of(RANK)])
    assert checked_gpu.clips == batches


class Traffic(TorchDispatchMode):
    # These cannot go on before the device has answered.
    WAITING = ("nonzero", "_local_scalar_dense", "_unique2", "masked_select", "bincount")

    def __init__(self):
        super().__init__()
        self.found = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        self.found.update(calls=1, waits=name in self.WAITING)
        return operator(*args, **kwargs or {})


def traffic_of(clips, monkeypatch):
    traffic = Traffic()

    def up(array, real=torch.from_numpy):
        traffic.found.update(up=array.nbytes)
        return real(array)

    def down(self, real=torch.Tensor.cpu):
        traffic.found.update(down=self.nbytes, waits=1)
        return real(self)

    load_network(Backbone.ALEX, "cpu:0")
    logits, truth = (each[:1].repeat(clips, 0) for each in (LOGITS.astype("f2"), TRUTH))
    with monkeypatch.context() as patch, traffic:
        patch.setattr(loop, "_GPU_THREADS", 0)
        patch.setattr(torch, "from_numpy", up)
        patch.setattr(torch.Tensor, "cpu", down)
        measure([logits], "cpu:0", truth=truth)
    return traffic.found


def test_a_batch_goes_up_once_and_costs_the_same_calls_and_waits_at_any_size(monkeypatch):
    one, many = (traffic_of(clips, monkeypatch) for clips in (1, 6))
    assert (many["calls"], many["waits"]) == (one["calls"], one["waits"])
    assert one["calls"] < 1500 and 0 < one["waits"] < 30
    # float16 and the truth's bits, and for each frame and reading its bins' edges and its counts.
    least = CLIP_CELLS * 2 + CLIP_CELLS // 8
    assert least <= many["up"] / 6 <= least + 20 * 256 * 8
    assert many["down"] / 6 < 20 * 256 * 4 + 8000


def test_both_kinds_of_kernel_count_blocks_alike():
    found = tensor.block_counts(torch.from_numpy(TRUTH[:, 0]))
    assert np.array_equal(
        found, measure([LOGITS], "cpu", [checks.sketches])[0][checks.sketches]["reference"]
    )
