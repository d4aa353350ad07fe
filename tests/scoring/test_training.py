"""The metric for training loops, against scoring the whole file."""

import copy
import json
import os
import pickle
import subprocess
import sys

import lightning
import numpy as np
import pytest
import torch
import torchmetrics

import scoring
from scoring.errors import InputError
from scoring.training import Scores
from tests.support import ROOT, make_logits, make_scenes

TRUTH = make_scenes(7)
LOGITS = make_logits(TRUTH)


def fed(metric, logits=LOGITS, truth=TRUTH, batches=(1, 4, 2)):
    pairs = (torch.as_tensor(each).split(batches) for each in (logits, truth))
    for pair in zip(*pairs, strict=True):
        metric.update(*pair)
    return {key: value.item() for key, value in metric.compute().items()}


def whole(logits=LOGITS, truth=TRUTH, **options):
    found = scoring.score(logits, truth, **{"lpips": None, "diagnostics": False} | options)
    return {key: value for key, value in found["metrics"].items() if value is not None}


def test_uneven_batches_give_the_figures_of_the_whole_file():
    metric = Scores(diagnostics=True, lpips="alex")
    assert fed(metric) == pytest.approx(whole(diagnostics=True, lpips="alex"), abs=1e-7)
    assert fed(Scores(), batches=7) == fed(Scores(), batches=1)
    metric.reset()
    with pytest.warns(UserWarning, match="before the ``update``"):
        assert metric.compute()["aiou"].isnan()


def test_it_takes_gradients_bfloat16_and_an_untrained_network():
    small = (torch.tensor(LOGITS, requires_grad=True) / 100).bfloat16()
    assert fed(Scores(), small, TRUTH > 0) == pytest.approx(whole(small, values="logits"))
    clipped = whole(LOGITS.clip(0, 1), values="probabilities")
    assert fed(Scores("probabilities")) == pytest.approx(clipped)


def test_undeclared_probabilities_are_not_scored_as_logits():
    probabilities = torch.tensor(LOGITS).sigmoid()
    with pytest.raises(InputError, match='values="probabilities"'):
        fed(metric := Scores(), probabilities)
    assert fed(Scores("logits"), probabilities) == pytest.approx(
        whole(probabilities, values="logits")
    )
    assert fed(metric)["aiou"] > 0  # values outside [0, 1] have now been seen
    metric.reset()
    with pytest.raises(InputError, match="look like probabilities"):
        fed(metric, probabilities)


@pytest.mark.parametrize("frames", [1, 5, 35])
def test_it_takes_any_number_of_frames(frames):
    regrouped = (each.reshape(-1, frames, 2, 128, 128) for each in (LOGITS, TRUTH))
    found = fed(Scores(diagnostics=True, lpips="alex"), *regrouped, batches=9)
    expected = whole(diagnostics=True, lpips="alex")
    # Tracks are found within a clip, so only these are the same.
    for key in ("aiou", "miou", "mse", "ssim", "lpips", "ap", "structure"):
        assert found[key] == pytest.approx(expected[key], abs=1e-7)
    assert 0 < found["tracking"] <= 1


@pytest.mark.parametrize(
    ("logits", "truth", "message"),
    [
        (LOGITS[:, 0], TRUTH[:, 0], r"must be \(clips, frames"),
        (TRUTH, LOGITS, "not swapped"),
        (LOGITS * np.nan, TRUTH, "holds NaN"),
    ],
    ids=["shape", "swapped", "nan"],
)
def test_mistakes_are_named(logits, truth, message):
    with pytest.raises(InputError, match=message):
        fed(Scores(), logits, truth)


UNDER_LIGHTNING = """
import json, lightning, torch
from scoring.training import Scores
from tests.scoring.test_training import LOGITS, TRUTH

class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.scores = Scores()

    def val_dataloader(self):
        mine = range(5) if self.global_rank == 0 else range(5, 7)
        return torch.utils.data.DataLoader([(LOGITS[n], TRUTH[n]) for n in mine], batch_size=2)

    def validation_step(self, batch, _):
        self.scores.update(*batch)

    def on_validation_epoch_end(self):
        figures = self.scores.compute()
        self.log_dict(figures)
        self.scores.reset()
        json.dump({k: v.item() for k, v in figures.items()}, open(f"{self.global_rank}.json", "w"))

strategy = lightning.pytorch.strategies.DDPStrategy(process_group_backend="gloo")
options = {"logger": False, "use_distributed_sampler": False}
lightning.Trainer(accelerator="cpu", devices=2, strategy=strategy, **options).validate(Module())
"""


