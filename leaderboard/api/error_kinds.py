"""The values of `kind` in an error response. Clients compare them, so they must not change."""

from django.core.exceptions import ValidationError

from leaderboard.errors import RefusalError
from leaderboard.services.deletion_lock import BackupRunningError
from leaderboard.storage import NoRoomError, StorageAwayError, StorageError
from scoring.errors import ConvertibleError, InputError, MisdeclaredError, TooCostlyError

_KINDS: dict[type, str] = {
    RefusalError: "RefusalError",
    BackupRunningError: "BackupRunningError",
    ValidationError: "ValidationError",
    InputError: "InputError",
    ConvertibleError: "ConvertibleError",
    MisdeclaredError: "MisdeclaredError",
    TooCostlyError: "TooCostlyError",
    StorageError: "StorageError",
    StorageAwayError: "StorageAwayError",
    NoRoomError: "NoRoomError",
}


def get_error_kind(error: Exception) -> str:
    """Return the kind of the nearest listed base class of `error`, which is `USER_FACING`."""
    return next(_KINDS[base] for base in type(error).__mro__ if base in _KINDS)
