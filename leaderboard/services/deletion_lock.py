"""The lock that keeps stored files from being deleted while a backup copies them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from django.conf import settings
from django.db import connection

from leaderboard.errors import RefusalError

_ADVISORY_KEY = "hashtext('etide deletion')"


class BackupRunningError(RefusalError):
    def __init__(self) -> None:
        super().__init__("A backup is running. Try again soon.", 503)


def prevent_deletion() -> AbstractContextManager[None]:
    """Wait for running deletions, and then keep every file that the database names."""
    return _acquire_lock(exclusive=True)


def allow_deletion() -> AbstractContextManager[None]:
    """Keep a backup from starting. Raise `BackupRunningError` if one is running."""
    return _acquire_lock(exclusive=False)


def _acquire_lock(*, exclusive: bool) -> AbstractContextManager[None]:
    if connection.vendor == "postgresql":
        return _acquire_advisory_lock(exclusive)
    return _acquire_directory_lock(exclusive)


@contextmanager
def _acquire_advisory_lock(exclusive: bool) -> Iterator[None]:
    """Lock for all machines. The lock has its own connection, and cannot outlive that."""
    acquire, release = "pg_try_advisory_lock_shared", "pg_advisory_unlock_shared"
    if exclusive:
        acquire, release = "pg_advisory_lock", "pg_advisory_unlock"
    with closing(connection.copy()) as lock_connection, lock_connection.cursor() as cursor:
        cursor.execute(f"SELECT {acquire}({_ADVISORY_KEY})")
        if cursor.fetchone() == (False,):
            raise BackupRunningError
        yield
        # This raises if the connection, and so the lock, was lost in the meantime.
        cursor.execute(f"SELECT {release}({_ADVISORY_KEY})")


@contextmanager
def _acquire_directory_lock(exclusive: bool) -> Iterator[None]:
    """Lock the data directory itself, as a lock file could not be created on a full disk."""
    descriptor = os.open(settings.DATA_DIR, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BackupRunningError from error
        yield
    finally:
        os.close(descriptor)