def test_two_gloo_processes_under_lightning_give_exactly_the_pooled_figures(tmp_path):
    (tmp_path / "run.py").write_text(UNDER_LIGHTNING)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [sys.executable, "run.py"], cwd=tmp_path, env=environment, capture_output=True, timeout=200
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    for process in (0, 1):
        assert json.loads((tmp_path / f"{process}.json").read_text()) == fed(Scores())


class _Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.gain, self.scores = torch.nn.Parameter(torch.ones(1)), Scores()

    def training_step(self, batch, _):
        return (batch[0] * self.gain).mean() * 0

    def validation_step(self, batch, _):
        self.scores.update(batch[0] * self.gain, batch[1])

    def on_validation_epoch_end(self):
        self.log_dict(self.scores.compute())
        self.scores.reset()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-3)


@pytest.mark.parametrize("compiled", [False, True])
def test_lightning_validates_and_then_trains_also_a_compiled_module(compiled):
    module = torch.compile(_Module(), backend="eager") if compiled else _Module()
    loader = torch.utils.data.DataLoader(list(zip(LOGITS, TRUTH, strict=True)), batch_size=4)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet)
    before = trainer.validate(module, loader, verbose=False)[0]["aiou"]
    trainer.fit(module, loader, loader)
    assert before == float(trainer.callback_metrics["aiou"]) == pytest.approx(whole()["aiou"])


def test_it_bears_what_else_labs_do_to_a_metric(request):
    expected, pair = fed(Scores()), (torch.tensor(LOGITS), torch.tensor(TRUTH))
    for change in (copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), Scores.half):
        (metric := Scores()).update(pair[0][:3], pair[1][:3])
        assert fed(change(metric), LOGITS[3:], TRUTH[3:], 4) == expected

    metric = Scores()
    assert metric(pair[0][:1], pair[1][:1])["aiou"] == whole(LOGITS[:1], TRUTH[:1])["aiou"]
    assert fed(metric, LOGITS[1:], TRUTH[1:], 6) == expected

    both = torchmetrics.MetricCollection({"a": Scores(), "b": Scores("probabilities")})
    assert fed(both)["a_aiou"] == expected["aiou"] != fed(both)["b_aiou"]

    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    with torch.autocast("cpu"):
        assert fed(Scores(), pair[0].to(memory_format=torch.channels_last_3d)) == expected


def test_a_mistake_in_a_single_clip_is_named_by_its_own_frame():
    logits = LOGITS[:1].copy()
    logits[0, 7, 0, 0, 0] = np.inf
    with pytest.raises(InputError, match="Clip 0, frame 7"):
        fed(Scores(), logits, TRUTH[:1], 1)


def test_on_a_gpu_it_computes_there_and_leaves_the_callers_state_alone(checked_gpu, monkeypatch):
    options = {"diagnostics": True, "lpips": "alex"}
    expected = whole(torch.tensor(LOGITS).bfloat16(), **options, device="cpu")
    monkeypatch.setattr("scoring.training.metric._gpu_of", lambda _: "cpu:0")
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: pytest.fail("It emptied the cache"))
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
    logits, random = torch.tensor(LOGITS, requires_grad=True).bfloat16(), torch.get_rng_state()
    with torch.autocast("cpu"):
        found = fed(Scores(**options), logits, torch.tensor(TRUTH).float())
    assert found == pytest.approx(expected, abs=1e-6) and checked_gpu.clips == [1, 4, 2]
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
    assert torch.equal(random, torch.get_rng_state())
    with pytest.raises(InputError, match="not swapped"):
        fed(Scores(), TRUTH, LOGITS)
