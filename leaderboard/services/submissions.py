"""What a team does with its entries."""

import logging
import math
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.utils import timezone

from leaderboard.details import tidy
from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Job, Rescore, Submission, User
from leaderboard.queries import rescores
from leaderboard.queries.quota import require_may_send, require_may_submit
from leaderboard.queries.visibility import benchmarks_for, submissions_for
from leaderboard.services import audit, blobs, finals, jobs, retention, uploads
from leaderboard.services.locking import writing
from scoring.protocol import Values

logger = logging.getLogger(__name__)
# What "verified" vouches for.
_CHECKED = {"name": "the name", "paper_url": "the paper link", "code_url": "the code link"}
# How an entry without a score has ended.
_OUTCOME = (
    "state",
    "message",
    "misdeclared",
    "duplicate_of_id",
    "saw_hidden_clips",
    "quota_exempt",
)


@writing()
def submit(
    user: User, upload_id: UUID, values: str, details: Mapping[str, Any], weights_bytes: int = 0
) -> Submission:
    """Turn a finished upload into an entry. If this is refused, the upload is kept."""
    # A client that missed our answer may ask again.
    if earlier := Submission.objects.filter(upload_id=upload_id, submitted_by=user).first():
        return earlier
    upload = user.uploads.filter(pk=upload_id, benchmark__in=benchmarks_for(user)).first()
    if upload is None:
        raise RefusalError("That upload has expired or was discarded. Send the file again.", 404)
    if upload.blob.size < upload.length:
        raise RefusalError(f"Only {upload.blob.size:,} of {upload.length:,} bytes have arrived.")
    uploads.require_taken(upload.benchmark, upload.length, is_model=upload.is_model)
    if weights_bytes and not (upload.is_model and weights_bytes < upload.length):
        raise RefusalError("weights_bytes is for a model that is followed by its weights.", 422)
    admission = require_may_send(user, upload.benchmark, upload.length)
    submission = Submission(
        benchmark=upload.benchmark,
        team=admission.team,
        only_mends=admission.only_mends,
        submitted_by=user,
        upload_id=upload_id,
        predictions=upload.blob,
        is_model=upload.is_model,
        weights_bytes=weights_bytes,
        filename=upload.filename,
        values=values,
    )
    set_details(submission, details)
    blobs.keep(upload.blob)
    upload.delete()
    queue_for_scoring(submission)
    logger.info("Entry %s is queued for %s", submission.key, submission.benchmark.slug)
    return submission


def set_details(submission: Submission, details: Mapping[str, Any]) -> None:
    for name in set(Submission.DETAILS) & set(details):
        value = details[name]
        if isinstance(value, float) and not math.isfinite(value):
            raise ValidationError({name: "Give a finite number."})
        setattr(submission, name, tidy(name, value))
    others = {field.name for field in Submission._meta.fields} - {*Submission.DETAILS, "values"}
    submission.clean_fields(exclude=others)


def queue_for_scoring(
    submission: Submission, as_part_of: Rescore | None = None, *, by_team: bool = False
) -> None:
    """Queue `submission` under the live signature, and under a staged one.

    A submission that ended without using the quota uses a slot now only if `by_team` is true.
    """
    was = None
    if submission.state not in (Submission.State.SCORED, Submission.State.PENDING):
        was = {name: getattr(submission, name) for name in _OUTCOME}
        submission.state, submission.message = Submission.State.PENDING, ""
        submission.misdeclared, submission.duplicate_of = False, None
        submission.began_test_clips = False
        if not by_team and not submission.saw_hidden_clips:
            submission.quota_exempt = True
    if submission.state == Submission.State.PENDING:
        blobs.keep(submission.predictions)
    submission.save()
    jobs.cancel(evaluation__submission=submission)
    benchmark = Benchmark.objects.get(pk=submission.benchmark_id)
    jobs.enqueue([submission], benchmark.live, as_part_of, Job.Priority.NEW, entry_was=was)
    if rescore := rescores.staged(benchmark):
        jobs.enqueue([submission], rescore.edition, rescore, Job.Priority.RESCORE)


def take_out_of_queue(submission: Submission, was: Mapping[str, Any]) -> None:
    """Undo `queue_for_scoring` for an entry that had ended without a score."""
    jobs.cancel(evaluation__submission=submission)
    for name, value in was.items():
        setattr(submission, name, value)
    submission.save()
    if submission.state == Submission.State.REFUSED:
        retention.expire_refused(submission)


@writing()
def edit(user: User, key: str, details: Mapping[str, Any]) -> None:
    submission = _own(user, key)
    finals.freeze_choice(submission)
    before = {name: getattr(submission, name) for name in Submission.DETAILS}
    set_details(submission, details)
    changed = {name for name, old in before.items() if getattr(submission, name) != old}
    if submission.verified and (claims := [_CHECKED[name] for name in _CHECKED if name in changed]):
        submission.verified = False
        audit.record(
            user, "no longer verified", submission, f"The team changed {', '.join(claims)}"
        )
    if submission.finalist and "visibility" in changed:
        audit.record(user, f"made a finalist {submission.visibility}", submission)
    submission.save()
    retention.apply(pk=submission.pk)


@writing()
def withdraw(user: User, key: str) -> None:
    submission = _own(user, key)
    finals.mark_withdrawn(submission)
    if submission.benchmark.closed:
        audit.record(user, "withdrew after closing", submission)
    if submission.state != Submission.State.SCORED:
        # It may not have been charged, so keeping its file would let a team fill the disk.
        blobs.discard(submission.predictions_id)
        submission.predictions = None
    submission.save()
    if not rescores.scored(submission.benchmark).filter(pk=submission.pk).exists():
        jobs.cancel(evaluation__submission=submission)


@writing()
def redeclare(user: User, key: str) -> None:
    """Score a refused file as the other kind of values, without a second upload."""
    submission = _own(user, key)
    if not submission.misdeclared or submission.predictions_id is None:
        raise RefusalError("This entry's file cannot be declared again. Send it anew.")
    require_may_submit(user, submission.benchmark)
    (submission.values,) = set(Values) - {Values(submission.values)}
    submission.submitted_by, submission.created_at = user, timezone.now()
    submission.quota_exempt = False
    queue_for_scoring(submission, by_team=True)


@writing()
def nominate(user: User, key: str) -> None:
    submission = _own(user, key)
    if submission.benchmark.closed:
        raise RefusalError("The benchmark has closed, and nominations with it.")
    if submission.state != Submission.State.SCORED:
        raise RefusalError("Only a scored entry can be nominated.")
    submission.benchmark.submissions.filter(team=submission.team_id).update(nominated=False)
    submission.nominated = True
    submission.save()


def _own(user: User, key: str) -> Submission:
    submission = submissions_for(user).filter(key=key, team__memberships__user=user).first()
    if submission is None:
        raise RefusalError("Your team has no such entry.", 404)
    if submission.withdrawn:
        raise RefusalError("This entry has been withdrawn.")
    return submission
