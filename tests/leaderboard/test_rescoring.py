import io
import re
from datetime import timedelta

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

import scoring
from leaderboard.models import AuditEntry, Benchmark, Blob, Job, Rescore
from leaderboard.services import blobs, finals, jobs, mail, retention, setbacks
from leaderboard.worker.runner import Runner
from scoring import protocol
from tests.leaderboard.site import (
    ROLES,
    TRUTH,
    board,
    download,
    make_benchmark,
    material,
    names,
    work,
)
from tests.support import make_logits, make_manifest, make_truth, npy

CORRECTED = make_truth(len(TRUTH), seed=5)


@pytest.fixture
def entries(bench, owner):
    """Old wins under the first truth, and New under the corrected one."""
    made = owner.score("Old"), owner.score("New", make_logits(CORRECTED))
    work("lpips")
    return made


def tool(bench, name):
    return f"/admin/leaderboard/benchmark/{bench.pk}/{name}/"


def rescore(admin, bench, **fields):
    form = {"reason": "Because", "dataset": bench.datasets.last().pk, "backbone": "alex"} | fields
    response = admin.browser.post(tool(bench, "rescore"), form)
    assert response.status_code == 302, response.context["form"].errors
    return response.url


def stage_correction(admin, bench):
    manifest = SimpleUploadedFile("m.json", make_manifest(ROLES, 3).to_json().encode())
    admin.browser.post(
        tool(bench, "truth"), {"truth": io.BytesIO(npy(CORRECTED)), "manifest": manifest}
    )
    return rescore(admin, bench)


def test_rescoring_adds_history_but_no_row_and_no_charge(entries, owner, admin):
    before, slots = board(), owner.remaining()
    form = {"action": "rescore_selected", "_selected_action": entries[0].pk, "reason": "Doubt"}
    admin.browser.post("/admin/leaderboard/submission/", form)
    work("rank")
    assert board() == before  # LPIPS does not go missing in between
    work("lpips")

    assert (board(), owner.remaining()) == (before, slots)
    history = owner.entry(entries[0])["history"]
    assert [(past["reason"], past["current"]) for past in history] == [("Doubt", True), ("", False)]
    assert len(owner.entry(entries[1])["history"]) == 1


def test_a_new_entry_goes_ahead_of_a_rescore(entries, bench, admin, outsider):
    rescore(admin, bench)
    newcomer = outsider.send()
    assert outsider.entry(newcomer)["queue"]["place"] == 1
    Runner("rank").run_next()
    assert outsider.entry(newcomer)["status"] == "ranked"


def test_a_new_signature_is_previewed_published_and_rolled_back(entries, bench, admin, outsider):
    old = board()["signature"]
    page = stage_correction(admin, bench)
    assert "still to do" in admin.press(page, "publish")
    meanwhile = outsider.send("Meanwhile", noise=3)
    work("rank", "lpips")

    assert names() == [(1, "Old"), (2, "Meanwhile"), (3, "New")]
    assert {entry["signature"] for entry in board()["entries"]} == {old}
    assert len(outsider.entry(meanwhile)["history"]) == 1
    assert "3 → <strong>1</strong>" in admin.browser.get(page).text

    admin.press(page, "publish")
    assert names()[0] == (1, "New") and len(names()) == 3
    assert {entry["signature"] for entry in board()["entries"]} == {board()["signature"]} != {old}

    afterwards = outsider.score("Afterwards", noise=1)
    admin.press(page, "roll_back")
    work("rank")
    assert names() == [(1, "Afterwards"), (2, "Old"), (3, "Meanwhile"), (4, "New")]
    assert board()["signature"] == old
    assert [(past["reason"], past["current"]) for past in outsider.entry(meanwhile)["history"]] == [
        ("Rolled back: Because", True),
        ("Because", False),
        ("", False),
    ]
    assert [past["reason"] for past in outsider.entry(afterwards)["history"]] == [
        "Rolled back: Because",
        "",
    ]
    logged = set(AuditEntry.objects.filter(actor=admin.id).values_list("action", flat=True))
    assert logged == {"added truth", "started", "published", "rolled back"}


