"""Every score that an entry has shown, and why it changed."""

from datetime import datetime

from leaderboard.models import Evaluation, Submission
from leaderboard.queries import results
from leaderboard.queries.shapes import PastResult

Event = tuple[datetime, Evaluation, str]


def history_of(submission: Submission) -> list[PastResult]:
    """Newest first."""
    evaluations = submission.evaluations.filter(edition__published=True).order_by("pk")
    scorings = [
        (
            found.ranked_at,
            found,
            found.rescore.reason_under(found.edition_id) if found.rescore else "",
        )
        for found in evaluations.select_related("edition__dataset", "rescore")
        if found.ranked_at
    ]
    events = sorted(scorings + _returns(submission, scorings), key=lambda event: event[0])[::-1]
    live = submission.benchmark.edition_id
    current = next((e for e in events if e[1].current and e[1].edition_id == live), None)
    return [
        {
            "scored_at": at,
            "signature": evaluation.edition.signature,
            "reason": reason,
            "current": (at, evaluation, reason) == current,
            "metrics": results.figures_of(evaluation)["metrics"],
        }
        for at, evaluation, reason in events
    ]


def _returns(submission: Submission, scorings: list[Event]) -> list[Event]:
    """When the board went back to a signature under which the entry had a score already."""
    found = []
    for rescore in submission.benchmark.rescores.filter(published_at__isnull=False):
        switches = {
            rescore.edition_id: rescore.published_at,
            rescore.previous_id: rescore.rolled_back_at,
        }
        for edition, at in switches.items():
            earlier = [e for when, e, _ in scorings if at and when < at and e.edition_id == edition]
            if at and earlier and earlier[-1].rescore != rescore:
                found.append((at, earlier[-1], rescore.reason_under(edition)))
    return found
