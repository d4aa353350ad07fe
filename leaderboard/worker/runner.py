"""A worker process: claims a job, keeps its heartbeat, and reports whatever becomes of it."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from django import db
from django.conf import settings

from leaderboard.models import Job
from leaderboard.queries import operations, turns
from leaderboard.services import jobs, outcomes, setbacks, workers
from leaderboard.services.jobs import Claim, ClaimLostError
from leaderboard.storage import NoRoomError, StorageError
from leaderboard.worker import files, mending, model_jobs, scorer
from leaderboard.worker.repeating import repeat
from leaderboard.worker.sandboxes import Sandboxes
from scoring.arrays.local import SlicedArray
from scoring.engine import devices, loop
from scoring.engine.batches import Setting
from scoring.engine.devices import Device
from scoring.engine.steps import step_of
from scoring.errors import InputError, UnavailableError
from scoring.protocol import CLIP_SHAPE, Backbone, Values
from scoring.results.stages import DIAGNOSTICS, JOBS, RANK, RANK_MODEL, Queue, Stage, keys_in
from scoring.sandbox.parent import ChildKilledError

logger = logging.getLogger(__name__)


def restart() -> None:
    """Replace this process, whatever its threads are doing. No supervisor is needed for that."""
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


class Runner:
    def __init__(self, queue: str) -> None:
        self.queue = queue
        self.name = f"{os.environ.get('ETIDE_WORKER_PREFIX') or socket.gethostname()}/{os.getpid()}"
        self._stages = [JOBS[key] for key in keys_in(queue)]
        self._network: Any = None
        self._claim: Claim | None = None
        self._lost: Claim | None = None
        self._working = threading.Lock()
        self._sandboxes = Sandboxes()
        self._percent, self._patience = 0, 0.0
        self._advanced_at = time.monotonic()

    @cached_property
    def choice(self) -> devices.Chosen:
        if self.queue != Queue.MODELS:
            return devices.choose(Device(settings.DEVICE), self._stages)
        cpu, obstacle = devices.choose(Device.CPU), self._sandboxes.obstacle()
        return replace(cpu, description=obstacle or cpu.description)

    def start(self) -> None:
        description = self.choice.description  # fails here, and not on each job
        logger.info("A %s worker starts on %s", self.queue, description)
        threading.Thread(target=repeat, args=(self.beat, 1), daemon=True).start()
        self.warm_up()
        if self.queue == Queue.RANK and self.choice.on_gpu:
            threading.Thread(target=self.load_network, daemon=True).start()  # it may download
        threading.Thread(target=repeat, args=(self.run_overdue, 1), daemon=True).start()

    def warm_up(self) -> None:
        """Done before any claim, so that a death while compiling costs no job an attempt."""
        if self.queue == Queue.MODELS:
            self._sandboxes.refill()
        clip = SlicedArray("", np.zeros(CLIP_SHAPE, np.float16))
        quick = [step_of(DIAGNOSTICS if self.queue == Queue.LATER else RANK)]
        loop.measure([loop.Forecast(clip, Values.LOGITS)], clip, quick, Setting(self.choice.device))

    def load_network(self) -> None:
        """For LPIPS in the same job as the rank. VGG is too slow for that, also on a GPU."""
        from scoring.kernels.perceptual import load_network

        with suppress(UnavailableError):  # the worker for the later stages will say so
            self._network = load_network(Backbone.ALEX, self.choice.device)

    def run_overdue(self) -> None:
        """Work without being woken, if an idle worker has heard nothing of jobs that wait."""
        overdue = turns.ready_jobs(self.queue).filter(not_before__lt=operations.silent_since())
        if not self._working.locked() and overdue.exists():
            logger.warning(
                "No message has arrived for waiting %s jobs; doing them anyway", self.queue
            )
            while self.run_next():
                pass

    def run_next(self) -> bool:
        """Do the most urgent job, if there is one."""
        with self._working:
            return self._run_next()

    def _run_next(self) -> bool:
        claim = jobs.claim(self.queue, self.name, every_stage=self.choice.on_gpu)
        if claim is None:
            self._sandboxes.unload()
            return False
        self._patience = settings.STALLED_SECONDS
        if self.queue == Queue.MODELS:
            limits = claim.jobs[0].evaluation.submission.benchmark.model_limits
            self._patience += limits.longest_silence
        self._claim, self._percent, self._advanced_at = claim, 0, time.monotonic()
        try:
            self._attempt(claim)
        except db.Error:
            logger.exception("The database failed while scoring %s", self._keys(claim))
            self._give_back_when_possible(claim)
        finally:
            self._claim = None
            devices.give_memory_back(self.choice.device)
        if self.queue == Queue.MODELS:
            if not operations.open_runs().filter(evaluation=claim.jobs[0].evaluation).exists():
                self._sandboxes.unload()
            self._sandboxes.refill()
        return True

    def _attempt(self, claim: Claim) -> None:
        ranking: dict[Stage, Callable[..., None]] = {
            RANK: scorer.rank,
            RANK_MODEL: partial(model_jobs.work, self._sandboxes),
        }
        work = ranking.get(claim.jobs[0].stage, scorer.continue_scoring)
        try:
            if not mending.mend(claim):
                work(claim, Setting(self.choice.device, self._network), self._advance)
        except ClaimLostError:
            logger.info("Stopped scoring %s: the job was taken back", self._keys(claim))
        except InputError as error:
            outcomes.refuse(claim, error)
        except ChildKilledError:
            setbacks.retry(claim.held(), "The system ended the process that ran the model.")
        except files.LostEntryError as error:
            # Of several jobs, only one may have lost its file.
            (setbacks.retry if len(claim.jobs) > 1 else setbacks.fail)(claim.held(), str(error))
        except files.EntryFileError as error:
            setbacks.postpone(claim.held(), str(error), alone=True, for_ever=False)
        except NoRoomError:
            setbacks.postpone(claim.held(), operations.DISK_FULL_CAUSE)
        except (UnavailableError, StorageError) as error:
            # What holds up one stage should not hold up another.
            mixed = len({job.kind for job in claim.jobs}) > 1
            setbacks.postpone(claim.held(), str(error), alone=mixed)
        except (OSError, MemoryError) as error:
            # Jobs that did not fit the temporary disk or the memory together may fit one by one.
            cause = getattr(error, "strerror", None) or type(error).__name__
            setbacks.postpone(claim.held(), f"The worker's machine failed: {cause}.", alone=True)
        except (db.OperationalError, db.InterfaceError):
            raise
        except Exception as error:
            logger.exception("Scoring %s failed", self._keys(claim))
            if self.choice.on_gpu and isinstance(error, RuntimeError):  # as torch raises them
                setbacks.postpone(
                    claim.held(), "The worker's GPU failed.", alone=True, for_ever=False
                )
                # Most CUDA errors spoil the process. The next one checks the GPU again.
                restart()
            setbacks.retry(claim.held(), f"The worker met a {type(error).__name__}.")

    def _give_back_when_possible(self, claim: Claim) -> None:
        """An outage should not use up the job's attempts."""
        for _ in range(30):
            db.connection.close()
            try:
                return setbacks.postpone(claim.held(), "The database did not answer.")
            except db.Error:
                time.sleep(settings.HEARTBEAT_SECONDS / 2)
        return None

    def _advance(self, done: int, total: int) -> None:
        if self._lost is self._claim:
            raise ClaimLostError
        self._percent, self._advanced_at = 100 * done // total, time.monotonic()

    def beat(self) -> None:
        claim = self._claim
        if claim and time.monotonic() - self._advanced_at > self._patience:
            logger.error("Scoring %s has stalled; starting afresh", self._keys(claim))
            restart()
        if claim and not jobs.heartbeat(claim, self._percent):
            self._lost = claim
            # One clip can take minutes. By now the next job may have the children, if this is done.
            cancelled = Job.objects.filter(pk=claim.jobs[0].pk, state=Job.State.CANCELLED).exists()
            if cancelled and self._claim is claim:
                self._sandboxes.interrupt()
        cores = self._sandboxes.cores if self.queue == Queue.MODELS else 0
        workers.report(self.name, self.queue, self.choice.description, cores, busy=bool(claim))

    @staticmethod
    def _keys(claim: Claim) -> str:
        return ", ".join(f"entry {job.evaluation.submission.key}" for job in claim.jobs)
