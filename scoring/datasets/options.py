"""What an organiser can choose, and what each kind of source implies."""

import re
import shlex
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from scoring.errors import InputError

SPLITS = ("train", "val", "test")
MICROSECONDS_PER = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
LARGEST_SENSOR_SIDE = 8192
DEFAULT_COLUMNS = "txyp"


class SensorSize(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    def is_possible(self) -> bool:
        return all(0 < side <= LARGEST_SENSOR_SIDE for side in self)

    @classmethod
    def parse(cls, text: str) -> "SensorSize":
        match = re.fullmatch(r"\s*(\d{1,9})\s*[xX]\s*(\d{1,9})\s*", text)
        if match and (size := cls(int(match[1]), int(match[2]))).is_possible():
            return size
        raise InputError(f'"{text}" is not a sensor size. Write WIDTHxHEIGHT, such as 640x480.')


@dataclass(frozen=True)
class About:
    """What the benchmark's page says of its data."""

    name: str
    description: str
    credit: str = ""
    licence: str = ""
    simulated: bool = False


@dataclass(frozen=True)
class Kind:
    about: About
    sensor_size: SensorSize | None = None
    cropped: bool = False
    min_activity: float = 0.0
    # The data set says which files are recordings, so none of them may be left unread.
    names_its_files: bool = True
    names_its_groups: bool = False
    # If False, each file's time counts from its first event, whatever clock the file has.
    uses_file_clock: bool = True
    # How many the whole data set has: in all, and for testing.
    recordings: tuple[int, int] | None = None


KINDS = {
    "etram": Kind(
        About(
            "eTraM",
            "Road traffic seen by a fixed 1280x720 event camera, by day and by night. Each clip "
            "is a 512x512 crop around activity, downsampled to 128x128.",
            "eTraM: Event-based Traffic Monitoring Dataset, by Verma, Chakravarthi, Vaghela, Wei "
            "and Yang (CVPR 2024).",
            "CC BY-NC-SA 4.0, the stricter of the two licences that eTraM's authors name.",
        ),
        SensorSize(1280, 720),
        cropped=True,
        min_activity=0.001,
        # Its RAW files keep the recording's clock, and their HDF5 copies restart at zero.
        uses_file_clock=False,
        recordings=(167, 30),
    ),
    "e3dtrack": Kind(
        About(
            "E-3DTrack",
            "Fast-moving objects seen by the left 346x260 camera of a stereo pair. Each clip is "
            "the full frame, downsampled to 128x128.",
            'The E-3DTrack data set, from "3D Feature Tracking via Event Camera" (CVPR 2024).',
            "None stated. Ask the data set's authors before publishing any of these files.",
        ),
        SensorSize(346, 260),
        names_its_groups=True,
    ),
    "events": Kind(
        About(
            "Event recordings",
            "Event-camera recordings. Each clip is the full frame, downsampled to 128x128.",
        ),
        names_its_files=False,
    ),
}


@dataclass(frozen=True)
class Options:
    """Each field is the `etide prepare` option of the same name."""

    sensor_size: SensorSize | None = None
    time_unit: str | None = None
    columns: str | None = None
    train_clips: int = 20_000
    val_clips: int = 1_000
    test_clips: int = 2_000
    clips_per_recording: int | None = None
    min_activity: float | None = None
    private_share: float = 0.0
    group: tuple[str, ...] = ()  # each is NAME=PATTERN

    def __post_init__(self) -> None:
        if self.time_unit not in (None, *MICROSECONDS_PER):
            raise InputError(f"--time-unit must be one of {', '.join(MICROSECONDS_PER)}.")
        if self.columns is not None and sorted(self.columns) != sorted(DEFAULT_COLUMNS):
            raise InputError("--columns must hold t, x, y and p once each, such as xytp.")
        if not 0 <= self.private_share < 1:
            raise InputError("--private-share must be at least 0 and below 1, such as 0.3.")
        if not 0 <= (self.min_activity or 0) < 1:
            raise InputError("--min-activity must be at least 0 and below 1, such as 0.001.")
        for text in self.group:
            if not all(text.partition("=")):
                raise InputError(
                    f"--group takes NAME=PATTERN, such as 'park=park_*', not {text!r}."
                )

    def most_clips(self, split: str) -> int:
        return {"train": self.train_clips, "val": self.val_clips, "test": self.test_clips}[split]

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "sensor_size": self.sensor_size and str(self.sensor_size),
            "columns": self.columns or DEFAULT_COLUMNS,
        }

    def command(self, kind: str) -> str:
        """The command that makes the same arrays from the same recordings and seed."""
        changed = [
            f"--{option.name.replace('_', '-')} {shlex.quote(str(each))}"
            for option in fields(self)
            if (value := getattr(self, option.name)) != option.default
            and option.name != "private_share"  # changes roles, not arrays
            for each in (value if option.name == "group" else [value])
        ]
        return " ".join([f"etide prepare {kind} SOURCE --out DIR", *changed])
