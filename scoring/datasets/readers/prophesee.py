"""Prophesee's RAW and DAT files: a header of text, and then words."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scoring.datasets.options import SensorSize
from scoring.datasets.readers import evt
from scoring.datasets.readers.columns import EventFile, Events, NotReadError
from scoring.engine.pipeline import read_ahead
from scoring.errors import InputError

# Few enough to stay in the CPU's cache.
CHUNK_WORDS = 1 << 17
_WORDS = {"2": "<u4", "21": "<u8", "3": "<u2"}
_HEADER_LINE = rb"%( [^\0-\x08\n-\x1f]*|[a-zA-Z][ -~]{2,}|)\r?\n"
_DAT_EVENT_TYPES = (0x00, 0x0C)
# What an older header leaves to its system_ID: the EVT version and the sensor.
_SYSTEMS = {
    system: (version, size)
    for version, size, systems in (
        ("2", SensorSize(640, 480), (21, 23, 25, 28, 29, 33, 34, 35, 41, 151, 153, 161, 162)),
        ("2", SensorSize(1280, 720), (26, 31, 39)),
        ("3", SensorSize(640, 480), (40,)),
        ("3", SensorSize(1280, 720), (30, 46, 48, 49, 50)),
    )
    for system in systems
}


def open_raw(path: Path, _columns: str) -> EventFile:
    header, start = _header(path)
    if not header:
        raise InputError(
            "it has no RAW header, so its encoding (EVT2 or EVT3) is unknown. If it is a later "
            "part of a file that was split, concatenate the parts in order."
        )
    named = re.search(r"^format (\w+)", header, re.M) or re.search(r"^(evt [\d.]+)", header, re.M)
    usual_version, usual_size = _system(header)
    version = re.sub(r"evt|\.0|[ .]", "", named[1]) if named else usual_version
    if version not in _WORDS:
        found = f"its encoding is {named[1].upper()}" if named else "its header names no encoding"
        raise NotReadError(f"{found}. Convert it to DAT or CSV with Prophesee's Metavision tools.")
    words, state = _words(path, start, _WORDS[version]), evt.new_state(_number(header, "t0") or 0)
    decode = evt.decode_evt3 if version == "3" else evt.decode_evt2
    events = _raw_events(_in_order(words) if version == "21" else words, decode, state)
    size = _sensor_size(header) or usual_size
    return EventFile(size, read_ahead(events), True, untimed=lambda: int(state[evt.UNTIMED]))


def _system(header: str) -> tuple[str, SensorSize | None]:
    """Another maker's numbers are its own. The oldest files name no maker."""
    makers = re.findall(r"^(?:camera|plugin)_integrator_name (.+)", header, re.M)
    makers = makers or re.findall(r"^integrator_name (.+)", header, re.M)
    system = _number(header, "system_id") if set(makers) <= {"prophesee"} else None
    return _SYSTEMS.get(system or 0, ("", None))


def _raw_events(chunks: Iterator[np.ndarray], decode: Any, state: np.ndarray) -> Iterator[Events]:
    for words in chunks:
        while len(words):
            columns = [np.empty(CHUNK_WORDS + 64, kind) for kind in ("i8", "u2", "u2", "?")]
            taken, given = decode(words, state, *columns)
            words = words[taken:]
            yield Events(*(column[:given] for column in columns))


def _in_order(chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Older EVT2.1 cameras swap a word's halves. A time word tells, as its other half is zero."""
    swapped = None
    for words in chunks:
        other = words << 32 | words >> 32
        if swapped is None:
            as_is, turned = (((w >> 60 == 8) & (w << 32 == 0)).sum() for w in (words, other))
            swapped = turned > as_is
        yield other if swapped else words


def open_dat(path: Path, _columns: str) -> EventFile:
    """Not through faery, which stops at an event outside the sensor and hides steps back."""
    header, start = _header(path)
    with path.open("rb") as file:
        file.seek(start)
        kind_and_size = file.read(2)
    if not header or kind_and_size not in (bytes([kind, 8]) for kind in _DAT_EVENT_TYPES):
        raise NotReadError("it is not a Prophesee DAT file of camera events.")
    if (_number(header, "version") or 2) != 2:
        raise NotReadError("it is DAT version 1. Convert it to ES with faery.")
    events = _dat_events(_words(path, start + 2, "<u8"), _number(header, "t0") or 0)
    return EventFile(_sensor_size(header), events, True)


def _dat_events(chunks: Iterator[np.ndarray], origin: int) -> Iterator[Events]:
    latest = None
    for words in chunks:
        times, address = words.view("<u4").reshape(-1, 2).T
        latest = int(times[0]) if latest is None else latest
        # Steps are taken in 32 bits, as the clock wraps after 71 minutes.
        steps = np.diff(times, prepend=np.uint32(latest & 0xFFFFFFFF)).view(np.int32)
        t = latest + steps.cumsum(dtype=np.int64)
        latest = int(t[-1])
        yield Events(origin + t, address & 0x3FFF, address >> 14 & 0x3FFF, address >> 28 > 0)


def _header(path: Path) -> tuple[str, int]:
    """Its lines in lower case and without their "%", and where it ends."""
    lines, end = [], 0
    with path.open("rb") as file:
        # The first word may begin with a "%" byte too, but does not go on as a line of text.
        while re.fullmatch(_HEADER_LINE, line := file.readline(4096)):
            lines.append(line[1:].decode("latin-1").strip().lower())
            end = file.tell()
            if lines[-1] == "end":
                break
    return "\n".join(lines), end


def _number(header: str, name: str) -> int | None:
    found = re.search(rf"(?:^|;){name}[ =](\d{{1,18}})\b", header, re.M)
    return int(found[1]) if found else None


def _sensor_size(header: str) -> SensorSize | None:
    width, height = _number(header, "width"), _number(header, "height")
    if width is not None and height is not None:
        return SensorSize(width, height)
    geometry = re.search(r"^geometry (.*)", header, re.M)
    return SensorSize.parse(geometry[1]) if geometry else None


def _words(path: Path, start: int, dtype: str) -> Iterator[np.ndarray]:
    size, step = path.stat().st_size, np.dtype(dtype).itemsize
    if (size - start) % step:
        raise InputError("it ends in the middle of an event, so it is truncated. Copy it again.")
    offsets = range(start, size, step * CHUNK_WORDS)
    return (np.fromfile(path, dtype, CHUNK_WORDS, offset=offset) for offset in offsets)
