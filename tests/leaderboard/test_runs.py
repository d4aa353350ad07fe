"""A model's run in pieces, which workers share and teams take turns at."""

import time
from datetime import timedelta
from threading import Thread

import pytest
from django.db import connection
from django.utils import timezone

import scoring
from leaderboard.models import Benchmark, Blob, Chunk, Evaluation, Job, Piece, Run, Submission
from leaderboard.queries import operations
from leaderboard.services import blobs, forecasts, jobs, orphans, rescores, runs, workers
from leaderboard.tasks import runner_for
from leaderboard.worker import model_jobs
from scoring.arrays import read_clips
from scoring.errors import InputError
from scoring.sandbox import parent
from tests import onnx_models as made
from tests.leaderboard.site import TRUTH, time_passes, work
from tests.leaderboard.test_models import STATUS, make
from tests.support import make_logits, npy


@pytest.fixture
def worker(db, settings, monkeypatch):
    """With one core. Its trial is a job by itself, and so is each clip."""
    settings.PIECE_SECONDS = 1e-6
    monkeypatch.setattr("leaderboard.worker.sandboxes.children_for", lambda _: 1)
    return runner_for("models")


def steps(worker, count):
    assert all(worker.run_next() for _ in range(count))


def output_of(entry):
    with entry.evaluations.last().forecast.open() as file:
        return next(read_clips(file).batches(len(TRUTH)))


def test_a_lost_worker_loses_its_piece_alone_and_all_scores_are_of_one_output(worker, owner):
    make("sealed")
    entry = owner.send("Random", made.RANDOM)
    steps(worker, 2)
    assert runs.take_piece(jobs.claim("models", "doomed"), 2, 1) == range(1, 3)
    work("models")
    assert [piece.first_clip for piece in Piece.objects.all()] == [0, 3, 4, 5]
    kept = set(Chunk.objects.values_list("name", flat=True))

    Job.objects.filter(state="running").update(heard_at=timezone.now() - timedelta(minutes=1))
    workers.sweep()
    time_passes()
    work("models", "lpips")
    assert kept < set(Chunk.objects.values_list("name", flat=True))
    result = Evaluation.objects.get()
    for role, clips in {"public": slice(3), "private": slice(3, 5)}.items():
        expected = scoring.score(output_of(entry)[clips], TRUTH[clips])["metrics"]
        assert result.analysis[role]["metrics"] == pytest.approx(expected, abs=1e-7)

    left = [result.forecast_id, result.run.showcase_id]
    Job.objects.update(heard_at=timezone.now() - timedelta(hours=1))
    runs.delete_unneeded()
    blobs.delete_expired()
    assert not Blob.objects.filter(pk__in=left).exists() and not Piece.objects.exists()
    assert Job.objects.filter(kind="model").count() == 1


def test_a_worker_that_dies_while_it_ranks_repeats_no_clip(worker, owner, monkeypatch):
    make("both")
    entry = owner.send("M", made.model())
    with monkeypatch.context() as patch:
        patch.setattr(model_jobs, "_rank", lambda *_: 1 / 0)
        work("models")
    monkeypatch.setattr(parent.Child, "ask", lambda *_, **__: pytest.fail("It ran again"))
    time_passes()
    work("models")
    assert owner.entry(entry)["status"] == "ranked"


def test_a_piece_that_is_slower_than_its_trial_promised_ends_early(worker, owner, settings):
    make("both")
    entry = owner.send("M", made.model())
    steps(worker, 1)
    claim = jobs.claim("models", "w")
    settings.PIECE_SECONDS, run = 1000, Run.objects.get()
    arguments = worker._sandboxes, claim, run, model_jobs.Setting(), lambda *_: None
    assert not model_jobs._do_piece(*arguments, deadline=time.monotonic())
    assert Job.objects.get(state="queued").clips == range(1, 6)
    work("models")
    assert owner.entry(entry)["status"] == "ranked"


def test_towards_the_end_a_worker_takes_only_its_share(worker, owner, settings):
    make("both")
    owner.send("M", made.model())
    steps(worker, 1)
    settings.PIECE_SECONDS = 1000
    workers.report("all of them", "models", "CPU", 2, busy=True)
    taken = [runs.take_piece(jobs.claim("models", "w"), 1, 5) for _ in range(3)]
    assert taken == [range(3), range(3, 5), range(5, 6)]


