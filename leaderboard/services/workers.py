"""Which workers are alive, and what becomes of the jobs of those that are not."""

from datetime import timedelta

from django.utils import timezone

from leaderboard.models import Job, Worker
from leaderboard.queries import operations
from leaderboard.services import jobs, setbacks

_REMEMBERED = timedelta(days=1)


def report(name: str, kind: str, device: str, cores: int = 0, *, busy: bool) -> None:
    Worker(name, kind, device, cores, busy, timezone.now()).save()


def release(name_prefix: str) -> None:
    """For workers that were stopped on purpose."""
    setbacks.give_back(Job.objects.filter(state=Job.State.RUNNING, worker__startswith=name_prefix))
    Worker.objects.filter(name__startswith=name_prefix).delete()


def sweep() -> None:
    silent = Job.objects.filter(state=Job.State.RUNNING, heard_at__lt=operations.silent_since())
    if silent.exists():
        setbacks.retry(silent, "The worker stopped in the middle of the job.")
    jobs.ring_for_idle_workers()


def forget_replaced() -> None:
    """A dead worker stays on the status page for a day, and while its queue has no other."""
    served = operations.live_workers().values("kind")
    Worker.objects.filter(heard_at__lt=timezone.now() - _REMEMBERED, kind__in=served).delete()
