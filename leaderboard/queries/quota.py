"""Whether someone may submit now."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus

from django.db.models import Q, QuerySet
from django.utils import timezone

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Leaver, Submission, Team, User
from leaderboard.queries.damage import damaged_entries

# A pending entry holds a slot, which it keeps only if its score is revealed, or if it is withdrawn
# in the middle of its run. But how a model ends on hidden clips could tell something about them, so
# that is never free.
_CHARGED = (
    Q(state=Submission.State.SCORED)
    | Q(state=Submission.State.PENDING, withdrawn=False)
    | Q(state=Submission.State.PENDING, began_test_clips=True)
    | Q(saw_hidden_clips=True)
)


@dataclass(frozen=True)
class Quota:
    remaining: int
    next_slot_at: datetime | None


def _sent_by(user: User) -> Q:
    return Q(submitted_by=user) | Q(sender_digest=user.address_digest)


def suspended_teams_of(user: User) -> QuerySet[Team]:
    left = Leaver.objects.filter(Q(user=user) | Q(address_digest=user.address_digest))
    theirs = Q(memberships__user=user) | Q(pk__in=left.values("team"))
    return Team.objects.filter(theirs, suspended=True)


def quota_for(user: User, team: Team | None, benchmark: Benchmark) -> Quota:
    window = timedelta(hours=benchmark.quota_hours)
    recent = benchmark.submissions.filter(
        _CHARGED, quota_exempt=False, created_at__gt=timezone.now() - window
    )
    accounts = [recent.filter(_sent_by(user)), *([recent.filter(team=team)] if team else [])]
    spent = [
        list(
            account.order_by("-created_at").values_list("created_at", flat=True)[: benchmark.quota]
        )
        for account in accounts
    ]
    fullest = max(map(len, spent))
    frees = [times[-1] + window for times in spent if times and len(times) == fullest]
    return Quota(benchmark.quota - fullest, max(frees, default=None))


def require_may_submit(user: User, benchmark: Benchmark) -> Team:
    """Reads afresh, so that it holds when called under the write lock."""
    benchmark.refresh_from_db(fields=["closes_at", "quota", "quota_hours"])
    team = Team.objects.filter(memberships__user=user).first()
    if team is None:
        raise RefusalError("Create or join a team first. It can be a team of one.", 403)
    if team.suspended:
        raise RefusalError("Your team is suspended. Contact the organisers.", 403)
    if suspended_teams_of(user).exists():
        raise RefusalError(
            "You are suspended with a team that you left. Contact the organisers.", 403
        )
    if benchmark.closed:
        raise RefusalError(
            f"This benchmark closed at {benchmark.closes_at:%Y-%m-%d %H:%M} UTC.", 403
        )
    elsewhere = benchmark.submissions.filter(_CHARGED, _sent_by(user)).exclude(team=team)
    if benchmark.closes_at and elsewhere.exists():
        raise RefusalError(
            "You have submitted to this benchmark for another team. Where a benchmark closes, "
            "each person submits for one team: rejoin that team, or let a team mate submit.",
            HTTPStatus.FORBIDDEN,
        )
    quota = quota_for(user, team, benchmark)
    if quota.remaining == 0:
        raise RefusalError(
            f"The quota is used up: {benchmark.quota} in {benchmark.quota_hours} hours, for you "
            f"and your team. The next slot is free at {quota.next_slot_at:%Y-%m-%d %H:%M:%S} UTC.",
            HTTPStatus.FORBIDDEN,
        )
    return team


@dataclass(frozen=True)
class Admission:
    team: Team
    only_mends: bool = False


def require_may_send(user: User, benchmark: Benchmark, length: int | None = None) -> Admission:
    """As `require_may_submit`. But a file that may mend a damaged entry is always let in."""
    try:
        return Admission(require_may_submit(user, benchmark))
    except RefusalError:
        if team := Team.objects.filter(memberships__user=user).first():
            sizes = damaged_entries(team.pk, benchmark).values_list("predictions__size", flat=True)
            if any(length in (None, size) for size in sizes):
                return Admission(team, only_mends=True)
        raise
