"""How fast `etide prepare` bins and runs, and the memory it takes: python -m benchmarks.prepare

Needs tonic: pip install --no-deps tonic importRosbag expelliarmus pbr
"""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import faery
import h5py
import numpy as np
from faery.extension import evt

from scoring.datasets.binning import SECOND, Grid, bin_events
from scoring.datasets.options import Options, SensorSize
from scoring.datasets.prepare import prepare
from scoring.datasets.readers.columns import CHUNK_EVENTS, Events
from scoring.protocol import FRAME_RATE, SIZE

SENSOR = SensorSize(1280, 720)
SECONDS = 300
EVENTS_PER_SECOND = 500_000
BINNED_SECONDS = 20
TEST_CLIPS = 67  # what each of eTraM's 30 test recordings gives at the defaults
REPEATS = 3


def synthetic_seconds(seconds: int) -> Iterator[np.ndarray]:
    """Six blobs that cross the sensor, and a tenth of the events as noise."""
    rng = np.random.default_rng(0)
    for second in range(seconds):
        events = np.empty(EVENTS_PER_SECOND, faery.EVENTS_DTYPE)
        events["t"] = second * SECOND + np.arange(len(events)) * SECOND // len(events)
        blob = rng.integers(6, size=len(events))
        across, down = rng.standard_normal((2, len(events)), np.float32)
        noise = rng.random(len(events)) < 0.1
        x = events["t"] / SECOND * (80 + 40 * blob) + 35 * across
        y = 110 + 100 * blob + 15 * down
        for axis, place, side in zip("xy", (x, y), SENSOR, strict=True):
            events[axis] = np.where(noise, rng.integers(side, size=len(events)), place % side)
        events["on"] = across > 0
        yield events


def write_raw(path: Path, version: str) -> None:
    with evt.Encoder(path, version, False, SENSOR, True) as encoder:
        for events in synthetic_seconds(SECONDS):
            encoder.write({"events": events})


def write_hdf5(path: Path) -> None:
    shape = (SECONDS * EVENTS_PER_SECOND,)
    with h5py.File(path, "w") as file:
        for name, dtype in zip("txyp", ("i8", "u2", "u2", "i2"), strict=True):
            file.create_dataset(f"events/{name}", shape, dtype, chunks=(50_000,), compression=1)
        for second, events in enumerate(synthetic_seconds(SECONDS)):
            start = second * EVENTS_PER_SECOND
            for name, column in file["events"].items():
                column[start : start + len(events)] = events[name].astype(column.dtype)


FORMATS: dict[str, tuple[str, Callable[[Path], None]]] = {
    "HDF5 (gzip)": ("test_day_001_td.h5", write_hdf5),
    "RAW (EVT3)": ("test_day_001.raw", partial(write_raw, version="evt3")),
    "RAW (EVT2)": ("test_day_001.raw", partial(write_raw, version="evt2")),
}


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def packed_frames(chunks: list[Events]) -> np.ndarray:
    grid, bits = Grid(SENSOR), bytearray()
    bin_events(chunks, grid, bits.extend)
    return np.frombuffer(bits, np.uint8).reshape(-1, *grid.frame_shape)


def binning_row() -> str:
    from tonic.transforms import ToFrame

    events = np.concatenate(list(synthetic_seconds(BINNED_SECONDS)))
    ours = [Events(events["t"].view(np.int64), events["x"], events["y"], events["on"])]
    # tonic is handed coordinates that are already downsampled, which only favours it.
    theirs = np.empty(len(events), [("x", "i8"), ("y", "i8"), ("t", "i8"), ("p", "i8")])
    theirs["t"], theirs["p"] = events["t"], ~events["on"]
    for axis, side in zip("xy", SENSOR, strict=True):
        theirs[axis] = events[axis].astype(np.int64) * SIZE // side
    to_frame = ToFrame((SIZE, SIZE, 2), time_window=SECOND / FRAME_RATE)
    # Later frames differ by an event or two, as tonic's windows are not exact thirtieths.
    assert np.array_equal(np.unpackbits(packed_frames(ours)[0], -1), to_frame(theirs)[0] > 0)

    tonic, etide = (
        len(events) / min(seconds_of(work) for _ in range(REPEATS)) / 1e6
        for work in (lambda: to_frame(theirs), lambda: packed_frames(ours))
    )
    return (
        f"| Binning {len(events):,} events | tonic `ToFrame`: {tonic:.0f} million/s "
        f"| {etide:.0f} million/s | {etide / tonic:.1f}x as fast | |"
    )


def decode_only(path: Path) -> None:
    """The library's own loop, with nothing done to the events."""
    if path.suffix == ".raw":
        for _ in faery.events_stream_from_file(path):
            pass
        return
    with h5py.File(path) as file:
        for column in file["events"].values():
            for start in range(0, len(column), CHUNK_EVENTS):
                column[start : start + CHUNK_EVENTS]


def time_end_to_end(path: Path) -> tuple[float, float, float]:
    """Seconds to decode, seconds to prepare, and this process's peak memory in MB."""
    options = Options(test_clips=TEST_CLIPS)
    decoding, preparing = [], []
    for _ in range(REPEATS):
        decoding.append(seconds_of(lambda: decode_only(path)))
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out")
            preparing.append(seconds_of(partial(prepare, "etram", path, out, options, workers=1)))
    # Not ru_maxrss, which a child process inherits from its parent.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return min(decoding), min(preparing), int(peak) * 1024 / 1e6


def end_to_end_row(label: str, path: Path) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        decoding, preparing, peak = fresh_process.submit(time_end_to_end, path).result()
    return (
        f"| {label}, end to end | decoding alone: {decoding:.2f} s | {preparing:.2f} s "
        f"| {preparing / decoding:.2f}x the time | {peak:.0f} MB |"
    )


def main() -> None:
    print("\n### Preparing data\n")
    print(
        f"A synthetic {SENSOR} recording of {SECONDS} s and {SECONDS * EVENTS_PER_SECOND:,} events "
        f"becomes {TEST_CLIPS} cropped clips. Best of {REPEATS}, imports not counted.\n"
    )
    print("| Work | Reference | `etide prepare` | Ratio | Peak memory |\n|---|---|---|---|---|")
    print(binning_row(), flush=True)
    for label, (name, write) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, name))
            print(end_to_end_row(label, Path(folder, name)), flush=True)


if __name__ == "__main__":
    main()
