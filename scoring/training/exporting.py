"""A model as one ONNX file, which is kept only if it forecasts as the model does."""

import inspect
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scoring import extras
from scoring.arrays.atomic import write_atomically
from scoring.arrays.local import SlicedArray, as_numpy
from scoring.compatibility import expand_path
from scoring.errors import InputError
from scoring.kernels.perceptual import disable_autocast, full_precision
from scoring.protocol import CLIP_SHAPE
from scoring.sandbox.files import AT_HOME, weights_files_of
from scoring.training.calling import evaluating, forecast, get_tolerance, inputs_for
from scoring.training.state import preserve_random_state, require_stateless

extras.require("starter")  # now, and not after the training

# ONNX Runtime draws other random numbers than torch. So the output of a stochastic model may
# differ by this multiple of the largest difference between several of its runs in torch.
_SAMPLE_COUNT, _SPREAD_FACTOR = 4, 8
_PYTHON_SEES_VALUES = (
    "A Python `if`, loop or `.item()` that depends on a tensor's values cannot be exported: use "
    "`torch.where`, and loops of a fixed length."
)


def export(model: torch.nn.Module, path: "str | os.PathLike[str]") -> Path:
    """For one clip at a time. Raises `scoring.errors.InputError`, which says what to change."""
    path, clips = expand_path(path), _made_up_clips()
    # Parts of the model may be compiled too.
    stance: Any = getattr(torch.compiler, "set_stance", nullcontext)
    with write_atomically(path) as file, tempfile.TemporaryDirectory() as directory:
        unchecked_path = Path(directory, path.name)
        with evaluating(model) as plain, stance("force_eager"), preserve_random_state(plain):
            given = inputs_for(plain, torch.from_numpy(clips))
            if given.dtype not in (torch.float32, torch.float16):
                raise InputError(f"A site cannot run {given.dtype}. Export `model.float()`.")
            with full_precision():
                require_stateless(plain, given[:1])
                samples = np.stack([_run_in_torch(plain, given) for _ in range(_SAMPLE_COUNT)])
            _write(plain, given[:1], unchecked_path)
        _require_alike(_as_a_site_runs(unchecked_path, clips), samples, given.dtype)
        if weights_files_of(unchecked_path):
            raise InputError("The model is too large for one ONNX file. Export `model.half()`.")
        file.write(unchecked_path.read_bytes())
    # Those of an earlier export, which would be sent along with this one.
    for stale in weights_files_of(path):
        stale.unlink()
    return path


def _made_up_clips() -> np.ndarray:
    """Sparse, busy and blank, as a model that was traced on one may go wrong on the others."""
    shares = np.array([0.02, 0.4, 0]).reshape(-1, 1, 1, 1, 1)
    return (np.random.default_rng(0).random((len(shares), *CLIP_SHAPE)) < shares).view(np.uint8)


def _run_in_torch(model: torch.nn.Module, clips: torch.Tensor) -> np.ndarray:
    outputs = [as_numpy(forecast(model, clip)).astype(float) for clip in clips.clone().split(1)]
    return np.concatenate(outputs)


def _write(model: torch.nn.Module, clip: torch.Tensor, path: Path) -> None:
    known = inspect.signature(torch.onnx.export).parameters
    options: dict[str, Any] = {"external_data": False} if "external_data" in known else {}
    try:
        with disable_autocast():
            torch.onnx.export(model, (clip,), str(path), verbose=False, **options)
    except Exception as error:  # each of torch's exporters has its own classes
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        first_line = str(cause).strip().partition("\n")[0]
        raise InputError(
            f"torch cannot export the model: {first_line}\n{_PYTHON_SEES_VALUES} Replace any "
            "operator that ONNX lacks, such as a custom CUDA kernel, with plain torch operators."
        ) from error


def _as_a_site_runs(path: Path, clips: np.ndarray) -> np.ndarray:
    from scoring.sandbox.local import predictions_of

    # As nothing is scored, any values will do.
    with predictions_of(path, SlicedArray("", clips), None, AT_HOME) as (found, _):
        return next(found.batches(len(clips)))


def _require_alike(found: np.ndarray, samples: np.ndarray, dtype: torch.dtype) -> None:
    """`samples` has the outputs of several runs in torch along its first axis."""
    expected, spread = samples.mean(0), np.ptp(samples, axis=0).max()
    gap = np.abs(found - expected).max()
    if not gap <= get_tolerance(dtype, np.abs(expected).max()) + _SPREAD_FACTOR * spread:
        raise InputError(
            f"The exported model's output differs from torch's by up to {gap:.3g}, so it is not "
            f"kept. {_PYTHON_SEES_VALUES}"
        )
