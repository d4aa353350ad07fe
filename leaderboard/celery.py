"""The Celery app. A message only wakes a worker; the database says what there is to do."""

import logging
import os
from queue import Empty
from typing import Any

from celery import Celery
from celery.signals import setup_logging
from django.conf import settings
from kombu import Queue
from kombu.transport import filesystem

from scoring.results import stages

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "leaderboard.settings")
logger = logging.getLogger(__name__)
TASK = "leaderboard.work"


class FolderChannel(filesystem.Channel):
    def _get(self, queue: str, timeout: float | None = None) -> Any:
        try:
            return super()._get(queue)
        except ValueError as error:
            # Read before it was written, or cut short by a full disk. The sweeper sends another.
            raise Empty from error


class FolderTransport(filesystem.Transport):
    Channel = FolderChannel


def _broker() -> dict[str, Any]:
    if settings.REDIS_URL:
        return {
            "broker_url": settings.REDIS_URL,
            "broker_transport_options": {"socket_connect_timeout": 2, "socket_timeout": 10},
            # A busy worker leaves messages to idle ones.
            "worker_prefetch_multiplier": 1,
            "task_acks_late": True,
        }
    folder = settings.DATA_DIR / "broker"
    folder.mkdir(exist_ok=True)
    folders = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(folder))
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": f"{__name__}:FolderTransport",
        "broker_transport_options": {**folders, "polling_interval": 0.05},
        # This transport acknowledges only every two seconds, which a limit would add to each job.
        "worker_prefetch_multiplier": 0,
    }


app = Celery("leaderboard", include=["leaderboard.tasks"])
app.conf.update(
    **_broker(),
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_ignore_result=True,
    task_queues=[Queue(each.value, no_declare=True) for each in stages.Queue],
    worker_enable_remote_control=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    # One job at a time, in this process. Its own watchdog sets the time limit.
    worker_pool="solo",
)


@setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """With a receiver here, Celery leaves the handlers alone."""


def wake(queue: str) -> None:
    """Never fails or waits long: if the broker is away, the sweeper wakes the worker later."""
    try:
        with app.connection_for_write(transport_options={"max_retries": 0}) as connection:
            app.send_task(TASK, [queue], queue=queue, connection=connection, retry=False)
    except Exception as error:
        logger.warning("Could not wake a %s worker: %s", queue, error)
