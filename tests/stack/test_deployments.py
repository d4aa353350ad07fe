"""Other ways to run the site: services, S3, in public, from a wheel, from a backup."""

import io
import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
import zipfile

import httpx
import numpy as np
import psutil
import pytest

import scoring
from benchmarks.stack import ETIDE, POSTGRES_FOLDERS, Stack, free_port, listening, wait_for
from leaderboard import client
from tests.stack.databases import create_database
from tests.support import ROOT, make_logits, make_truth, program

TRUTH = make_truth(3)
PUBLIC = {"ETIDE_SITE_URL": "https://board.example.org"}


@pytest.fixture
def stack():
    with Stack() as stack:
        np.save(stack.folder / "truth.npy", TRUTH)
        yield stack
        print(stack.log()[-6000:])


def seed(stack):
    stack.seed("benchmark", slug="small", truth="truth.npy")
    return {"site": stack.url, "token": stack.seed("member", name="student")}


def submit_and_check(login, seed=0):
    logits = make_logits(TRUTH, seed)
    key = client.submit(logits, benchmark="small", name="M", visibility="public", **login)["id"]
    with client.connect(**login) as server:
        wait_for(lambda: server.entry(key)["lpips_status"] == "done")
        expected = scoring.score(logits, TRUTH)["metrics"]
        assert server.entry(key)["metrics"] == pytest.approx(expected, abs=6e-5)


def test_rate_limits_hold_across_processes(stack):
    stack.environment["ETIDE_API_REQUESTS_PER_MINUTE"] = "1"
    stack.etide("manage", "setup")
    ports = [free_port(), free_port()]
    for port in ports:
        stack.start(f"web {port}", ETIDE, "run", "web", "--port", str(port))
        wait_for(lambda port=port: listening(port))
    wait_for(lambda: time.time() % 60 < 55)  # both requests must fall in one minute
    answers = [httpx.get(f"http://127.0.0.1:{port}/api/v1/benchmarks") for port in ports]
    assert [answer.status_code for answer in answers] == [200, 429]


def test_a_backup_restores_into_an_empty_folder_and_ctrl_c_stops_everything(stack):
    login = seed(stack)
    stack.serve()
    submit_and_check(login)
    board = f"{stack.url}/api/v1/benchmarks/small/leaderboard"
    before = httpx.get(board).json()
    assert stack.etide("manage", "backup", "saved").returncode == 0
    assert "exists already" in stack.etide("manage", "restore", "saved").stderr

    family = stack.descendants("serve")
    stack.processes["serve"].send_signal(signal.SIGINT)
    assert stack.processes["serve"].wait(30) == 0
    wait_for(
        lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), 10
    )

    stack.environment["ETIDE_DATA_DIR"] = str(stack.folder / "elsewhere")
    assert stack.etide("manage", "restore", "saved").returncode == 0
    stack.serve()
    assert httpx.get(board).json() == before
    submit_and_check(login, seed=1)
    assert stack.log().count("Admin login") == 1


STORED_STATE = """
import hashlib
from django.apps import apps
from django.conf import settings
from leaderboard.models import Blob
for model in apps.get_app_config("leaderboard").get_models():
    if model.__name__ != "StorageNamespace":
        print(json.dumps(list(model.objects.order_by("pk").values()), default=str, sort_keys=True))
print((settings.DATA_DIR / "secret_key").read_text())
print([hashlib.sha256(b.read()).hexdigest() for b in Blob.objects.order_by("pk")])
"""
FILL_SITE = """
from django.core.files.base import ContentFile
from benchmarks import seeds
from leaderboard.services import blobs, orphans
from leaderboard.worker.runner import Runner
seeds.member("student"), seeds.benchmark("small", "truth.npy", inputs="inputs.npy")
Runner("rank").run_next()
blob = blobs.store_bytes(b"x")
directory = blob.folder
blob.delete()
foreign_name = blobs.storage.save(f"{'a' * 32}/{'a' * 16}", ContentFile(b"x"))
orphans.delete_orphan_files()
assert not blobs.storage.names_in(directory) and blobs.storage.exists(foreign_name)
"""


