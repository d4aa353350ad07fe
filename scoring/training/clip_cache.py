"""The bit-packed cache files behind `Clips`, which all ranks and DataLoader workers map.

A cache file is never modified or replaced, and is deleted only while no process has it mapped.
"""

import os
import random
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import xxhash

from scoring.arrays import atomic
from scoring.clips.truth import BinaryClips, pack
from scoring.engine.cores import cpu_threads
from scoring.errors import InputError
from scoring.local import open_as
from scoring.progress import progress_bar
from scoring.protocol import CLIP_CELLS, CLIP_SHAPE

_PAIR_SHAPE = (2, *CLIP_SHAPE[:-1], CLIP_SHAPE[-1] // 8)
_PAIR_BYTES = 2 * CLIP_CELLS // 8
_FILE_NAME = re.compile(r"(?P<stem>.+)\.(?P<digest>[0-9a-f]{16})(-\d+)?\.bits")


def build_cache(sources: Sequence[tuple[Path, Path]]) -> list[Path]:
    """Return a complete cache file for each (inputs, truth) pair, and write the missing ones."""
    paths = [_choose_cache_path(*source) for source in sources]
    missing = [
        (*pair, path) for pair, path in zip(sources, paths, strict=True) if not path.exists()
    ]
    # In an order of its own, so that the processes of a distributed run share the work.
    random.SystemRandom().shuffle(missing)
    if missing:
        with (
            atomic.delete_partial_files_on_sigterm(),
            progress_bar("Reading clips") as progress,
            ThreadPoolExecutor(cpu_threads()) as pool,
        ):
            for done, _ in enumerate(pool.map(lambda job: _write_cache_file(*job), missing), 1):
                progress(done, len(missing))
    _delete_outdated_files(paths)
    return paths


def map_cache_file(path: Path) -> np.ndarray:
    """Return the bits of shape (clips, inputs and truth, frames, channels, rows, bytes)."""
    with path.open("rb") as file:
        # The mapping duplicates the descriptor, and so holds the lock for as long as it exists.
        atomic.lock_shared(file)
        return np.asarray(np.memmap(file, np.uint8, "r")).reshape(-1, *_PAIR_SHAPE)


def _choose_cache_path(inputs: Path, truth: Path) -> Path:
    """Named after the files' sizes and times, so that a changed one is read again."""
    try:
        versions = [(stat.st_size, stat.st_mtime_ns) for stat in (inputs.stat(), truth.stat())]
    except OSError as error:
        raise InputError(f"Cannot open {error.filename}: {error.strerror}.") from error
    name = f"{inputs.stem}.{xxhash.xxh3_64_hexdigest(repr(versions).encode())}"
    with open_as("inputs", inputs) as source:
        expected_size = source.clips * _PAIR_BYTES

    directory = inputs.with_name(".etide-cache")
    path = _skip_truncated_files(directory, name, expected_size)
    if path.exists() or os.access(directory if directory.exists() else inputs.parent, os.W_OK):
        return path
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "etide"
    directory = user_cache / xxhash.xxh3_64_hexdigest(os.fsencode(inputs.parent))
    return _skip_truncated_files(directory, name, expected_size)


def _skip_truncated_files(directory: Path, name: str, expected_size: int) -> Path:
    """Return the first of NAME.bits, NAME-1.bits and so on that is complete or absent.

    Deleting a truncated file would race with another rank that has just rebuilt and mapped it.
    """
    path, numbers = directory / f"{name}.bits", count(1)
    while path.exists() and path.stat().st_size != expected_size:
        path = directory / f"{name}-{next(numbers)}.bits"
    return path


def _write_cache_file(inputs_path: Path, truth_path: Path, path: Path) -> None:
    if path.exists():
        return
    with (
        open_as("inputs", inputs_path) as inputs,
        open_as("truth", truth_path, inputs.clips) as truth,
        atomic.write_atomically(path, overwrite=False) as file,
    ):
        try:
            for halves in zip(
                BinaryClips(inputs).batches(8), BinaryClips(truth).batches(8), strict=True
            ):
                file.write(np.stack(list(map(pack, halves)), 1).data)
        except InputError as error:
            names = dict.fromkeys(map(str, (inputs_path, truth_path)))
            raise error.about(" and ".join(names)) from None
        # After a power failure, an unsynchronised file can have its full size but hold zeros.
        file.flush()
        os.fsync(file.fileno())


def _delete_outdated_files(current_paths: Sequence[Path]) -> None:
    """Delete the unused cache files of earlier versions of the same source files."""
    matches = filter(None, (_FILE_NAME.fullmatch(path.name) for path in current_paths))
    digests = {match["stem"]: match["digest"] for match in matches}
    for directory in {path.parent for path in current_paths}:
        atomic.delete_abandoned_partial_files(directory)
        for path in directory.glob("*.bits"):
            match = _FILE_NAME.fullmatch(path.name)
            if match and match["stem"] in digests and match["digest"] != digests[match["stem"]]:
                atomic.delete_if_unlocked(path)
