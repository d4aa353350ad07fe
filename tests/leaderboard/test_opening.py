"""What an organiser needs in order to open to the public."""

import io

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.test import Client

from leaderboard.errors import RefusalError
from leaderboard.models import AuditEntry, Benchmark, Notice, User
from leaderboard.services import moderation
from scoring.clips.manifest import Manifest, Origin
from scoring.datasets.demo import simulate
from scoring.datasets.prepare import prepare
from scoring.training import Clips
from tests.leaderboard.site import (
    INPUTS,
    ROLES,
    TRUTH,
    board,
    download,
    make_benchmark,
    material,
    open_form,
    parse_form,
    work,
)
from tests.leaderboard.test_importing import create
from tests.support import compile_latex, make_manifest, make_truth, npy, saved

HOSTILE = """**Be fair.** [Mail us](mailto:us@example.org)

<script>alert(1)</script> <img src=x onerror=a> [a](javascript:alert(1)) [c](data:text/html,x)
[b](JaVa&#115;cript:alert(1)) ![d](//x.example/) [e](/a"onclick="alert(1))"""


def assert_is_only_text(page):
    written = page.partition('class="written')[2].partition("</div>")[0].lower()
    assert "<strong>be fair.</strong>" in written and 'href="mailto:us@example.org"' in written
    assert not any(each in written for each in ("<script", "<img", '="java', '="data', '"onclick'))


def test_newcomers_accept_the_terms_and_every_page_links_to_the_texts(bench, admin):
    form = {"username": "new", "email": "new@example.org", "password1": "a long secret 1"}
    form["password2"] = form["password1"]
    assert "I accept" not in download("/accounts/signup/")
    assert "/about/" not in download("/boards/bench/")
    for kind in ("terms", "privacy", "contact"):
        admin.open_form("/admin/leaderboard/notice/add/")(kind=kind, text=HOSTILE)
        assert_is_only_text(download(f"/about/{kind}/"))
        assert f"/about/{kind}/" in download("/boards/bench/")
    assert AuditEntry.objects.filter(detail=HOSTILE).count() == 3

    assert_is_only_text(download("/accounts/signup/"))
    sign_up = open_form(Client(), "/accounts/signup/")
    assert "required" in sign_up(**form) and not User.objects.filter(username="new")
    assert 'data-user="new"' in sign_up(**form, accepts_terms="on")


def test_terms_that_changed_after_the_page_was_loaded_are_not_accepted(db):
    form = {"username": "new", "email": "new@example.org", "accepts_terms": "on"}
    form |= dict.fromkeys(["password1", "password2"], "a long secret 1")
    Notice.objects.create(kind="terms", text="First wording")
    sign_up = open_form(browser := Client(), "/accounts/signup/")
    Notice.objects.update(text="Second wording")

    page = sign_up(**form)
    assert "terms have changed" in page and "Second wording" in page and " checked" not in page
    assert not User.objects.exists()
    assert 'data-user="new"' in parse_form(browser, page, "/accounts/signup/")(**form)


def test_the_rules_are_on_the_submit_page(bench, admin, owner):
    assert Client().get("/boards/bench/rules/").status_code == 404
    admin.open_form(f"/admin/leaderboard/benchmark/{bench.pk}/change/")(rules=HOSTILE)
    assert_is_only_text(owner.browser.get("/boards/bench/submit/").text)
    assert_is_only_text(download(Client().get("/api/v1/benchmarks/bench").json()["rules_url"]))
    assert owner.score().state == "scored"


