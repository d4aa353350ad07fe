"""The queue. Rows here are the truth about what is to do; the broker only rings the bell."""

import logging
import uuid
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from leaderboard.celery import wake
from leaderboard.models import Edition, Evaluation, Job, Rescore, Submission
from leaderboard.queries import operations, turns
from leaderboard.services import mail
from leaderboard.services.locking import writing
from scoring.results.stages import JOBS, RANK, RANK_MODEL, RANKING_JOBS, Queue, Stage

logger = logging.getLogger(__name__)
# How far into the queue a claim looks for jobs that can share a pass, and how many may.
_LOOKED_AT, _MOST_TOGETHER = 30, 10


class ClaimLostError(Exception):
    """The job was cancelled, or given to another worker."""


@dataclass(frozen=True)
class Claim:
    token: uuid.UUID
    jobs: list[Job]

    def held(self) -> QuerySet[Job]:
        """Its jobs that have been neither cancelled nor given to another worker."""
        return Job.objects.filter(claim=self.token, state=Job.State.RUNNING)


def enqueue(
    submissions: list[Submission],
    edition: Edition,
    rescore: Rescore | None,
    priority: int,
    entry_was: dict[str, Any] | None = None,
) -> None:
    evaluations = Evaluation.objects.bulk_create(
        Evaluation(submission=submission, edition=edition, rescore=rescore, entry_was=entry_was)
        for submission in submissions
    )
    add_jobs([e for e in evaluations if not e.submission.is_model], RANK, priority)
    add_jobs([e for e in evaluations if e.submission.is_model], RANK_MODEL, priority)


def add_jobs(evaluations: list[Evaluation], stage: Stage, priority: int) -> None:
    Job.objects.bulk_create(
        Job(evaluation=e, kind=stage.key, priority=priority) for e in evaluations
    )
    if evaluations:
        transaction.on_commit(partial(wake, stage.queue.value))


def cancel(**jobs: Any) -> None:
    Job.objects.filter(state__in=Job.OPEN, **jobs).update(state=Job.State.CANCELLED, claim=None)


@writing()
def claim(queue: str, worker: str, *, every_stage: bool = False) -> Claim | None:
    """With `every_stage`, also the other jobs of the entries that it takes."""
    ready = (
        turns.ready_jobs(queue)
        .select_related("evaluation__edition__dataset", "evaluation__submission__benchmark")
        .defer("evaluation__analysis")
    )
    new = turns.new_jobs_in_turn(queue)[:_LOOKED_AT]
    front = sorted(ready.filter(pk__in=new), key=lambda job: new.index(job.pk)) or list(
        ready[:_LOOKED_AT]
    )
    if not front:
        return None
    # Stages are declared quickest first, so no entry's quick stage waits for slow ones.
    first, *others = sorted(front, key=lambda job: (job.priority, list(JOBS).index(job.kind)))
    company = [job for job in others if _can_share_a_pass(first, job)]
    chosen = [first, *company][: 1 if first.kind in RANKING_JOBS else _MOST_TOGETHER]
    if every_stage and not first.alone:
        entries = [job.evaluation_id for job in chosen]
        chosen += ready.filter(evaluation__in=entries, alone=False).exclude(kind=first.kind)
    token = uuid.uuid4()
    Job.objects.filter(pk__in=[job.pk for job in chosen], state=Job.State.QUEUED).update(
        state=Job.State.RUNNING,
        claim=token,
        attempts=F("attempts") + 1,
        worker=worker,
        percent=0,
        heard_at=timezone.now(),
    )
    return Claim(token, chosen)


def _can_share_a_pass(first: Job, second: Job) -> bool:
    same_truth = first.evaluation.edition_id == second.evaluation.edition_id
    alike = (first.kind, first.priority) == (second.kind, second.priority)
    return same_truth and alike and not first.alone and not second.alone


def heartbeat(claim: Claim, percent: int) -> bool:
    """False once none of the claim's jobs is this worker's any more."""
    return claim.held().update(heard_at=timezone.now(), percent=percent) > 0


def end_unscored(submission: Submission, state: str, message: str) -> None:
    cancel(evaluation__submission=submission)
    submission.state, submission.message = state, message
    submission.save()
    logger.info("Entry %s is %s: %s", submission.key, state, message)
    mail.tell_team(submission, "not_scored")


def ring_for_idle_workers() -> None:
    """In case a message was lost, or a postponed job has become ready."""
    for queue in Queue:
        if turns.ready_jobs(queue).exists():
            for _ in operations.live_workers().filter(kind=queue, busy=False):
                wake(queue.value)
