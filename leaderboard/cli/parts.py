"""The processes of a site. Django is set up before this is imported."""

import os
import signal
import sys

from django.conf import settings
from django.core.management import call_command

from leaderboard.celery import app
from leaderboard.storage import incoming
from leaderboard.web.server import Server
from leaderboard.worker import sweeper
from scoring.engine.cores import usable_cores
from scoring.results.stages import Queue


def run_web(address: str) -> None:
    collect_static()
    incoming.delete_abandoned()
    processes = os.environ.get("ETIDE_WEB_PROCESSES") or min(4, max(2, usable_cores()))
    Server(address, int(processes)).run()


def collect_static() -> None:
    try:
        # Unused parts of plotly and django-ninja, which each start would compress again.
        ignored = ["datasets", "templates", "widgetbundle.js", "redoc.*"]
        call_command("collectstatic", interactive=False, verbosity=0, ignore_patterns=ignored)
    except OSError:
        # A full disk must not keep a site down whose files are there from the last start.
        if not (settings.STATIC_ROOT / "staticfiles.json").exists():
            raise


def run_worker(queue: str) -> None:
    from leaderboard.tasks import runner_for

    if usable_cores() < len(os.sched_getaffinity(0)):  # torch knows nothing of a container's quota
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
    if queue != Queue.RANK:
        os.nice(max(0, 10 - os.nice(0)))  # on shared cores, ranks and pages come first
    runner_for(queue).start()
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.start(
        ["--quiet", "worker", "--queues", queue, "--hostname", f"{queue}-{os.getpid()}@%h", *quiet]
    )


def run_sweeper() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    sweeper.run_for_ever()
