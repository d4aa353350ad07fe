from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import connection, transaction


@contextmanager
def writing() -> Iterator[None]:
    """A transaction that no other such transaction overlaps. Keep it short, and read inside it.

    SQLite's IMMEDIATE mode does this by itself. One lock makes PostgreSQL behave the same, so that
    quotas, duplicates and publishing need no locks of their own and cannot deadlock.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                # A machine that dies while holding the lock must not stop the site.
                idle = f"'{settings.LOCK_IDLE_SECONDS}s'"
                cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {idle}")
                cursor.execute("SELECT pg_advisory_xact_lock(hashtext('etide'))")
        yield
