"""Re-scoring. A new signature is staged, previewed and published in one step."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Dataset, Edition, Job, Rescore, Submission, User
from leaderboard.queries import rescores
from leaderboard.services import audit, jobs, submissions
from leaderboard.services.locking import writing
from leaderboard.services.publication_state import publication_change
from scoring import protocol

CORRECTION_REASON = (
    "Automatic re-score: releases before 0.3.0 could compute wrong masks on CPUs with AVX-512"
)


@writing()
def start(
    actor: User | None,
    benchmark: Benchmark,
    reason: str,
    *,
    selection: QuerySet[Submission] | None = None,
    stale_only: bool = False,
    dataset: Dataset | None = None,
    backbone: str | None = None,
) -> Rescore:
    benchmark = Benchmark.objects.get(pk=benchmark.pk)
    edition, _ = Edition.objects.get_or_create(
        dataset=dataset or benchmark.live.dataset,
        protocol_version=protocol.VERSION,
        backbone=backbone or benchmark.live.backbone,
    )
    in_place = edition == benchmark.live
    if not in_place and selection is not None:
        raise RefusalError("The signature changes, so the whole benchmark must be re-scored.")
    if not in_place and rescores.staged(benchmark):
        raise RefusalError("Publish or cancel this benchmark's other re-score first.")

    rescore = Rescore(
        benchmark=benchmark,
        previous=benchmark.live,
        edition=edition,
        state=Rescore.State.IN_PLACE if in_place else Rescore.State.STAGED,
        reason=reason,
        started_by=actor,
    )
    rescore.full_clean(exclude=["started_by"])
    rescore.save()
    if selection is not None:
        _enqueue_selection(rescore, selection)
    elif in_place and not stale_only:
        _enqueue(rescore, edition, rescores.scored(benchmark))
    else:
        _enqueue(rescore, edition, rescores.stale(benchmark, edition))
    if in_place and (waiting := rescores.staged(benchmark)):
        # Or publishing that would leave an entry unranked that is mended by now.
        chosen = rescores.stale(benchmark, waiting.edition).filter(evaluations__rescore=rescore)
        _enqueue(waiting, waiting.edition, chosen)
    _record_start(rescore)
    return rescore


def start_corrections() -> None:
    """Re-score the results that have `needs_correction`, in place and at the lowest priority."""
    for benchmark in Benchmark.objects.all():
        if rescores.list_uncorrected(benchmark).exists():
            _start_correction(benchmark)


@writing()
def _start_correction(benchmark: Benchmark) -> None:
    benchmark.refresh_from_db()
    if uncorrected := list(rescores.list_uncorrected(benchmark)):
        edition = benchmark.live
        rescore = benchmark.rescores.create(
            previous=edition,
            edition=edition,
            state=Rescore.State.IN_PLACE,
            reason=CORRECTION_REASON,
        )
        jobs.enqueue(uncorrected, edition, rescore, Job.Priority.CATCH_UP)
        _record_start(rescore)


def _record_start(rescore: Rescore) -> None:
    detail = f"{rescore.benchmark.slug}, {rescore.edition.signature}: {rescore.reason}"
    audit.record(rescore.started_by, "started", rescore, detail)


@writing()
def cancel(actor: User, rescore: Rescore) -> None:
    _move(rescore, [Rescore.State.IN_PLACE, Rescore.State.STAGED], Rescore.State.CANCELLED)
    unfinished = rescore.evaluations.filter(jobs__state__in=Job.OPEN)
    for first in unfinished.filter(submission__state=Submission.State.PENDING):
        if first.entry_was:
            submissions.take_out_of_queue(first.submission, first.entry_was)
    # An entry still gets its first score, and the later stages of a result that it shows.
    needed = Q(current=True) | Q(submission__state=Submission.State.PENDING)
    kept = rescore.evaluations.filter(needed, edition=rescore.benchmark.edition_id)
    jobs.cancel(evaluation__in=rescore.evaluations.exclude(pk__in=kept))
    audit.record(actor, "cancelled", rescore)


@publication_change
def publish(actor: User, rescore: Rescore) -> None:
    _move(rescore, [Rescore.State.STAGED], Rescore.State.PUBLISHED)
    if waiting := rescores.open_jobs(rescore).count():
        raise RefusalError(f"{waiting} jobs are still to do. The board changes in one step.")
    _switch(rescore, rescore.edition)
    audit.record(actor, "published", rescore, rescore.edition.signature)


@publication_change
def roll_back(actor: User, rescore: Rescore) -> None:
    _move(rescore, [Rescore.State.PUBLISHED], Rescore.State.ROLLED_BACK)
    benchmark = rescore.benchmark
    if benchmark.edition_id != rescore.edition_id or rescores.staged(benchmark):
        raise RefusalError("Roll back or cancel this benchmark's later re-score first.")
    _switch(rescore, rescore.previous)
    # Entries that arrived since have no result under the old signature yet.
    _enqueue(rescore, rescore.previous, rescores.stale(benchmark, rescore.previous))
    audit.record(actor, "rolled back", rescore, rescore.previous.signature)


def _enqueue_selection(rescore: Rescore, selection: QuerySet[Submission]) -> None:
    """Entries that have no score yet, such as failed ones, are scored for the first time."""
    chosen = selection.filter(benchmark=rescore.benchmark)
    _enqueue(rescore, rescore.edition, rescores.scored(rescore.benchmark).filter(pk__in=chosen))
    for entry in chosen.exclude(state=Submission.State.SCORED).filter(withdrawn=False):
        if entry.can_be_scored:
            submissions.queue_for_scoring(entry, rescore)
    if not rescore.evaluations.exists():
        raise RefusalError("Nothing can be re-scored: the entries are withdrawn, or have no file.")


def _enqueue(rescore: Rescore, edition: Edition, chosen: QuerySet[Submission]) -> None:
    possible = [submission for submission in chosen if submission.can_be_scored]
    # After a roll-back, those still waiting for their first rank keep their place in front.
    live = edition == rescore.benchmark.live
    new = [entry for entry in possible if live and entry.state == Submission.State.PENDING]
    jobs.enqueue(new, edition, None, Job.Priority.NEW)
    jobs.enqueue([e for e in possible if e not in new], edition, rescore, Job.Priority.RESCORE)


def _move(rescore: Rescore, sources: list[Rescore.State], target: Rescore.State) -> None:
    rescore.refresh_from_db()
    if rescore.state not in sources:
        raise RefusalError(f"This re-score is {rescore.get_state_display()}.")
    rescore.state = target
    if target == Rescore.State.PUBLISHED:
        rescore.published_at = timezone.now()
    elif target == Rescore.State.ROLLED_BACK:
        rescore.rolled_back_at = timezone.now()
    rescore.save()


def _switch(rescore: Rescore, edition: Edition) -> None:
    benchmark = rescore.benchmark
    jobs.cancel(evaluation__edition=benchmark.edition_id)
    edition.published = True
    edition.save()
    benchmark.edition = edition
    benchmark.save(update_fields=["edition"])
