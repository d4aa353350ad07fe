"""Nothing stays stuck, and a failure is never a score."""

import errno
import io
import os
import tempfile
from datetime import timedelta

import numpy as np
import pytest
import torch
from django.utils import timezone
from safetensors.torch import load_file, save_file

import scoring
from leaderboard.models import Evaluation, Job, Worker
from leaderboard.services import jobs, mail, setbacks, workers
from leaderboard.worker import scorer
from leaderboard.worker.runner import Runner
from scoring.engine.batches import Setting
from scoring.kernels.perceptual import load_network
from scoring.results import statistics
from tests.leaderboard.site import (
    INPUTS,
    TRUTH,
    board,
    make_benchmark,
    material,
    names,
    time_passes,
    work,
)
from tests.support import assert_same_figures, make_logits

STATUS = "/admin/leaderboard/worker/"
pytestmark = pytest.mark.usefixtures("bench")


def fall_silent():
    Job.objects.update(heard_at=timezone.now() - timedelta(minutes=1))
    workers.sweep()
    time_passes()


@pytest.fixture
def other_weights(tmp_path, monkeypatch):
    """Switches workers to a weights folder that the test fills."""

    def switch():
        monkeypatch.setenv("ETIDE_WEIGHTS_DIR", str(tmp_path))
        load_network.cache_clear()
        return tmp_path / "alex.safetensors"

    yield switch
    load_network.cache_clear()


def test_the_rank_comes_first_and_lpips_fills_in(owner):
    submission = owner.send()
    assert owner.entry(submission)["status"] == "queued"
    work("rank")
    entry = owner.entry(submission)
    assert (entry["rank"], entry["metrics"]["lpips"], entry["lpips_status"]) == (1, None, "pending")
    work("lpips")

    evaluation = Evaluation.objects.get()
    assert_same_figures(
        evaluation.analysis["public"], scoring.score(make_logits(TRUTH)[:3], TRUTH[:3])
    )
    assert board()["entries"][0]["metrics"]["lpips"] == round(
        evaluation.headline["public"]["metrics"]["lpips"], 4
    )
    kept = statistics.load(io.BytesIO(evaluation.finished.get(stage="lpips").statistics.read()))
    assert kept["lpips"].shape == (6, 10) and (kept["lpips"] > 0).all()


def test_baselines_go_through_the_same_queue():
    make_benchmark("based", material(inputs=INPUTS))
    assert board(slug="based")["entries"] == []
    work()
    entries = {entry["name"]: entry for entry in board(slug="based")["entries"]}
    repeated = INPUTS[:3, -1:].repeat(10, axis=1)
    expected = scoring.score(repeated, TRUTH[:3], values="probabilities", lpips=None)
    assert len(entries) == 4
    assert entries["Always empty"]["metrics"]["aiou"] == 0
    assert entries["Always empty"]["metrics"]["mse"] == pytest.approx(TRUTH[:3].mean(), rel=1e-3)
    assert entries["Persistence"]["metrics"]["aiou"] == round(expected["metrics"]["aiou"], 4)


def test_the_page_shows_the_queue_place_and_whether_a_worker_lives(owner):
    _, second = owner.send(noise=1), owner.send(noise=2)
    page = owner.browser.get(second.get_absolute_url()).text
    assert "Place 2 in the queue" in page and "No worker is running" in page
    Runner("rank").beat()
    assert "A worker is running" in owner.browser.get(second.get_absolute_url()).text


def test_a_silent_workers_job_is_taken_back_and_its_late_result_ignored(owner):
    submission = owner.send()
    abandoned = jobs.claim("rank", "gone")
    workers.sweep()
    assert Job.objects.get().state == "running"

    fall_silent()
    scorer.rank(abandoned, Setting(), lambda *_: None)
    assert owner.entry(submission)["status"] == "queued"
    assert not jobs.heartbeat(abandoned, 50)
    work()
    assert names() == [(1, "Method")]


def test_the_sweeper_rings_again_only_for_idle_workers(owner, monkeypatch):
    rung = []
    monkeypatch.setattr(jobs, "wake", rung.append)
    owner.send()
    workers.sweep()
    Runner("rank").beat()
    workers.sweep()
    Worker.objects.update(busy=True)
    workers.sweep()
    assert rung == ["rank"]


def test_a_worker_that_hears_no_message_does_overdue_jobs_anyway(owner):
    owner.send()
    Runner("rank").run_overdue()
    assert names() == []
    Job.objects.update(not_before=timezone.now() - timedelta(minutes=1))
    Runner("rank").run_overdue()
    assert names() == [(1, "Method")]


def test_three_deaths_fail_an_entry_without_charge_and_an_admin_can_requeue_it(
    owner, admin, with_mail, mailoutbox
):
    submission = owner.send()
    for _ in range(3):
        assert jobs.claim("rank", "doomed")
        fall_silent()
    entry = owner.entry(submission)
    assert (entry["status"], entry["metrics"], owner.remaining()) == ("failed", None, 100)
    assert jobs.claim("rank", "next") is None
    assert "The worker stopped" in admin.browser.get(STATUS).text
    mail.send_outbox()
    assert [message.subject for message in mailoutbox] == [
        "[Etide Eval] Method was not scored on Bench"
    ] * 2

    admin.press("/admin/leaderboard/submission/", "requeue", _selected_action=submission.pk)
    work()
    assert names() == [(1, "Method")]


