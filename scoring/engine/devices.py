"""Choosing a device. A GPU is used only once it has scored a test case as the CPU does."""

import ctypes
import logging
import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from math import inf

from scoring.engine.cores import cpu_threads, usable_cores
from scoring.errors import UnavailableError
from scoring.protocol import Choice
from scoring.results.stages import LPIPS, STAGES, Stage

logger = logging.getLogger(__name__)


class Device(Choice):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


@dataclass(frozen=True)
class Chosen:
    # As torch names it, such as "cuda:1". Other threads do not share the caller's current GPU.
    device: str
    description: str

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"


# Of the GPUs that have been checked.
_faults: dict[str, str] = {}


def choose(
    wanted: Device, stages: Collection[Stage] = STAGES.values(), frames: float = inf
) -> Chosen:
    """`auto` takes a GPU only if these stages on so many frames will be done sooner there."""
    cpu = Chosen("cpu", f"CPU, {usable_cores()} core" + "s" * (usable_cores() > 1))
    cpu_seconds = frames * sum(stage.cpu_seconds for stage in stages) / cpu_threads()
    if wanted is Device.CPU or (wanted is Device.AUTO and cpu_seconds < _seconds_to_start(stages)):
        return cpu
    gpu = _current_gpu()
    fault = _fault_of(gpu.device) if gpu else "torch finds no usable CUDA GPU here."
    if wanted is Device.CUDA and fault:
        raise UnavailableError(f"{fault} Use the device auto or cpu.")
    if gpu is None:
        return cpu
    # A consumer card is slow in float64, which only LPIPS does without.
    if wanted is Device.AUTO and not fault and LPIPS not in stages and not _wins(gpu, *stages):
        fault = f"It is faster here than the GPU ({gpu.description})."
    return Chosen("cpu", f"{cpu.description}. {fault}") if fault else gpu


def checked(gpu: str) -> str:
    """For tensors that are on this GPU already. The CPU, if it fails its check."""
    return "cpu" if _fault_of(gpu) else gpu


def give_memory_back(device: str) -> None:
    """After a whole pass, as other programs may share the GPU."""
    if device != "cpu":
        import torch

        torch.cuda.empty_cache()


def _seconds_to_start(stages: Collection[Stage]) -> float:
    """Estimates: importing torch, which LPIPS needs anyway, and then CUDA with its check."""
    if _faults:
        return 0.1
    return 4 if LPIPS in stages or "torch" in sys.modules else 8


@cache
def _wins(gpu: Chosen, *stages: Stage) -> bool:
    from scoring.engine import self_check

    return self_check.seconds_for(stages, gpu.device) < self_check.seconds_for(stages, "cpu")


def _current_gpu() -> Chosen | None:
    """Asks the driver first, so that a machine without a GPU does not pay for importing torch."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    if driver.cuInit(0) != 0 or not find_spec("torch"):
        return None
    import torch

    if not torch.cuda.is_available():
        return None
    try:
        return Chosen(f"cuda:{torch.cuda.current_device()}", torch.cuda.get_device_name())
    except RuntimeError as error:
        logger.warning("torch cannot use the GPU: %s", error)
        return None


def _fault_of(gpu: str) -> str:
    """Empty if it has passed its check."""
    if gpu not in _faults:
        from scoring.engine import self_check

        try:
            self_check.run(gpu)
            _faults[gpu] = ""
        except Exception as error:  # a GPU that this torch was not built for fails in many ways
            cause = str(error).partition("\n")[0] or type(error).__name__
            _faults[gpu] = f"The GPU ({gpu}) failed its check and is not used: {cause}."
            logger.warning(_faults[gpu])
    return _faults[gpu]
