from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import models, transaction
from django.utils import timezone

from leaderboard.models.benchmarks import Benchmark, Rescore
from leaderboard.models.evaluations import Evaluation
from leaderboard.models.people import Team, User
from leaderboard.models.revisions import touch
from leaderboard.models.submissions import Submission
from scoring.results.stages import JOBS, Stage

# A leaderboard shows of a job only what these fields determine.
_STATUS_FIELDS = {"state", "message", "end_clip"}


@contextmanager
def _track_status_changes(evaluation_ids: Iterable[int]) -> Iterator[None]:
    """Give a leaderboard a new revision if the block changes a job status that it shows.

    The progress of a model's shards changes no status, so the revision cannot leak it.
    """
    jobs = Job.objects.filter(
        evaluation__in=set(evaluation_ids), state__in=[*Job.OPEN, Job.State.FAILED]
    )

    def read_statuses() -> set[tuple[int, str, bool, bool]]:
        return {
            (job.evaluation_id, job.kind, job.state in Job.OPEN, job.is_postponed)
            for job in jobs.only("evaluation", "kind", *_STATUS_FIELDS)
        }

    with transaction.atomic(savepoint=False):
        previous_statuses = read_statuses()
        yield
        if changed_ids := {status[0] for status in previous_statuses ^ read_statuses()}:
            touch(edition__in=Evaluation.objects.filter(pk__in=changed_ids).values("edition"))


class JobQuerySet(models.QuerySet["Job"]):
    def update(self, **fields: Any) -> int:
        if _STATUS_FIELDS.isdisjoint(fields):
            return super().update(**fields)
        with _track_status_changes(self.values_list("evaluation", flat=True)):
            return super().update(**fields)

    def bulk_create(self, objs: Iterable[Any], *args: Any, **options: Any) -> list[Any]:
        jobs = list(objs)
        with _track_status_changes(job.evaluation_id for job in jobs):
            return super().bulk_create(jobs, *args, **options)


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Priority(models.IntegerChoices):
        NEW = 0
        RESCORE = 1
        # After an upgrade: a stage that a result lacks, or the correction of a result.
        CATCH_UP = 2

    OPEN = (State.QUEUED, State.RUNNING)
    MOST_ATTEMPTS = 3

    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="jobs")
    kind = models.CharField(max_length=30)  # a stage's key
    state = models.CharField(max_length=9, choices=State, default=State.QUEUED)
    priority = models.PositiveSmallIntegerField(choices=Priority)
    attempts = models.PositiveSmallIntegerField(default=0)
    # How often in a row it was put back for the cause in `message`. Each wait is longer.
    setbacks = models.PositiveIntegerField(default=0)
    # Set after a failure, so that a bad job cannot take others down with it again.
    alone = models.BooleanField(default=False)
    # Only the holder of this token may report on the job.
    claim = models.UUIDField(null=True, db_index=True)
    worker = models.CharField(max_length=200, blank=True)
    percent = models.PositiveSmallIntegerField(default=0)
    # A model's job has clips once its trial is passed. With none left, only the rank remains.
    first_clip = models.PositiveIntegerField(default=0)
    end_clip = models.PositiveIntegerField(default=0)
    # How long a model's job has had its cores, times their number.
    core_seconds = models.FloatField(default=0)
    # Why it waits, or why it failed.
    message = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    not_before = models.DateTimeField(default=timezone.now)
    heard_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["priority", "pk"]
        indexes = [models.Index(fields=["state", "kind", "priority", "id"])]

    def save(self, *args: Any, **options: Any) -> None:
        with _track_status_changes([self.evaluation_id]):
            super().save(*args, **options)

    @property
    def is_postponed(self) -> bool:
        """Whether it waits for the cause in `message`. Never for a shard, whose timing may leak."""
        return self.state == self.State.QUEUED and bool(self.message) and not self.is_piece

    @property
    def stage(self) -> Stage:
        return JOBS[self.kind]

    @property
    def is_piece(self) -> bool:
        return self.end_clip > 0

    @property
    def clips(self) -> range:
        return range(self.first_clip, self.end_clip)


class Worker(models.Model):
    name = models.CharField(max_length=200, primary_key=True)
    kind = models.CharField(max_length=30)  # its queue
    device = models.TextField()
    # That it runs models on.
    cores = models.PositiveSmallIntegerField(default=0)
    busy = models.BooleanField(default=False)
    heard_at = models.DateTimeField()

    class Meta:
        # In the admin, this model's page is the status page.
        verbose_name_plural = "status"


class Mail(models.Model):
    """The outbox. The sweeper sends and deletes, so a slow mail server delays nothing else."""

    recipient = models.ForeignKey(User, models.CASCADE, related_name="+")
    subject = models.TextField()
    body = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)


class SentForm(models.Model):
    """A form that is being answered or just was, in case it comes twice."""

    digest = models.CharField(max_length=64, primary_key=True)
    # Of its answer, once it has one.
    location = models.TextField(blank=True)
    cookies = models.TextField(blank=True)
    expires_at = models.DateTimeField()


class AuditEntry(models.Model):
    at = models.DateTimeField(auto_now_add=True)
    actor = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    action = models.CharField(max_length=60)
    subject = models.CharField(max_length=200)
    detail = models.TextField(blank=True)
    # One of these is the subject, for as long as it exists.
    benchmark = models.ForeignKey(Benchmark, models.SET_NULL, null=True, related_name="+")
    rescore = models.ForeignKey(Rescore, models.SET_NULL, null=True, related_name="+")
    submission = models.ForeignKey(Submission, models.SET_NULL, null=True, related_name="audit")
    team = models.ForeignKey(Team, models.SET_NULL, null=True, related_name="+")
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    class Meta:
        verbose_name_plural = "audit log"
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"{self.action}: {self.subject}"
