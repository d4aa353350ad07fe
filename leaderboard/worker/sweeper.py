"""Periodic chores. Each has its own thread, so none waits for scoring or fails with another."""

import threading
from collections.abc import Callable

from django.core.management import call_command

from leaderboard.services import (
    blobs,
    catching_up,
    finals,
    limits,
    mail,
    orphans,
    rescores,
    retention,
    runs,
    sent_forms,
    workers,
)
from leaderboard.storage import incoming, space
from leaderboard.worker.repeating import repeat


def _forget_old_sessions() -> None:
    call_command("clearsessions")


# With the heartbeats between two runs.
CHORES: list[tuple[Callable[[], None], float]] = [
    (workers.sweep, 0.5),
    (finals.place_latecomers, 1),
    (mail.send_outbox, 1),
    (space.keep_reserve, 1),
    (runs.delete_unneeded, 1),
    (blobs.delete_expired, 1),
    (retention.apply, 5),
    (blobs.forget_mended_damage, 5),
    (catching_up.add_missing_stages, 15),
    (catching_up.add_missing_baselines, 15),
    (rescores.start_corrections, 15),
    (retention.expire_failed, 15),
    (incoming.delete_abandoned, 15),
    (workers.forget_replaced, 15),
    (limits.forget_old_counts, 15),
    (sent_forms.forget_old, 15),
    (_forget_old_sessions, 15),
    (orphans.delete_orphan_files, 900),
]


def run_for_ever() -> None:
    for chore in CHORES:
        threading.Thread(target=repeat, args=chore, daemon=True).start()
    threading.Event().wait()
