"""The parent's side of a child that runs a model. It trusts nothing that the child sends."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any, cast

import psutil

from scoring.errors import InputError, UnavailableError
from scoring.sandbox import messages
from scoring.sandbox.files import Limits, by_the_clock

PROGRAM = "from scoring.sandbox.child import main; main()"

# Python itself may need these two. Nothing else of our environment is passed on.
_INHERITED = ("LD_LIBRARY_PATH", "SYSTEMROOT")
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
_PIPE_BYTES = 1 << 20
_START_SECONDS = 60
_WATCH_SECONDS = 0.05


class ChildKilledError(Exception):
    """Something outside ended the child, which cannot send signals itself."""


class Child:
    """Starts at once, and gets ready in the background. It is never used for a second model."""

    def __init__(self) -> None:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        program = f"import sys; sys.path[:] = sys.argv[1:]; {PROGRAM}"
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", program, *filter(None, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=inherited | _ENVIRONMENT,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self._usage = psutil.Process(self._process.pid)
        self._unconfined: str | None = None
        self._limits = Limits()
        # The CPU seconds that the open request may take. Each request has its own list.
        self._allowance: list[float] | None = None
        self._overran = False
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def why_unconfined(self) -> str:
        """Waits until the child is ready. Empty if it is in its sandbox."""
        if self._unconfined is None:
            self._allowance = [_START_SECONDS]
            try:
                self._unconfined = messages.receive(self._answers)[0]["unconfined"]
            except EOFError as error:
                raise UnavailableError("ONNX Runtime does not start on this machine.") from error
            self._allowance = None
        return self._unconfined

    def limit(self, limits: Limits) -> None:
        """The memory is counted on top of what the idle child holds."""
        self.why_unconfined()
        self._limits = limits
        if sys.platform == "linux":
            import fcntl

            most = self._usage.memory_info().vms + int(limits.memory_gb * 1e9)
            self._usage.rlimit(psutil.RLIMIT_AS, (most, most))
            with suppress(OSError):  # only for speed
                fcntl.fcntl(self._answers, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def ask(
        self, do: str, seconds: float, data: Any = b"", into: Any = b"", **arguments: Any
    ) -> dict[str, Any]:
        """The bytes of the answer go `into` an array, which they must fill exactly."""
        self._allowance = [seconds]
        try:
            messages.send(self._requests, {"do": do, **arguments}, data)
            answer, length = messages.receive(self._answers)
            if length != (0 if "error" in answer else memoryview(into).nbytes):
                raise ValueError("The answer has the wrong length.")
            if length:
                messages.fill(self._answers, into)
        except (EOFError, OSError):
            raise self._cause_of_end(do, seconds) from None
        except ValueError:
            raise garbled() from None
        finally:
            self._allowance = None
        if answer.get("out_of_memory"):
            raise InputError(
                f"The model needs more than the {self._limits.memory_gb:g} GB of memory that it "
                "may use. Make it smaller, or look for a tensor that grows without end."
            )
        if "error" in answer:
            raise InputError("".join(c if c.isprintable() else " " for c in str(answer["error"])))
        return answer

    def kill(self) -> None:
        """From any thread."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        for pipe in (self._requests, self._answers):
            with suppress(OSError):
                pipe.close()

    def _cause_of_end(self, do: str, seconds: float) -> Exception:
        # A child that only closed its pipe must not pass for one that was killed from outside.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        if self._overran:
            took = f"more than {seconds:g} s"
            return too_slow(took, self._limits) if do == "predict" else _slow_to_load(took)
        if sys.platform != "win32" and self._process.returncode == -signal.SIGKILL:
            return ChildKilledError()
        return InputError(
            f"The model crashed ONNX Runtime, perhaps by needing more than the "
            f"{self._limits.memory_gb:g} GB of memory that it may use. Check it with `etide score`."
        )

    def _watch(self) -> None:
        watched, cpu_limit, clock_limit = None, 0.0, 0.0
        with suppress(psutil.Error):
            while self.alive:
                time.sleep(_WATCH_SECONDS)
                if (allowance := self._allowance) is None:
                    continue
                cpu, clock = sum(self._usage.cpu_times()[:2]), time.monotonic()
                if allowance is not watched:
                    watched, cpu_limit = allowance, cpu + allowance[0]
                    clock_limit = clock + by_the_clock(allowance[0])
                elif cpu > cpu_limit or clock > clock_limit:
                    self._overran = True
                    self._process.kill()


def too_slow(took: str, limits: Limits) -> InputError:
    return InputError(
        f"The model takes {took} for one clip on one CPU thread, and the limit is "
        f"{limits.seconds_per_clip:g} s. Make it faster, or look for a loop that does not end."
    )


def _slow_to_load(took: str) -> InputError:
    return InputError(
        f"The model takes {took} to load or count. Look for a loop that does not end."
    )


def garbled() -> InputError:
    return InputError("The process that runs the model gave an answer that makes no sense.")
