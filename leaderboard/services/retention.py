"""Letting files expire: of entries without a score, and of private ones if an admin says so."""

from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from leaderboard.details import Visibility
from leaderboard.models import Submission
from leaderboard.services import blobs, mail
from leaderboard.services.locking import writing

_MAY_EXPIRE = Q(benchmark__keep_days__isnull=False) & (
    Q(withdrawn=True) | Q(visibility=Visibility.PRIVATE)
)
_FAILED_FILE_LIFE = timedelta(days=30)
# Long enough to declare the values the other way without a second upload.
_REFUSED_FILE_LIFE = timedelta(days=2)
_MOST_REFUSED_FILES = 3


@writing()
def apply(**only: Any) -> None:
    """The days count from now, when the team is told, and stop if the entry goes on the board."""
    kept = Submission.objects.filter(
        state=Submission.State.SCORED, predictions__isnull=False, **only
    )
    reprieved = kept.exclude(_MAY_EXPIRE).filter(predictions__expires_at__isnull=False)
    blobs.expire_at(None, *reprieved.values_list("predictions", flat=True))
    for submission in kept.filter(_MAY_EXPIRE, predictions__expires_at__isnull=True)[:100]:
        life = timedelta(days=submission.benchmark.keep_days or 0)
        blobs.expire_at(timezone.now() + life, submission.predictions_id)
        mail.tell_team(submission, "file_expires")


@writing()
def expire_failed() -> None:
    """Until a final board is revealed, a failed entry may still be needed for it."""
    kept = Submission.objects.filter(
        state=Submission.State.FAILED, predictions__isnull=False, predictions__expires_at=None
    ).exclude(benchmark__edition__dataset__private_clips__gt=0, benchmark__revealed_at=None)
    blobs.expire_at(timezone.now() + _FAILED_FILE_LIFE, *kept.values_list("predictions", flat=True))


def expire_refused(submission: Submission) -> None:
    blobs.expire_at(timezone.now() + _REFUSED_FILE_LIFE, submission.predictions_id)
    refused = Submission.objects.filter(team=submission.team_id, state=Submission.State.REFUSED)
    older = refused.order_by("-pk").values_list("predictions", flat=True)[_MOST_REFUSED_FILES:]
    blobs.discard(*older)
