import hashlib
import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.test import Client

import scoring
from leaderboard.models import Benchmark
from scoring.clips.manifest import Manifest
from tests.leaderboard.site import INPUTS, ROLES, TRUTH, board, work
from tests.support import make_logits, make_manifest, npy

ADDRESS = "/boards/real/data/test_inputs.npz"


@pytest.fixture(scope="module")
def prepared(demos):
    return demos.prepared("traffic")


@pytest.fixture
def real(prepared, admin):
    call_command("import_benchmark", prepared, slug="real")
    return Benchmark.objects.get()


def publish(admin, benchmark, what):
    address = f"/admin/leaderboard/benchmark/{benchmark.pk}/publish/"
    assert benchmark.licence in admin.browser.get(address).text
    return admin.open_form(address)(what=what, allowed="on")


def create(admin, slug="made", **files):
    uploads = {name: SimpleUploadedFile(f"{name}.npz", content) for name, content in files.items()}
    form = {"name": "Made", "slug": slug, "backbone": "alex", "quota": 5, "quota_hours": 24}
    form |= {"listed": "on", **uploads}
    return admin.browser.post("/admin/leaderboard/benchmark/add/", form)


def test_an_import_makes_a_board_with_baselines_under_the_local_signature(real, prepared):
    work()
    inputs = np.load(prepared / "public/test_inputs.npz")["inputs"]
    local = scoring.score(
        inputs[:, -1:].repeat(10, axis=1),
        prepared / "private/test_truth.npz",
        values="probabilities",
        manifest=prepared / "private/test_manifest.json",
    )
    persistence = board(slug="real")["entries"][-2]
    assert persistence["signature"] == local["signature"]
    assert persistence["interval"] == pytest.approx(local["interval"], abs=5e-5)
    assert {"day", "night", "high motion"} <= {part["name"] for part in persistence["slices"]}
    assert real.credit in Client().get("/boards/real/data/").text.replace("&#x27;", "'")


def test_files_wait_for_the_admin_and_then_download_in_ranges(real, prepared, admin):
    assert Client().get(ADDRESS).status_code == 404
    publish(admin, real, "files")
    content = (prepared / "public/test_inputs.npz").read_bytes()
    assert hashlib.sha256(content).hexdigest() in Client().get("/boards/real/data/").text

    def get(**headers):
        response = Client().get(ADDRESS, headers=headers)
        return response.status_code, response.getvalue()

    assert get() == (200, content)
    assert get(Range="bytes=100-") == (206, content[100:])
    assert get(Range="bytes=5-9") == (206, content[5:10])
    assert get(Range="bytes=-7") == (206, content[-7:])
    assert get(Range=f"bytes={len(content)}-")[0] == 416
    assert get(**{"Range": "bytes=5-", "If-Range": '"another"'}) == (200, content)
    for secret in ("test_truth.npz", "test_manifest.json", "preparation.json", "..%2Fprivate"):
        assert Client().get(f"/boards/real/data/{secret}").status_code == 404


def test_a_seed_can_be_published_instead_of_the_files(real, admin):
    publish(admin, real, "seed")
    listing = Client().get("/api/v1/benchmarks/real/downloads").json()
    assert listing["prepare_command"].endswith("--seed 1")
    assert {file["url"] for file in listing["files"]} == {None}
    assert Client().get(ADDRESS).status_code == 404
    assert "Open answers" in Client().get("/boards/real/").text


def test_importing_again_changes_nothing(real, prepared):
    with pytest.raises(CommandError, match="already version 1"):
        call_command("import_benchmark", prepared, slug="real")


@pytest.mark.django_db
def test_a_damaged_or_wrong_folder_is_refused(prepared, tmp_path):
    with pytest.raises(CommandError, match="holds public/ and private/"):
        call_command("import_benchmark", prepared / "public", slug="real")
    shutil.copytree(prepared, tmp_path / "copy")
    (tmp_path / "copy/public/val_truth.npz").write_bytes(b"cut short")
    with pytest.raises(CommandError, match=r"val_truth\.npz does not match its checksum"):
        call_command("import_benchmark", tmp_path / "copy", slug="real")
    assert not Benchmark.objects.exists()