def test_standard_clips_have_open_answers_and_cannot_be_sealed(admin, tmp_path):
    for split, count in {"train": 1, "val": 1, "test": 2}.items():
        simulate("traffic", split, count, 1.8, tmp_path)
    prepare("events", tmp_path, out := tmp_path / "out", as_standard=True)
    with pytest.raises(CommandError, match="cannot be sealed"):
        call_command("import_benchmark", out, slug="open", takes="sealed")
    call_command("import_benchmark", out, slug="open")
    work()

    benchmark, about = Benchmark.objects.get(), board(slug="open")
    assert about["open_answers"] and about["preparation"] == "events-standard-2"
    assert "Open answers" in download("/boards/open/") and not benchmark.shows_pictures
    assert "--out DIR --standard</code>" in download("/boards/open/data/")
    table = download("/boards/open/export.tex?width=column")
    assert "events-standard-2" in table and "events-standard-2" in download(
        "/boards/open/export.bib"
    )
    compile_latex(table, tmp_path, "twocolumn")
    with pytest.raises(RefusalError, match="cannot be sealed"):
        moderation.set_takes(benchmark, "sealed")
    assert "keeps the files" in add(admin, benchmark, train=pair(*OTHER[:2]))

    truth = np.load(out / "private/test_truth.npz")["truth"][..., ::-1]
    files = {
        "truth": file(npy(truth)),
        "inputs": file((out / "public/test_inputs.npz").read_bytes()),
    }
    admin.browser.post(f"/admin/leaderboard/benchmark/{benchmark.pk}/truth/", files)
    assert [each.preparation for each in benchmark.datasets.all()] == ["events-standard-2", ""]

    with_private = Manifest(make_manifest(ROLES).clips, origin=Origin("events-standard-1", True))
    refused = create(admin, truth=npy(TRUTH), manifest=with_private.to_json().encode())
    assert "none can be private" in refused.text


def file(content, name="file.npz"):
    return SimpleUploadedFile(name, content)


def pair(inputs, truth):
    return file(saved(np.savez, inputs=inputs, truth=truth, secret=TRUTH), "mine.npz")


def add(admin, benchmark, tool="training", **files):
    address = f"/admin/leaderboard/benchmark/{benchmark.pk}/{tool}/"
    return admin.open_form(address)(**files)


OTHER = [make_truth(2, seed) for seed in range(20, 24)]


def test_a_sealed_benchmark_from_arrays_offers_files_to_train_on(admin, tmp_path):
    bench = make_benchmark(content=material(inputs=INPUTS), takes="sealed")
    validation = {"val_inputs": file(npy(OTHER[2] > 0)), "val_truth": file(npy(OTHER[3] * 1.0))}
    validation["val_manifest"] = file(make_manifest(["public"] * 2).to_json().encode())
    add(admin, bench, train=[pair(*OTHER[:2])] * 3)
    shards = [pair(*OTHER[:2]), pair(OTHER[0][:1], OTHER[1][:1])]
    assert "They are stored" in add(admin, bench, train=shards, **validation)
    assert (
        "never be sealed"
        not in admin.browser.get(f"/admin/leaderboard/benchmark/{bench.pk}/publish/").text
    )
    moderation.publish_data(None, bench, "files")

    for each in Client().get("/api/v1/benchmarks/bench/downloads").json()["files"]:
        (tmp_path / each["name"]).write_bytes(content := Client().get(each["url"]).getvalue())
        names = np.load(io.BytesIO(content)).files if each["name"][-1] == "z" else content.decode()
        assert "secret" not in names
    assert len(Clips(tmp_path)) == 3 and np.array_equal(Clips(tmp_path, "val")[1][1], OTHER[3][1])
    assert "required" in add(
        admin, bench, train=pair(*OTHER[:2])
    )  # as they would be public at once

    # A later truth is checked against them too.
    answers = np.concatenate([OTHER[1], TRUTH[2:]])
    corrected = add(admin, bench, "truth", truth=file(npy(answers)), inputs=file(npy(INPUTS)))
    assert "in the truth of train_000.npz" in corrected


def another_that_trains_on(clips, admin):
    content = material(make_truth(len(TRUTH), 30), inputs=make_truth(len(TRUTH), 31))
    other = make_benchmark("other", content, name="Other")
    assert "They are stored" in add(admin, other, train=pair(OTHER[2], clips[3:5, ::-1]))
    return other


