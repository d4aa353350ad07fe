"""Decode each recording once, in parallel, into a frame file that outlives an interrupted run."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import xxhash

from scoring.datasets.activity import BANDS, ActivityCounter
from scoring.datasets.binning import Grid, Tally, bin_events
from scoring.datasets.fingerprints import FINGERPRINT_DTYPE, FingerprintSampler
from scoring.datasets.options import MICROSECONDS_PER, Kind, Options, SensorSize
from scoring.datasets.plausibility import check_polarities, check_recording, check_resolution
from scoring.datasets.readers import SHARED_SUFFIXES, open_events
from scoring.datasets.readers.columns import EventFile, NotReadError
from scoring.datasets.sources import Recording, Skipped
from scoring.engine.processes import map_unordered
from scoring.errors import InputError
from scoring.protocol import CHANNELS

# Raise this when the same file would give other frames or notes.
DECODING = 4
# Starting a worker takes about as long as decoding this much.
BYTES_PER_WORKER = 200_000_000
_CACHE_SUFFIXES = (".json", ".bits", ".ticks", ".fingerprints")


@dataclass(frozen=True)
class Frames:
    recording: Recording
    file: Path
    sensor: SensorSize
    frame_shape: tuple[int, ...]  # packed
    tally: Tally
    digest: str
    # The first event's time on the file's clock, in microseconds.
    first_time_us: int
    # `first_time_us`, or 0 if the kind does not use the file's clock.
    begins: int

    @property
    def ends(self) -> int:
        return self.begins + self.tally.span

    def activity(self) -> np.ndarray:
        """Events by tick, polarity and band, from the tick in which it begins."""
        return np.fromfile(self.file.with_suffix(".ticks"), np.int32).reshape(-1, CHANNELS, BANDS)

    def read_fingerprints(self) -> np.ndarray:
        return np.fromfile(self.file.with_suffix(".fingerprints"), FINGERPRINT_DTYPE)

    def read(self, start: int, count: int) -> np.ndarray:
        """Packed bits. Not a memory map, whose pages would pile up in the process."""
        size = math.prod(self.frame_shape)
        packed = np.fromfile(self.file, np.uint8, count * size, offset=start * size)
        return packed.reshape(count, *self.frame_shape)


@dataclass(frozen=True)
class FrameStore:
    folder: Path
    kind: Kind
    options: Options

    def readable(self, recordings: Sequence[Recording]) -> tuple[list[Recording], Skipped]:
        """Checks every header, as a bad one should not wait for hours of decoding."""
        kept, skipped = [], []
        for recording in recordings:
            with _blaming(recording):
                try:
                    self._open(recording)
                    kept.append(recording)
                except NotReadError as error:
                    if self.kind.names_its_files:
                        raise
                    skipped.append((str(recording.path), str(error)))
        return kept, skipped

    def check_read_options(self, recordings: Sequence[Recording]) -> None:
        """Reject --sensor-size, --time-unit or --columns if no recording is read with it."""
        sensors, orders, uses_time_unit = set(), set(), False
        # One at a time: some readers hold a file descriptor.
        for file, grid in map(self._open, recordings):
            sensors.add(grid.sensor)
            uses_time_unit |= not file.always_microseconds
            if file.column_order:
                orders.add(file.column_order)
        options = self.options
        if options.sensor_size and options.sensor_size not in sensors:
            raise InputError(
                f"--sensor-size {options.sensor_size} has no effect, because every recording "
                f"states its own size ({', '.join(map(str, sorted(sensors)))}). Omit it."
            )
        if options.time_unit not in (None, "us") and not uses_time_unit:
            raise InputError(
                f"--time-unit {options.time_unit} has no effect, because the format of every "
                "recording defines its timestamps as microseconds. Omit it."
            )
        if options.columns and options.columns not in orders:
            cause = "every recording names its columns"
            if orders:
                cause = f"the text files fit only Metavision's order {min(orders)}"
            raise InputError(
                f"--columns {options.columns} has no effect, because {cause}. Omit it."
            )

    def fill(
        self, recordings: Sequence[Recording], workers: int, progress: Callable[[int, int], None]
    ) -> list[Frames]:
        """Progress is in bytes of source files."""
        sizes = {recording: recording.path.stat().st_size for recording in recordings}
        notes = {recording: self._note(recording) for recording in recordings}
        pending = [recording for recording in recordings if not _is_cached(notes[recording])]
        pending.sort(key=lambda recording: -sizes[recording])
        total, left = sum(sizes.values()), sum(sizes[recording] for recording in pending)
        progress(total - left, total)
        workers = min(workers, len(pending), left // BYTES_PER_WORKER)
        jobs = [(recording, notes[recording]) for recording in pending]
        with closing(map_unordered(self._decode, jobs, workers)) as decoded:
            for recording in decoded:
                left -= sizes[recording]
                progress(total - left, total)
        return [self._load(recording, notes[recording]) for recording in recordings]

    def _open(self, recording: Recording) -> tuple[EventFile, Grid]:
        options = self.options
        file = open_events(recording.path, columns=options.columns, time_unit=options.time_unit)
        sensor = file.sensor_size or options.sensor_size or self.kind.sensor_size
        if sensor is None:
            optional = recording.path.suffix.lower() in SHARED_SUFFIXES
            raise (NotReadError if optional else InputError)(
                "it does not state its sensor size. Give it with --sensor-size WIDTHxHEIGHT."
            )
        if not sensor.is_possible():
            raise InputError(f"it states a sensor size of {sensor}, which cannot be right.")
        return file, Grid(sensor, cropped=self.kind.cropped)

    def _decode(self, job: tuple[Recording, Path]) -> Recording:
        recording, note = job
        digest, sampler = xxhash.xxh3_128(), FingerprintSampler()
        note.unlink(missing_ok=True)  # it would declare the files complete while they are rewritten
        with _blaming(recording), note.with_suffix(".bits").open("wb") as bits:

            def write(block: memoryview) -> None:
                bits.write(block)
                digest.update(block)

            file, grid = self._open(recording)
            offset = self._microseconds(file.time_offset)
            counter = ActivityCounter(
                grid.sensor.height, offset if self.kind.uses_file_clock else None
            )
            chunks = file.chunks
            if not (file.sensor_size or self.options.sensor_size):
                chunks = check_resolution(chunks, grid.sensor)
            tally = bin_events(sampler.sample_chunks(counter.watch(chunks)), grid, write)
            tally = replace(tally, before_start=tally.before_start + file.untimed())
            unit_is_known = file.always_microseconds or self.options.time_unit is not None
            check_recording(tally, grid.sensor, unit_is_known=unit_is_known)
            activity = counter.between(tally.first, tally.first + tally.span)
            check_polarities(activity)
        activity.tofile(note.with_suffix(".ticks"))
        sampler.get_fingerprints(tally.span).tofile(note.with_suffix(".fingerprints"))
        facts = [
            grid.sensor,
            grid.frame_shape,
            asdict(tally),
            digest.hexdigest(),
            tally.first + offset,
            tally.first + offset if self.kind.uses_file_clock else 0,
        ]
        # The note appears last and at once: with it, the frame file is whole.
        note.with_suffix(".new").write_text(json.dumps(facts))
        note.with_suffix(".new").replace(note)
        return recording

    def _microseconds(self, time: int) -> int:
        return round(time * MICROSECONDS_PER[self.options.time_unit or "us"])

    def _load(self, recording: Recording, note: Path) -> Frames:
        sensor, shape, tally, *rest = json.loads(note.read_text())
        bits = note.with_suffix(".bits")
        return Frames(recording, bits, SensorSize(*sensor), tuple(shape), Tally(**tally), *rest)

    def _note(self, recording: Recording) -> Path:
        """Named after all that the frames depend on, so that a changed file is read again."""
        status, options = recording.path.stat(), self.options
        # Copying and unpacking tools restore st_mtime, but cannot restore st_ctime.
        version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        file = (str(recording.path.resolve()), version, recording.name)
        reading = (DECODING, self.kind, options.sensor_size, options.time_unit, options.columns)
        return self.folder / f"{xxhash.xxh3_128_hexdigest(ascii((file, reading)).encode())}.json"


def _is_cached(note: Path) -> bool:
    return all(note.with_suffix(suffix).exists() for suffix in _CACHE_SUFFIXES)


@contextmanager
def _blaming(recording: Recording) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{recording.path}: {error}") from error
