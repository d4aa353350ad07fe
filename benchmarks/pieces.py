"""Models of published sizes: their counts, and their runs in pieces on a real site."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import scoring
from benchmarks import published
from benchmarks.site import site_with, wait_for_baselines
from benchmarks.stack import ETIDE, Stack, wait_for
from benchmarks.workload import Clips, table
from leaderboard import client
from leaderboard.client.submitting import wait_for_rank
from scoring.datasets.demo_model import convolution_model
from scoring.protocol import CLIP_SHAPE
from scoring.sandbox.files import Limits, ModelFiles
from scoring.sandbox.parent import Child
from scoring.sandbox.running import Model

_CLIPS = 200


def counts(folder: Path) -> None:
    heads = ("Weights", "To torch's", "GFLOPs", "To torch's", "Seconds a clip")
    row, clips = table("Published sizes", "Network", *heads), Clips(2, truth=True).array()
    for kind in (published.LikeSimVp, published.LikePredRnn, published.Transformer):
        path, network = published.export(kind, folder), kind()
        facts = scoring.score(path, clips, inputs=clips, values="logits", lpips=None)["model"]
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            network.to("meta")(torch.zeros(1, *CLIP_SHAPE, device="meta"))
        weights, flops = facts["parameters"], facts["flops"] or 0
        row(
            kind.__name__,
            f"{weights / 1e6:.1f} M",
            f"{weights / sum(each.numel() for each in network.parameters()):.3f}",
            f"{flops / 1e9:.0f}",
            f"{flops / counter.get_total_flops():.3f}",
            f"{facts['latency_ms'] / 1e3:.2f}",
        )


def loading(folder: Path) -> None:
    row = table("A child that loads 400 MB", "File", "Peak memory, to the file's size")
    layers = (torch.nn.Linear(*pair) for _ in range(12) for pair in ((2048, 2048),) * 2)
    network = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Unflatten(1, (-1, 2048)), *layers, torch.nn.Flatten()
    ).append(torch.nn.Unflatten(1, CLIP_SHAPE))
    for name, apart in (("One file", False), ("Weights in a second file", True)):
        path = folder / f"large{apart}.onnx"
        torch.onnx.export(
            network.eval(), (torch.zeros(1, *CLIP_SHAPE),), path, dynamo=apart, verbose=False
        )
        with closing(Child()) as child:
            Model(files := ModelFiles.read(path), Limits(), [child])
            peak = Stack.megabytes(psutil.Process(child._process.pid), "VmHWM")
            row(name, f"{peak * 1e6 / files.size:.2f}x")


def _bare_cpu_seconds(model: Path, core: int) -> float:
    os.sched_setaffinity(0, [core])  # of this thread alone
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime, clips = import_module("onnxruntime"), Clips(10, truth=True).array().astype("f4")
    options, began = runtime.SessionOptions(), time.thread_time()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(model, options)
    for number in range(_CLIPS):
        session.run(None, {session.get_inputs()[0].name: clips[None, number % len(clips)]})
    return time.thread_time() - began


def sharing(folder: Path) -> None:
    row = table(f"Runs in pieces, {_CLIPS} clips", "Work", "Result")
    first, second = sorted(os.sched_getaffinity(0))[:2]
    models = [published.export(published.LikeSimVp, folder, seed) for seed in range(2)]
    large, small = published.export(published.LikePredRnn, folder), folder / "small.onnx"
    small.write_bytes(convolution_model(np.ones((20, 20, 3, 3), "f4"), np.full(20, -9, "f4")))
    with (
        site_with(folder, _CLIPS, inputs=True) as (stack, token),
        client.connect(stack.url, token) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        wait_for_baselines(server)
        stack.suspend("lpips")
        own = stack.suspend("models")

        def send(model: Path) -> str:
            login: dict[str, Any] = {"site": stack.url, "token": token}
            return client.submit(model, benchmark="board", name="M", wait=False, **login)["id"]

        def start_worker(core: int) -> Callable[[], float]:
            """Returns what tells the CPU time of it and its children."""
            stack.start(
                name := f"worker {core}", "taskset", "-c", str(core), ETIDE, "run", "models"
            )
            worker = psutil.Process(stack.processes[name].pid)
            wait_for(lambda: worker.children() and worker.cpu_percent(1) < 10)
            return lambda: sum(sum(p.cpu_times()[:4]) for p in (worker, *worker.children()))

        def seconds_to_rank(model: Path) -> float:
            began = time.monotonic()
            wait_for_rank(server, send(model))
            return time.monotonic() - began

        before = (cpu_seconds := start_worker(first))()
        # At the same time, so that a busy machine slows both.
        bare = pool.submit(_bare_cpu_seconds, models[0], second)
        alone, used = seconds_to_rank(models[0]), cpu_seconds() - before
        row("CPU time, to a bare loop's", f"{used / bare.result():.2f}x ({used:.0f} s)")
        start_worker(second)
        together = seconds_to_rank(models[1])
        row("Two workers, to one", f"{alone / together:.2f}x as fast ({together:.0f} s)")

        for core in (first, second):
            stack.stop(f"worker {core}")
        own.resume()
        key = send(large)
        wait_for(lambda: server.entry(key)["saw_hidden_clips"])
        waited, began = send(small), time.monotonic()
        wait_for(lambda: server.entry(waited)["status"] != "queued")
        row("A small model waits for a large one", f"{time.monotonic() - began:.0f} s")
