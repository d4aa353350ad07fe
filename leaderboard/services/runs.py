"""A model's run, in pieces. One job waits with all the clips that are left.

A worker that claims it keeps a piece for itself, and queues the rest as a new job. So a piece fits
the worker's cores, and any number of workers can share an entry.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from math import ceil

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Sum
from django.utils import timezone

from leaderboard.celery import wake
from leaderboard.models import Blob, Chunk, Evaluation, Job, Piece, Run, Submission
from leaderboard.queries import operations, turns
from leaderboard.services import blobs
from leaderboard.services.jobs import Claim, ClaimLostError
from leaderboard.services.locking import writing
from scoring.results.costs import Trial, Usage

# A shorter piece is not worth a job.
_SHORTEST_SECONDS = 1


@writing()
def begin(
    claim: Claim,
    trial: Trial,
    counted: list[int],
    forecast: Blob,
    showcase: Blob | None,
    clip_bytes: int,
) -> Run:
    """After the trial. The job then has all clips, and `forecast` only the head of its file."""
    job = _own(claim)
    evaluation, benchmark = job.evaluation, job.evaluation.submission.benchmark
    blobs.discard(evaluation.forecast_id)  # of an earlier release's attempt
    blobs.keep(forecast, showcase)
    Evaluation.objects.filter(pk=evaluation.pk).update(forecast=forecast)
    hidden = not benchmark.inputs_were_public
    entry = Submission.objects.filter(pk=evaluation.submission_id)
    entry.update(began_test_clips=True, **{"saw_hidden_clips": True} if hidden else {})
    claim.held().update(first_clip=0, end_clip=benchmark.clips)
    return Run.objects.create(
        evaluation=evaluation,
        trial=trial,
        showcase=showcase,
        counted=counted,
        hidden=hidden,
        clips_left=benchmark.clips,
        clip_bytes=clip_bytes,
        clip_seconds=trial["seconds"],
        due_at=_due_at(job, benchmark.clips * trial["seconds"]),
    )


@writing()
def take_piece(claim: Claim, cores: int, clip_seconds: float) -> range:
    """At most its share of what is left, so that all workers end at about the same time."""
    job, clip_seconds = _own(claim), max(clip_seconds, 1e-4)
    share = max(len(job.clips) / max(cores, _all_cores()), _SHORTEST_SECONDS / clip_seconds)
    rounds = ceil(min(settings.PIECE_SECONDS / clip_seconds, share))
    _keep_only(job, job.clips[: rounds * cores])
    return job.clips


@writing()
def save_piece(
    claim: Claim, done: range, chunks: Sequence[Chunk], measured: bytes, usage: Usage
) -> bool:
    """True if it was the last. The job then stays the worker's, with only the rank left to do."""
    job = _own(claim)
    _keep_only(job, done)
    run = Run.objects.get(evaluation=job.evaluation_id)
    Piece.objects.create(run=run, first_clip=done.start, measured=measured, usage=usage)
    Chunk.objects.bulk_create(chunks)
    added = sum(chunk.size for chunk in chunks)
    Blob.objects.filter(pk=chunks[0].blob_id).update(size=F("size") + added)
    run.clips_left -= len(done)
    if usage["clips"]:
        run.clip_seconds = usage["seconds"] / usage["clips"]
    if not run.hidden:
        run.due_at = _due_at(job, run.clips_left * run.clip_seconds)
    run.save()
    if run.clips_left:
        claim.held().update(state=Job.State.DONE, claim=None, message="")
    else:
        claim.held().update(first_clip=done.stop)
    return not run.clips_left


@writing()
def charge(job: Job, core_seconds: float) -> None:
    """However the job has ended. Teams take turns by it."""
    Job.objects.filter(pk=job.pk).update(
        core_seconds=F("core_seconds") + core_seconds, heard_at=timezone.now()
    )


def delete_unneeded() -> None:
    """What is left of runs that have ended, and their output once every stage has read it."""
    open_jobs = Job.objects.filter(evaluation=OuterRef("pk"), state__in=Job.OPEN)
    ended = Evaluation.objects.filter(~Exists(open_jobs), forecast__isnull=False)
    spent = Job.objects.filter(
        state=Job.State.DONE, first_clip__lt=F("end_clip"), heard_at__lt=turns.remembered_since()
    )
    if ended.exists() or spent.exists():
        with writing():
            runs = Run.objects.filter(evaluation__in=ended)
            blobs.discard(*ended.values_list("forecast", flat=True))
            blobs.discard(*runs.values_list("showcase", flat=True))
            runs.delete()
            ended.update(forecast=None)
            spent.delete()


def _own(claim: Claim) -> Job:
    if job := claim.held().select_related("evaluation__submission__benchmark").first():
        return job
    raise ClaimLostError


def _keep_only(job: Job, clips: range) -> None:
    """The first ones of its clips. The others become a new job."""
    if clips.stop < job.clips.stop:
        rest = {"first_clip": clips.stop, "end_clip": job.end_clip}
        Job.objects.create(evaluation=job.evaluation, kind=job.kind, priority=job.priority, **rest)
        job.end_clip = clips.stop
        job.save(update_fields=["end_clip"])
        transaction.on_commit(partial(wake, job.stage.queue.value))


def _all_cores() -> int:
    return operations.live_workers().aggregate(all=Sum("cores"))["all"] or 1


def _due_at(job: Job, core_seconds: float) -> datetime:
    """To the next minute. Runs share the cores, and of the others only their estimates count."""
    now, alone = timezone.now(), core_seconds / _all_cores()
    others = operations.open_runs().exclude(evaluation=job.evaluation_id).filter(due_at__gt=now)
    rivals = others.filter(evaluation__jobs__priority__lte=job.priority).distinct()
    shared = sum(min(alone, (run.due_at - now).total_seconds()) for run in rivals)
    return (now + timedelta(seconds=alone + shared + 60)).replace(second=0, microsecond=0)
