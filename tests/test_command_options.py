"""No `etide` command ignores an option silently."""

import hashlib
import json

import httpx
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from leaderboard.cli import app
from leaderboard.client.server import Server
from scoring.errors import InputError
from tests.support import make_logits, make_truth

TRUTH = make_truth(1)
FILES = {"train_000.npz": b"train", "val_inputs.npz": b"inputs", "val_truth.npz": b"truth"}


def run_etide(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def _home_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    np.save("truth.npy", TRUTH)
    np.save("p.npy", make_logits(TRUTH))


def test_every_single_value_option_is_rejected_when_repeated():
    commands = typer.main.get_command(app).commands
    options = [
        (name, parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]}=1")
        for name, command in commands.items()
        for parameter in command.params
        if parameter.param_type_name == "option" and not parameter.multiple
    ]
    assert {name for name, _ in options} == set(commands) - {"manage"}
    for name, option in [*options, ("score", "--diagnostics --no-diagnostics")]:
        result = run_etide(f"{name} {option} {option}")
        assert result.exit_code == 2 and "times" in result.stderr, (name, option)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score p.npy --clips 0", "--clips has no effect without --report"),
        ("score p.npy --memory-gb 4", "--memory-gb has no effect .* not an ONNX model"),
        ("score p.npy --seconds-per-clip 1", "--seconds-per-clip has no effect"),
        ("score missing.onnx --memory-gb 4", "Cannot open missing.onnx"),
        ("compare A=p.npy --out o --values logits --probabilities A", "--values has no effect"),
        ("compare A=p.npy --out o --columns aiou --columns lpips", "--lpips none leaves out"),
        ("compare A=p.npy --out o --columns ap --no-diagnostics", "--no-diagnostics leaves out"),
        ("compare A=p.npy --out o --columns flops", "only ONNX models"),
    ],
)
def test_an_option_without_effect_is_rejected(command, message):
    with pytest.raises(InputError, match=message):
        run_etide(f"{command} --truth truth.npy --lpips none")


def test_a_worker_of_a_public_site_rejects_a_port(monkeypatch):
    monkeypatch.setenv("ETIDE_SITE_URL", "https://127.0.0.1")
    monkeypatch.setattr("leaderboard.cli.host._set_up_for", lambda *_: pytest.fail("It started"))
    with pytest.raises(InputError, match="--port has no effect on `etide run rank`"):
        run_etide("run rank --port 8000")


@pytest.fixture
def mock_site(monkeypatch):
    def respond(request):
        name = request.url.path.rpartition("/")[2]
        if name in FILES:
            return httpx.Response(200, content=FILES[name])
        files = [
            {"name": k, "url": f"/{k}", "bytes": len(v), "sha256": hashlib.sha256(v).hexdigest()}
            for k, v in FILES.items()
        ]
        benchmark = dict.fromkeys(("slug", "name", "credit", "licence", "simulated"), "b")
        return httpx.Response(200, json={"files": files} if name == "downloads" else [benchmark])

    monkeypatch.setenv("ETIDE_URL", "http://127.0.0.1")
    monkeypatch.setattr(Server, "_transport_for_url", lambda *_: httpx.MockTransport(respond))


@pytest.mark.usefixtures("mock_site")
def test_download_honours_every_pattern_and_leaves_no_partial_file(tmp_path):
    (directory := tmp_path / "home/clips").mkdir(parents=True)
    (directory / "val_truth.npz").write_bytes(FILES["val_truth.npz"])
    (directory / "val_truth.npz.part").write_bytes(b"tr")
    result = run_etide("download b --only train_* --only *_truth.npz --out=~/clips --json")
    assert len(json.loads(result.stdout)["files"]) == 2
    names = {path.name for path in directory.iterdir()}
    assert names == {"train_000.npz", "val_truth.npz", "dataset.json"}
    with pytest.raises(InputError, match=r"No file is named like 'test_\*'"):
        run_etide("download b --only test_* --only train_*")
