"""A site that the first release made, from this repository's history, opens whole in this one."""

import httpx
import numpy as np
import pytest

import scoring
from benchmarks.stack import Stack, wait_for
from leaderboard import client
from leaderboard.client.submitting import upload_file
from tests.scoring.datasets.recordings import dataset_of, make_events, manifest_of, save
from tests.stack.releases import contains, fill_on_the_release, run_on_the_release, unpack
from tests.support import make_logits, make_manifest, make_truth

RELEASE = "02fea05"
TRUTH = make_truth(4)
# Runs on the release's code. It leaves a revealed challenge with a private finalist, a re-score
# that was rolled back, an entry whose LPIPS is queued, and half an upload.
OLD_SITE = """
import io, json
from django.test import Client
from django.utils import timezone
from benchmarks import seeds
from leaderboard.models import Benchmark, Job, User
from leaderboard.services import finals, rescores, submissions, uploads
from leaderboard.worker.runner import Runner

def work(kind):
    while Runner(kind).run_next():
        pass

def upload(name, slug, file, share=1):
    content = open(file, "rb").read()
    user, benchmark = User.objects.get(username=name), Benchmark.objects.get(slug=slug)
    made = uploads.begin(user, benchmark, len(content), file, "1700000000000,sha256 a,sha256 b")
    part = content[: int(share * len(content))]
    uploads.append(made, 0, io.BytesIO(part), len(part), None)
    return made

def enter(name, slug, file, visibility):
    made = upload(name, slug, file)
    details = {"name": file, "visibility": visibility}
    return submissions.submit(made.user, made.pk, "logits", details)

tokens = {name: seeds.member(name) for name in ("ada", "ben")}
seeds.benchmark("cup", "truth.npy", "manifest.json")
seeds.benchmark("open", "truth.npy")
private = enter("ada", "cup", "1.npy", "private")
public = enter("ben", "cup", "2.npy", "public")
work("rank"), work("lpips")
rescore = rescores.start(None, Benchmark.objects.get(slug="cup"), "Doubt", backbone="vgg")
work("rank")
Job.objects.filter(state="queued").update(state="cancelled")
rescores.publish(None, rescore), rescores.roll_back(None, rescore)
Benchmark.objects.filter(slug="cup").update(closes_at=timezone.now())
finals.fix_finalists()
waiting = enter("ben", "open", "2.npy", "public")
work("rank")
upload("ada", "open", "1.npy", 0.5)
address = "/api/v1/benchmarks/cup/leaderboard?board="
boards = {b: Client(SERVER_NAME="localhost").get(address + b).json() for b in ("public", "final")}
keys = {"private": private.key, "public": public.key, "waiting": waiting.key}
print(json.dumps({"tokens": tokens, "boards": boards, **keys}))
"""


@pytest.fixture(scope="module")
def site():
    with Stack() as stack:
        unpack(RELEASE, stack)
        np.save(stack.folder / "truth.npy", TRUTH)
        manifest = make_manifest(["public", "public", "private", "private"])
        (stack.folder / "manifest.json").write_text(manifest.to_json())
        for noise in (1, 2, 3):
            np.save(stack.folder / f"{noise}.npy", make_logits(TRUTH, noise=noise))
        stack.old = fill_on_the_release(stack, OLD_SITE)
        # Through a backup, so that its format is covered too.
        run_on_the_release(stack, "manage", "backup", "saved")
        stack.environment["ETIDE_DATA_DIR"] = str(stack.folder / "restored")
        assert stack.etide("manage", "restore", "saved").returncode == 0
        stack.serve()
        yield stack


@pytest.mark.parametrize("board", ["public", "final"])
def test_a_revealed_board_keeps_its_scores_and_places(site, board):
    found = httpx.get(f"{site.url}/api/v1/benchmarks/cup/leaderboard?board={board}").json()
    assert [entry["rank"] for entry in found["entries"]] == [1]
    assert contains(found, site.old["boards"][board])


def test_each_board_is_at_its_own_address(site):
    with client.connect(site.url, site.old["tokens"]["ben"]) as server:
        # Queuing this stage for all old entries changes every board at once.
        wait_for(lambda: server.entry(site.old["public"])["stages"]["diagnostics"] != "absent")
    for slug, own, other in [("cup", "public", "waiting"), ("open", "waiting", "public")] * 5:
        for address in (f"boards/{slug}/?board=public", f"api/v1/benchmarks/{slug}/leaderboard"):
            text = httpx.get(f"{site.url}/{address}").text
            assert site.old[own] in text and site.old[other] not in text