def test_no_other_benchmark_publishes_sealed_inputs_to_train_on(admin):
    other = another_that_trains_on(INPUTS, admin)
    bench = make_benchmark(content=material(inputs=INPUTS), takes="sealed")
    with pytest.raises(RefusalError, match="test clips of Bench, which is sealed"):
        moderation.publish_data(None, other, "files")

    moderation.set_takes(bench, "both")
    moderation.publish_data(None, other, "files")
    save = admin.open_form(f"/admin/leaderboard/benchmark/{bench.pk}/change/")
    assert "in the truth of train_000.npz of Other" in save(takes="sealed")
    add(admin, other, train=pair(*OTHER[2:]), allowed="on")
    with pytest.raises(RefusalError, match=r"in the truth of train_000\.npz of Other"):
        make_benchmark("third", material(inputs=INPUTS), takes="sealed")

    sealed_inputs = make_truth(len(TRUTH), 32)
    make_benchmark("sealed", material(inputs=sealed_inputs), takes="sealed")
    shown = pair(OTHER[2], sealed_inputs[:2])
    assert "Bench, which is sealed" in add(admin, other, train=shown, allowed="on")


def test_no_other_benchmark_publishes_answers_until_they_no_longer_count(admin):
    other = another_that_trains_on(TRUTH, admin)
    bench = make_benchmark(content=material(inputs=INPUTS), closes_at="2000-01-01T00:00Z")
    with pytest.raises(RefusalError, match="leak ground truth of Bench"):
        moderation.publish_data(None, other, "files")
    Benchmark.objects.filter(pk=bench.pk).update(revealed_at="2000-01-01T00:00Z")
    moderation.publish_data(None, other, "files")
    with pytest.raises(RefusalError, match=r"train_000\.npz of Other.*--open-answers"):
        make_benchmark("third")


def test_the_seed_of_clips_that_were_imported_twice_stays_secret(db):
    first, _ = (
        make_benchmark(slug, material(inputs=INPUTS, roles=None), name=slug, seed="7")
        for slug in ("first", "second")
    )
    with pytest.raises(RefusalError, match="leak ground truth of second"):
        moderation.publish_data(None, first, "seed")


def test_files_that_show_test_clips_are_refused(admin):
    bench = make_benchmark(content=material(inputs=INPUTS), takes="sealed")
    for files, message in [
        ({"train": pair(OTHER[0], TRUTH[3:5])}, "ground truth of test clip 3 is nearly the same"),
        ({"train": pair(OTHER[0], INPUTS[:2])}, "inputs of test clip 0 is nearly the same"),
        ({"train": pair(TRUTH[:2], OTHER[0])}, "the inputs of train_000.npz (from mine.npz)"),
        ({"train": pair(OTHER[0], OTHER[0])}, "the inputs equal the truth"),
        ({"train": file(npy(OTHER[0]))}, "needs two arrays"),
        ({"train": pair(OTHER[0], OTHER[1] * 255)}, "only 0 and 1"),
        ({"val_inputs": file(npy(OTHER[0]))}, "both validation files"),
    ]:
        assert message in add(admin, bench, **files)
    assert not bench.downloads.exists()

    moderation.set_takes(bench, "both")
    assert (
        "never be sealed"
        in admin.browser.get(f"/admin/leaderboard/benchmark/{bench.pk}/publish/").text
    )
    assert "They are stored" in add(admin, bench, train=pair(OTHER[0], INPUTS[:2]))
    moderation.set_takes(bench, "sealed")
    with pytest.raises(RefusalError, match=r"train_000\.npz of Bench would leak test clips"):
        moderation.publish_data(None, bench, "files")
    add(admin, bench, train=pair(*OTHER[:2]))
    moderation.publish_data(None, bench, "files")