def leaky(**changes):
    clips = make_manifest(ROLES, groups=1).clips
    return Manifest([clips[0], replace(clips[1], **changes), *clips[2:]]).to_json().encode()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"manifest": leaky(start_frame=29)}, "gives away"),
        ({"manifest": leaky(recording="secret-recording-showcase-0")}, "belongs to one split"),
        ({"manifest": make_manifest(ROLES[:2]).to_json().encode()}, "lists 2 clips"),
        ({"manifest": b'{"clips": [{"role": "public"}]}'}, "has no &#x27;group"),
        ({"inputs": npy(TRUTH)}, "inputs equal the truth"),
        (
            {"inputs": npy(np.roll(TRUTH, 1, axis=0))},
            "ground truth of test clip 5 is nearly the same",
        ),
        ({"inputs": npy(INPUTS[:2])}, "expected 6, found 2"),
        ({"truth": npy(TRUTH * 0.5)}, "only 0 and 1"),
    ],
)
def test_the_admin_form_refuses_unsound_data(admin, files, message):
    assert message in create(admin, **{"truth": npy(TRUTH)} | files).text
    assert not Benchmark.objects.exists()


def test_an_inputs_file_that_also_holds_the_truth_is_offered_without_it(admin):
    np.savez(both := io.BytesIO(), inputs=INPUTS, truth=TRUTH)
    create(admin, "real", truth=both.getvalue(), inputs=both.getvalue())
    publish(admin, Benchmark.objects.get(), "files")
    offered = np.load(io.BytesIO(Client().get(ADDRESS).getvalue()))
    assert offered.files == ["inputs"] and (offered["inputs"] == INPUTS).all()


def test_truth_for_other_inputs_is_a_new_benchmark(admin):
    create(admin, truth=npy(TRUTH), inputs=npy(INPUTS))
    benchmark = Benchmark.objects.get()

    def correct(inputs):
        files = {"truth": io.BytesIO(npy(1 - TRUTH)), "inputs": io.BytesIO(npy(inputs))}
        return admin.browser.post(
            f"/admin/leaderboard/benchmark/{benchmark.pk}/truth/", files, follow=True
        ).text

    assert "Make it a new benchmark" in correct(INPUTS[::-1])
    assert "Version 2 is stored" in correct(INPUTS)


@pytest.mark.django_db
def test_migrations_match_the_models():
    call_command("makemigrations", check=True, dry_run=True)


def test_corrected_truth_keeps_each_clips_role(bench, admin):
    def correct(**files):
        files = {name: io.BytesIO(content) for name, content in files.items()}
        address = f"/admin/leaderboard/benchmark/{bench.pk}/truth/"
        return admin.browser.post(address, files, follow=True).text

    all_public = make_manifest(["public"] * 6).to_json().encode()
    assert "roles differ" in correct(truth=npy(1 - TRUTH), manifest=all_public)
    assert "Version 2 is stored" in correct(truth=npy(1 - TRUTH))
    assert bench.datasets.last().manifest() == bench.live.dataset.manifest()


def test_a_new_benchmark_takes_its_rules_and_is_unlisted_until_ticked(admin):
    save = admin.open_form("/admin/leaderboard/benchmark/add/")
    fields = {"name": "Made", "slug": "made", "backbone": "alex", "closes_at": "2999-01-01T12:00"}
    assert "less than or equal to 1000000" in save(**fields, quota_hours=99999999)
    assert "Only admins see" in save(**fields, truth=io.BytesIO(npy(TRUTH)), quota=3)
    assert Benchmark.objects.values_list("quota", "closes_at__year").get() == (3, 2999)
    assert Client().get("/boards/made/").status_code == 404