def test_an_admin_can_requeue_a_running_job(owner, admin):
    submission = owner.send()
    stuck = jobs.claim("rank", "stuck")
    admin.press("/admin/leaderboard/submission/", "requeue", _selected_action=submission.pk)
    work()
    assert not stuck.held().exists()
    assert names() == [(1, "Method")]


def test_lpips_jobs_go_together_but_alone_after_a_failure(owner):
    for noise in (1, 2, 3):
        owner.score(noise=noise)
    Job.objects.filter(kind="diagnostics").delete()
    assert len(jobs.claim("lpips", "doomed").jobs) == 3
    fall_silent()
    assert [job.attempts for job in Job.objects.filter(kind="lpips")] == [0, 0, 0]
    assert len(jobs.claim("lpips", "next").jobs) == 1


def test_without_weights_lpips_waits_with_its_cause(owner, other_weights, weights_folder):
    (file := other_weights()).write_bytes(b"not weights")
    submission = owner.score()
    for _ in range(4):
        work("lpips")
        time_passes()
    assert (
        "LPIPS must wait. The alex weights" in owner.browser.get(submission.get_absolute_url()).text
    )
    assert names() == [(1, "Method")]

    file.write_bytes((weights_folder / "alex.safetensors").read_bytes())
    work("lpips")
    assert owner.entry(submission)["lpips_status"] == "done"


def test_a_worker_with_other_weights_refuses_the_job(owner, other_weights, weights_folder):
    owner.score(noise=1)
    work("lpips")
    tensors = load_file(weights_folder / "alex.safetensors")
    save_file(tensors | {"features.3.bias": tensors["features.3.bias"] + 0.01}, other_weights())
    second = owner.score(noise=2)
    work("lpips")
    entry = owner.entry(second)
    assert entry["metrics"]["lpips"] is None and "not those of" in entry["queue"]["cause"]


def test_a_full_disk_postpones_a_job_without_spending_attempts(owner, monkeypatch):
    submission = owner.send()

    def full(_):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        for _ in range(4):
            work()
            time_passes()
    assert "disk is full" in owner.entry(submission)["queue"]["cause"]
    work()
    assert names() == [(1, "Method")]


def stored_file(tmp_path, blob):
    return tmp_path / "files" / blob.chunks.get(offset=0).name


@pytest.mark.parametrize("damage", [lambda b: None, lambda b: b[:-9], lambda b: b[::-1]])
def test_unreadable_truth_spends_no_attempt_and_the_waits_grow(owner, bench, tmp_path, damage):
    submission, path = owner.send(), stored_file(tmp_path, bench.live.dataset.truth)
    sound, waits = path.read_bytes(), []
    path.unlink() if damage(sound) is None else path.write_bytes(damage(sound))
    for _ in range(6):
        time_passes()
        work()
        waits.append(round((Job.objects.get().not_before - timezone.now()).total_seconds()))
    assert waits == [2, 4, 8, 16, 32, 32]
    assert (Job.objects.get().attempts, owner.entry(submission)["status"]) == (0, "queued")

    path.write_bytes(sound)
    time_passes()
    work()
    assert names() == [(1, "Method")]


@pytest.mark.parametrize("damage", ["lost", "short"])
def test_an_entry_whose_file_stays_unreadable_fails_in_the_end_and_is_not_blamed(
    owner, tmp_path, damage, monkeypatch
):
    monkeypatch.setattr(setbacks, "MOST_WAITS", 4)
    submission = owner.send()
    path, states = stored_file(tmp_path, submission.predictions), []
    path.unlink() if damage == "lost" else path.write_bytes(path.read_bytes()[:-9])
    for _ in range(5):
        time_passes()
        work()
        states.append(owner.entry(submission)["status"])
    assert (states, names(), owner.remaining()) == (["queued"] * 4 + ["failed"], [], 100)


def test_an_error_of_the_job_is_not_tried_again_at_once(owner, monkeypatch):
    owner.send()
    monkeypatch.setattr(scorer, "rank", lambda *_: 1 / 0)
    work()
    assert (Job.objects.get().state, Job.objects.get().attempts) == ("queued", 1)


def test_teams_take_turns(owner, outsider):
    for noise in (1, 2, 3):
        owner.send(f"Own {noise}", noise=noise)
    Runner("rank").run_next()
    late = [outsider.send(f"Other {noise}", noise=noise) for noise in (4, 5)]
    assert [outsider.entry(entry)["queue"]["place"] for entry in late] == [1, 3]
    work()
    order = Evaluation.objects.order_by("ranked_at").values_list("submission__name", flat=True)
    assert list(order) == ["Own 1", "Other 4", "Own 2", "Other 5", "Own 3"]


