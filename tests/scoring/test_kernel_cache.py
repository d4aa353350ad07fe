"""numba's cache follows the content of all the source that a kernel uses."""

import os
import shutil
import subprocess
import sys

from tests.support import ROOT

KERNEL = """
from scoring.kernels.compiling import compiled
from scoring.kernels.shared import AREA

@compiled()
def get_area():
    return AREA
"""
PROGRAM = """
from scoring.kernels.compiling import has_empty_cache
from scoring.kernels.example import get_area
print(has_empty_cache(get_area), get_area(), get_area.stats.cache_hits.total())
"""


def test_an_indirectly_imported_constant_invalidates_the_cache_but_a_new_mtime_does_not(tmp_path):
    def run_kernel():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    package = tmp_path / "scoring"
    shutil.copytree(ROOT / "scoring", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernels/example.py").write_text(KERNEL)
    assert run_kernel() == ["True", "49.0", "0"]

    for path in package.rglob("*.py"):
        path.touch()
    (package / "local.py").write_text("# The kernel does not import this module.")
    assert run_kernel() == ["False", "49.0", "1"]

    protocol = package / "protocol.py"
    protocol.write_text(protocol.read_text().replace("SSIM_WINDOW = 7", "SSIM_WINDOW = 11"))
    assert run_kernel() == ["True", "121.0", "0"]
