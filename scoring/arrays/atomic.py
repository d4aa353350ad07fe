"""Atomic file writes, and the cleanup of their temporary files after SIGTERM or SIGKILL.

A writer holds a lock on its `.partial` file. The operating system releases the lock however the
process ends, so the next writer in that directory can tell an abandoned file from an active one.
"""

import os
import platform
import re
import secrets
import signal
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from scoring.errors import InputError

_HOST_ID = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
# Release 0.3.0 wrote no host ID.
_PARTIAL_NAME = re.compile(r"\..+\.(?:(?P<host_id>[0-9a-f]{8})-)?[0-9a-f]{8}\.partial")
# Some network file systems do not share locks between hosts, so another host's file must be idle.
_IDLE_SECONDS = 3600
# The ID of the writing process, by partial file. A forked child inherits its parent's entries.
_writer_pids: dict[Path, int] = {}


@contextmanager
def write_atomically(path: Path, *, overwrite: bool = True) -> Iterator[IO[bytes]]:
    """Yield a file that appears at `path` only if the block succeeds.

    With `overwrite=False`, a file that another process has created at `path` is kept: on NFS,
    replacing a file gives SIGBUS to every other host that has mapped it.
    """
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    delete_abandoned_partial_files(path.parent)
    with delete_partial_files_on_sigterm(), ExitStack() as cleanup:
        partial_path, file = _create_partial_file(path, cleanup)
        with file:
            yield file
        if overwrite:
            partial_path.replace(path)
        else:
            _link_if_absent(partial_path, path)


def _create_partial_file(path: Path, cleanup: ExitStack) -> tuple[Path, IO[bytes]]:
    while True:
        partial_path = path.with_name(f".{path.name}.{_HOST_ID}-{secrets.token_hex(4)}.partial")
        _writer_pids[partial_path] = os.getpid()
        cleanup.callback(_writer_pids.pop, partial_path)
        cleanup.callback(partial_path.unlink, missing_ok=True)
        file = cleanup.enter_context(partial_path.open("x+b"))
        if lock_shared(file):
            # The duplicate keeps the lock between closing the file and renaming it.
            cleanup.callback(os.close, os.dup(file.fileno()))
        if partial_path.exists():  # another writer may have deleted it before it was locked
            return partial_path, file


def _link_if_absent(partial_path: Path, path: Path) -> None:
    try:
        os.link(partial_path, path)
    except FileExistsError:
        pass
    except OSError:  # exFAT and mounted buckets have no hard links
        if not path.exists():
            partial_path.rename(path)


@contextmanager
def delete_partial_files_on_sigterm() -> Iterator[None]:
    """Cover the writes of all threads, if called on the main thread. A caller's handler is kept."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _handle_sigterm)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _handle_sigterm(signal_number: int, _frame: object) -> None:
    for partial_path, pid in list(_writer_pids.items()):
        if pid == os.getpid():
            with suppress(OSError):
                partial_path.unlink()
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
    os._exit(128 + signal_number)  # PID 1 of a container ignores the default action


def delete_abandoned_partial_files(directory: Path) -> None:
    for path in directory.glob(".*.partial"):
        if match := _PARTIAL_NAME.fullmatch(path.name):
            with suppress(OSError):  # its writer has just renamed it
                is_idle = time.time() - path.stat().st_mtime > _IDLE_SECONDS
                # Windows has no lock that covers the time between closing and renaming.
                if is_idle or (match["host_id"] == _HOST_ID and sys.platform != "win32"):
                    delete_if_unlocked(path)


def lock_shared(file: IO[bytes]) -> bool:
    """Protect `file` from `delete_if_unlocked`. Return False if the system has no such locks."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_SH)
            return True
    return False


def delete_if_unlocked(path: Path) -> None:
    """Keep the file if any process has locked it, or if that cannot be determined."""
    with suppress(OSError):
        if sys.platform == "win32":
            path.unlink()  # fails while the file is open or mapped
        else:
            import fcntl

            with path.open("r+b") as file:  # NFS requires write access for an exclusive lock
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
