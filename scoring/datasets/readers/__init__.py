"""Streaming readers of event recordings, chosen by file suffix."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from scoring.datasets.options import DEFAULT_COLUMNS
from scoring.datasets.readers.cameras import open_aedat, open_event_stream
from scoring.datasets.readers.column_order import check_column_order
from scoring.datasets.readers.columns import EventFile, Events, NotReadError
from scoring.datasets.readers.hdf5 import open_hdf5
from scoring.datasets.readers.numpy_files import open_npy, open_npz
from scoring.datasets.readers.prophesee import open_dat, open_raw
from scoring.datasets.readers.standard import standardise
from scoring.datasets.readers.text_files import open_text
from scoring.errors import InputError

# In order of preference, for a recording that comes in several formats.
READERS = {
    ".raw": open_raw,
    ".aedat4": open_aedat,
    ".h5": open_hdf5,
    ".hdf5": open_hdf5,
    ".npz": open_npz,
    ".npy": open_npy,
    ".dat": open_dat,
    ".es": open_event_stream,
    ".aedat": open_aedat,
    ".csv": open_text,
    ".tsv": open_text,
    ".txt": open_text,
}
# Suffixes that other kinds of file have too. An empty one, or one without a size, stops no run.
SHARED_SUFFIXES = (".dat", ".aedat", ".csv", ".tsv", ".txt")
_TO_ARRAYS = "Save its events as .npz or HDF5, with the columns t, x, y and p."
NOT_READ = {
    **dict.fromkeys((".bag", ".mcap", ".db3"), f"it is a ROS bag. {_TO_ARRAYS}"),
    **dict.fromkeys((".aedat2", ".aedat3"), "it is AEDAT 2 or 3. Convert it to AEDAT4 with DV."),
    **dict.fromkeys((".pkl", ".pickle", ".pt", ".pth"), f"it is a pickle. {_TO_ARRAYS}"),
    **dict.fromkeys(
        (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".xz", ".zst", ".bz2"),
        "it is an archive. Unpack it.",
    ),
    ".mat": f"it is a MATLAB file. {_TO_ARRAYS}",
    ".parquet": f"it is a Parquet file. {_TO_ARRAYS}",
    ".bin": f"it is a binary file of unknown layout, as N-MNIST's are. {_TO_ARRAYS}",
}
DAMAGE = (OSError, EOFError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)


def open_events(
    path: Path, *, columns: str | None = None, time_unit: str | None = None
) -> EventFile:
    """Chunks come as int64 microseconds, uint16 pixels and booleans, and none is empty."""
    suffix = path.suffix.lower()
    with _explained():
        if path.stat().st_size == 0:
            raise (NotReadError if suffix in SHARED_SUFFIXES else InputError)("the file is empty.")
        file = READERS[suffix](path, columns or DEFAULT_COLUMNS)
    unit = None if file.always_microseconds else time_unit

    def chunks() -> Iterator[Events]:
        order = file.column_order
        with _explained():
            yield from standardise(
                check_column_order(file.chunks, order) if order else file.chunks, unit
            )

    return replace(file, chunks=chunks())


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"it cannot be opened ({error.strerror}).") from error
    except DAMAGE as error:
        raise InputError(f"it is truncated, damaged or in another format ({error}).") from error
