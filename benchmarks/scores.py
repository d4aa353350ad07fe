"""Scoring from Python and from the command: beside the peers, by format, and at scale."""

import subprocess
import sys
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import torch
from safetensors.torch import save_file
from zlib_ng import zlib_ng

import scoring
from benchmarks import peers
from benchmarks.stack import ETIDE
from benchmarks.workload import Clips, seconds, table
from scoring import local
from scoring.arrays import open_clips
from scoring.engine import devices
from scoring.protocol import FRAMES


def kernels(folder: Path) -> None:
    device = devices.choose(devices.Device.AUTO).device
    fast, full = peers.plain_loop(None), peers.plain_loop("alex")
    parts = peers.batched_libraries(device)
    libraries = sum(parts.values())
    heads = ("ms a frame", "Against the plain loop", "Against batched libraries")
    row = table(f"Scoring from file on {device}", "Work", "Clips", *heads)
    row("Plain loop, without LPIPS", peers.CLIPS, f"{fast * 1e3:.2f}", "", "")
    row("Plain loop, full suite", peers.CLIPS, f"{full * 1e3:.2f}", "", "")
    row("Batched libraries, full suite", peers.CLIPS, f"{libraries * 1e3:.2f}", "", "")

    def report(label: str, clips: int, took: float, loop: float, batched: float) -> None:
        each = took / clips / FRAMES
        row(label, clips, f"{each * 1e3:.3f}", f"{loop / each:.1f}x", f"{batched / each:.1f}x")

    def score(clips: int, lpips: str | None, diagnostics: bool = False) -> float:
        files = Clips(clips).save(folder), Clips(clips, truth=True).save(folder)
        return seconds(lambda: scoring.score(*files, lpips=lpips, diagnostics=diagnostics), 5)

    score(4, "alex")
    for clips in (20, 200, 2000):
        report("IoU, MSE and SSIM", clips, score(clips, None), fast, libraries - parts["LPIPS"])
    for clips in (20, 200, *([2000] if device != "cpu" else [])):
        report("Full suite", clips, score(clips, "alex"), full, libraries)

    loop = peers.plain_diagnostics()
    row("Plain loop, the diagnostics alone", peers.CLIPS, f"{loop * 1e3:.2f}", "", "")
    for clips in (20, 200, 2000):
        each = score(clips, None, diagnostics=True) / (clips * FRAMES)
        row("All but LPIPS", clips, f"{each * 1e3:.3f}", f"{loop / each:.1f}x", "")

    def rescore() -> None:
        choices = local.Choices.named(None, "alex", "auto", diagnostics=False)
        with ExitStack() as stack:
            truth, *files = (stack.enter_context(open_clips(path)) for path in ten)
            local.score_entries([local.Entry(each, None) for each in files], truth, choices)

    ten = [
        Clips(64, truth=True).save(folder),
        *(Clips(64, offset=n).save(folder) for n in range(10)),
    ]
    report("Full suite, ten entries together", 640, seconds(rescore), full, libraries)


def formats(folder: Path) -> None:
    clips = 300
    logits, truth = Clips(clips).array(), Clips(clips, truth=True).save(folder)
    tensor = torch.from_numpy(logits)

    def zipped(path: Path, save: Callable[[Path], object]) -> None:
        save(inner := folder / "inner.npz")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(inner, inner.name)

    def hdf5(path: Path) -> None:
        with h5py.File(path, "w") as file:
            file["logits"] = logits

    writers: dict[str, Callable[[Path], object]] = {
        "float32.npy": lambda path: np.save(path, logits),
        "float16.npy": lambda path: np.save(path, logits.astype("f2")),
        "float64.npy": lambda path: np.save(path, logits.astype("f8")),
        "bool.npy": lambda path: np.save(path, logits > 0),
        "int64.npy": lambda path: np.save(path, (logits > 0).astype("i8")),
        "big-endian.npy": lambda path: np.save(path, logits.astype(">f4")),
        "channels-last.npy": lambda path: np.save(path, np.moveaxis(logits, 2, 4)),
        "channels-first.npy": lambda path: np.save(path, logits.swapaxes(1, 2)),
        "fortran-order.npy": lambda path: np.save(path, np.asfortranarray(logits)),
        "stored.npz": lambda path: np.savez(path, logits),
        "deflated.npz": lambda path: np.savez_compressed(path, logits),
        "one-npy-a-clip.npz": lambda path: np.savez(path, *logits),
        "npz-inside.zip": partial(zipped, save=lambda path: np.savez(path, logits)),
        "bfloat16.safetensors": lambda path: save_file({"logits": tensor.bfloat16()}, path),
        "tensor.pt": lambda path: torch.save(tensor, path),
        "array.h5": hdf5,
    }
    row = table(
        f"Formats, {clips} clips", "File", "Seconds", "Inflating alone", "The rest, to .npy"
    )
    plain = 0.0
    for name, write in writers.items():
        write(path := folder / name)
        values = "probabilities" if name.startswith(("bool", "int")) else "logits"
        took = seconds(
            partial(scoring.score, path, truth, values=values, lpips=None, diagnostics=False), 5
        )
        inflating = seconds(partial(_inflate, path)) if name.startswith(("deflated", "npz-")) else 0
        plain = plain or took
        row(
            name,
            f"{took:.2f}",
            f"{inflating:.2f}" if inflating else "",
            f"{(took - inflating) / plain:.1f}x",
        )
        path.unlink()


def _inflate(path: Path) -> None:
    """Once, by the same library that scoring uses."""
    with path.open("rb") as file:
        header = file.read(30)
        file.seek(30 + sum(int.from_bytes(header[at : at + 2], "little") for at in (26, 28)))
        inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
        while not inflater.eof:
            inflater.decompress(file.read(1 << 18))


def command(folder: Path) -> None:
    def run(*arguments: object) -> tuple[float, float]:
        # From a small parent, as a child's peak memory starts from its parent's.
        timer = (
            "import resource, subprocess, sys, time; began = time.perf_counter();"
            "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
            "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)[2])"
        )
        printed = subprocess.check_output([sys.executable, "-c", timer, *map(str, arguments)])
        took, kilobytes = map(float, printed.split())
        return took, kilobytes * 1024 / 1e6

    def score(clips: int, lpips: str) -> list[object]:
        truth = Clips(clips, truth=True).save(folder)
        return [
            ETIDE,
            "score",
            Clips(clips, dtype="f2").save(folder),
            "--truth",
            truth,
            "--lpips",
            lpips,
        ]

    row = table("`etide score` on float16 files, start to exit", "Run", "Seconds", "Peak memory")
    cold = ["env", f"NUMBA_CACHE_DIR={folder / 'compiled'}"]
    runs: dict[str, Callable[[], list[object]]] = {
        "4 clips, first run ever (compiles)": lambda: [*cold, *score(4, "none")],
        "4 clips": partial(score, 4, "none"),
        "4 clips, with LPIPS": partial(score, 4, "alex"),
        **{f"{clips:,} clips": partial(score, clips, "none") for clips in (200, 2000, 20_000)},
    }
    for label, arguments in runs.items():
        took, megabytes = run(*arguments())
        row(label, f"{took:.2f}", f"{megabytes:.0f} MB")
    for path in folder.glob("*-20000*"):
        path.unlink()
