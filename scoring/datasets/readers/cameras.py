"""AEDAT4 and Event Stream files, decoded by faery."""

from pathlib import Path
from typing import Literal

import faery

from scoring.datasets.options import SensorSize
from scoring.datasets.readers.columns import EventFile, Events, NotReadError


def open_aedat(path: Path, _columns: str) -> EventFile:
    with path.open("rb") as file:
        version = file.read(12)
    if path.suffix.lower() == ".aedat" and version != b"#!AER-DAT4.0":
        raise NotReadError("it is AEDAT 1, 2 or 3. Convert it to AEDAT4 with iniVation's DV.")
    return _open(path, "aedat")


def open_event_stream(path: Path, _columns: str) -> EventFile:
    return _open(path, "es")


def _open(path: Path, file_type: Literal["aedat", "es"]) -> EventFile:
    try:
        stream = faery.events_stream_from_file(path, file_type=file_type)
    except Exception as error:
        if type(error) is not Exception:
            raise
        # faery raises the bare class for a sound file that holds something else.
        raise NotReadError(f"it holds no camera events ({error}).") from error
    chunks = (Events(part["t"], part["x"], part["y"], part["on"]) for part in stream)
    return EventFile(SensorSize(*stream.dimensions()), chunks, True)