def test_a_run_begins_only_if_the_disk_has_room_for_all(worker, owner, settings, monkeypatch):
    make("both")
    first, second = (owner.send("M", made.model(gain=gain)) for gain in (6, 7))
    one_and_a_half = settings.SPARE_DISK_BYTES + 6 * TRUTH.size
    monkeypatch.setattr(blobs.storage.__class__, "free_bytes", lambda _: one_and_a_half)
    steps(worker, 2)
    assert [owner.entry(each)["status"] for each in (first, second)] == ["scoring", "queued"]
    work("models")
    time_passes()
    work("models")
    assert owner.entry(second)["status"] == "ranked"


def test_teams_take_turns_by_the_time_that_they_have_used(worker, owner, outsider):
    make("both")
    large, second = (owner.send("M", made.model(gain=gain)) for gain in (6, 7))
    steps(worker, 3)
    Job.objects.filter(evaluation__submission=large).update(core_seconds=1000)
    small = outsider.send("Small", made.model())
    for entry in (small, second):
        left = Run.objects.get(evaluation__submission=large).clips_left
        while Submission.objects.get(pk=entry.pk).state == "pending":
            steps(worker, 1)
        assert Run.objects.get(evaluation__submission=large).clips_left == left > 0


@pytest.mark.parametrize("takes", ["sealed", "both"])
def test_only_published_inputs_show_how_far_a_run_is(takes, worker, owner, admin):
    make(takes)
    entry, shown = owner.send("M", made.model()), []
    worker.beat()
    for seconds in (1, 3000, 1, 9000):
        steps(worker, 1)
        Job.objects.filter(state="queued").update(message=f"A setback after {seconds} s.")
        page = owner.browser.get(entry.get_absolute_url())
        shown.append(
            repr([owner.entry(entry), page.context["stage"], Benchmark.objects.get().revision])
        )
        assert "should be ranked by about" in page.text
    assert len(set(shown)) == (1 if takes == "sealed" else 4)
    assert owner.entry(entry)["queue"]["percent"] == (None if takes == "sealed" else 50)
    assert "3 of 6" in admin.browser.get(STATUS).text


def test_the_estimate_follows_the_trial_the_cores_and_the_queue(worker, owner, monkeypatch):
    make("sealed")
    real = runs.begin
    monkeypatch.setattr(runs, "begin", lambda c, t, *more: real(c, t | {"seconds": 1200}, *more))
    workers.report("other", "models", "CPU", 2, busy=False)
    entries = [owner.send("M", made.model(gain=gain)) for gain in (6, 7)]
    steps(worker, 2)
    hours = [
        (Run.objects.get(evaluation__submission=each).due_at - timezone.now()) / timedelta(hours=1)
        for each in entries
    ]
    assert hours == pytest.approx([1, 2], abs=0.04)


@pytest.mark.parametrize(("jobs_done", "remaining"), [(0, 100), (2, 99)])
def test_withdrawing_stops_the_work_and_is_free_only_before_it(jobs_done, remaining, worker, owner):
    make("both")
    entry = owner.send("M", made.model())
    steps(worker, jobs_done)
    owner.call("delete", f"entries/{entry.key}")
    assert not worker.run_next() and owner.remaining() == remaining


@pytest.mark.django_db(transaction=True)
def test_withdrawing_ends_a_long_clip_at_once(owner):
    make("both", model_seconds=600)
    entry, worker = owner.send("M", made.looping(10_000)), runner_for("models")
    thread = Thread(target=lambda: (worker.run_next(), connection.close()), daemon=True)
    thread.start()
    while not Run.objects.exists():
        time.sleep(0.05)
    owner.call("delete", f"entries/{entry.key}")
    worker.beat()
    thread.join(20)
    assert not thread.is_alive()


