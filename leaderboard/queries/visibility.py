"""The one rule for who sees what. Pages, charts, the API, exports and mail all go through it."""

from django.contrib.auth.models import AnonymousUser
from django.db.models import Q, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

from leaderboard.details import Visibility
from leaderboard.models import Benchmark, Membership, Submission, Team, User
from leaderboard.queries.shapes import Authorship

Viewer = User | AnonymousUser

ON_BOARD = Q(
    state=Submission.State.SCORED,
    withdrawn=False,
    hidden=False,
    visibility__in=[Visibility.PUBLIC, Visibility.ANONYMOUS],
)


def membership_of(viewer: Viewer) -> Membership | None:
    return getattr(viewer, "membership", None)


def team_of(viewer: Viewer) -> Team | None:
    membership = membership_of(viewer)
    return membership.team if membership else None


def benchmarks_for(viewer: Viewer) -> QuerySet[Benchmark]:
    benchmarks = Benchmark.objects.select_related("edition__dataset")
    return benchmarks if _oversees(viewer) else benchmarks.filter(listed=True)


def benchmark_for(viewer: Viewer, slug: str) -> Benchmark:
    return get_object_or_404(benchmarks_for(viewer), slug=slug)


def require_board(benchmark: Benchmark, *, final: bool) -> None:
    if final and not benchmark.has_final_board:
        raise Http404("There is no final board yet.")


def submissions_for(viewer: Viewer) -> QuerySet[Submission]:
    submissions = Submission.objects.select_related(
        "team", "benchmark__edition__dataset", "predictions__damage"
    )
    if _oversees(viewer):
        return submissions
    membership = membership_of(viewer)
    own = Q(team=membership.team_id) if membership else Q(pk__in=[])
    return submissions.filter(ON_BOARD | own, benchmark__listed=True)


def submission_for(viewer: Viewer, key: str) -> Submission:
    return get_object_or_404(submissions_for(viewer), key=key)


def is_own(viewer: Viewer, submission: Submission) -> bool:
    membership = membership_of(viewer)
    return membership is not None and membership.team_id == submission.team_id


def is_insider(viewer: Viewer, submission: Submission) -> bool:
    return is_own(viewer, submission) or _oversees(viewer)


def authorship(submission: Submission, *, insider: bool = False) -> Authorship:
    """Everything that could tell whose entry this is."""
    if submission.visibility == Visibility.ANONYMOUS and not insider:
        return {"team": None, "paper_url": "", "code_url": ""}
    return {
        "team": submission.team.name if submission.team else None,
        "paper_url": submission.paper_url,
        "code_url": submission.code_url,
    }


def _oversees(viewer: Viewer) -> bool:
    return viewer.is_staff and viewer.has_perm("leaderboard.view_submission")
