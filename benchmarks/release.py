"""This code beside the last release's. They take turns, so that a busy machine slows both."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.stack import ROOT
from benchmarks.workload import Clips, seconds, table
from scoring.protocol import FRAMES

RELEASE = "2597249"
_CLIPS, _TURNS = 400, 15
# For each line that it reads, it scores the files and prints the seconds.
_SCORER = """
import sys, time, scoring
for line in sys.stdin:
    began = time.perf_counter()
    scoring.score(*sys.argv[1:], lpips=None, device="cpu", diagnostics=line == "True\\n")
    print(time.perf_counter() - began, flush=True)
"""


def unpack(release: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", release], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def source_of_release(folder: Path) -> Path:
    old = folder / "release"
    return old if old.exists() else unpack(RELEASE, old)


def beside_the_release(folder: Path) -> None:
    sources = [source_of_release(folder), ROOT]
    environments = [os.environ | {"PYTHONPATH": str(each)} for each in sources]
    row = table("Beside release 0.3.0, medians", "Work", "0.3.0", "Now", "Ratio")

    def report(work: str, turns: list[list[float]], unit: str, scale: float = 1) -> None:
        # The first turn compiles.
        old, new = (median(times) * scale for times in zip(*turns[1:], strict=True))
        row(work, f"{old:.3g} {unit}", f"{new:.3g} {unit}", f"{old / new:.2f}x")

    def ask(scorer: "subprocess.Popen[str]", diagnostics: bool) -> float:
        print(diagnostics, file=scorer.stdin, flush=True)
        return float(next(scorer.stdout or iter("")))

    files = [Clips(_CLIPS).save(folder), Clips(_CLIPS, truth=True).save(folder)]
    command = [sys.executable, "-P", "-c", _SCORER, *map(str, files)]
    with ExitStack() as stack:
        start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        scorers = [stack.enter_context(start(command, env=each)) for each in environments]
        for work, diagnostics in {"All but LPIPS": True, "IoU, MSE and SSIM": False}.items():
            turns = [[ask(each, diagnostics) for each in scorers] for _ in range(1 + _TURNS)]
            report(f"{work}, {_CLIPS} clips", turns, "ms a frame", 1e3 / (_CLIPS * FRAMES))

    few = [Clips(4).save(folder), "--truth", Clips(4, truth=True).save(folder)]
    first = [
        sys.executable,
        "-P",
        "-m",
        "leaderboard.cli",
        "score",
        "--lpips",
        "none",
        *map(str, few),
    ]

    def first_run(environment: dict[str, str]) -> float:
        cold = environment | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
        return seconds(partial(subprocess.run, first, env=cold, check=True, capture_output=True), 1)

    report(
        "The first `etide score` ever", [list(map(first_run, environments)) for _ in range(4)], "s"
    )

    runs = [Clips(100, dtype="f2", offset=run / 10).save(folder) for run in range(15)]
    command = [sys.executable, "-P", "-m", "leaderboard.cli", "compare", "--lpips", "none"]
    command += [f"Variant {number // 3}={file}" for number, file in enumerate(runs)]
    command += ["--truth", str(Clips(100, truth=True).save(folder))]

    def time_compare(environment: dict[str, str]) -> float:
        # A new directory, as one release does not replace the files of another.
        arguments = [*command, "--out", tempfile.mkdtemp(dir=folder)]
        compare = partial(subprocess.run, arguments, check=True, capture_output=True)
        return seconds(partial(compare, env=environment), 1)

    turns = [list(map(time_compare, environments)) for _ in range(6)]
    report("`etide compare --lpips none`, 15 runs of 100 clips", turns, "s")
