"""The demo is slow to make, so a test run makes each of its parts once, for all processes."""

from contextlib import contextmanager

import httpx
from filelock import FileLock

from benchmarks.stack import Stack, wait_for
from scoring.datasets.demo import SCENES, prepare_demo


class Demos:
    def __init__(self, folder):
        self._folder = folder

    def prepared(self, scene):
        """Do not change it."""
        return self._once(scene, lambda out: prepare_demo(scene, out))

    @contextmanager
    def site(self):
        """Not started yet. Its baselines have all their scores."""
        backup = self._once("backup", _back_up_a_finished_demo)
        with Stack() as stack:
            stack.etide("manage", "restore", backup).check_returncode()
            stack.admin_password = (backup / "password").read_text()
            yield stack

    def _once(self, name, make):
        with FileLock(self._folder / f"{name}.lock"):
            if not (self._folder / name).exists():
                make(self._folder / name)
        return self._folder / name


def _back_up_a_finished_demo(out):
    def finished(scene):
        board = httpx.get(f"{stack.url}/api/v1/benchmarks/demo-{scene}/leaderboard").json()
        return [entry["lpips_status"] for entry in board["entries"]] == ["done"] * 5

    with Stack() as stack:
        stack.serve("--demo")
        wait_for(lambda: all(map(finished, SCENES)), 300, 0.5)
        stack.etide("manage", "backup", out).check_returncode()
        (out / "password").write_text(stack.first_password())
