"""Checks every stage, `Scores` and a real worker on this machine's GPU, then prints its speed."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import scoring
from benchmarks import daily, peers, reference
from benchmarks.stack import Stack, wait_for
from benchmarks.workload import Clips, seconds, table
from leaderboard import client
from scoring import training
from scoring.engine import devices
from scoring.errors import UnavailableError
from scoring.protocol import FRAMES
from scoring.results.analysis import Scores

_CLIPS, _TOLERANCE = 6, 1e-5
_TIMED_CLIPS = 2000


def check_scores(device: str) -> bool:
    logits, truth = Clips(_CLIPS).array(), Clips(_CLIPS, truth=True).array()
    cases = {
        "logits": ("logits", logits),
        "logits with many ties": ("logits", logits.round().astype(np.float16)),
        "probabilities": ("probabilities", 1 / (1 + np.exp(-logits))),
    }
    results = []
    for name, (values, predictions) in cases.items():
        expected = reference.plain_loop(predictions, truth, values, lpips="alex")["metrics"]
        expected |= reference.plain_diagnostics(predictions, truth, values)["metrics"]
        for where in dict.fromkeys(["cpu", device]):
            found = scoring.score(predictions, truth, values=values, device=where)
            results.append(_agree(f"{name} on {where}", found["metrics"], expected, _TOLERANCE))
    return all(results)


def check_metric(device: str) -> bool:
    """As in a training loop: in bfloat16, under autocast, and in uneven batches."""
    logits = torch.from_numpy(Clips(_CLIPS).array()).bfloat16()
    truth = torch.from_numpy(Clips(_CLIPS, truth=True).array())
    metric = training.Scores(diagnostics=True, lpips="alex")
    with torch.autocast(device, torch.bfloat16):
        for pair in zip(logits.split(4), truth.split(4), strict=True):
            metric.update(*(each.to(device) for each in pair))
    found = metric.compute()
    there = all(value.device.type == device for value in found.values())
    print(f"{'ok' if there else 'WRONG'}: the metric's result is on {device}", flush=True)
    expected = scoring.score(logits, truth, device="cpu")["metrics"]
    figures: Scores = {key: value.item() for key, value in found.items()}
    return _agree(f"the training metric on {device}", figures, expected, _TOLERANCE) and there


def check_worker(device: str) -> bool:
    """With that setting, a worker that cannot use the device does not start."""
    logits, truth = Clips(_CLIPS).array(), Clips(_CLIPS, truth=True).array()
    with Stack(ETIDE_DEVICE=device) as stack:
        np.save(stack.folder / "truth.npy", truth)
        stack.seed("benchmark", slug="check", truth="truth.npy")
        token = stack.seed("member", name="check")
        stack.serve()
        key = client.submit(logits, benchmark="check", name="M", site=stack.url, token=token)["id"]
        with client.connect(stack.url, token) as server:
            wait_for(lambda: set(server.entry(key)["stages"].values()) == {"done"}, 300)
            found = server.entry(key)["metrics"]
    expected = scoring.score(logits, truth, device="cpu")["metrics"]
    # The site rounds to four decimals.
    return _agree(f"a site's workers on {device}", found, expected, 5e-5 + _TOLERANCE)


def _agree(name: str, found: Scores, expected: Scores, tolerance: float) -> bool:
    worst = np.abs([np.array(found[key], float) - value for key, value in expected.items()]).max()
    print(f"{'ok' if worst <= tolerance else 'WRONG'}: {name}, off by {worst:.1e}", flush=True)
    return bool(worst <= tolerance)


def speed(device: str, folder: Path) -> None:
    """The libraries have their clips in memory, and give no diagnostics. We read a file."""
    row = table(f"On {device}", "Work", "Libraries", "Ours", "Ratio")
    theirs, ours = daily.seconds_a_frame(4, device)
    work = "`Scores`, four clips a batch"
    row(work, f"{theirs * 1e3:.3f} ms a frame", f"{ours * 1e3:.3f}", f"{theirs / ours:.1f}x")
    files = Clips(_TIMED_CLIPS).save(folder), Clips(_TIMED_CLIPS, truth=True).save(folder)
    ours = seconds(lambda: scoring.score(*files, device=device))
    theirs = sum(peers.batched_libraries(device).values()) * _TIMED_CLIPS * FRAMES
    work = f"Every score of {_TIMED_CLIPS:,} clips"
    row(work, f"{theirs:.1f} s", f"{ours:.1f}", f"{theirs / ours:.1f}x")


def main() -> None:
    try:
        print(f"Checking {devices.choose(devices.Device.CUDA).description}", flush=True)
    except UnavailableError as error:
        sys.exit(str(error))
    if not all([check("cuda") for check in (check_scores, check_metric, check_worker)]):  # noqa: C419
        sys.exit("This GPU gives wrong scores. Run the site with ETIDE_DEVICE=cpu.")
    with tempfile.TemporaryDirectory() as scratch:
        speed("cuda", Path(scratch))


if __name__ == "__main__":
    main()
