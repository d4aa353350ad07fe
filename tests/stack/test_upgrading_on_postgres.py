"""A site that release 0.2.0 made on PostgreSQL opens whole in this one, with its faults mended."""

import httpx
import numpy as np
import pytest

import scoring
from benchmarks.stack import POSTGRES_FOLDERS, Stack, wait_for
from leaderboard import client
from tests import onnx_models
from tests.stack.databases import create_database
from tests.stack.releases import fill_on_the_release, unpack
from tests.support import make_logits, make_manifest, make_truth, program

TRUTH = make_truth(3)
OLD_SITE = """
import json
from django.core.files.base import ContentFile
from django.test import Client
from benchmarks import seeds
from leaderboard.models import Benchmark, Job, Submission, Team, User
from leaderboard.services import accounts, rescores, submissions, uploads
from leaderboard.worker.runner import Runner

def enter(name, slug, file, **details):
    content = open(file, "rb").read()
    user = User.objects.get(username=name)
    made = uploads.begin(user, Benchmark.objects.get(slug=slug), len(content))
    uploads.append(made, 0, ContentFile(content), None)
    details |= {"name": f"{file} on {slug}", "visibility": "public"}
    entry = submissions.submit(user, made.pk, "logits", details)
    Runner("rank").run_next()
    return entry

tokens = {name: seeds.member(name) for name in ("ada", "ben")}
for slug in ("first", "second", "sealed"):
    seeds.benchmark(slug, "truth.npy", "manifest.json", "inputs.npy")
Job.objects.all().delete()
sound, damaged = enter("ada", "first", "1.npy"), enter("ada", "second", "2.npy")
stuck = enter("ada", "first", "inputs.npy")
chosen = Submission.objects.filter(pk=stuck.pk)
rescores.cancel(None, rescores.start(None, stuck.benchmark, "Why", selection=chosen))
left = enter("ben", "first", "2.npy", extra_data="Recorded by Ben")
accounts.delete_account(User.objects.get(username="ben"))
enter("ada", "sealed", "model.onnx")
Runner("models").run_next()
Benchmark.objects.filter(slug="first").update(inputs_were_public=True)
Benchmark.objects.filter(slug="sealed").update(takes="sealed")

address, boards = "/api/v1/benchmarks/{}/leaderboard", {}
for slug in ("first", "second"):
    Benchmark.objects.get(slug=slug).save()
    boards[slug] = Client(SERVER_NAME="localhost").get(address.format(slug)).json()["entries"]
Team.objects.get(name="Team ada").save()
assert Benchmark.objects.values("revision").distinct().count() == 1
keys = {"sound": sound.key, "damaged": damaged.key, "stuck": stuck.key, "left": left.key}
chunk = seeds.first_chunk(damaged.key)
print(json.dumps({"token": tokens["ada"], "boards": boards, "chunk": chunk, **keys}))
"""


@pytest.fixture(scope="module")
def site():
    program("initdb", *POSTGRES_FOLDERS)
    with Stack() as stack:
        unpack("6a47e07", stack)
        stack.add_postgres()
        (stack.folder / "manifest.json").write_text(make_manifest(["public"] * 3, 3).to_json())
        arrays = {"truth": TRUTH, "inputs": make_truth(3, seed=9)}
        for name, array in (arrays | {n: make_logits(TRUTH, noise=n) for n in (1, 2)}).items():
            np.save(stack.folder / f"{name}.npy", array)
        (stack.folder / "model.onnx").write_bytes(onnx_models.model())
        stack.old = fill_on_the_release(stack, OLD_SITE)
        with (stack.data_dir / "files" / stack.old["chunk"]).open("r+b") as file:
            file.seek(1 << 20)
            file.write(bytes(4000))
        # Through a backup, which lacks all later migrations.
        assert stack.etide("manage", "backup", "saved").returncode == 0
        stack.environment["DATABASE_URL"] = create_database(stack, "restored")
        stack.environment["ETIDE_DATA_DIR"] = str(stack.folder / "restored")
        restored = stack.etide("manage", "restore", "saved")
        assert restored.returncode == 0, restored.stderr
        stack.serve()
        with client.connect(stack.url, stack.old["token"]) as stack.server:
            yield stack


@pytest.mark.parametrize("slug", ["first", "second"])
def test_each_board_is_at_its_own_address(site, slug):
    def rows(entries):
        return [(e["id"], e["rank"], e["metrics"]["aiou"], e["intervals"]["mse"]) for e in entries]

    # Often enough to reach each web process with both boards.
    for each in ["first", "second"] * 5:
        httpx.get(f"{site.url}/boards/{each}/")
    found = site.server.fetch(f"benchmarks/{slug}/leaderboard")["entries"]
    assert rows(found) == rows(site.old["boards"][slug]) != []
    page = httpx.get(f"{site.url}/boards/{slug}/").text
    assert [f".npy on {each}" in page for each in ("first", "second")].count(True) == 1
    assert found[0]["name"] in page


def test_what_the_release_left_wrong_is_mended(site):
    assert site.server.entry(site.old["left"])["self_reported"]["extra_data"] == ""
    assert "was cancelled" in site.server.entry(site.old["stuck"])["message"]
    assert site.server.fetch("benchmarks/first/quota")["remaining"] == 10_000 - 1
    assert not site.server.benchmark("sealed")["sealed"]


def test_an_old_model_gets_its_size_and_its_other_costs_leave_the_fronts(site):
    (entry,) = site.server.fetch("benchmarks/sealed/leaderboard?q=onnx")["entries"]
    assert entry["model"]["size_bytes"] == len(onnx_models.model())
    assert entry["model"]["trial_only"] and entry["pareto"] == ["size_bytes"]
    assert site.server.benchmark("sealed")["model_limits"]["seconds_per_clip"] == 30
    assert "from a trial only" in httpx.get(site.server.entry(entry["id"])["url"]).text


def test_old_files_are_checked_by_their_digests(site):
    def diagnostics(name, status):
        wait_for(lambda: site.server.entry(site.old[name])["stages"]["diagnostics"] == status)
        return site.server.entry(site.old[name])["metrics"]["ap"]

    def expected(file):
        return round(scoring.score(site.folder / file, TRUTH, lpips=None)["metrics"]["ap"], 4)

    assert diagnostics("sound", "done") == expected("1.npy")
    assert diagnostics("damaged", "failed") is None
    login = {"site": site.url, "token": site.old["token"]}
    again = client.submit(site.folder / "2.npy", benchmark="second", name="Again", **login)
    assert again["id"] == site.old["damaged"]
    assert diagnostics("damaged", "done") == expected("2.npy")


def test_old_results_are_rescored_automatically(site):
    def get_current_reason():
        history = site.server.entry(site.old["sound"])["history"]
        return next(past["reason"] for past in history if past["current"])

    assert "AVX-512" in wait_for(get_current_reason)
