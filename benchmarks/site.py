"""A real site on loopback: uploads, the wait for a rank, and boards."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.release import source_of_release
from benchmarks.stack import ROOT, Stack, free_port, listening, wait_for
from benchmarks.workload import Clips, Mirrored, seconds, table
from leaderboard import client
from leaderboard.client.server import Server
from leaderboard.client.submitting import upload_file, wait_for_rank
from scoring.arrays.writing import write_npz
from scoring.clips.baselines import BASELINES
from scoring.clips.manifest import Clip, Manifest
from scoring.datasets.demo import SCENES
from scoring.datasets.demo_model import convolution_model
from scoring.protocol import Role

PASSWORD = "only for this benchmark"


@contextmanager
def site_with(folder: Path, clips: int, inputs: bool = False) -> Iterator[tuple[Stack, str]]:
    """With a benchmark of 30 recordings, like eTraM's, and a member's token."""
    with Stack(ETIDE_API_REQUESTS_PER_MINUTE="1000000") as stack:
        manifest = Manifest(
            [Clip(f"r{n % 30}", n, None, Role.PUBLIC, f"r{n % 30}") for n in range(clips)]
        )
        (stack.folder / "manifest.json").write_text(manifest.to_json())
        truth = str(Clips(clips, truth=True).save(folder))
        given = None
        if inputs:
            with (given := stack.folder / "inputs.npz").open("wb") as file:
                write_npz(file, inputs=Mirrored(Clips(clips, truth=True)))
        files = {"truth": truth, "manifest": "manifest.json", "inputs": given and str(given)}
        stack.seed("benchmark", slug="board", **files)
        token = stack.seed("member", name="student", password=PASSWORD)
        stack.serve()
        yield stack, token


def wait_for_baselines(server: Server) -> None:
    board = "benchmarks/board/leaderboard"
    wait_for(lambda: server.fetch(board)["count"] == len(BASELINES), 600, 1)


@contextmanager
def _browser(stack: Stack, login: str = "student", password: str = PASSWORD) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(base_url=stack.url)
        page.set_default_timeout(300_000)
        page.goto("/accounts/login/")
        page.fill("[name=login]", login)
        page.fill("[name=password]", password)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url("**/team/")
        yield page


def _bare_upload(stack: Stack, path: Path, route: str) -> float:
    port = free_port()
    server = [sys.executable, "-m", "uvicorn", "--lifespan", "off", "--app-dir", str(ROOT)]
    stack.start("bare", *server, "--port", str(port), "benchmarks.bare:application")
    wait_for(lambda: listening(port))
    with path.open("rb") as file:
        began = time.perf_counter()
        body = iter(partial(file.read, 1 << 20), b"")
        length = {"Content-Length": str(path.stat().st_size)}
        written = httpx.post(
            f"http://127.0.0.1:{port}/{route}", content=body, headers=length, timeout=300
        )
        took = time.perf_counter() - began
    stack.stop("bare")
    Path(written.text).unlink()
    os.sync()
    return took


def uploads(folder: Path) -> None:
    clips = 2000
    path = Clips(clips).save(folder)
    row = table(f"{clips:,} clips, {path.stat().st_size / 1e9:.1f} GB", "Step", "Seconds", "Note")
    with (
        site_with(folder, clips, inputs=True) as (stack, token),
        client.connect(stack.url, token) as server,
    ):
        wait_for_baselines(server)
        # For the uploads. It resumes, with the baselines' work waiting, before any rank is timed.
        later = stack.suspend("lpips")

        def upload() -> str:
            with path.open("rb") as file:
                return upload_file(server, file, {"benchmark": "board"})

        def upload_and_delete() -> float:
            began = time.perf_counter()
            chunks = stack.data_dir / "files" / upload().replace("-", "")
            took = time.perf_counter() - began
            shutil.rmtree(chunks)
            return took

        def keep_the_model_worker_busy() -> None:
            """With a convolution that takes minutes for all the clips."""
            weights = np.random.default_rng(0).normal(0, 0.01, (20, 20, 31, 31)).astype("f4")
            (model := folder / "slow.onnx").write_bytes(
                convolution_model(weights, weights[0, :, 0, 0])
            )
            login = {"site": stack.url, "token": token}
            key = client.submit(model, benchmark="board", name="Slow", wait=False, **login)["id"]  # type: ignore[arg-type]
            wait_for(lambda: server.entry(key)["saw_hidden_clips"])

        def ranked(label: str, took: float) -> None:
            row(label, f"{took:.1f}", "")

        ways: list[Callable[[], float]] = [
            partial(_bare_upload, stack, path, route) for route in ("cached", "durable")
        ]
        rounds = [[way() for way in (*ways, upload_and_delete)] for _ in range(3)]
        bare, durable, took = np.min(rounds, axis=0)
        row("Bare endpoint, to the page cache", f"{bare:.1f}", "")
        row("Bare endpoint, flushed to disk", f"{durable:.1f}", "")
        row(
            "Upload from Python",
            f"{took:.1f}",
            f"{took / bare:.1f}x and {took / durable:.1f}x those",
        )
        entry = {"upload": upload(), "name": "M"}
        later.resume()
        keep_the_model_worker_busy()
        sent = time.perf_counter()
        wait_for_rank(server, server.call("POST", "submissions", json=entry).json()["id"])
        ranked("Last byte to rank, with the other workers busy", time.perf_counter() - sent)

        stack.suspend("lpips")
        for sandbox in stack.suspend("models").children():
            sandbox.suspend()
        other = Clips(clips, offset=1).save(folder)
        with _browser(stack) as page:
            page.goto("/boards/board/submit/")
            wrong = Clips(200).save(folder)
            began = time.perf_counter()
            page.set_input_files("#file", wrong)
            page.get_by_text("expected 2000, found 200").wait_for()
            row("Refusing a wrong file in Chromium", f"{time.perf_counter() - began:.2f}", "")
            page.set_input_files("#file", other)
            page.fill("[name=name]", "M")
            began = time.perf_counter()
            with page.expect_request("**/submissions"):
                page.click("#send", no_wait_after=True)
            row("Upload from Chromium", f"{(sent := time.perf_counter()) - began:.1f}", "")
            page.wait_for_function(
                "() => document.querySelector('[data-status=ranked]')", polling=50
            )
            ranked(
                "Last byte to rank shown in Chromium, with them stopped", time.perf_counter() - sent
            )
        other.unlink()

        double = Clips(clips, dtype="f8", offset=2).save(folder)
        environment = stack.environment | {"ETIDE_URL": stack.url, "ETIDE_TOKEN": token}
        arguments = ("submit", double, "--benchmark", "board", "--name", "M")
        took = seconds(lambda: stack.etide(*arguments, env=environment).check_returncode(), 1)
        peak = f"the largest web process peaked at {max(stack.web_megabytes('VmHWM')):.0f} MB"
        row("`etide submit` of 5.2 GB: check, upload and rank", f"{took:.1f}", peak)
        double.unlink()
        took = seconds(lambda: stack.etide("status", env=environment).check_returncode(), 5)
        row("`etide status`, start to exit", f"{took:.2f}", "")


def _requests_per_second(url: str) -> str:
    if not shutil.which("wrk"):
        return "needs wrk"
    # In some runs one web process accepts all the connections, which halves the figure.
    load = ["wrk", "-t1", "-c8", "-d2s", url]
    report = "".join(subprocess.check_output(load, text=True) for _ in range(7))
    assert "Non-2xx" not in report, report
    rates = sorted(map(int, re.findall(r"Requests/sec:\s*(\d+)", report)))
    return f"{rates[0]} to {rates[-1]}"


def boards(folder: Path) -> None:
    with site_with(folder, 60) as (stack, token), httpx.Client(base_url=stack.url) as visitor:
        entry = {"benchmark": "board", "name": "M", "visibility": "public", "site": stack.url}
        key = client.submit(Clips(60).array(), token=token, **entry)["id"]  # type: ignore[arg-type]
        wait_for(lambda: visitor.get(f"/api/v1/entries/{key}").json()["lpips_status"] == "done")
        with _browser(stack, "admin", stack.first_password()) as page:
            admin = {
                "Cookie": "; ".join(f"{c['name']}={c['value']}" for c in page.context.cookies())
            }

        def milliseconds(address: str, repeats: int = 41) -> float:
            headers = admin if address.startswith("/admin") else {}
            return 1e3 * seconds(
                lambda: visitor.get(address, headers=headers).raise_for_status(), repeats
            )

        def after_a_change(address: str) -> float:
            times = []
            for number in range(9):
                authorised = {"Authorization": f"Bearer {token}"}
                visitor.patch(
                    f"/api/v1/entries/{key}", json={"name": f"M{number}"}, headers=authorised
                )
                times.append(milliseconds(address, 1))
            return min(times)

        os.sync()
        page_url, api_url = "/boards/board/", "/api/v1/benchmarks/board/leaderboard"
        columns = []
        for total in (50, 5000):
            stack.seed("fill_board", slug="board", total=total)
            five = "&".join(f"e={e['id']}" for e in visitor.get(api_url).json()["entries"][:5])
            times = {
                "Board page": milliseconds(page_url),
                "Board API": milliseconds(api_url),
                "Board page, first after a change": after_a_change(page_url),
                "Board API, first after a change": after_a_change(api_url),
                "Entry page": milliseconds(f"/entries/{key}/"),
                "Compare five entries": milliseconds(f"{page_url}compare/?{five}"),
                "Admin's list of entries": milliseconds("/admin/leaderboard/submission/", 5),
                "CSV of all entries, first after a change": milliseconds(
                    f"{page_url}export.csv", 1
                ),
            }
            html = visitor.get(page_url).text
            assets = set(re.findall(r'(?:src|href)="(/static/[^"]+)"', html))
            weight = len(html.encode()) + sum(len(visitor.get(asset).content) for asset in assets)
            columns.append(
                {label: f"{value:.1f} ms" for label, value in times.items()}
                | {
                    "Board page, requests a second": _requests_per_second(stack.url + page_url),
                    "Board API, requests a second": _requests_per_second(stack.url + api_url),
                    "Board page before the chart, uncompressed": f"{weight / 1e3:.0f} kB",
                }
            )
        row = table("Boards", "", "50 entries", "5,000 entries")
        for label in columns[0]:
            row(label, *(column[label] for column in columns))


def first_start(folder: Path) -> None:
    def seconds_from(source: Path) -> list[float]:
        cold = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder), "PYTHONPATH": str(source)}
        with Stack(**cold) as stack:
            began = time.perf_counter()
            stack.serve("--demo")
            answered = time.perf_counter() - began
            boards = [f"{stack.url}/api/v1/benchmarks/demo-{scene}/leaderboard" for scene in SCENES]
            wait_for(
                lambda: all(httpx.get(b).json()["count"] > len(BASELINES) for b in boards), 180, 0.5
            )
            return [answered, time.perf_counter() - began]

    turns = [
        [seconds_from(source) for source in (source_of_release(folder), ROOT)] for _ in range(2)
    ]
    row = table("`etide serve --demo`, nothing compiled", "Until", "0.3.0", "Now", "Ratio")
    steps = ("The site answers", "All baselines are ranked")
    for step, old, new in zip(steps, *np.mean(turns, axis=0), strict=True):
        row(step, f"{old:.0f} s", f"{new:.0f} s", f"{old / new:.2f}x")
