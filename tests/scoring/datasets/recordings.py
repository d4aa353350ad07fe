"""Made-up recordings in every format, and the protocol's binning written the plain way."""

import json

import faery
import h5py
import numpy as np
from faery.extension import evt

from scoring.clips.manifest import Manifest
from scoring.datasets.binning import Grid, bin_events
from scoring.datasets.options import SensorSize
from scoring.datasets.readers import open_events

EVENT = np.dtype([("t", "i8"), ("x", "u2"), ("y", "u2"), ("p", "u1")])
DAVIS, HD = SensorSize(346, 260), SensorSize(1280, 720)


def make_events(seed=0, frames=50, size=DAVIS, per_frame=300, start=5_000_000):
    """Scattered events over `frames` whole frames and half of another."""
    rng = np.random.default_rng(seed)
    events = np.empty(frames * per_frame, EVENT)
    span = int((frames + 0.5) * 1_000_000 / 30)
    events["t"] = start + np.sort(rng.integers(span, size=len(events)))
    events["t"][[0, -1]] = start, start + span
    for field, limit in zip("xyp", (*size, 2), strict=True):
        events[field] = rng.integers(limit, size=len(events))
    return events


def as_table(events, order="txyp"):
    return np.stack([events[column].astype(float) for column in order], axis=1)


def save(path, events, size=DAVIS, version="evt2"):
    path.parent.mkdir(parents=True, exist_ok=True)
    stated = size._asdict() if size else {}
    if path.suffix == ".npy":
        np.save(path, events)
    elif path.suffix == ".npz":
        np.savez_compressed(path, events=events, **stated)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            for name, values in ({column: events[column] for column in "txyp"} | stated).items():
                file[f"events/{name}"] = values
    elif path.suffix == ".raw":
        with evt.Encoder(path, version, False, size, False) as encoder:
            encoder.write({"events": events.astype(faery.EVENTS_DTYPE)})
    elif path.suffix == ".csv":
        np.savetxt(
            path, as_table(events), "%d", ",", header=f"t,x@{size[0]},y@{size[1]},p", comments=""
        )
    else:
        stream = faery.events_stream_from_array(events.astype(faery.EVENTS_DTYPE), size)
        stream.to_file(path)
    return path


def plain_frames(events, size=DAVIS, crop=None):
    t, x, y = (events[field].astype(np.int64) for field in "txy")
    frame = (t - t[0]) * 30 // 1_000_000
    width, height = size
    if crop:
        x, y, width, height = x - crop[0], y - crop[1], 512, 512
    kept = (frame >= 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    frames = np.zeros((frame.max() + 1, 2, 128, 128), np.uint8)
    channel = np.where(events["p"] > 0, 0, 1)
    frames[frame[kept], channel[kept], y[kept] * 128 // height, x[kept] * 128 // width] = 1
    return frames[:-1]


def binned(chunks, size=DAVIS):
    grid, bits = Grid(size), bytearray()
    tally = bin_events(chunks, grid, bits.extend)
    return np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(-1, 2, 128, 128), tally


def read_frames(path, size=None, **reading):
    file = open_events(path, **reading)
    return binned(file.chunks, file.sensor_size or size)


def load(out, name):
    with np.load(out / f"{name}.npz") as arrays:
        return dict(arrays)


def manifest_of(out):
    return Manifest.from_json((out / "private/test_manifest.json").read_text())


def dataset_of(out):
    return json.loads((out / "public/dataset.json").read_text())
