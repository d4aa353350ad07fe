"""Which job is next."""

from collections import Counter
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from leaderboard.models import Job
from scoring.results.stages import Queue, keys_in

_TEAM = "evaluation__submission__team"
# With a longer memory, a team that has run for hours would then wait for hours.
_REMEMBERED = timedelta(minutes=10)


def remembered_since() -> datetime:
    return timezone.now() - _REMEMBERED


def ready_jobs(queue: str) -> QuerySet[Job]:
    return Job.objects.filter(
        kind__in=keys_in(queue), state=Job.State.QUEUED, not_before__lte=timezone.now()
    )


def new_jobs_in_turn(queue: str) -> list[int]:
    """Ready jobs other than re-scores. Teams take turns; who has waited longest starts."""
    new = Job.objects.filter(kind__in=keys_in(queue), priority=Job.Priority.NEW)
    if queue == Queue.MODELS:
        return _by_time_used(new, new & ready_jobs(queue))
    waiting = list((new & ready_jobs(queue)).values_list("pk", _TEAM))
    owners = Q(**{f"{_TEAM}__in": {owner for _, owner in waiting}}) | Q(**{_TEAM: None})
    started = new.filter(owners, heard_at__isnull=False).order_by()
    served = dict(started.values_list(_TEAM).annotate(Max("heard_at")))
    turns, order = Counter[int | None](), []
    for pk, owner in waiting:
        turns[owner] += 1
        order.append((turns[owner], served[owner].timestamp() if owner in served else 0, pk))
    return [pk for *_, pk in sorted(order)]


def _by_time_used(new: QuerySet[Job], waiting: QuerySet[Job]) -> list[int]:
    """The team that has lately used the least, and of its entries the one that has."""
    teams, entries = dict[int, float](), dict[int, float]()
    lately = new.filter(heard_at__gt=remembered_since())
    for team, entry, seconds, state in lately.values_list(
        _TEAM, "evaluation", "core_seconds", "state"
    ):
        used = seconds + settings.PIECE_SECONDS * (state == Job.State.RUNNING)
        teams[team], entries[entry] = teams.get(team, 0) + used, entries.get(entry, 0) + used
    order = [
        (teams.get(team, 0), entries.get(entry, 0), pk)
        for pk, team, entry in waiting.values_list("pk", _TEAM, "evaluation")
    ]
    return [pk for *_, pk in sorted(order)]


def place_of(job: Job) -> int:
    new = new_jobs_in_turn(job.stage.queue)
    if job.pk in new:
        return new.index(job.pk) + 1
    ahead = Q(priority__lt=job.priority) | Q(priority=job.priority, pk__lt=job.pk)
    others = ready_jobs(job.stage.queue).exclude(priority=Job.Priority.NEW)
    return len(new) + others.filter(ahead).count() + 1