@pytest.mark.django_db
def test_an_imported_challenge_is_unlisted_until_its_rules_are_set(tmp_path, prepared):
    shutil.copytree(prepared, folder := tmp_path / "copy")
    manifest, record = folder / "private/test_manifest.json", folder / "private/preparation.json"
    before = hashlib.sha256(manifest.read_bytes()).hexdigest()
    manifest.write_text(manifest.read_text().replace('"public"', '"private"', 1))
    after = hashlib.sha256(manifest.read_bytes()).hexdigest()
    record.write_text(record.read_text().replace(before, after))
    call_command("import_benchmark", folder, slug="challenge")
    call_command("import_benchmark", folder, "--listed", slug="at-once")
    assert [b["slug"] for b in Client().get("/api/v1/benchmarks").json()] == ["at-once"]


def test_inputs_can_be_added_to_a_benchmark_that_has_none(bench, admin):
    files = {"truth": io.BytesIO(npy(TRUTH)), "inputs": io.BytesIO(npy(INPUTS))}
    address = f"/admin/leaderboard/benchmark/{bench.pk}/"
    assert "inputs are stored" in admin.browser.post(f"{address}truth/", files, follow=True).text
    work()
    assert len(board()["entries"]) == 4

    assert "The files are published" in admin.open_form(f"{address}publish/")(
        what="files", allowed="on"
    )
    assert admin.browser.get(f"{address}publish/").context["form"]["what"].value() == "files"
    offered = Client().get("/boards/bench/data/test_inputs.npz").getvalue()
    assert (np.load(io.BytesIO(offered))["inputs"] == INPUTS).all()
    assert "No files are published" in admin.open_form(f"{address}publish/")(what="nothing")


def test_a_manifest_needs_only_roles_and_groups(admin):
    clips = [{"role": role, "group": f"{role} {n % 2}"} for n, role in enumerate(ROLES)]
    create(
        admin, truth=npy(TRUTH), inputs=npy(INPUTS), manifest=json.dumps({"clips": clips}).encode()
    )
    work()
    found = board(slug="made")
    assert (found["clips"], found["groups"], len(found["entries"][0]["interval"])) == (3, 2, 2)


@pytest.mark.django_db
def test_an_answer_in_the_training_files_is_refused_at_import(prepared, tmp_path):
    shutil.copytree(prepared, folder := tmp_path / "copy")
    shard, listing = folder / "public/train_000.npz", folder / "public/dataset.json"
    before, arrays = hashlib.sha256(shard.read_bytes()).hexdigest(), dict(np.load(shard))
    arrays["truth"][:43] = np.load(folder / "private/test_truth.npz")["truth"]
    np.savez(shard, **arrays)
    listing.write_text(
        listing.read_text().replace(before, hashlib.sha256(shard.read_bytes()).hexdigest())
    )
    with pytest.raises(CommandError, match=r"nearly the same .* the truth of train_000\.npz"):
        call_command("import_benchmark", folder, slug="leaky")


def test_importing_can_publish_once_the_licence_is_confirmed(prepared, db):
    command = ("import_benchmark", prepared, "--slug", "real", "--publish", "files")
    with pytest.raises(CommandError, match=r"free to use.\s.*--licence-allows"):
        call_command(*command)
    assert not Benchmark.objects.exists()
    call_command(*command, "--licence-allows")
    assert Client().get(ADDRESS).status_code == 200


def test_validation_scores_have_intervals_and_slices_but_name_no_recording(prepared, tmp_path):
    text = (prepared / "public/val_manifest.json").read_text()
    assert "val_" not in text and 'start_frame": null' in text
    # Three times the demo's clips, as a slice needs ten.
    (tmp_path / "val_manifest.json").write_text(
        json.dumps({"clips": 3 * json.loads(text)["clips"]})
    )
    truth = np.tile(np.load(prepared / "public/val_truth.npz")["truth"], (3, 1, 1, 1, 1))
    np.savez(tmp_path / "val_truth.npz", truth)
    found = scoring.score(make_logits(truth), tmp_path / "val_truth.npz", lpips=None)
    names = [each["name"] for each in found["slices"]]
    assert found["interval"] and names[-3:] == ["low motion", "middle motion", "high motion"]
