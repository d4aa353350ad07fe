"""The folder beside the output where a run works, so that the output is whole or absent."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from scoring.datasets.sources import WORK_SUFFIX
from scoring.errors import InputError


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def beside(cls, out: Path) -> "Workspace":
        return cls(Path(f"{out.resolve()}{WORK_SUFFIX}"))

    @property
    def frames(self) -> Path:
        return self.root / "frames"

    @property
    def public(self) -> Path:
        return self.root / "public"

    @property
    def private(self) -> Path:
        return self.root / "private"

    def _clear_output(self) -> None:
        for folder in (self.public, self.private):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def working_towards(out: Path) -> Iterator[Workspace]:
    """Move the result to `out` on success. Otherwise keep only the decoded recordings."""
    _require_unused(out)
    work = Workspace.beside(out)
    try:
        work.frames.mkdir(parents=True, exist_ok=True)
        work.root.chmod(0o700)  # the frames hold every answer
        with FileLock(work.root / "lock", timeout=0):
            is_published = False
            try:
                work._clear_output()
                work.public.mkdir()
                work.private.mkdir(0o700)
                yield work
                _publish_output(work, out)
                is_published = True
                shutil.rmtree(work.frames)
            finally:
                work._clear_output()
                if is_published or not any(work.frames.glob("*.json")):
                    shutil.rmtree(work.root, ignore_errors=True)
    except Timeout as error:
        raise InputError(f"Another `etide prepare` is writing {out}.") from error
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error}") from error


def _publish_output(work: Workspace, out: Path) -> None:
    """Move both directories to `out`, or neither: a partly filled `out` blocks the next run."""
    _require_unused(out)
    out.mkdir(exist_ok=True)
    try:
        for directory in (work.private, work.public):
            shutil.move(directory, out)
    except BaseException:
        Workspace(out)._clear_output()
        raise


def _require_unused(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists and is not an empty folder. Choose another --out.")
