"""The starter U-Net as an entry, against a bare ONNX Runtime loop and against its predictions."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.link import limited_link
from benchmarks.site import site_with, wait_for_baselines
from benchmarks.stack import Stack, wait_for
from benchmarks.workload import Clips, seconds, table
from leaderboard import client
from leaderboard.client.submitting import upload_file, wait_for_rank
from scoring.engine.cores import usable_cores

CLIPS = 2000


def _starter(folder: Path, seed: int) -> Path:
    """Untrained, which costs the same."""
    import torch

    from examples import train

    torch.manual_seed(seed)
    return train.export(train.Forecaster(), folder / f"model{seed}.onnx")


def _bare_loop(model: Path, clips: int) -> float:
    """The faster of one session on all cores, and one on each. The clips are in memory."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = import_module("onnxruntime")
    pool, cores = Clips(50, truth=True).array().astype(np.float32), usable_cores()

    def timed(sessions: int) -> float:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = cores // sessions
        loaded = [runtime.InferenceSession(model, options) for _ in range(sessions)]

        def loop(session: Any) -> None:
            for number in range(clips // sessions):
                session.run(None, {session.get_inputs()[0].name: pool[None, number % len(pool)]})

        with ThreadPoolExecutor(sessions) as threads:
            return seconds(lambda: list(threads.map(loop, loaded)), 2)

    return min(timed(1), timed(cores))


def _peak_memory(stack: Stack) -> str:
    return f"{stack.megabytes(wait_for(lambda: stack.part('models')), 'VmHWM'):.0f} MB"


def models(folder: Path) -> None:
    starters = (_starter(folder, seed) for seed in range(99))
    row = table(f"The starter U-Net on {CLIPS:,} clips", "Step", "Seconds", "Note")
    bare = _bare_loop(next(starters), CLIPS)
    row("Bare ONNX Runtime loop on all cores", f"{bare:.1f}", "")
    with (
        site_with(folder, CLIPS, inputs=True) as (stack, token),
        client.connect(stack.url, token) as server,
    ):
        wait_for_baselines(server)
        stack.suspend("lpips")  # it would compete in both cases

        def submit(path: Path, url: str = stack.url) -> tuple[float, dict[str, Any]]:
            time.sleep(12)  # the last entry's output is deleted
            os.sync()
            environment = stack.environment | {"ETIDE_URL": url, "ETIDE_TOKEN": token}
            arguments = ("submit", path, "--benchmark", "board", "--name", "M", "--json")
            began, done = time.perf_counter(), stack.etide(*arguments, env=environment)
            took, entry = time.perf_counter() - began, json.loads(done.stdout)
            server.call("DELETE", f"entries/{entry['id']}")
            return took, entry

        with Clips(CLIPS).save(folder).open("rb") as file:
            entry = {"upload": upload_file(server, file, {"benchmark": "board"}), "name": "M"}
        began = time.perf_counter()
        key = wait_for_rank(server, server.call("POST", "submissions", json=entry).json()["id"])[
            "id"
        ]
        row(
            "Ranking a file, from its last byte",
            f"{(ranking := time.perf_counter() - began):.1f}",
            "",
        )
        server.call("DELETE", f"entries/{key}")

        runs = [submit(next(starters)) for _ in range(3)]
        took = min(took for took, _ in runs)
        row(
            "`etide submit model.onnx` to rank",
            f"{took:.1f}",
            f"{took / (bare + ranking):.2f}x those two",
        )
        row("The model worker's peak memory", "", _peak_memory(stack))

        spin = [sys.executable, "-c", "import numpy as n\na = n.ones((999, 999))\nwhile 1: a @ a"]
        stack.start("load", *spin)  # numpy spreads it over every core
        quiet = [entry["model"]["latency_ms"] for _, entry in runs]
        busy = submit(next(starters))[1]["model"]["latency_ms"]
        stack.stop("load")
        row(
            "Measured latency",
            "",
            f"{min(quiet)} to {max(quiet)} ms; {busy} ms with all cores busy",
        )

        slow = f"http://127.0.0.1:{limited_link(stack.port, 100)}"
        as_model, _ = submit(next(starters), slow)
        row("The model, at 100 Mbit/s", f"{as_model:.1f}", "")
        as_file, _ = submit(Clips(CLIPS, offset=1).save(folder), slow)
        row(
            "A float32 file, at 100 Mbit/s",
            f"{as_file:.0f}",
            f"the model is {as_file / as_model:.0f}x sooner",
        )

    with site_with(folder, CLIPS // 10, inputs=True) as (stack, token):
        for _ in range(3):
            client.submit(next(starters), benchmark="board", name="M", site=stack.url, token=token)
        row(f"The worker's peak memory with {CLIPS // 10} clips", "", _peak_memory(stack))
