"""The state of workers, queues and storage."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Case, Count, Exists, F, Min, OuterRef, Q, QuerySet, Sum, When
from django.utils import timezone

from leaderboard.models import Benchmark, Blob, Job, Mail, Rescore, Run, Upload, Worker
from leaderboard.queries import damage, turns
from leaderboard.queries.shapes import Progress
from leaderboard.storage.chunked import storage
from scoring.results.stages import JOBS, RANK_MODEL, RANKING_JOBS, Queue, keys_in

DISK_FULL_CAUSE = "The server's disk is full. Scoring continues when there is space."


def silent_since() -> datetime:
    return timezone.now() - timedelta(seconds=settings.SILENT_SECONDS)


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(heard_at__gte=silent_since())


def open_runs() -> QuerySet[Run]:
    pieces = Job.objects.filter(state__in=Job.OPEN, kind=RANK_MODEL.key)
    return Run.objects.filter(evaluation__in=pieces.values("evaluation"))


def progress_of(job: Job) -> Progress:
    queued = job.state == Job.State.QUEUED
    found: Progress = {
        "step": job.kind,
        "place": turns.place_of(job) if queued and not job.is_piece else None,
        "percent": None if queued or job.kind == RANK_MODEL.key else job.percent,
        "due_at": None,
        "worker_alive": live_workers().filter(kind=job.stage.queue).exists(),
        "cause": job.message if queued else "",
    }
    if job.is_piece:
        run, clips = job.evaluation.run, job.evaluation.submission.benchmark.clips
        found["due_at"] = run.due_at
        postponed = run.evaluation.jobs.filter(state=Job.State.QUEUED).exclude(message="")
        if run.hidden:
            # A model could leak its inputs through its speed or its failures, but it has no
            # influence on the size of its output.
            postponed = postponed.filter(message=DISK_FULL_CAUSE)
        else:
            found["percent"] = 100 * (clips - run.clips_left) // clips
        found["cause"] = postponed.values_list("message", flat=True).first() or ""
    return found


def standing_failures() -> QuerySet[Job]:
    """Failed jobs that still matter: nothing has run since, and the signature is in use."""
    later = Job.objects.filter(
        evaluation__submission=OuterRef("evaluation__submission"),
        evaluation__edition=OuterRef("evaluation__edition"),
        kind__in=[*RANKING_JOBS, OuterRef("kind")],
        pk__gt=OuterRef("pk"),
    ).exclude(Q(state=Job.State.CANCELLED) | Q(evaluation=OuterRef("evaluation"), end_clip__gt=0))
    in_use = Q(evaluation__edition=F("evaluation__submission__benchmark__edition")) | Q(
        evaluation__rescore__state=Rescore.State.STAGED
    )
    return Job.objects.filter(
        in_use, ~Exists(later), state=Job.State.FAILED, evaluation__submission__withdrawn=False
    )


def status() -> dict[str, Any]:
    queued = Q(state=Job.State.QUEUED)
    jobs = Job.objects.select_related("evaluation__submission").defer("evaluation__analysis")
    served = Q(kind__in=[key for worker in live_workers() for key in keys_in(worker.kind)])
    return {
        "workers": Worker.objects.annotate(alive=Q(heard_at__gte=silent_since())).order_by(
            "-alive", "-kind", "-heard_at"
        ),
        "queues": [
            {
                "label": ", ".join(JOBS[key].label for key in keys_in(queue)),
                "workers": live_workers().filter(kind=queue).count(),
            }
            | Job.objects.filter(kind__in=keys_in(queue), state__in=Job.OPEN).aggregate(
                queued=Count("pk", filter=queued),
                running=Count("pk", filter=~queued),
                oldest=Min("created_at", filter=queued),
            )
            for queue in Queue
        ],
        "runs": open_runs().select_related("evaluation__submission__benchmark").order_by("due_at"),
        "waiting": jobs.annotate(served=Case(When(served, then=True), default=False)).filter(
            queued, ~Q(message="") | Q(served=False)
        )[:50],
        "failures": jobs.filter(pk__in=standing_failures()).order_by("-pk")[:50],
        "damaged": damage.listing(),
        "unsent_mail": Mail.objects.count(),
        "stored_bytes": Blob.objects.aggregate(total=Sum("size"))["total"] or 0,
        "upload_bytes": Upload.objects.aggregate(total=Sum("blob__size"))["total"] or 0,
        "free_bytes": storage.free_bytes(),
        "benchmarks": Benchmark.objects.annotate(bytes=Sum("submissions__predictions__size")),
    }
