"""Evaluations, in the shapes that every output is made from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from django.db.models import BooleanField, ExpressionWrapper, F, Q, QuerySet
from django.urls import reverse

from leaderboard.figures import rounded, rounded_result, scores_in
from leaderboard.models import (
    Benchmark,
    Edition,
    Evaluation,
    FinishedStage,
    Job,
    StoredSums,
    Submission,
)
from leaderboard.models.evaluations import load_sums
from leaderboard.queries.shapes import Described, StageStatus
from leaderboard.queries.visibility import ON_BOARD, authorship
from scoring.protocol import Role
from scoring.results import analysis
from scoring.results.analysis import Figures, Scores
from scoring.results.metrics import METRICS, RANKING
from scoring.results.stages import LPIPS, RANKING_JOBS, STAGES
from scoring.results.sums import GroupSums


@dataclass(frozen=True)
class Shown:
    """A submission with its result under the board's signature, or its latest published one."""

    submission: Submission
    result: Evaluation | None
    # Each finished stage of the result, and whether it has pictures.
    finished: dict[str, bool]
    # The latest job of each stage under the board's signature, unless it is done.
    jobs: dict[str, Job]

    @property
    def outdated(self) -> bool:
        return bool(self.result and self.result.edition_id != self.submission.benchmark.edition_id)

    def status_of(self, stage: str) -> StageStatus:
        if stage in self.finished:
            return "done"
        # While a re-score ranks the entry, its other stages have no job yet.
        jobs = [job for key in (stage, *RANKING_JOBS) if (job := self.jobs.get(key))]
        if job := next((job for job in jobs if job.state in Job.OPEN), None):
            return "waiting" if job.is_postponed else "pending"
        return "failed" if any(job.state == Job.State.FAILED for job in jobs) else "absent"


def role_of(final: bool) -> str:
    return (Role.PRIVATE if final else Role.PUBLIC).value


def shown_for(submissions: Collection[Submission], *, brief: bool = False) -> list[Shown]:
    """In four queries, however many they are. `brief` leaves the unrounded figures unread."""
    live = {submission.pk: submission.benchmark.edition_id for submission in submissions}
    current = Evaluation.objects.filter(submission__in=live, current=True, edition__published=True)
    in_order = sorted(
        current.only("submission", "edition", "brief", "model") if brief else current,
        key=lambda result: (result.edition_id == live[result.submission_id], result.pk),
    )
    chosen = {result.submission_id: result for result in in_order}
    editions = Edition.objects.select_related("dataset").in_bulk({r.edition_id for r in in_order})
    for submission in submissions:
        if result := chosen.get(submission.pk):
            # This spares queries for each.
            result.submission, result.edition = submission, editions[result.edition_id]

    finished: dict[int | None, dict[str, bool]] = defaultdict(dict)
    has_pictures = ExpressionWrapper(Q(pictures__isnull=False), BooleanField())
    stages = FinishedStage.objects.filter(evaluation__in=[r.pk for r in chosen.values()])
    for evaluation, stage, drawn in stages.values_list("evaluation", "stage", has_pictures):
        finished[evaluation][stage] = drawn

    jobs: dict[int, dict[str, Job]] = defaultdict(dict)
    unfinished = Job.objects.filter(
        evaluation__submission__in=live, state__in=[*Job.OPEN, Job.State.FAILED]
    ).annotate(entry=F("evaluation__submission"), edition=F("evaluation__edition"))
    for job in unfinished.order_by("pk"):
        if job.edition == live[job.entry]:
            jobs[job.entry][job.kind] = job
    return [
        Shown(s, result := chosen.get(s.pk), finished[result.pk if result else None], jobs[s.pk])
        for s in submissions
    ]


def result_of(submission: Submission | None) -> Evaluation | None:
    return shown_for([submission])[0].result if submission else None


class Top(NamedTuple):
    """What a board sorts and marks by."""

    # Rounded, and by key. What is not measured yet is absent.
    scores: Scores
    # The unrounded aIoU. It is for ranks, and for nothing else.
    merit: float | None


