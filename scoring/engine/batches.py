"""What a step is given. What two steps or two entries both need is made once, when asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoring.clips.truth import as_binary, pack, unpack
from scoring.clips.values import check_range, probabilities
from scoring.kernels.interface import Array, DeviceKernels, Kernels
from scoring.kernels.shared import Reading
from scoring.protocol import Values


@dataclass(frozen=True)
class Setting:
    # As torch names it. Only plain "cpu" means the compiled loops.
    device: str = "cpu"
    # For LPIPS, on that device.
    network: Any = None
    # In a training loop, nobody needs the recipe reading.
    in_training: bool = False

    @property
    def on_device(self) -> bool:
        return self.device != "cpu"

    @property
    def kernels(self) -> Kernels:
        if self.on_device:
            return self.device_kernels
        from scoring.kernels import cpu  # imported late, as loading numba takes time

        return cpu

    @property
    def device_kernels(self) -> DeviceKernels:
        from scoring.kernels import tensor  # imported late, as torch is optional

        return tensor


class _Remembering:
    """Not through functools.cached_property, which before Python 3.12 locks out other threads."""

    def __init__(self) -> None:
        self._made: dict[Any, Any] = {}

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


class Truth(_Remembering):
    """From clips that must hold only 0 and 1, or from their bits, one row for each."""

    def __init__(self, given: Array, first_clip: int, setting: Setting) -> None:
        super().__init__()
        self._setting = setting
        if not isinstance(given, np.ndarray):
            cells = (given == 1).contiguous()
            if (cells != given).any():
                # Raises an error that names the value.
                as_binary(given.double().cpu().numpy(), first_clip, may_be_swapped=True)
            self._made["cells"] = cells.byte()
        elif given.ndim == 2:
            self._made["bits"] = given
        else:
            self._made["on host"] = as_binary(given, first_clip, may_be_swapped=True)

    @property
    def bits(self) -> np.ndarray:
        return self._once("bits", lambda: pack(self._made["on host"]))

    @property
    def cells(self) -> Array:
        if not self._setting.on_device:
            return self._once("on host", lambda: unpack(self.bits))
        return self._once(
            "cells", lambda: self._setting.device_kernels.unpack(self.bits, self._setting.device)
        )

    def shared(self, derive: Callable[[Array], Any]) -> Any:
        """What this function makes of the cells."""
        return self._once(derive, lambda: derive(self.cells))

    def shared_on_bits(self, derive: Callable[[np.ndarray], Any]) -> Any:
        return self._once(derive, lambda: derive(self.bits))


class Batch(_Remembering):
    """One entry's forecasts for a few clips. Making it checks their values."""

    def __init__(
        self, sent: Array, values: Values, truth: Truth, first_clip: int, setting: Setting
    ) -> None:
        super().__init__()
        self.values, self.truth, self.setting, self._sent = values, truth, setting, sent
        self.exact, self.low, self.high = self._load(sent)
        integers = isinstance(sent, np.ndarray) and sent.dtype.kind in "iu"
        check_range(self.low, self.high, first_clip, integers=integers)

    @property
    def kernels(self) -> Kernels:
        return self.setting.kernels

    @property
    def on_host(self) -> np.ndarray:
        """The same as `exact`, but always a numpy array."""
        if not self.setting.on_device:
            return self.exact
        is_array = isinstance(self._sent, np.ndarray)
        return _as_floats(self._sent) if is_array else self.exact.cpu().numpy()

    @property
    def paper(self) -> Reading:
        return self._once("paper", self._paper)

    @property
    def recipe(self) -> Reading:
        return self._once("recipe", lambda: self._reading(self.exact, self.low, self.high, None))

    def _paper(self) -> Reading:
        low, high = (probabilities(ends, self.values) for ends in (self.low, self.high))
        found = self._reading(self.exact, low, high, self.values)
        if self.values is Values.LOGITS and ((low < high) & (high - low < 1e-7 * high)).any():
            # In a frame this flat the last bit of exp decides the bins, so it must be numpy's exp.
            exact = self._load(probabilities(self.on_host, self.values))
            again = self._reading(*exact, Values.PROBABILITIES)
            return again._replace(values=found.values, squared_error=found.squared_error)
        return found

    def _reading(
        self, exact: Array, low: np.ndarray, high: np.ndarray, values: Values | None
    ) -> Reading:
        return self.kernels.reading(exact, self.truth.cells, values, low.ravel(), high.ravel())

    def _load(self, sent: Array) -> tuple[Array, np.ndarray, np.ndarray]:
        if self.setting.on_device:
            return self.setting.device_kernels.load(sent, self.setting.device)
        exact = _as_floats(sent)
        frames = exact.reshape(*exact.shape[:2], -1)
        with np.errstate(invalid="ignore"):
            return exact, frames.min(2).astype(float), frames.max(2).astype(float)


def _as_floats(sent: np.ndarray) -> np.ndarray:
    """Contiguous, in the narrower of float32 and float64 that is exact."""
    if sent.dtype == np.float16:
        from scoring.kernels.cpu.basics import widened

        return widened(sent)
    wide = sent.dtype.kind == "f" and sent.dtype.itemsize == 8
    with np.errstate(invalid="ignore"):
        return np.ascontiguousarray(sent, np.float64 if wide else np.float32)
