"""Faults of the compiler show only on some processors, so the kernels are compiled for those."""

import importlib
import os
import pickle
import pkgutil
import platform
import subprocess
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import scoring
from scoring import datasets, kernels
from scoring.datasets.demo import simulate
from scoring.datasets.readers import open_events
from scoring.kernels import otsu
from tests.scoring.datasets.recordings import make_events, save
from tests.support import make_logits, make_scenes

# It runs none of the kernels, so it works on any x86 processor.
COMPILE = """
import importlib, pickle, sys
for module, name, signature in pickle.load(sys.stdin.buffer):
    kernel = getattr(importlib.import_module(module), name)
    if signature not in kernel.signatures:
        kernel.compile(signature)
    print(kernel.inspect_llvm(signature))
"""


def find_kernels():
    """Return every compiled function that Python can call, by its module and name."""
    modules = [
        importlib.import_module(module.name)
        for package in (datasets, kernels)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    return {
        (kernel.py_func.__module__, kernel.py_func.__name__): kernel
        for module in modules
        for kernel in vars(module).values()
        if isinstance(kernel, Dispatcher)
    }


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 compiler")
def test_no_kernel_stores_bytes_under_a_mask_on_intel(tmp_path):
    """There, LLVM 22 can lose the mask's upper half, and then overwrites the next bytes."""
    truth = make_scenes(1)
    for dtype in ("f2", "f8"):
        scoring.score(make_logits(truth).astype(dtype), truth, lpips=None, device="cpu")
    otsu.thresholds(np.ones((1, 256), np.int64), np.linspace(0, 1, 257)[None])
    simulate("traffic", "test", 1, 0.1, tmp_path)
    for version in ("evt2", "evt3"):
        save(path := tmp_path / f"{version}.raw", make_events(0), version=version)
        list(open_events(path).chunks)
    dispatchers = find_kernels()
    assert [name for name, kernel in dispatchers.items() if not kernel.signatures] == []
    signatures = [
        (*name, signature)
        for name, kernel in dispatchers.items()
        for signature in kernel.signatures
    ]
    intel = {"NUMBA_CPU_NAME": "icelake-server", "NUMBA_CPU_FEATURES": ""}
    code = subprocess.check_output(
        [sys.executable, "-c", COMPILE],
        input=pickle.dumps(signatures),
        env=os.environ | intel | {"NUMBA_CACHE_DIR": str(tmp_path)},
    ).decode()
    stores = {word.partition("(")[0] for word in code.split() if "@llvm.masked.store" in word}
    assert "tracks_of_runs" in code and not stores


@pytest.mark.parametrize(
    ("values", "reading"), [("probabilities", "metrics"), ("logits", "recipe")]
)
def test_cells_beside_one_that_lies_on_the_threshold_keep_their_mask(values, reading):
    frames = np.random.default_rng(0).choice(np.float32([0, 1]), (1, 10, 2, 128, 128))
    frames[..., ::32] = 1 / 512  # the centre of the first bin, which is Otsu's threshold here
    found = scoring.score(frames, frames == 1, values=values, lpips=None, device="cpu")
    assert found[reading]["aiou"] == 1
