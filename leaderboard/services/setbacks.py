"""What becomes of a job that did not finish: it waits, it is tried again, or it fails."""

import logging
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.db.models import F, QuerySet
from django.utils import timezone

from leaderboard.models import Job, Submission
from leaderboard.services import jobs
from leaderboard.services.locking import writing

logger = logging.getLogger(__name__)
# For faults that may never pass. About half an hour, with the default heartbeat.
MOST_WAITS = 60


@writing()
def give_back(running: QuerySet[Job]) -> None:
    """As if they had never been claimed."""
    running.update(state=Job.State.QUEUED, claim=None, attempts=F("attempts") - 1)


@writing()
def postpone(
    running: QuerySet[Job], cause: str, *, alone: bool = False, for_ever: bool = True
) -> None:
    """For the server's own faults, which spend no attempt."""
    for job, shared in _with_sharing(running):
        job.attempts -= 1
        job.alone |= alone
        _put_back(job, cause)
        if job.setbacks > MOST_WAITS and not for_ever and not shared:
            _fail(job, cause)


@writing()
def retry(running: QuerySet[Job], cause: str) -> None:
    """For a fault that may be the job's own."""
    for job, shared in _with_sharing(running):
        if shared:
            job.attempts -= 1  # nobody knows which of the jobs was at fault
        job.alone = True
        _put_back(job, cause)
        if job.attempts >= Job.MOST_ATTEMPTS:
            _fail(job, f"Scoring failed {job.attempts} times. {cause}")


@writing()
def fail(running: QuerySet[Job], cause: str) -> None:
    """For a fault that another try cannot mend."""
    for job, _ in _with_sharing(running):
        _fail(job, cause)


def _with_sharing(running: QuerySet[Job]) -> Iterator[tuple[Job, bool]]:
    """Each job, and whether it was claimed together with others."""
    found = list(running.select_related("evaluation__submission").defer("evaluation__analysis"))
    claimed = Counter(job.claim for job in found)
    # One job's failure may cancel another.
    return ((job, claimed[job.claim] > 1) for job in found if running.filter(pk=job.pk).exists())


def _put_back(job: Job, cause: str) -> None:
    job.setbacks = job.setbacks + 1 if cause == job.message else 1
    # From half a heartbeat, doubling up to eight.
    seconds = settings.HEARTBEAT_SECONDS * 2 ** min(job.setbacks, 5) / 4
    job.state, job.claim, job.message = Job.State.QUEUED, None, cause
    job.not_before = timezone.now() + timedelta(seconds=seconds)
    job.save()
    key = job.evaluation.submission.key
    logger.warning("Entry %s, %s job, waits %.0f s: %s", key, job.kind, seconds, cause)


def _fail(job: Job, cause: str) -> None:
    job.state, job.claim, job.message = Job.State.FAILED, None, cause
    job.save()
    jobs.cancel(evaluation=job.evaluation, kind=job.kind)  # the other pieces of a run
    submission = job.evaluation.submission
    if submission.state == Submission.State.PENDING:
        submission.saw_hidden_clips = False  # the fault is ours
        remedy = "Your quota was not charged, and the organisers can run it again."
        jobs.end_unscored(submission, Submission.State.FAILED, f"{cause} {remedy}")