def test_cancelling_leaves_the_board_as_it_was(entries, bench, admin):
    before = board()
    page = stage_correction(admin, bench)
    Runner("rank").run_next()
    admin.press(page, "cancel")
    assert not Job.objects.filter(state__in=Job.OPEN).exists()
    assert "is cancelled" in admin.press(page, "publish")
    assert board() == before


def test_a_rescore_to_vgg_changes_lpips_alone_and_says_so(owner, admin):
    truth = TRUTH[:1]  # VGG is slow
    bench, logits = make_benchmark(content=material(truth, roles=None)), make_logits(truth)
    owner.score(array=logits)
    work("lpips")
    page, before = rescore(admin, bench, backbone="vgg"), board()
    work("rank", "lpips")
    assert board() == before
    admin.press(page, "publish")
    expected = scoring.score(logits, truth, lpips="vgg")["metrics"]["lpips"]
    changed = {"lpips": pytest.approx(expected, abs=6e-5)}
    assert board()["entries"][0]["metrics"] == before["entries"][0]["metrics"] | changed
    assert board()["signature"].endswith("lpips:vgg") and "LPIPS (VGG)" in download(
        "/boards/bench/"
    )


def test_after_a_protocol_change_nothing_is_scored_under_the_old_name(
    entries, bench, admin, outsider, monkeypatch
):
    monkeypatch.setattr(protocol, "VERSION", protocol.VERSION + 1)
    waiting = outsider.score("Waiting", noise=1)
    assert "must re-score" in outsider.entry(waiting)["queue"]["cause"]
    page = rescore(admin, bench)
    work("rank", "lpips")
    admin.press(page, "publish")
    assert names()[0] == (1, "Waiting")
    assert board()["signature"].startswith(f"protocol:{protocol.VERSION}|")


def test_only_stale_entries_can_be_chosen(entries, bench, owner, admin):
    incomplete = owner.score("Without LPIPS", noise=3)
    jobs.cancel(evaluation__submission=incomplete)
    rescore(admin, bench, stale_only="on")
    assert [e.submission for e in Rescore.objects.get().evaluations.all()] == [incomplete]


def test_a_changed_file_keeps_its_old_score(entries, bench, admin, tmp_path):
    before = board()
    path = tmp_path / "files" / entries[0].predictions.chunks.get(offset=0).name
    path.write_bytes(
        path.read_bytes()[:4000] + np.float32(9).tobytes() * 999 + path.read_bytes()[7996:]
    )
    page = rescore(admin, bench)
    work("rank", "lpips")
    assert board() == before
    assert "stored file is damaged" in admin.browser.get(page).text


def test_files_are_kept_by_default(bench, owner):
    private = owner.score(visibility="private")
    retention.apply()
    assert Blob.objects.get(submission=private).expires_at is None


def test_an_entry_whose_file_expired_is_listed_and_then_unranked(
    entries, bench, owner, admin, with_mail, mailoutbox
):
    expiring, reprieved = entries
    Benchmark.objects.update(keep_days=7)
    for submission in entries:
        owner.call("patch", f"entries/{submission.key}", visibility="private")
    owner.call("patch", f"entries/{reprieved.key}", visibility="public")
    mail.send_outbox()
    assert "The file of Old will be deleted" in mailoutbox[0].subject
    Blob.objects.filter(expires_at__lte=timezone.now() + timedelta(days=8)).update(
        expires_at=timezone.now()
    )
    blobs.delete_expired()
    owner.call("patch", f"entries/{expiring.key}", visibility="public")
    assert names() == [(1, "Old"), (2, "New")]

    old_signature, page = board()["signature"], stage_correction(admin, bench)
    work("rank", "lpips")
    assert f"{expiring}: its file has expired" in admin.browser.get(page).text
    admin.press(page, "publish")
    assert names() == [(1, "New"), (None, "Old")]
    assert f"Unranked: {old_signature}" in Client().get("/boards/bench/").text