def test_tokens_histories_and_queued_jobs_carry_on(site):
    with client.connect(site.url, site.old["tokens"]["ben"]) as server:
        assert server.fetch("me")["team"] == "Team ben"
        reasons = [past["reason"] for past in server.entry(site.old["public"])["history"]]
        assert reasons == ["Rolled back: Doubt", "Doubt", ""]
        found = wait_for(lambda: server.entry(site.old["waiting"])["metrics"]["lpips"])
    assert found == round(scoring.score(site.folder / "2.npy", TRUTH)["metrics"]["lpips"], 4)


def test_old_results_are_rescored_except_for_revealed_finalists(site):
    with client.connect(site.url, site.old["tokens"]["ben"]) as server:

        def is_rescored(name):
            return "AVX-512" in server.entry(site.old[name])["history"][0]["reason"]

        wait_for(lambda: is_rescored("waiting"))
        assert not is_rescored("public")


def test_an_unfinished_upload_continues(site):
    said, metadata = [], {"benchmark": "open", "resume_key": "sha256 a,sha256 b"}
    with client.connect(site.url, site.old["tokens"]["ada"], said.append) as server:
        with (site.folder / "1.npy").open("rb") as file:
            entry = {"upload": upload_file(server, file, metadata), "name": "M"}
        key = server.call("POST", "submissions", json=entry).json()["id"]
        found = wait_for(lambda: server.entry(key)["metrics"])["aiou"]
    assert said == ["Resuming the upload at 50%."]
    assert found == round(
        scoring.score(site.folder / "1.npy", TRUTH, lpips=None)["metrics"]["aiou"], 4
    )


def test_the_released_command_still_submits(site):
    run_on_the_release(site, "login", site.url, "--token", site.old["tokens"]["ben"])
    printed = run_on_the_release(site, "submit", "3.npy", "--benchmark", "open", "--name", "Old")
    assert "it would have rank" in printed


def test_prepared_data_is_the_same_as_the_releases_and_that_still_imports(site):
    for seed, ending in enumerate([".raw", ".h5", ".npz", ".aedat4", ".raw", ".h5"]):
        save(
            site.folder / f"recordings/{seed}{ending}",
            make_events(seed, 70),
            version=f"evt{2 + (seed > 0)}",
        )
    command = ["prepare", "events", "recordings", "--seed", 1, "--out"]
    run_on_the_release(site, *command, "old")
    assert site.etide(*command, "new").returncode == 0
    assert contains(*(dataset_of(site.folder / name)["files"] for name in ("new", "old")))
    assert manifest_of(site.folder / "new") == manifest_of(site.folder / "old")
    assert site.etide("manage", "import_benchmark", "old", "--slug", "old").returncode == 0


def test_old_entries_get_diagnostics_by_themselves(site):
    with client.connect(site.url, site.old["tokens"]["ben"]) as server:
        key = site.old["public"]
        wait_for(lambda: server.entry(key)["stages"]["diagnostics"] == "done")
        entry = server.entry(key)
    for found, clips in ((entry, slice(2)), (entry["final"], slice(2, 4))):
        expected = scoring.score(np.load(site.folder / "2.npy")[clips], TRUTH[clips], lpips=None)
        for name in ("aiou", "structure", "tracking"):
            assert found["metrics"][name] == round(expected["metrics"][name], 4)
    assert entry["intervals"]["lpips"] and entry["rank"] == 1


SAME_SUMS = """
import io
from leaderboard.models import StoredSums
from scoring.results import analysis
from scoring.results import statistics

for row in StoredSums.objects.filter(metric="aiou"):
    kept = statistics.load(io.BytesIO(row.evaluation.finished.get(stage="rank").statistics.read()))
    part = row.evaluation.edition.dataset.read_layout().parts[row.role]
    print(row.load().sums.tolist() == analysis.analyse(kept, ["rank"], part)[1][0].sums.tolist())
"""


def test_old_results_can_be_paired_with_new_ones(site):
    printed = site.etide("manage", "shell", "--no-imports", "-c", SAME_SUMS).stdout
    assert set(printed.split()) == {"True"}
