"""The first run ever must compile the kernels. A second process does half of that."""

import gc
import os
import subprocess
import sys
from functools import cache
from typing import Any, cast

import numpy as np

from scoring.engine.cores import usable_cores
from scoring.engine.steps import batch_of, step_of
from scoring.protocol import CLIP_SHAPE, Values
from scoring.results.stages import RANK

_BLANK = np.zeros((1, *CLIP_SHAPE), np.uint8)


@cache
def compile_on_two_cores() -> None:
    """The helper leaves its work in numba's cache. If it fails, this process does that later."""
    from scoring.kernels import compiling
    from scoring.kernels.cpu import shapes

    if usable_cores() < 2 or not compiling.has_empty_cache(shapes.tracks_of_runs):
        return
    program = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as own; own.help_out()"
    command = [sys.executable, "-c", program, *filter(None, sys.path)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL):
        step_of(RANK)(batch_of(_BLANK, Values.LOGITS, _BLANK))


def help_out() -> None:
    """Mostly the diagnostics. Collecting garbage, and scipy's BLAS, would only cost time."""
    gc.disable()
    sys.modules["scipy.linalg"] = cast(Any, None)
    from scoring.kernels import cpu

    cpu.counts(_BLANK)
    cpu.precisions(_BLANK.astype(np.float32), _BLANK, clipped=False)
    cpu.structure(counts := cpu.window_counts(_BLANK), counts)
    cpu.regions(tracks := cpu.tracks(_BLANK), tracks)
    os._exit(0)
