"""What needs re-scoring, and how a re-score would change the board."""

from typing import Any

from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet

from leaderboard.models import Benchmark, Edition, Evaluation, Job, Rescore, Submission
from leaderboard.queries import finals, operations, ranking, results
from scoring import protocol
from scoring.results.stages import STAGES

# It is still among its team's candidates, as the choice was fixed at closing.
_WITHDRAWN_AFTER_CLOSING = ~Q(visibility_at_closing="") & Q(
    state=Submission.State.SCORED,
    benchmark__revealed_at=None,
    benchmark__edition__dataset__private_clips__gt=0,
)
# These need a score under each signature. A withdrawn finalist keeps its place.
_IN_PLAY = Q(withdrawn=False) | Q(holds_place=True) | _WITHDRAWN_AFTER_CLOSING


def scored(benchmark: Benchmark) -> QuerySet[Submission]:
    return benchmark.submissions.filter(_IN_PLAY, state=Submission.State.SCORED)


def _complete(evaluations: QuerySet[Evaluation]) -> QuerySet[Evaluation]:
    return evaluations.alias(stages=Count("finished")).filter(stages__gte=len(STAGES))


def stale(benchmark: Benchmark, edition: Edition) -> QuerySet[Submission]:
    """Entries that have no complete result under this edition, and none on its way."""
    evaluations = Evaluation.objects.filter(submission=OuterRef("pk"), edition=edition)
    return benchmark.submissions.filter(
        ~Exists(_complete(evaluations.filter(current=True))),
        ~Exists(evaluations.filter(jobs__state__in=Job.OPEN)),
        _IN_PLAY,
        state__in=[Submission.State.SCORED, Submission.State.PENDING],
    )


def list_uncorrected(benchmark: Benchmark) -> QuerySet[Submission]:
    """Return the submissions whose live result needs a correction that nothing is making.

    A correction that has failed, or that an admin has cancelled, is not repeated.
    """
    evaluations = benchmark.live.evaluations.filter(submission=OuterRef("pk"))
    attempts = evaluations.filter(
        Q(jobs__state__in=[*Job.OPEN, Job.State.FAILED])
        | Q(jobs__priority=Job.Priority.CATCH_UP, rescore__state=Rescore.State.CANCELLED),
        needs_correction=False,
    )
    return scored(benchmark).filter(
        Exists(evaluations.filter(current=True, needs_correction=True)),
        ~Exists(attempts),
        Q(predictions__isnull=False) | ~Q(baseline=""),
        benchmark__edition__protocol_version=protocol.VERSION,
        finalist=False,
    )


def staged(benchmark: Benchmark) -> Rescore | None:
    return benchmark.rescores.filter(state=Rescore.State.STAGED).first()


def open_jobs(rescore: Rescore) -> QuerySet[Job]:
    return Job.objects.filter(evaluation__rescore=rescore, state__in=Job.OPEN)


def progress(rescore: Rescore) -> dict[str, Any]:
    """In entries. An entry that failed here and was scored by a later try counts as done."""
    rolled_back = rescore.state == Rescore.State.ROLLED_BACK
    edition = rescore.previous if rolled_back else rescore.edition
    own = rescore.evaluations.filter(edition=edition)
    entries = rescore.benchmark.submissions.filter(_IN_PLAY, pk__in=own.values("submission"))
    if rescore.edition_id != rescore.previous_id:
        entries = entries.exclude(state__in=[Submission.State.REFUSED, Submission.State.DUPLICATE])
    first = own.aggregate(first=Min("pk", default=0))["first"]
    tries = edition.evaluations.filter(submission__in=entries, pk__gte=first)

    def entries_among(evaluations: QuerySet[Evaluation]) -> int:
        return entries.filter(pk__in=evaluations.values("submission")).count()

    failures = operations.standing_failures().filter(evaluation__in=own)
    held_up = open_jobs(rescore).filter(state=Job.State.QUEUED).exclude(message="")
    return {
        "total": entries.count(),
        "ranked": entries_among(tries.filter(ranked_at__isnull=False)),
        "complete": entries_among(tries.filter(pk__in=_complete(tries).values("pk"))),
        "open": open_jobs(rescore).count(),
        "failed": entries_among(own.filter(jobs__in=failures)),
        "troubled": (failures | held_up).select_related("evaluation__submission")[:50],
    }


def preview(rescore: Rescore, *, final: bool = False) -> list[dict[str, Any]]:
    """Old and new scores and ranks. Entries with no new score come first."""
    benchmark, sides = rescore.benchmark, []
    submissions = set() if final else set(scored(benchmark).select_related("team"))
    for edition in (rescore.previous, rescore.edition):
        ranked = finals.expected(benchmark, edition) if final else results.on_board(benchmark)
        tops = results.tops(edition, final=final)
        scores = {pk: top.scores for pk, top in tops.items()}
        field = [
            ranking.Standing(s.key, s.key, "", s.pk, *tops.get(s.pk, ({}, None))) for s in ranked
        ]
        submissions.update(ranked)
        sides.append((scores, ranking.ranks(field)))
    (old, old_ranks), (new, new_ranks) = sides
    rows: list[dict[str, Any]] = [
        {
            "submission": s,
            "old": old.get(s.pk),
            "new": new.get(s.pk),
            "old_rank": old_ranks.get(s.key),
            "new_rank": new_ranks.get(s.key),
        }
        for s in sorted(submissions, key=lambda s: s.pk)
    ]
    return sorted(
        rows, key=lambda row: (-row["new"]["aiou"] if row["new"] else -2, row["new_rank"] or 0)
    )