def test_hiding_and_verifying_show_at_once_and_are_audited(entries, admin):
    names()
    admin.press("/admin/leaderboard/submission/", "hide", _selected_action=entries[0].pk)
    admin.press("/admin/leaderboard/submission/", "mark", _selected_action=entries[1].pk)
    assert [(e["rank"], e["name"], e["verified"]) for e in board()["entries"]] == [(1, "New", True)]
    log = admin.browser.get("/admin/leaderboard/auditentry/?q=old")
    assert [found.action for found in log.context["cl"].result_list] == ["hidden"]
    assert f'submission/{entries[0].pk}/change/">{entries[0]}</a>' in log.text


def test_an_implausibly_perfect_score_is_flagged(entries, outsider, admin):
    cheat = outsider.score("Oracle", TRUTH, values="probabilities")
    flagged = admin.browser.get("/admin/leaderboard/submission/?flag=perfect")
    assert list(flagged.context["cl"].result_list) == [cheat]


def test_rescoring_a_failed_entry_scores_it_and_a_hopeless_one_says_so(bench, owner, admin):
    def press_rescore(entry):
        return admin.open_form(f"/admin/leaderboard/submission/{entry.pk}/rescore/")(reason="Again")

    failed = owner.send()
    setbacks.fail(jobs.claim("rank", "unlucky").held(), "It broke.")
    assert "0 of 1 ranked" in press_rescore(failed)
    work()
    assert names() == [(1, "Method")]
    owner.call("delete", f"entries/{failed.key}")
    assert "Nothing can be re-scored" in press_rescore(failed)


def test_the_board_tells_a_failed_lpips_from_one_that_waits(bench, owner, admin):
    def cell():
        return re.search(r'"hint">(waiting|failed)<', Client().get("/boards/bench/").text)[1]

    owner.score()
    assert cell() == "waiting"
    Job.objects.filter(kind="diagnostics").delete()
    setbacks.fail(jobs.claim("lpips", "unlucky").held(), "It broke.")
    assert cell() == "failed"
    rescore(admin, bench)
    assert cell() == "waiting"


def rescore_entry(admin, entry):
    admin.open_form(f"/admin/leaderboard/submission/{entry.pk}/rescore/")(reason="Again")
    return f"/admin/leaderboard/rescore/{Rescore.objects.latest('pk').pk}/change/"


def test_an_entry_that_failed_in_a_staged_rescore_is_mended_by_its_own(entries, bench, admin):
    page = stage_correction(admin, bench)
    setbacks.fail(jobs.claim("rank", "unlucky").held(), "It broke.")
    work("rank", "lpips")
    text = admin.browser.get(page).text
    assert "1 of 2 ranked" in text and "It broke." in text

    rescore_entry(admin, entries[0])
    work("rank", "lpips")
    text = admin.browser.get(page).text
    assert "2 of 2 ranked, 2 complete" in text and "It broke." not in text
    admin.press(page, "publish")
    assert names() == [(1, "New"), (2, "Old")]


@pytest.mark.parametrize("staged", [False, True])
def test_cancelling_puts_a_refused_entry_back_as_it_was(bench, owner, admin, staged):
    refused = owner.score(array=TRUTH * np.float32(0.5))
    before = owner.entry(refused)
    if staged:
        stage_correction(admin, bench)
    admin.press(rescore_entry(admin, refused), "cancel")
    after = owner.entry(refused)
    assert (before["status"], owner.remaining()) == ("refused", 100) and after["file_expires_at"]
    assert after | {"file_expires_at": None} == before | {"file_expires_at": None}
    assert not Job.objects.filter(state__in=Job.OPEN).exists()


def test_cancelling_leaves_a_new_entry_in_the_queue(bench, owner, admin):
    admin.press(rescore_entry(admin, owner.send()), "cancel")
    work()
    assert names() == [(1, "Method")]


def test_a_rescore_lets_no_reserve_replace_a_finalist_withdrawn_after_closing(bench, owner, admin):
    chosen = owner.score("Chosen", make_logits(TRUTH | CORRECTED))
    owner.score("Reserve", noise=9)
    finals.move_closing(bench, timezone.now())
    owner.call("delete", f"entries/{chosen.key}")
    page = stage_correction(admin, bench)
    work("rank", "lpips")
    admin.press(page, "publish")
    finals.reveal(None, bench)
    assert (names(), names("?board=final")) == ([(1, "Reserve")], [])
