"""Saving what a worker found, if the job is still its own."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from django.utils import timezone

from leaderboard.models import Benchmark, Blob, Edition, Evaluation, Job, StoredSums, Submission
from leaderboard.queries.entries import existing_twin
from leaderboard.services import audit, blobs, jobs, mail, retention, setbacks, submissions
from leaderboard.services.jobs import Claim
from leaderboard.services.locking import writing
from scoring.errors import InputError, MisdeclaredError, UnavailableError
from scoring.results.analysis import Headline, Result, merged
from scoring.results.costs import ModelFacts
from scoring.results.stages import LATER_STAGES, Stage
from scoring.results.sums import GroupSums

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    statistics: Blob
    pictures: Blob | None
    by_role: dict[str, tuple[Result, list[GroupSums]]]


@writing()
def end_if_repeated(claim: Claim, fingerprint: str) -> bool:
    submission = Submission.objects.get(pk=claim.jobs[0].evaluation.submission_id)
    if submission.state != Submission.State.PENDING or not submission.team_id:
        return False
    twin = existing_twin(submission.team_id, submission.benchmark, fingerprint, submission.values)
    if twin and _finish(claim, claim.jobs[0]):
        blobs.discard(submission.predictions_id)
        submission.fingerprint = fingerprint
        what = "this model" if submission.is_model else "these predictions"
        _end_as_repeat(submission, twin, f"Your team has sent {what} before, as")
    return twin is not None


@writing()
def mend(claim: Claim, damaged: Submission) -> None:
    """The job's file becomes that of the damaged entry, which is then scored again."""
    if not (job := _finish(claim, claim.jobs[0])):
        return
    sent, entry = job.evaluation.submission, Submission.objects.get(pk=damaged.pk)
    blobs.discard(entry.predictions_id)
    entry.predictions, entry.weights_bytes = sent.predictions, sent.weights_bytes
    _end_as_repeat(sent, entry, "This file has replaced our damaged copy, and so mends")
    submissions.queue_for_scoring(entry, by_team=True)
    audit.record(sent.submitted_by, "sent the damaged file again", entry)


def _end_as_repeat(submission: Submission, twin: Submission, news: str) -> None:
    submission.duplicate_of, submission.predictions = twin, None
    jobs.end_unscored(submission, Submission.State.DUPLICATE, f"{news} \u201c{twin.name}\u201d.")


@writing()
def save_rank(
    claim: Claim,
    findings: Mapping[Stage, Findings],
    fingerprint: str,
    prethresholded: bool,
    weights: dict[str, str],
    model: ModelFacts | None = None,
) -> None:
    if end_if_repeated(claim, fingerprint) or not (job := _finish(claim, claim.jobs[0])):
        return
    evaluation = job.evaluation
    submission = evaluation.submission
    submission.prethresholded, evaluation.model = prethresholded, model
    if submission.state == Submission.State.PENDING:
        submission.fingerprint, submission.state = fingerprint, Submission.State.SCORED
    submission.save()

    evaluation.ranked_at = timezone.now()
    _record(evaluation, findings, weights)
    for stage in LATER_STAGES:
        if stage not in findings:
            jobs.add_jobs([evaluation], stage, job.priority)
    logger.info("Entry %s is ranked", submission.key)
    shown = submission.evaluations.filter(edition__published=True, ranked_at__isnull=False)
    if evaluation.edition.published and shown.count() == 1:
        mail.tell_team(submission, "scored")


@writing()
def save_later_stage(
    claim: Claim, job: Job, findings: Mapping[Stage, Findings], weights: dict[str, str]
) -> None:
    if finished := _finish(claim, job):
        _record(finished.evaluation, findings, weights)
        logger.info("Entry %s has its %s", finished.evaluation.submission.key, job.stage.label)


def are_pinned_weights(edition: Edition, digests: dict[str, str]) -> bool:
    """Also if the benchmark has none yet."""
    pinned = Benchmark.objects.get(pk=edition.dataset.benchmark_id).pinned_weights
    return pinned | digests == digests | pinned


def other_weights(edition: Edition) -> UnavailableError:
    return UnavailableError(
        f"This worker's {edition.backbone} weights are not those of the benchmark's first result. "
        "Give it the same weights."
    )


@writing()
def refuse(claim: Claim, error: InputError) -> None:
    submission = Submission.objects.get(pk=claim.jobs[0].evaluation.submission_id)
    if submission.state != Submission.State.PENDING:
        # It was accepted once, so the fault is ours, and its old score stands.
        setbacks.retry(claim.held(), str(error))
    elif _finish(claim, claim.jobs[0]):
        submission.misdeclared = isinstance(error, MisdeclaredError)
        jobs.end_unscored(submission, Submission.State.REFUSED, str(error))
        retention.expire_refused(submission)


def _finish(claim: Claim, job: Job) -> Job | None:
    if not claim.held().filter(pk=job.pk).update(state=Job.State.DONE, claim=None, message=""):
        return None
    job = Job.objects.select_related("evaluation__submission").get(pk=job.pk)
    evaluation = job.evaluation
    is_correction = job.priority == Job.Priority.CATCH_UP and not evaluation.current
    if is_correction and evaluation.submission.finalist:
        # The final ranking was revealed after this job was queued, and must not change.
        jobs.cancel(evaluation=evaluation)
        return None
    return job


def _record(
    evaluation: Evaluation, by_stage: Mapping[Stage, Findings], weights: dict[str, str]
) -> None:
    if weights:
        if not are_pinned_weights(evaluation.edition, weights):
            raise other_weights(evaluation.edition)
        benchmark = Benchmark.objects.get(pk=evaluation.submission.benchmark_id)
        benchmark.pinned_weights |= weights
        benchmark.save(update_fields=["pinned_weights"])
    for stage, findings in by_stage.items():
        blobs.keep(findings.statistics, findings.pictures)
        evaluation.finished.create(
            stage=stage.key, statistics=findings.statistics, pictures=findings.pictures
        )
        for role, (found, sums) in findings.by_role.items():
            result = evaluation.analysis[role] = merged(evaluation.analysis.get(role, found), found)
            evaluation.headline[role] = Headline(metrics=result["metrics"], recipe=result["recipe"])
            rows = [StoredSums.of(evaluation, role, each) for each in sums]
            StoredSums.objects.bulk_create(rows, ignore_conflicts=True)
    others = evaluation.submission.evaluations.filter(edition=evaluation.edition_id, current=True)
    standing = others.exclude(pk=evaluation.pk).first()
    if standing is None or _replaces(evaluation, standing):
        others.update(current=False)
        evaluation.current = True
    evaluation.save()


def _replaces(new: Evaluation, standing: Evaluation) -> bool:
    """A re-score takes over only once it is as complete as the result that it replaces."""
    ours, theirs = (set(each.finished.values_list("stage", flat=True)) for each in (new, standing))
    return ours > theirs or (ours == theirs and new.pk > standing.pk)
