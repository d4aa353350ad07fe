"""The `etide` command against a real server and real workers."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import torch
from tusclient.client import TusClient

import scoring
from benchmarks.stack import wait_for
from leaderboard import client
from leaderboard.client.submitting import upload_file
from scoring.engine.cores import usable_cores
from tests.support import ROOT, assert_same_figures, make_logits, make_truth, npy

TRUTH = make_truth(4)


@pytest.fixture(scope="module")
def site(demos):
    with demos.site() as stack:
        np.save(stack.folder / "truth.npy", TRUTH)
        stack.seed("benchmark", slug="small", truth="truth.npy", rules="Be fair.")
        stack.token = stack.seed("member", name="student")
        stack.serve()
        assert "as student" in stack.etide("login", stack.url, input=stack.token).stdout
        yield stack


def submit(site, file, *options):
    benchmark = [] if "--benchmark" in options else ["--benchmark", "small"]
    return site.etide("submit", file, *benchmark, "--name", "[bold]Mine", *options)


def local_aiou(logits):
    return round(scoring.score(logits, TRUTH, lpips=None)["metrics"]["aiou"], 4)


def test_the_saved_token_is_private_and_goes_to_no_other_site(site):
    assert (site.folder / "config/etide/login.json").stat().st_mode & 0o777 == 0o600
    elsewhere = site.etide("status", "--site", site.url.replace("127.0.0.1", "localhost"))
    assert (elsewhere.returncode, "Not logged in" in elsewhere.stderr) == (2, True)
    assert site.etide("login", site.url, "--token", "wrong").returncode == 2


def test_submit_converts_a_pt_file_and_prints_its_private_rank(site):
    logits = make_logits(TRUTH, seed=1)
    torch.save(torch.from_numpy(logits), site.folder / "out.pt")
    done = submit(site, "out.pt")
    assert "[bold]Mine on small: private; on the board it would have rank 1" in done.stdout
    assert f"{local_aiou(logits):.4f}" in done.stdout
    assert f"{site.url}/boards/small/rules/" in done.stderr

    np.savez_compressed(site.folder / "same.npz", logits)
    again = submit(site, "same.npz", "--json")
    assert "sent this before" in again.stderr
    assert json.loads(again.stdout)["id"] in site.etide("status").stdout
    assert json.loads(again.stdout)["url"] in done.stdout


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda logits: logits[:3], [], "expected 4, found 3"),
        (lambda logits: np.where(logits > 8, np.nan, logits), [], "NaN"),
        (lambda logits: logits > 0, [], "Declare them as probabilities"),
        (lambda logits: logits, ["--paper-url", "arxiv"], "paper_url"),
        (
            lambda logits: logits,
            ["--benchmark", "smal"],
            "There are: demo-traffic, demo-high-speed, small",
        ),
    ],
)
def test_mistakes_exit_2_before_anything_is_sent(site, change, options, message):
    before = len(json.loads(site.etide("status", "--json").stdout))
    np.save(site.folder / "bad.npy", change(make_logits(TRUTH, seed=2)))
    done = submit(site, "bad.npy", *options)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert len(json.loads(site.etide("status", "--json").stdout)) == before


def test_an_interrupted_upload_continues_and_outlives_the_web_server(site):
    logits = make_logits(TRUTH, seed=3)
    np.save(path := site.folder / "resumed.npy", logits)
    metadata, offsets = {"benchmark": "small", "resume_key": "same"}, []

    def interrupt(done, _):
        offsets.append(done)
        raise KeyboardInterrupt

    def kill_web_once(done, _):
        if len(offsets) == 2:
            site.part("web").kill()
        offsets.append(done)

    with client.connect(site.url, site.token) as server, path.open("rb") as file:
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                upload_file(server, file, metadata, interrupt)
        upload = upload_file(server, file, metadata, kill_web_once)
        key = server.call("POST", "submissions", json={"upload": upload, "name": "R"}).json()["id"]
        assert offsets[:3] == [1 << 20, 2 << 20, 3 << 20]
        assert wait_for(lambda: server.entry(key)["metrics"])["aiou"] == local_aiou(logits)


def test_an_outside_tus_client_can_upload(site):
    logits = make_logits(TRUTH, seed=4)
    np.save(path := site.folder / "tus.npy", logits)
    tus = TusClient(f"{site.url}/api/v1/uploads", {"Authorization": f"Bearer {site.token}"})
    options = {"chunk_size": 2_000_000, "upload_checksum": True}
    with path.open("rb") as file:
        first = tus.uploader(file_stream=file, metadata={"benchmark": "small"}, **options)
        first.upload_chunk()
        tus.uploader(file_stream=file, url=first.url, **options).upload()
    with client.connect(site.url, site.token) as server:
        entry = {"upload": first.url.rpartition("/")[2], "name": "By tuspy"}
        key = server.call("POST", "submissions", json=entry).json()["id"]
        assert wait_for(lambda: server.entry(key)["metrics"])["aiou"] == local_aiou(logits)


def test_a_client_that_can_only_post_overrides_the_method(site):
    content = npy(logits := make_logits(TRUTH, seed=5))
    with client.connect(site.url, site.token) as server:
        server.headers["Tus-Resumable"] = "1.0.0"
        new = {"Upload-Length": str(len(content)), "Upload-Metadata": "benchmark c21hbGw="}
        address = server.post("uploads", headers=new).headers["Location"]
        patch = {"X-HTTP-Method-Override": "PATCH", "Upload-Offset": "0"}
        patch["Content-Type"] = "application/offset+octet-stream"
        assert server.post(address, content=content, headers=patch).status_code == 204
        asked = server.post(address, headers={"X-HTTP-Method-Override": "HEAD"})
        assert asked.headers["Upload-Offset"] == str(len(content))
        entry = {"upload": address.rpartition("/")[2], "name": "Posted"}
        key = server.call("POST", "submissions", json=entry).json()["id"]
        assert wait_for(lambda: server.entry(key)["metrics"])["aiou"] == local_aiou(logits)


def test_python_submits_tensors_side_by_side(site):
    def send(seed):
        logits = make_logits(TRUTH, seed=seed)
        entry = client.submit(
            torch.from_numpy(logits), benchmark="small", name="T", site=site.url, token=site.token
        )
        return entry["metrics"]["aiou"] == local_aiou(logits)

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(send, range(10, 14))) == [True] * 4


def test_download_resumes_and_the_starter_kit_gets_ranked(site):
    whole = httpx.get(f"{site.url}/boards/demo-traffic/data/train_000.npz").content
    (folder := site.folder / "demo-traffic").mkdir()
    (folder / "train_000.npz.part").write_bytes(whole[:1000])
    assert site.etide("download", "demo-traffic").returncode == 0
    assert (folder / "train_000.npz").read_bytes() == whole
    assert json.loads((folder / "dataset.json").read_text())["name"] == "Traffic (simulated)"

    script = [sys.executable, ROOT / "examples/train.py", folder, "--steps", "3"]
    subprocess.run(
        [*script, "--submit", "demo-traffic"], env=site.environment, cwd=site.folder, check=True
    )
    latest = json.loads(site.etide("status", "--json").stdout)[0]
    assert (latest["benchmark"], latest["status"]) == ("demo-traffic", "ranked")
    assert latest["model"]["parameters"] > 100_000

    (folder / "val_truth.npz").write_bytes(b"my own work")
    assert "is not the benchmark's file" in site.etide("download", "demo-traffic").stderr
    assert (folder / "val_truth.npz").read_bytes() == b"my own work"


def test_the_web_processes_load_neither_torch_nor_numba(site):
    for process in site.part("web").children():
        libraries = " ".join(mapping.path for mapping in process.memory_maps())
        assert "numpy" in libraries and "torch" not in libraries and "llvmlite" not in libraries


def test_a_second_server_on_the_same_folder_is_refused(site):
    assert "Another `etide serve`" in site.etide("serve", "--port", site.port).stderr


def imports_of(site, *arguments):
    done = site.etide(*arguments, env=site.environment | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0, done.stderr[-500:]
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_status_starts_without_the_heavy_libraries(site):
    imported = imports_of(site, "status")[1]
    assert "httpx" in imported and not imported & {"numpy", "django", "torch", "celery"}


def test_score_prints_json_without_importing_torch(site):
    np.save(site.folder / "mine.npy", logits := make_logits(TRUTH))
    options = ["--truth", "truth.npy", "--lpips", "none", "--device", "cpu", "--json"]
    printed, imported = imports_of(site, "score", "mine.npy", *options)
    assert_same_figures(json.loads(printed), scoring.score(logits, TRUTH, lpips=None))
    assert "numba" in imported and not imported & {"torch", "django"}


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_on_the_first_run_ever_another_process_compiles_the_diagnostics(site, tmp_path):
    np.save(file := tmp_path / "mine.npy", logits := make_logits(TRUTH))
    cold = site.environment | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    done = site.etide("score", file, "--truth", "truth.npy", "--lpips", "none", env=cold)
    assert re.search(r"data loaded from .*tracks_of_runs", done.stdout)
    assert f"{local_aiou(logits):.4f}" in done.stdout


def test_torchs_threads_do_not_spin(site):
    environment = site.environment | {"OMP_DISPLAY_ENV": "verbose"}
    del environment["OMP_WAIT_POLICY"]
    options = ["--truth", "truth.npy", "--values", "probabilities", "--no-diagnostics"]
    done = site.etide("score", "truth.npy", *options, env=environment)
    assert (done.returncode, "GOMP_SPINCOUNT = '0'" in done.stderr) == (0, True), done.stderr


def test_score_names_a_missing_file_and_a_missing_gpu(site):
    missing = site.etide("score", "nowhere.npy", "--truth", "truth.npy")
    assert (missing.returncode, "Predictions (nowhere.npy)" in missing.stderr) == (2, True)
    no_gpu = site.environment | {"CUDA_VISIBLE_DEVICES": ""}
    options = ["--truth", "truth.npy", "--device", "cuda"]
    assert "no usable CUDA GPU" in site.etide("score", "truth.npy", *options, env=no_gpu).stderr