def test_a_site_on_postgresql_and_s3_is_restored_exactly_on_either_stack(stack):
    def run_code(code, environment):
        code = f"import json\n{code}"
        done = stack.etide("manage", "shell", "--no-imports", "-c", code, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    program("initdb", *POSTGRES_FOLDERS)
    embedded = stack.environment | {"ETIDE_DATA_DIR": str(stack.folder / "embedded")}
    np.save(stack.folder / "inputs.npy", make_truth(3, seed=9))
    stack.add_postgres()
    stack.add_s3()
    stack.environment |= {"PYTHONPATH": str(ROOT), "ETIDE_STALLED_SECONDS": "-1"}
    expected = run_code(FILL_SITE + STORED_STATE, stack.environment)
    done = stack.etide("manage", "backup", "saved")
    assert done.returncode == 0, done.stderr

    httpx.put(f"{stack.environment['AWS_ENDPOINT_URL']}/restored").raise_for_status()
    services = stack.environment | {
        "DATABASE_URL": create_database(stack, "restored"),
        "ETIDE_S3_BUCKET": "restored",
        "ETIDE_DATA_DIR": str(stack.folder / "services"),
    }
    restore = "from django.core.management import call_command\ncall_command('restore', 'saved')"
    # This fails if the sequence of primary keys was not restored.
    add_row = "from leaderboard.models import Team\nTeam.objects.create(name='New')"
    for environment in (services, embedded):
        printed = run_code(restore + STORED_STATE + add_row, environment)
        assert printed.partition("\n")[2] == expected


def test_secrets_are_private_in_a_data_directory_that_existed(stack):
    (stack.data_dir / "files").mkdir(parents=True)
    paths = [stack.data_dir / name for name in ("files", "secret_key", "db.sqlite3-wal")]
    for path in paths:
        path.touch()
        path.chmod(0o755)
    command = [sys.executable, "-c", "import leaderboard.settings"]
    subprocess.run(command, env=stack.environment, check=True, umask=0)
    modes = [path.stat().st_mode & 0o777 for path in [*paths, stack.data_dir / "db.sqlite3"]]
    assert modes == [0o700, 0o700, 0o700, 0o600]


def test_a_public_site_passes_djangos_checks_and_insists_on_tls(stack):
    stack.environment |= PUBLIC
    checked = stack.etide("manage", "check", "--deploy", "--fail-level", "WARNING")
    assert "no issues (2 silenced)" in checked.stdout, checked.stderr

    stack.serve()
    host = {"Host": "board.example.org"}
    assert httpx.get(stack.url, headers=host).headers["Location"] == "https://board.example.org/"
    page = httpx.get(f"{stack.url}/accounts/login/", headers=host | {"X-Forwarded-Proto": "https"})
    assert page.headers["Strict-Transport-Security"] == "max-age=31536000"
    assert "Secure" in page.headers["Set-Cookie"]
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert httpx.get(stack.url, headers={"X-Forwarded-Proto": "https"}).status_code == 400


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (PUBLIC | {"ETIDE_DEBUG": "1"}, "ETIDE_DEBUG must be off"),
        (PUBLIC | {"ETIDE_SECRET_KEY": "changeme"}, "ETIDE_SECRET_KEY must be"),
        (PUBLIC | {"ETIDE_PROXIES": "0"}, "ETIDE_PROXIES must be"),
        ({"ETIDE_SITE_URL": "http://board.example.org"}, "must be https"),
        ({}, "makes the site public"),
    ],
)
def test_an_unsafe_public_site_refuses_to_start(stack, settings, message):
    stack.environment |= settings
    done = stack.etide("serve", "--host", "127.0.0.2", "--port", stack.port, timeout=30)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_site_that_must_use_a_gpu_refuses_to_start_without_one(stack):
    stack.environment |= {"ETIDE_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    done = stack.etide("serve", "--port", stack.port, timeout=90)
    assert (done.returncode, done.stderr.count("no usable CUDA GPU")) == (1, 1)


def install(source, folder):
    """Into a new environment that borrows this one's dependencies, but not its checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q"]
    with_backend = {"PYTHONPATH": sysconfig.get_path("purelib")}
    done = subprocess.run(
        [*pip, "--no-deps", "--no-build-isolation", "--ignore-installed", source],
        env=os.environ | with_backend,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return str(folder / "bin/etide")


@pytest.fixture
def demo(demos):
    with demos.site() as stack:
        yield stack


def test_the_wheel_serves_the_demo_outside_the_checkout_and_offers_a_working_client(demo):
    stack, token = demo, demo.seed("member", name="student")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", stack.folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    stack.serve(etide=install(next(stack.folder.glob("*.whl")), stack.folder / "host"))
    assert str(stack.folder / "host") in stack.part("web").cmdline()[0]

    page = httpx.get(f"{stack.url}/boards/demo-traffic/").text
    for address in ["/protocol/", "/client/train.py", *re.findall(r'"(/static/[^"]+)"', page)]:
        assert httpx.get(stack.url + address).status_code == 200, address

    address = re.search(r"pip install (\S+)", httpx.get(stack.url).text)[1]
    with zipfile.ZipFile(io.BytesIO(httpx.get(address).content)) as wheel:
        metadata = wheel.read(next(n for n in wheel.namelist() if n.endswith("METADATA"))).decode()
    needs = set(re.findall(r"Requires-Dist: ([\w-]+)[^;\n]*\n", metadata))
    assert "numba" in needs and "torch" not in needs and "django" not in metadata.lower()
    etide = install(address, stack.folder / "participant")
    for verb in (
        f"login {stack.url} --token={token}",
        "download demo-traffic --out .",
        "submit sample_model.onnx --benchmark demo-traffic --name M",
        "score val_inputs.npz --truth val_truth.npz --values probabilities --lpips none "
        "--no-diagnostics --report r.html",
    ):
        subprocess.run([etide, *verb.split()], cwd=stack.folder, env=stack.environment, check=True)
    assert "data-player" in (stack.folder / "r.html").read_text()
