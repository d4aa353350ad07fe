"""Who is on the final board, and what is still open before it is revealed."""

from typing import Any

from django.db.models import Count, Q, QuerySet

from leaderboard.details import Visibility
from leaderboard.models import Benchmark, Edition, Submission, User
from leaderboard.queries import results
from leaderboard.queries.visibility import ON_BOARD

# Named before anonymous: a team missing from the final board would give itself away.
_OPENNESS = [Visibility.PUBLIC.value, Visibility.ANONYMOUS.value, Visibility.PRIVATE.value]


def on_time(benchmark: Benchmark) -> QuerySet[Submission]:
    return benchmark.submissions.filter(Q(created_at__lte=benchmark.closes_at) | Q(team=None))


def placed(benchmark: Benchmark) -> QuerySet[Submission]:
    """The entries that the final board ranks, whether it shows them or not."""
    return benchmark.submissions.filter(Q(holds_place=True) | ON_BOARD, finalist=True, hidden=False)


def candidates(benchmark: Benchmark) -> QuerySet[Submission]:
    """Scored entries as they stood at closing, of the teams that have no finalist yet."""
    settled = benchmark.submissions.filter(finalist=True, team__isnull=False).values("team")
    withdrawn_in_time = Q(withdrawn=True, visibility_at_closing="")
    scored = on_time(benchmark).filter(state=Submission.State.SCORED, finalist=False)
    return scored.exclude(withdrawn_in_time).exclude(team__in=settled)


def choose(entries: QuerySet[Submission], edition: Edition) -> list[Submission]:
    """One for each team. A hidden entry is chosen only if the team has no other."""
    if not entries:
        return []
    tops = results.tops(edition, final=False)

    def preference(entry: Submission) -> tuple[object, ...]:
        openness = _OPENNESS.index(entry.visibility_at_closing or entry.visibility)
        aiou = (tops[entry.pk].merit or 0) if entry.pk in tops else -1
        return entry.hidden, not entry.nominated, openness, -aiou, entry.created_at

    chosen: dict[int | str, Submission] = {}
    for entry in sorted(entries, key=preference):
        chosen.setdefault(entry.team_id or entry.key, entry)
    return list(chosen.values())


def expected(benchmark: Benchmark, edition: Edition) -> list[Submission]:
    """What the final board ranks under this edition, or would rank if it were revealed now."""
    if benchmark.has_final_board:
        return list(placed(benchmark).select_related("team"))
    chosen = choose(candidates(benchmark).select_related("team"), edition)
    return [entry for entry in chosen if not entry.hidden and not entry.withdrawn]


def open_matters(benchmark: Benchmark) -> dict[str, Any]:
    entries = on_time(benchmark).filter(withdrawn=False).select_related("team").order_by("pk")
    scored = benchmark.submissions.filter(state=Submission.State.SCORED, team__isnull=False)
    teams_by_person = scored.values("submitted_by").annotate(teams=Count("team", distinct=True))
    return {
        "queued": entries.filter(state=Submission.State.PENDING),
        "failed": entries.filter(state=Submission.State.FAILED),
        "hidden": entries.filter(state=Submission.State.SCORED, hidden=True),
        "late": scored.filter(created_at__gt=benchmark.closes_at).count(),
        # Possible if the closing time was set only after they had submitted.
        "in_several_teams": User.objects.filter(
            pk__in=teams_by_person.filter(teams__gt=1).values("submitted_by")
        ),
    }
