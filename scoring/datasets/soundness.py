"""The last checks on the chosen clips, before any file is written."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from scoring.clips.leaks import find_leak
from scoring.datasets.activity import TICKS_A_SECOND
from scoring.datasets.clips import Cut, Halves
from scoring.datasets.frames import Frames
from scoring.errors import InputError
from scoring.protocol import CLIP_CELLS, FRAMES


def require_events(split: str, cuts: Sequence[Cut]) -> None:
    """A clip is blank if its inputs have under one cell a frame."""
    blank = Counter(cut.frames for cut in cuts if cut.activity * CLIP_CELLS < FRAMES)
    if 2 * blank.total() > len(cuts):
        worst = blank.most_common(1)[0][0]
        raise InputError(
            f"{blank.total():,} of the {len(cuts):,} {split} clips are blank, most of all those of "
            f"{worst.recording.path}. {_why_blank(worst)} If the scene really is that still, leave "
            "such clips out with --min-activity 0.0001."
        )


def _why_blank(frames: Frames) -> str:
    lively = np.flatnonzero(frames.activity().any(axis=(1, 2))) / TICKS_A_SECOND
    pauses = np.diff(lively)
    if pauses.max() < lively[-1] / 2:
        return "Its events are spread thinly over its whole length, so check --time-unit."
    return (
        f"It has no event for {pauses.max():,.1f} s, from {lively[pauses.argmax()]:,.1f} s on. Its "
        "clock probably jumps there, or some events have a wrong time: remove those, or split it."
    )


def require_secret_answers(cuts: Mapping[str, Sequence[Cut]]) -> None:
    public = {
        f"{split} {key}": Halves(chosen, key)
        for split, chosen in cuts.items()
        for key in (["inputs"] if split == "test" else ["inputs", "truth"])
    }
    if leak := find_leak(Halves(cuts["test"], "truth"), range(len(cuts["test"])), public):
        answer, shown = cuts["test"][leak.clip], public[leak.source].cuts[leak.source_clip]
        raise InputError(
            f"A test answer from {answer.frames.recording.path} (frame "
            f"{answer.start + FRAMES + leak.frame}) is nearly the same as a frame from "
            f"{shown.frames.recording.path} in the public {leak.source}. The same events are "
            "there twice under different times. Remove the copy, or restore the camera's own times."
        )
