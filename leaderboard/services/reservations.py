"""Disk space for files that are still growing: uploads, and the output of running models."""

from datetime import timedelta

from django.conf import settings
from django.db.models import BigIntegerField, F, Sum
from django.db.models.functions import Least
from django.utils import timezone

from leaderboard.models import Run, Upload
from leaderboard.queries import operations
from leaderboard.storage import NoRoomError
from leaderboard.storage.chunked import storage

# An upload that has received nothing for so long reserves no space.
_UPLOAD_ACTIVITY_TIMEOUT = timedelta(minutes=10)


def require_space_to_start(byte_count: int, resumed_upload: Upload | None = None) -> None:
    """Admit an upload or a run of `byte_count` bytes only if all admitted ones can finish too."""
    run_bytes = sum(_get_run_reservations().values())
    _require_free(byte_count + run_bytes + _sum_active_uploads(resumed_upload))


def require_space_for_chunk(byte_count: int) -> None:
    """Reject an upload's chunk that would take space that running models have reserved."""
    _require_free(byte_count + sum(_get_run_reservations().values()))


def require_space_for_shard(run: Run) -> None:
    """Postpone `run` unless it can finish, together with all runs that have less to write.

    Another program may have taken reserved space. If the runs went on taking turns, they would
    fill the disk together, and none would finish and free its output.
    """
    required_bytes = 0
    for run_id, byte_count in _get_run_reservations().items():
        required_bytes += byte_count
        if run_id == run.pk:
            _require_free(required_bytes)


def _get_run_reservations() -> dict[int, int]:
    """Return the bytes that each open run has yet to write, by its id, the smallest first."""
    rows = operations.open_runs().order_by("pk").values_list("pk", "clips_left", "clip_bytes")
    sizes = [(pk, clips_left * clip_bytes) for pk, clips_left, clip_bytes in rows]
    return dict(sorted(sizes, key=lambda item: item[1]))


def _sum_active_uploads(excluded: Upload | None) -> int:
    """An upload reserves what it has yet to send, but no more than it has sent."""
    idle_timeout = timedelta(hours=settings.UPLOAD_IDLE_HOURS)
    active = Upload.objects.filter(
        blob__expires_at__gt=timezone.now() + idle_timeout - _UPLOAD_ACTIVITY_TIMEOUT
    ).exclude(pk=excluded.pk if excluded else None)
    reserved = Least(F("length") - F("blob__size"), F("blob__size"), output_field=BigIntegerField())
    return active.aggregate(total=Sum(reserved, default=0))["total"]


def _require_free(byte_count: int) -> None:
    free_bytes = storage.free_bytes()
    if free_bytes is not None and free_bytes - byte_count < settings.SPARE_DISK_BYTES:
        raise NoRoomError
