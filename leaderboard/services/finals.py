"""Closing freezes each team's choice. Revealing, a separate step, shows the private scores."""

from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Submission, User
from leaderboard.queries import finals
from leaderboard.services import audit
from leaderboard.services.locking import writing
from leaderboard.services.publication_state import publication_change


@publication_change
def move_closing(benchmark: Benchmark, closes_at: datetime | None) -> None:
    benchmark = Benchmark.objects.get(pk=benchmark.pk)
    if benchmark.has_final_board or (benchmark.seed_published and benchmark.awaits_reveal):
        raise RefusalError(
            "Teams can know their private scores, so a new deadline would let them pick "
            "finalists with hindsight. Start a new benchmark instead."
        )
    benchmark.closes_at = closes_at
    benchmark.save(update_fields=["closes_at"])
    if not benchmark.closed:
        benchmark.submissions.filter(withdrawn=True).update(nominated=False)
        benchmark.submissions.update(visibility_at_closing="")


def freeze_choice(submission: Submission) -> None:
    """Call this before a team's change to an entry."""
    if submission.benchmark.closed and not submission.visibility_at_closing:
        submission.visibility_at_closing = submission.visibility


def mark_withdrawn(submission: Submission) -> None:
    """Withdraw `submission`, without saving it. After closing, the team's finalist stays fixed."""
    if submission.withdrawn:
        return
    freeze_choice(submission)
    submission.withdrawn = True
    if not submission.benchmark.closed:
        submission.nominated = False


@publication_change
def reveal(actor: User | None, benchmark: Benchmark) -> None:
    benchmark.refresh_from_db()
    if not benchmark.awaits_reveal:
        raise RefusalError("This benchmark has no private scores left to reveal.")
    if not benchmark.closed:
        raise RefusalError("The benchmark has not closed yet.")
    chosen = _place(benchmark, finals.candidates(benchmark))
    benchmark.revealed_at = timezone.now()
    benchmark.save(update_fields=["revealed_at"])
    audit.record(actor, "revealed the final board", benchmark, f"{len(chosen)} finalists")


def place_latecomers() -> None:
    """A team whose on-time entries were scored only after the reveal still gets its place."""
    for benchmark in Benchmark.objects.filter(revealed_at__isnull=False):
        waiting = finals.on_time(benchmark).filter(
            state=Submission.State.PENDING, withdrawn=False, team__isnull=False
        )
        latecomers = finals.candidates(benchmark).exclude(team__in=waiting.values("team"))
        if latecomers.exists():
            with writing():
                for entry in _place(benchmark, latecomers):
                    audit.record(None, "joined the final board late", entry)


def _place(benchmark: Benchmark, candidates: QuerySet[Submission]) -> list[Submission]:
    chosen = finals.choose(candidates, benchmark.live)
    for entry in chosen:
        entry.finalist, entry.holds_place = True, not entry.withdrawn
        entry.save(update_fields=["finalist", "holds_place"])
    return chosen
