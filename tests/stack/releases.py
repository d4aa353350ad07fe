"""Earlier releases, from this repository's history."""

import json
import subprocess
import sys

from benchmarks.release import unpack as unpack_into
from tests.support import skip_unless_ci


def unpack(release, stack):
    try:
        unpack_into(release, stack.folder / "release")
    except subprocess.CalledProcessError:
        skip_unless_ci(f"needs commit {release} in the repository's history")


def run_on_the_release(stack, *arguments):
    environment = stack.environment | {"PYTHONPATH": str(stack.folder / "release")}
    command = [sys.executable, "-P", "-m", "leaderboard.cli", *map(str, arguments)]
    done = subprocess.run(
        command, env=environment, cwd=stack.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def fill_on_the_release(stack, code):
    """Returns the JSON that the code prints last."""
    printed = run_on_the_release(stack, "manage", "shell", "--no-imports", "-c", code)
    return json.loads(printed.splitlines()[-1])


def contains(new, old):
    """Whether everything in `old` is in `new`, which may have more keys."""
    if isinstance(old, dict):
        return all(contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old
