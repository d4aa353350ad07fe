"""`Clips`, `predict` and `export`."""

import copy
import os
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import scoring
from scoring.errors import InputError
from scoring.training import Clips, export, predict
from tests import onnx_models
from tests.support import make_manifest, make_scenes

INPUTS, TRUTH = make_scenes(7, noise_seed=1), make_scenes(7)


@pytest.fixture
def folder(tmp_path):
    (public := tmp_path / "public").mkdir()
    for number, part in enumerate((slice(4), slice(4, 7))):
        np.savez_compressed(public / f"train_{number:03}", inputs=INPUTS[part], truth=TRUTH[part])
    np.savez(public / "val_inputs", inputs=INPUTS[::-1])
    np.savez(public / "val_truth", truth=TRUTH[::-1])
    return public


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_clips_come_back_as_they_were_saved(folder, start):
    clips = Clips(folder.parent)
    loader = DataLoader(clips, 3, num_workers=bool(start), multiprocessing_context=start)
    inputs, truth = map(torch.cat, zip(*loader, strict=True))
    assert inputs.dtype == truth.dtype == torch.float32
    assert np.array_equal(inputs, INPUTS) and np.array_equal(truth, TRUTH)
    assert len(pickle.dumps(clips)) < 2000
    assert np.array_equal(Clips(folder, "val")[-1][1], TRUTH[0]) and len(list(clips)) == 7


def test_a_second_start_reads_only_what_has_changed(folder):
    Clips(folder)
    first, second = sorted((folder / ".etide-cache").iterdir())
    written = first.stat().st_mtime_ns
    np.savez(folder / "train_001", inputs=TRUTH[:1], truth=INPUTS[:1])
    assert len(clips := Clips(folder)) == 5 and np.array_equal(clips[4][0], TRUTH[0])
    assert first.stat().st_mtime_ns == written and not second.exists()


@pytest.mark.parametrize("size", [0, 1000, 81920])
def test_a_truncated_cache_file_is_rebuilt_once(folder, size):
    Clips(folder)
    os.truncate(min((folder / ".etide-cache").iterdir()), size)
    assert len(clips := Clips(folder)) == 7 and np.array_equal(clips[3][1], TRUTH[3])
    inodes = {path.stat().st_ino for path in (folder / ".etide-cache").iterdir()}
    Clips(folder)
    assert {path.stat().st_ino for path in (folder / ".etide-cache").iterdir()} == inodes


def test_a_cache_file_is_kept_while_a_dataset_uses_it(folder):
    running = Clips(folder)
    np.savez(folder / "train_001", inputs=TRUTH[:1], truth=INPUTS[:1])
    assert len(Clips(folder)) == 5
    # As a spawned DataLoader worker does at the start of each epoch.
    assert np.array_equal(pickle.loads(pickle.dumps(running))[6][0], INPUTS[6])
    del running
    Clips(folder)
    assert len(list((folder / ".etide-cache").iterdir())) == 2


def test_a_cache_file_that_another_rank_published_first_is_not_replaced(folder, monkeypatch):
    inodes = []

    def finish_other_rank(_):
        monkeypatch.undo()
        Clips(folder, "val")
        inodes.extend(path.stat().st_ino for path in folder.rglob("*.bits"))

    monkeypatch.setattr(os, "fsync", finish_other_rank)
    assert len(Clips(folder, "val")) == 7
    assert [path.stat().st_ino for path in (folder / ".etide-cache").iterdir()] == inodes


def test_a_read_only_folder_has_its_bits_in_the_users_cache(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "access", lambda *_: False)  # root can write anywhere
    assert np.array_equal(Clips(folder)[5][0], INPUTS[5])
    assert not (folder / ".etide-cache").exists() and len(list(tmp_path.rglob("*.bits"))) == 2


def test_augmenting_changes_both_alike_and_follows_the_seed(folder):
    def flips(seed):
        torch.manual_seed(seed)
        return [
            axes
            for inputs, truth in (clips[2] for _ in range(20))
            for axes in ((), (-1,), (-2,), (-1, -2))
            if np.array_equal(inputs.flip(axes), INPUTS[2])
            and np.array_equal(truth.flip(axes), TRUTH[2])
        ]

    clips = Clips(folder, augment=True)
    assert len(flips(0)) == 20 and len(set(flips(0))) == 4 and flips(0) == flips(0) != flips(1)


def test_mistakes_in_the_folder_are_named(folder, tmp_path):
    np.savez(folder / "train_002", inputs=INPUTS * 255, truth=TRUTH)
    (folder / "val_truth.npz").unlink()
    for arguments, message in {
        (tmp_path / "other",): r"has no train_\*",
        (folder, "test"): "use `predict`",
        (folder, "val"): "Cannot open .*val_truth.npz",
        (folder,): "train_002.npz.* holds 255",
    }.items():
        with pytest.raises(InputError, match=message):
            Clips(*arguments)
    assert not list(folder.rglob("*.partial"))