def test_a_piece_that_fails_a_rescore_ends_its_run_and_is_listed(worker, owner, admin, monkeypatch):
    bench = make("both")
    owner.send("M", made.model())
    work("models", "lpips")
    rescores.start(admin.user, bench, "Again")

    def fail_on_the_first_clip(claim, done, *more, real=runs.save_piece):
        if done.start == 0:
            raise InputError("No.")
        return real(claim, done, *more)

    monkeypatch.setattr(runs, "save_piece", fail_on_the_first_clip)
    steps(worker, 3)
    for _ in range(2):
        time_passes()
        steps(worker, 1)
    assert operations.standing_failures().count() == 1
    assert not Job.objects.filter(state__in=Job.OPEN).exists()


@pytest.mark.parametrize(("takes", "latency"), [("both", 1230), ("sealed", 1500)])
def test_latency_is_of_the_public_clips_on_the_commonest_processor(
    takes, latency, worker, owner, monkeypatch
):
    make(takes)
    entry = owner.send("M", made.model())
    steps(worker, 1)
    # The last three clips are private or in the showcase.
    for hardware, seconds in [("A", 1), ("B", 9), ("A", 1.46), *[("B", 50)] * 3]:

        def ask(self, do, *more, real=parent.Child.ask, seconds=seconds, **named):
            return real(self, do, *more, **named) | {"seconds": seconds}

        with monkeypatch.context() as patch:
            patch.setattr("scoring.sandbox.running.processor", lambda name=hardware: name)
            patch.setattr(parent.Child, "ask", ask)
            steps(worker, 1)
    facts = owner.entry(entry)["model"]
    assert (facts["latency_ms"], facts["hardware"]) == (latency, "A")
    assert "not counted" in owner.browser.get(entry.get_absolute_url()).text.lower()


@pytest.fixture
def set_disk_size(monkeypatch):
    """Simulate a disk on which `free_clips` float32 clips of output fit from now on."""

    def count_stored_bytes():
        return sum(Chunk.objects.values_list("size", flat=True))

    def set_size(free_clips):
        total_bytes = count_stored_bytes() + int(free_clips * 4 * TRUTH[0].size)
        monkeypatch.setattr(
            blobs.storage.__class__, "free_bytes", lambda _: total_bytes - count_stored_bytes()
        )

    return set_size


def test_an_upload_cannot_take_the_space_of_running_models(worker, owner, set_disk_size):
    make("both")
    content = npy(make_logits(TRUTH))
    earlier_upload = owner.begin(len(content))["Location"]
    for gain in (6, 7):
        owner.send("M", made.model(gain=gain))
    steps(worker, 2)
    set_disk_size(free_clips=12.5)
    assert owner.begin(len(content)).status_code == 507
    assert owner.patch(earlier_upload, 0, content).status_code == 507
    assert owner.begin(5000).status_code == 201


def test_runs_that_lose_their_space_show_why_and_finish_in_turn(worker, owner, set_disk_size):
    make("sealed")
    submissions = [owner.send("M", made.model(gain=gain)) for gain in (6, 7)]
    steps(worker, 2)
    set_disk_size(free_clips=8)
    work("models")
    assert [owner.entry(each)["status"] for each in submissions] == ["ranked", "scoring"]
    assert "disk is full" in owner.browser.get(submissions[1].get_absolute_url()).text

    Job.objects.filter(kind__in=["diagnostics", "lpips"]).update(state="cancelled")
    runs.delete_unneeded()
    blobs.delete_expired()
    time_passes()
    work("models")
    assert owner.entry(submissions[1])["status"] == "ranked"


def test_output_written_after_a_withdrawal_is_deleted(worker, owner, settings, monkeypatch):
    make("both")
    submission = owner.send("M", made.model())
    steps(worker, 1)
    forecast = Evaluation.objects.get().forecast

    def finish_after_suspension(writer, finish=forecasts.Writer.finish):
        owner.call("delete", f"entries/{submission.key}")
        runs.delete_unneeded()
        blobs.delete_expired()
        return finish(writer)

    monkeypatch.setattr(forecasts.Writer, "finish", finish_after_suspension)
    steps(worker, 1)
    assert blobs.storage.names_in(forecast.folder)
    settings.STALLED_SECONDS = -1
    orphans.delete_orphan_files()
    assert not blobs.storage.exists(forecast.folder)
