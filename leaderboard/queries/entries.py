"""One entry in full, as a given viewer may see it."""

from typing import Any, cast

from django.db.models import QuerySet

from leaderboard.details import Visibility
from leaderboard.models import Benchmark, Job, Submission
from leaderboard.queries import boards, operations, results, visibility
from leaderboard.queries.history import history_of
from leaderboard.queries.results import Shown
from leaderboard.queries.shapes import Entry, Final, ForInsiders
from leaderboard.queries.standings import standings
from leaderboard.queries.visibility import Viewer

_FOR_OTHERS = cast(ForInsiders, dict.fromkeys(ForInsiders.__annotations__) | {"misdeclared": False})


def entries(submissions: list[Submission], viewer: Viewer) -> list[Entry]:
    return [_entry(shown, viewer) for shown in results.shown_for(submissions)]


def entry(submission: Submission, viewer: Viewer) -> Entry:
    return {**entries([submission], viewer)[0], "history": history_of(submission)}


def own_submissions(viewer: Viewer) -> QuerySet[Submission]:
    team = visibility.team_of(viewer)
    submissions = visibility.submissions_for(viewer).order_by("-created_at")
    return submissions.filter(team=team) if team else submissions.none()


def existing_twin(team_id: int, benchmark: Benchmark, fingerprint: str, values: str) -> Any:
    """The team's own scored entry with these predictions, declared this way, if any."""
    return Submission.objects.filter(
        team=team_id,
        benchmark=benchmark,
        fingerprint=fingerprint,
        values=values,
        state=Submission.State.SCORED,
        withdrawn=False,
        # Once its file has expired or is damaged, it needs to be sent again.
        predictions__isnull=False,
        predictions__damage=None,
    ).first()


def _entry(shown: Shown, viewer: Viewer) -> Entry:
    submission, result, benchmark = shown.submission, shown.result, shown.submission.benchmark
    insider = visibility.is_insider(viewer, submission)
    listed = (
        not submission.withdrawn
        and not submission.hidden
        and submission.visibility != Visibility.PRIVATE
    )
    # What is held up, or else what is running, or else what has waited longest.
    open_jobs = [job for job in shown.jobs.values() if job.state in Job.OPEN]
    job = min(
        open_jobs,
        key=lambda job: (not job.message, job.state != Job.State.RUNNING, job.pk),
        default=None,
    )
    return {
        **results.describe(shown, insider=insider),
        **(_for_insiders(submission) if insider else _FOR_OTHERS),
        "benchmark": benchmark.slug,
        "status": _status(shown, job),
        "message": submission.message,
        "saw_hidden_clips": submission.saw_hidden_clips,
        "rank": None if submission.withdrawn else boards.rank_for(benchmark, result),
        "on_board": listed and result is not None,
        "queue": operations.progress_of(job) if job else None,
        "final": _final(shown)
        if benchmark.has_final_board and result and not shown.outdated
        else None,
        "history": None,
    }


def _final(shown: Shown) -> Final:
    benchmark = shown.submission.benchmark
    placed = any(s.key == shown.submission.key for s in standings(benchmark, final=True))
    rank = boards.rank_for(benchmark, shown.result, final=True) if placed else None
    return {**results.figures_of(shown.result, final=True), "rank": rank}


def _for_insiders(submission: Submission) -> ForInsiders:
    blob, twin = submission.predictions, submission.duplicate_of
    return {
        "filename": submission.filename,
        "file_kept": submission.can_be_scored,
        "file_damaged": hasattr(blob, "damage"),
        "file_expires_at": blob.expires_at if blob else None,
        "hidden": submission.hidden,
        "nominated": submission.nominated,
        "finalist": submission.finalist and submission.benchmark.has_final_board,
        "misdeclared": submission.misdeclared and blob is not None,
        "duplicate_of": twin.key if twin else None,
    }


def _status(shown: Shown, job: Job | None) -> str:
    submission = shown.submission
    if submission.withdrawn:
        return "withdrawn"
    if submission.state not in (Submission.State.PENDING, Submission.State.SCORED):
        return submission.state
    if shown.result:
        return "ranked"
    if job is None:
        return "failed"
    return "scoring" if job.state == Job.State.RUNNING or job.is_piece else "queued"
