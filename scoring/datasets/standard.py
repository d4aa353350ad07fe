"""The one preparation that every lab can repeat. It is this project's, and not the paper's."""

from collections.abc import Sequence
from dataclasses import replace

from scoring.datasets.frames import Frames
from scoring.datasets.options import KINDS, SPLITS, Options
from scoring.datasets.sources import Recording

# Raise it whenever the same recordings would give other clips.
VERSION = 2
SEED = 2027
_CHOICES = Options(train_clips=20_000, val_clips=1_000, test_clips=2_000)
# These options only say how to read the files.
DESCRIBING = ("sensor_size", "time_unit", "columns")


def name_for(kind: str) -> str:
    return f"{kind}-standard-{VERSION}"


def options_with(given: Options) -> Options:
    return replace(_CHOICES, **{name: getattr(given, name) for name in DESCRIBING})


def by_content(kind: str, decoded: Sequence[Frames]) -> list[Frames]:
    """Known by their frames alone, so that no file's name or place plays a part in any choice."""

    def renamed(frames: Frames) -> Frames:
        group = frames.recording.group if KINDS[kind].names_its_groups else frames.digest
        return replace(
            frames, recording=replace(frames.recording, content=frames.digest, group=group)
        )

    def place(frames: Frames) -> tuple[str, int, int]:
        # Of two copies, the one in the more secret split comes first, and so it stays.
        return frames.digest, -SPLITS.index(frames.recording.split or "train"), frames.begins

    return sorted(map(renamed, decoded), key=place)


def shortfall(kind: str, found: Sequence[Recording], decoded: Sequence[Frames]) -> str:
    """Why these are not the data set, whole and as it is. Empty if they are, or if nobody knows."""
    rules, tests = KINDS[kind], sum(each.split == "test" for each in found)
    name, verdict = rules.about.name, "so these clips are not the standard ones."
    if rules.recordings and rules.recordings != (len(found), tests):
        return (
            "{} has {} recordings, {} of them for testing. ".format(name, *rules.recordings)
            + f"Here there are {len(found)} and {tests}, {verdict}"
        )
    if rules.sensor_size and (others := {each.sensor for each in decoded} - {rules.sensor_size}):
        return f"The sensor of {name} has {rules.sensor_size} pixels, not {min(others)}, {verdict}"
    return ""