class Net(nn.Module):
    def __init__(self, last=lambda output: output):
        super().__init__()
        torch.manual_seed(0)
        self.last, self.frozen = last, nn.BatchNorm2d(20)
        self.layers = nn.Sequential(
            nn.Conv2d(20, 20, 3, padding=1), nn.BatchNorm2d(20), nn.Dropout()
        )
        self.frozen.eval()

    def forward(self, inputs):
        output = self.layers(self.frozen(inputs.flatten(1, 2))).unflatten(1, (10, 2))
        return self.last(8 * output + 5 * inputs)


@pytest.fixture
def distributed(tmp_path):
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield nn.parallel.DistributedDataParallel
    torch.distributed.destroy_process_group()


def test_both_files_score_as_the_model_does_and_leave_it_as_it_was(folder, tmp_path, distributed):
    model = Net()
    before, modes = copy.deepcopy(model), [part.training for part in model.modules()]
    wrapped = torch.compile(distributed(model), backend="eager")
    inputs, truth = folder / "val_inputs.npz", folder / "val_truth.npz"
    (out := tmp_path / "run").mkdir()
    (out / "model.onnx.data").write_text("of an earlier export")
    files = (
        predict(wrapped, inputs, out / "p.npy", batch_size=3),
        export(wrapped, out / "model.onnx"),
    )

    assert set(out.iterdir()) == set(files)
    assert [part.training for part in model.modules()] == modes
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    expected = before.eval()(torch.tensor(INPUTS[::-1].copy()).float()).detach()
    np.testing.assert_allclose(np.load(files[0]), expected, atol=1e-5)
    first, second = (scoring.score(each, truth, inputs=inputs, lpips=None) for each in files)
    assert first["metrics"] == pytest.approx(second["metrics"], abs=1e-4)
    assert np.load(predict(model.bfloat16(), inputs, files[0], half=True)).dtype == np.float16


def test_an_interrupted_prediction_leaves_only_what_was_there(folder, tmp_path):
    def interrupt(output):
        if len(output) < 4:
            raise KeyboardInterrupt
        return output

    (out := tmp_path / "run").mkdir()
    (out / "old.npy").write_text("earlier")
    for name in ("new.npy", "old.npy"):
        with pytest.raises(KeyboardInterrupt):
            predict(model := Net(interrupt), folder / "val_inputs.npz", out / name, batch_size=4)
    assert [each.read_text() for each in out.iterdir()] == ["earlier"] and model.training
    with pytest.raises(InputError, match="holds the inputs"):
        predict(Net(), folder / "val_inputs.npz", folder / "val_inputs.npz")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (lambda x: x.flatten(1, 2), r"gives \(\d, 20, 128, 128\).*unflatten"),
        (lambda x: x.transpose(1, 2), "Frames come before channels"),
        (lambda x: (x, x.mean()), "returns a tuple"),
    ],
)
def test_a_wrong_output_is_named(folder, tmp_path, last, message):
    for call, *arguments in ((predict, folder / "val_inputs.npz"), (export,)):
        with pytest.raises(InputError, match=message):
            call(Net(last), *arguments, tmp_path / "out")
    assert not list(tmp_path.glob("*out*"))


def test_an_export_that_fails_says_what_to_change(tmp_path):
    with pytest.raises(InputError, match=r"cannot export.*\n.*torch.where"):
        export(Net(lambda x: x + 1 if x.mean() > 1 else x), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_export_works_under_autocast_and_checks_without_tf32(tmp_path, request):
    backends, precisions = torch.backends, []
    operators = backends.cuda.matmul, backends.cudnn.rnn, backends.cudnn.conv

    def record_precisions(output):
        precisions.append({operator.fp32_precision for operator in operators})
        return output

    previous = backends.cuda.matmul.fp32_precision
    request.addfinalizer(lambda: setattr(backends.cuda.matmul, "fp32_precision", previous))
    backends.cuda.matmul.fp32_precision = "tf32"
    with torch.autocast("cpu"):
        assert export(Net(record_precisions), tmp_path / "model.onnx").exists()
        assert torch.is_autocast_enabled("cpu")
    assert precisions[0] == {"ieee"}
    assert {operator.fp32_precision for operator in operators} == {"tf32"}


def test_every_path_may_start_with_a_tilde(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    inputs, truth = "~/public/val_inputs.npz", "~/public/val_truth.npz"
    (folder / "val_manifest.json").write_text(make_manifest(["public"] * 7).to_json())
    (tmp_path / "model.onnx").write_bytes(onnx_models.with_weights_in("model.onnx.data"))
    (tmp_path / "model.onnx.data").write_bytes(bytes(4))
    for _ in range(2):  # the second call compares the existing output with the inputs
        path = predict(Net(), inputs, "~/p.npy")
    torch.save(torch.from_numpy(np.load(path)), tmp_path / "p.pt")

    options = {"inputs": inputs, "lpips": None, "diagnostics": False}
    for name in ("p.npy", "p.pt", "model.onnx"):
        assert scoring.score(f"~/{name}", truth, **options)["interval"]
    assert scoring.score(path, TRUTH[::-1], manifest="~/public/val_manifest.json", **options)
    assert len(Clips("~/public")) == 7
    with pytest.raises(InputError, match=r"Cannot open ~no-such-user\.npy"):
        scoring.score("~no-such-user.npy", truth)
