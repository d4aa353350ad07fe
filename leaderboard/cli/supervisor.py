"""`etide serve`: starts every part, restarts any that dies, and stops them all together."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context

import httpx
from celery.platforms import set_pdeathsig
from django import db
from django.conf import settings
from django.core.management import call_command

from leaderboard.cli.host import address_of
from leaderboard.services import workers
from scoring.engine import devices
from scoring.engine.devices import Device
from scoring.errors import InputError

_HEAD_START_SECONDS = 5


class _Parts:
    def __init__(self, host: str, port: int, worker_prefix: str) -> None:
        self._arguments = ["--host", host, "--port", str(port)]
        self._environment = os.environ | {
            "ETIDE_WORKER_PREFIX": worker_prefix,
            # Celery warns of root; whoever runs `etide serve` has chosen its user.
            "C_FORCE_ROOT": "1",
            "PYTHONWARNINGS": "ignore::Warning:celery.platforms",
        }
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, part: str) -> None:
        needs_address = part == "web" or not os.environ.get("ETIDE_SITE_URL")
        arguments = self._arguments if needs_address else []
        self._running[part] = subprocess.Popen(
            [sys.executable, "-P", "-m", "leaderboard.cli", "run", part, *arguments],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            # Its own group, to be stopped whole. In a session of its own, Linux would give it a
            # full share of the cores, however nice it is.
            process_group=0,
            # It dies with us, however we do.
            preexec_fn=lambda: set_pdeathsig("SIGKILL"),
        )

    def restart_dead(self) -> None:
        for part, process in self._running.items():
            if process.poll() is not None:
                with suppress(OSError):
                    print(f"The {part} process ended; starting it again.", file=sys.stderr)
                self._kill(process)
                self.start(part)

    def stop(self) -> None:
        # No part needs warning: uploads resume, and all else that matters is committed.
        for process in self._running.values():
            self._kill(process)

    @staticmethod
    def _kill(process: subprocess.Popen[bytes]) -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def serve(host: str, port: int, *, demo: bool) -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN or ending != signal.SIGHUP:  # nohup
            signal.signal(ending, signal.default_int_handler)
    prefix = f"{socket.gethostname()}:{port}"
    parts = _Parts(host, port, prefix)
    with _sole_use_of_data_dir(), suppress(KeyboardInterrupt):
        _require_free(host, port)
        _require_device()
        call_command("setup")
        try:
            if demo:
                from leaderboard.services.demo import create_missing

                create_missing(lambda news: print(news, flush=True))
            for part in ("web", "rank"):
                parts.start(part)
            # On few cores, starting all at once would hold up the pages.
            announcing = threading.Thread(target=_announce, args=(host, port), daemon=True)
            announcing.start()
            announcing.join(_HEAD_START_SECONDS)
            for part in ("sweeper", "lpips", "models"):
                parts.start(part)
            while True:
                time.sleep(1)
                parts.restart_dead()
        finally:
            parts.stop()
            db.connection.close()
            with suppress(db.Error):
                workers.release(f"{prefix}/")


@contextmanager
def _sole_use_of_data_dir() -> Iterator[None]:
    with (settings.DATA_DIR / "serve.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"Another `etide serve` is using {settings.DATA_DIR}.") from error
        yield


def _require_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address_of(host, port)}. Choose another with --port or --host."
        ) from error


def _require_device() -> None:
    """Or the workers would fail for ever. In a child process, as a check keeps some GPU memory."""
    if Device(settings.DEVICE) is Device.CUDA:
        with ProcessPoolExecutor(1, get_context("spawn")) as child:
            child.submit(devices.choose, Device.CUDA).result()


def _announce(host: str, port: int) -> None:
    while True:
        with suppress(httpx.HTTPError):
            httpx.get(f"http://{address_of(host, port)}/healthz", trust_env=False)
            break
        time.sleep(0.2)
    print(f"Serving {settings.SITE_URL} from {settings.DATA_DIR}. Ctrl-C stops it.", flush=True)