def test_files_that_fit_the_temporary_disk_only_one_by_one_get_their_lpips(owner, monkeypatch):
    entries = [
        owner.score(array=np.asfortranarray(make_logits(TRUTH, seed))) for seed in (1, 2, 3)
    ] + [owner.score()]
    spools = []

    def room_for_one(real=tempfile.TemporaryFile):
        if any(not spool.closed for spool in spools):
            raise OSError(errno.ENOSPC, "No space left on device")
        spools.append(real())
        return spools[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", room_for_one)
    for _ in range(2):
        time_passes()
        work("lpips")
    assert [owner.entry(entry)["lpips_status"] for entry in entries] == ["done"] * 4


def test_a_gpu_does_all_stages_in_one_job_unless_another_rank_waits(owner, checked_gpu):
    first, last = owner.send(noise=1), owner.send(noise=2)
    (runner := Runner("rank")).load_network()
    while runner.run_next():
        pass
    jobs_of = [Job.objects.filter(evaluation__submission=each).count() for each in (first, last)]
    assert (jobs_of, set(owner.entry(last)["stages"].values())) == ([3, 1], {"done"})
    assert Runner("lpips").run_next()
    assert checked_gpu.clips == [6, 6, 6]
    for entry, noise in ((first, 1), (last, 2)):
        expected = scoring.score(make_logits(TRUTH, noise=noise)[:3], TRUTH[:3], device="cpu")
        assert_same_figures(entry.evaluations.get().analysis["public"], expected)
        assert entry.evaluations.get().finished.filter(pictures__isnull=False).count() == 2


def test_on_a_gpu_missing_weights_hold_up_lpips_alone(owner, checked_gpu, other_weights):
    other_weights().write_bytes(b"not weights")
    first, last = owner.send(noise=1), owner.send(noise=2)
    (runner := Runner("rank")).load_network()
    while runner.run_next():
        pass
    for _ in range(2):
        time_passes()
        work("lpips")
    for entry in (first, last):
        assert list(owner.entry(entry)["stages"].values()) == ["done", "done", "waiting"]


def test_a_gpu_fault_postpones_the_job_and_ends_the_process(owner, checked_gpu, monkeypatch):
    submission, runner, exits = owner.send(), Runner("rank"), []
    runner.warm_up()

    def fault(_):
        raise torch.AcceleratorError("CUDA error: unspecified launch failure")

    checked_gpu.fault = fault
    monkeypatch.setattr("leaderboard.worker.runner.restart", lambda: exits.append(1))
    runner.run_next()
    assert (exits, Job.objects.get().attempts) == ([1], 0)
    assert "GPU failed" in owner.entry(submission)["queue"]["cause"]


def test_status_shows_dead_workers_and_what_waits_but_no_mended_failure(owner, admin):
    def status():
        return admin.browser.get(STATUS).context

    submission = owner.send()
    setbacks.fail(jobs.claim("rank", "gone").held(), "It broke.")
    assert [job.message for job in status()["failures"]] == ["It broke."]

    admin.press("/admin/leaderboard/submission/", "requeue", _selected_action=submission.pk)
    Runner("rank").beat()
    Worker.objects.update(heard_at=timezone.now() - timedelta(days=9))
    workers.forget_replaced()
    assert not status()["failures"]
    page = admin.browser.get(STATUS).text
    assert "<strong>Dead</strong>" in page and "No worker for this queue is alive" in page

    workers.report("new", "rank", "CPU", busy=False)
    workers.forget_replaced()
    assert ([worker.name for worker in status()["workers"]], list(status()["waiting"])) == (
        ["new"],
        [],
    )


def test_the_team_gets_one_mail_with_its_score(owner, admin, with_mail, mailoutbox):
    submission = owner.score("A & B")
    admin.press("/admin/leaderboard/submission/", "requeue", _selected_action=submission.pk)
    work("rank", "lpips")
    mail.send_outbox()
    aiou = owner.entry(submission)["metrics"]["aiou"]
    assert sorted(message.to for message in mailoutbox) == [
        ["mate@example.org"],
        ["owner@example.org"],
    ]
    assert f"A & B scored aIoU {aiou:.4f}" in mailoutbox[0].subject


def test_logs_name_the_entry(owner, caplog):
    submission = owner.score()
    assert f"Entry {submission.key} is ranked" in caplog.text


def test_a_cached_leaderboard_follows_every_status_of_a_job(owner):
    def get_status():
        return board()["entries"][0]["stages"]["lpips"]

    owner.score()
    statuses = [get_status()]
    Job.objects.filter(kind="diagnostics").delete()
    setbacks.postpone(jobs.claim("lpips", "first").held(), "No weights.")
    statuses.append(get_status())
    time_passes()
    claim = jobs.claim("lpips", "second")
    statuses.append(get_status())
    setbacks.give_back(claim.held())
    statuses.append(get_status())
    jobs.cancel(kind="lpips")
    assert [*statuses, get_status()] == ["pending", "waiting", "pending", "waiting", "absent"]
