"""The choice and use of a GPU. It is simulated: torch's kernel runs on the device "cpu:0"."""

import threading
from contextlib import contextmanager
from functools import partial

import pytest
import torch

import scoring
from benchmarks import gpu as gpu_check
from scoring.engine import devices, self_check
from scoring.engine.devices import Device
from scoring.errors import UnavailableError
from scoring.kernels import tensor
from scoring.kernels.tensor import transfers
from scoring.results.stages import DIAGNOSTICS, LPIPS, RANK
from tests.support import assert_same_figures, make_logits, make_truth

TRUTH = make_truth(2)
LOGITS = make_logits(TRUTH)


def test_a_sound_gpu_is_checked_once_and_then_used(simulated_gpu):
    for _ in range(2):
        found = scoring.score(LOGITS, TRUTH, lpips=None)
    assert simulated_gpu.clips == [1, 2, 2]
    assert_same_figures(found, scoring.score(LOGITS, TRUTH, lpips=None, device="cpu"))


def without_kernels(_):
    raise torch.AcceleratorError("CUDA error: no kernel image is available\nMore advice")


def off_in(name, error):
    def fault(found):
        found[name][0, 0] += error

    return fault, f"{name} differs"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (without_kernels, "no kernel image"),
        *(off_in("hits", -1), off_in("tracking", 1), off_in("lpips", 0.01)),
    ],
)
def test_a_gpu_that_fails_its_check_is_not_used(simulated_gpu, caplog, fault, cause):
    simulated_gpu.fault = fault
    on_cpu = scoring.score(LOGITS, TRUTH, lpips=None, device="cpu")
    assert scoring.score(LOGITS, TRUTH, lpips=None) == on_cpu
    assert cause in caplog.text and cause in devices.choose(Device.AUTO).description
    with pytest.raises(UnavailableError, match=cause):
        scoring.score(LOGITS, TRUTH, lpips=None, device="cuda")


def test_every_thread_uses_the_gpu_that_the_caller_has_set(monkeypatch):
    caller, used = threading.current_thread(), set()
    driver = type("Driver", (), {"cuInit": lambda *_: 0})
    monkeypatch.setattr(devices.ctypes, "CDLL", lambda _: driver)
    monkeypatch.setattr(devices, "_fault_of", lambda _: "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Simulated")
    monkeypatch.setattr(
        torch.cuda, "current_device", lambda: int(threading.current_thread() is caller)
    )

    def working_on(device, **_):
        used.add(device)
        raise UnavailableError

    monkeypatch.setattr(tensor, "working_on", working_on)
    with pytest.raises(UnavailableError):
        scoring.score(LOGITS, TRUTH, lpips=None, device="cuda")
    assert used == {"cuda:1"}


def test_auto_starts_no_gpu_for_work_that_the_cpu_has_done_by_then(monkeypatch):
    asked = []
    monkeypatch.setattr(devices, "_current_gpu", lambda: asked.append(1))
    monkeypatch.setattr(devices, "_faults", {})
    monkeypatch.setattr(devices, "cpu_threads", lambda: 2)
    scoring.score(LOGITS, TRUTH)
    devices.choose(Device.AUTO, [RANK, DIAGNOSTICS], 10 * 400)
    assert asked == []
    devices.choose(Device.AUTO, [RANK, DIAGNOSTICS, LPIPS], 10 * 400)
    assert asked == [1]


@pytest.mark.parametrize(("gpu_seconds", "chosen"), [(1, "cpu:0"), (3, "cpu")])
def test_without_lpips_auto_takes_the_faster(gpu_seconds, chosen, monkeypatch):
    gpu = devices.Chosen("cpu:0", f"Simulated, {gpu_seconds}")
    monkeypatch.setattr(devices, "_current_gpu", lambda: gpu)
    monkeypatch.setattr(devices, "_faults", {gpu.device: ""})
    monkeypatch.setattr("scoring.engine.loop.GPU_BATCH", 1)

    def seconds_for(stages, device, real=self_check.seconds_for):
        assert real(stages, device) > 0
        return 2 if device == "cpu" else gpu_seconds

    monkeypatch.setattr(self_check, "seconds_for", seconds_for)
    assert devices.choose(Device.AUTO, [RANK]).device == chosen
    assert devices.choose(Device.CUDA, [RANK]) == devices.choose(Device.AUTO, [LPIPS]) == gpu


def test_new_threads_reuse_the_streams_of_the_process(monkeypatch):
    made, entered = [], []

    @contextmanager
    def enter(what):
        entered.append(what)
        yield

    monkeypatch.setattr(transfers, "_idle_streams", {})
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: made.append(device) or len(made))
    monkeypatch.setattr(torch.cuda, "stream", enter)
    monkeypatch.setattr(torch.cuda, "device", enter)
    second = torch.device("cuda:1")

    def job():
        on_gpu = partial(transfers.working_on, "cuda:1", own_stream=True)
        with on_gpu(), on_gpu():
            pass

    for _ in range(5):
        (thread := threading.Thread(target=job)).start()
        thread.join()
    assert made == [second, second]
    assert entered[:4] == [second, 1, second, 2]


def test_the_gpu_owners_check_finds_an_error_that_the_built_in_case_misses(
    checked_gpu, capsys, monkeypatch
):
    truth = make_truth(1)
    monkeypatch.setattr("benchmarks.workload._simulated", lambda: (truth, make_logits(truth)))
    monkeypatch.setattr(gpu_check, "_CLIPS", 1)
    assert gpu_check.check_scores("cuda") and "ok: probabilities on cuda" in capsys.readouterr().out

    def fault(found):
        found["ssim"] += 1e-4

    checked_gpu.fault = fault
    assert not gpu_check.check_scores("cuda")
    checked_gpu.fault = lambda _: None
    monkeypatch.setattr("scoring.training.metric._gpu_of", lambda _: "cpu:0")
    assert gpu_check.check_metric("cpu")
    checked_gpu.fault = fault
    assert not gpu_check.check_metric("cpu")