def tops(edition: Edition, *, final: bool, recipe: bool = False) -> dict[int, Top]:
    """For each submission."""
    found, role = {}, role_of(final)
    for pk, headline in edition.evaluations.filter(current=True).values_list(
        "submission", "headline"
    ):
        scores = scores_in(headline[role], recipe=recipe)
        found[pk] = Top(rounded(scores), scores[RANKING.key])
    return found


def awaited(edition: Edition, scores: Mapping[int, Scores]) -> dict[int, frozenset[str]]:
    """By submission, the metrics that its scores lack and that a job is still to give."""
    jobs = Job.objects.filter(evaluation__edition=edition, state__in=Job.OPEN)
    found: dict[int, frozenset[str]] = defaultdict(frozenset)
    for pk, kind in jobs.values_list("evaluation__submission", "kind"):
        coming = (key for key, m in METRICS.items() if kind in (m.stage, *RANKING_JOBS))
        found[pk] |= {key for key in coming if key not in scores.get(pk, ())}
    return found


def on_board(benchmark: Benchmark) -> QuerySet[Submission]:
    return benchmark.submissions.filter(ON_BOARD).select_related("team")


def persistence_result(benchmark: Benchmark) -> Evaluation | None:
    baseline = on_board(benchmark).filter(team=None, baseline="persistence").first()
    return benchmark.live.evaluations.filter(submission=baseline, current=True).first()


def figures_of(result: Evaluation | None, *, final: bool = False, brief: bool = False) -> Figures:
    """`brief` leaves out the intervals of the curves, which are most of the numbers."""
    if not brief:
        exact = result.analysis.get(role_of(final)) if result else None
        return analysis.figures_of(rounded_result(exact) if exact else None)
    figures = analysis.figures_of(result.brief.get(role_of(final)) if result else None)
    figures.pop("horizon_intervals", None)
    return figures


def describe(
    shown: Shown, *, final: bool = False, insider: bool = False, brief: bool = False
) -> Described:
    submission, result = shown.submission, shown.result
    stages = {key: shown.status_of(key) for key in STAGES} if result else {}
    url, pictures = _route("entry").format(submission.key), {}
    if submission.benchmark.shows_pictures and not shown.outdated:
        sheet = _route("entry_pictures").format(submission.key)
        pictures = {key: f"{sheet}?stage={key}" for key, drawn in shown.finished.items() if drawn}
    lpips = stages.get(LPIPS.key)
    return {
        "id": submission.key,
        "url": url,
        "name": submission.name,
        **authorship(submission, insider=insider),
        "visibility": submission.visibility,
        "description": submission.description,
        "self_reported": {
            "parameters_millions": submission.parameters_millions,
            "latency_ms": submission.latency_ms,
            "extra_data": submission.extra_data,
        },
        "model": result.model if result else None,
        "baseline": bool(submission.baseline),
        "verified": submission.verified,
        "prethresholded": submission.prethresholded,
        "values": submission.values,
        "submitted_at": submission.created_at,
        "signature": result.edition.signature if result else None,
        "outdated": shown.outdated,
        "stages": stages,
        "lpips_status": "failed" if lpips == "absent" else lpips,
        "pictures": pictures,
        **figures_of(result, final=final, brief=brief),
    }


@cache
def _route(name: str) -> str:
    """With a place for an entry's key. Reversing it for each entry would slow large exports."""
    return reverse(name, args=["KEY"]).replace("KEY", "{}")


def group_sums(
    evaluations: Iterable[Evaluation], metrics: Iterable[str], *, final: bool = False
) -> dict[tuple[int, str], GroupSums]:
    """By evaluation and metric. There are none without groups."""
    rows = StoredSums.objects.filter(
        evaluation__in=[each.pk for each in evaluations], role=role_of(final), metric__in=metrics
    ).values_list("evaluation", "metric", "npy")
    return {(pk, metric): load_sums(metric, npy) for pk, metric, npy in rows}
