"""Deleting stored files that have no `Chunk` row, such as a suspended worker's late output."""

import re
from contextlib import suppress
from datetime import timedelta
from itertools import groupby
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from leaderboard.models import Blob, Chunk, Evaluation, StorageNamespace
from leaderboard.services.deletion_lock import BackupRunningError, allow_deletion
from leaderboard.services.locking import writing
from leaderboard.storage.chunked import storage

# The names that `blobs.save_chunk` gives.
_CHUNK_NAME = re.compile(r"[0-9a-f]{32}/[0-9a-f]{16}")


def delete_orphan_files() -> None:
    names = filter(_CHUNK_NAME.fullmatch, storage.list_all_names())
    with suppress(BackupRunningError):
        for directory, group in groupby(names, key=lambda name: name.partition("/")[0]):
            candidates = set(group) - _read_recorded_names(directory)
            if candidates and _is_owned_and_complete(directory):
                with allow_deletion():
                    _delete_old_files(directory, candidates - _read_recorded_names(directory))


def _read_recorded_names(directory: str) -> set[str]:
    return set(Chunk.objects.filter(blob=UUID(directory)).values_list("name", flat=True))


@writing()
def _is_owned_and_complete(directory: str) -> bool:
    """Return whether `directory` is this site's, and no further chunk can be recorded for it.

    The write lock waits for any transaction that is creating the blob.
    """
    blob = Blob.objects.filter(pk=directory).first()
    if blob is None:
        # Another site may use the same bucket, or this one may have the wrong database.
        return directory.startswith(StorageNamespace.get_prefix())
    # A blob expires while it is written, except for a model's output.
    return blob.expires_at is None and not Evaluation.objects.filter(forecast=blob).exists()


def _delete_old_files(directory: str, names: set[str]) -> None:
    """Skip new files, which a process that has lost its job may still be writing."""
    cutoff = timezone.now() - timedelta(seconds=settings.STALLED_SECONDS)
    for name in names:
        with suppress(FileNotFoundError):
            if storage.get_modified_time(name) < cutoff:
                storage.delete(name)
    with suppress(OSError):  # it is not empty
        storage.delete(directory)
