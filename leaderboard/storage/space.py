"""Free space in the data folder. A small reserve lets a full disk heal itself.

Deleting an upload, or signing in to do so, must first write to the database.
"""

import os
import shutil

from django.conf import settings

_EMPTY = 1 << 20


def free_bytes() -> int:
    return shutil.disk_usage(settings.DATA_DIR).free


def is_full() -> bool:
    """Also while only the released reserve is left."""
    return free_bytes() < settings.RESERVE_BYTES + _EMPTY


def release_reserve_if_needed() -> None:
    if free_bytes() < _EMPTY:
        (settings.DATA_DIR / "reserve").unlink(missing_ok=True)


def keep_reserve() -> None:
    release_reserve_if_needed()
    reserve = settings.DATA_DIR / "reserve"
    if not reserve.exists() and free_bytes() > 3 * settings.RESERVE_BYTES:
        reserve.write_bytes(os.urandom(settings.RESERVE_BYTES))  # zeros might be compressed away
