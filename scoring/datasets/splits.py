"""Put each usable recording in exactly one split."""

from collections.abc import Iterable, Sequence

from scoring.clips.manifest import CLIP_FRAMES
from scoring.datasets.binning import SECOND
from scoring.datasets.frames import Frames
from scoring.datasets.options import SPLITS
from scoring.datasets.randomness import Draws
from scoring.datasets.sources import Skipped
from scoring.errors import InputError
from scoring.protocol import FRAME_RATE

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.15  # of what the test split leaves


def usable(decoded: Sequence[Frames]) -> tuple[list[Frames], Skipped]:
    """Leave out what is too short, and copies, which could put a test answer in training."""
    originals: dict[str, Frames] = {}
    skipped = []
    for frames in sorted(decoded, key=lambda frames: frames.recording.split != "test"):
        name, tally = frames.recording.name, frames.tally
        if tally.frames < CLIP_FRAMES:
            length = f"{tally.span / SECOND:.2f} s, {tally.frames} of {CLIP_FRAMES} frames"
            skipped.append((name, f"too short for a clip ({length})"))
        elif (original := originals.setdefault(frames.digest, frames)) is not frames:
            skipped.append((name, f"the same frames as {original.recording.name}"))
    return list(originals.values()), skipped


def note_on_short(decoded: Sequence[Frames]) -> str:
    count = sum(frames.tally.frames < CLIP_FRAMES for frames in decoded)
    if not count:
        return ""
    return (
        f"{count} of {len(decoded)} recordings are too short for a clip, which needs "
        f"{CLIP_FRAMES / FRAME_RATE:.3f} s from the first event to the last. If they are slices of "
        "longer recordings, join the slices of each into one file."
    )


def assign_splits(recordings: Sequence[Frames], seed: int) -> dict[str, list[Frames]]:
    """Declared splits stand. Missing ones are drawn as whole groups."""
    splits = {
        split: [frames for frames in recordings if (frames.recording.split or "train") == split]
        for split in SPLITS
    }

    def hold_out(split: str, share: float, *, may_take_all: bool) -> None:
        groups = {frames.recording.group for frames in splits["train"]}
        if len(groups) > 1 or may_take_all:
            held = _draw(groups, share, Draws(seed, "split", split))
            splits[split] = [each for each in splits["train"] if each.recording.group in held]
            splits["train"] = [each for each in splits["train"] if each.recording.group not in held]

    if all(frames.recording.split is None for frames in recordings):
        hold_out("test", TEST_SHARE, may_take_all=True)
    if not splits["val"]:
        hold_out("val", VALIDATION_SHARE, may_take_all=False)
    return splits


def private_groups(groups: set[str], share: float, seed: int) -> set[str]:
    if share == 0:
        return set()
    if len(groups) < 2:
        raise InputError(
            "--private-share needs two or more groups of test recordings, "
            "so that both boards have one."
        )
    return _draw(groups, share, Draws(seed, "private"))


def _draw(groups: Iterable[str], share: float, draws: Draws) -> set[str]:
    """At least one group, and never all of several."""
    ordered = draws.shuffled(sorted(groups))
    return set(ordered[: max(1, min(round(share * len(ordered)), len(ordered) - 1))])
