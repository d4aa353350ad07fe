"""The automatic re-score of results that a release before 0.3.0 computed."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from leaderboard.models import Evaluation, Job, Mail, Rescore
from leaderboard.services import finals, jobs, rescores, setbacks
from tests.leaderboard.site import work

MIGRATION = import_module("leaderboard.migrations.0021_flag_results_for_correction")


@pytest.fixture
def old_submission(bench, owner):
    """It was ranked before the upgrade to 0.3.0, unlike the submission "New"."""
    submission = owner.score("Old", noise=1)
    MigrationRecorder.Migration.objects.update(applied=timezone.now())
    owner.score("New")
    Job.objects.filter(state="queued").delete()
    MIGRATION.flag_old_results(apps, SimpleNamespace(connection=connection))
    return submission


def test_the_old_score_stays_until_the_new_one_is_complete(old_submission, owner, with_mail):
    def list_history():
        history = owner.entry(old_submission)["history"]
        return [(past["reason"], past["current"]) for past in history]

    old_result = old_submission.evaluations.get()
    statistics = old_result.finished.get().statistics
    old_result.finished.create(stage="diagnostics", statistics=statistics)
    for _ in range(2):
        rescores.start_corrections()
    job = Job.objects.get(state="queued")
    assert (job.evaluation.submission, job.priority) == (old_submission, max(Job.Priority))
    work()
    assert list_history() == [(rescores.CORRECTION_REASON, False), ("", True)]
    Job.objects.filter(kind="lpips").delete()
    work("lpips")
    rescores.start_corrections()
    assert list_history() == [(rescores.CORRECTION_REASON, True), ("", False)]
    assert (Rescore.objects.count(), Mail.objects.count(), owner.remaining()) == (1, 0, 98)


@pytest.mark.parametrize("is_queued_before_reveal", [False, True])
def test_a_revealed_finalist_keeps_its_result(is_queued_before_reveal, old_submission, bench):
    old_result = old_submission.evaluations.get()
    if is_queued_before_reveal:
        rescores.start_corrections()
    finals.move_closing(bench, timezone.now())
    finals.reveal(None, bench)
    work()
    rescores.start_corrections()
    assert Evaluation.objects.get(submission__finalist=True, current=True) == old_result
    assert not Job.objects.filter(state__in=Job.OPEN).exists()


@pytest.mark.parametrize("outcome", ["failed", "cancelled"])
def test_a_failed_or_cancelled_correction_is_not_repeated(outcome, old_submission):
    rescores.start_corrections()
    if outcome == "failed":
        setbacks.fail(jobs.claim("rank", "unlucky").held(), "It broke.")
    else:
        rescores.cancel(None, Rescore.objects.get())
    rescores.start_corrections()
    assert not Job.objects.filter(state__in=Job.OPEN).exists()
