"""From a folder of recordings to a benchmark's public and private files."""

import json
import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from scoring.clips.manifest import Origin
from scoring.datasets import standard
from scoring.datasets.binning import CROP
from scoring.datasets.checksums import describe_files
from scoring.datasets.clips import Cut, Cutter
from scoring.datasets.contact_sheet import draw_contact_sheet
from scoring.datasets.frames import Frames, FrameStore
from scoring.datasets.moments import find_links
from scoring.datasets.options import KINDS, SPLITS, About, Options
from scoring.datasets.output import arrange_test_set, validation_manifest, write_arrays
from scoring.datasets.overlaps import find_overlaps
from scoring.datasets.soundness import require_events, require_secret_answers
from scoring.datasets.sources import Recording, Skipped, find_recordings, listed, with_groups
from scoring.datasets.splits import assign_splits, note_on_short, usable
from scoring.datasets.timelines import join
from scoring.datasets.workspace import Workspace, working_towards
from scoring.engine.cores import usable_cores
from scoring.errors import InputError
from scoring.protocol import VERSION

FORMAT = 1
SEED_BITS = 128
MOST_DEFAULT_WORKERS = 8  # one disk feeds them all

# Called with a label and `in_bytes`; gives a function of (done, total) for that stage.
Progress = Callable[..., AbstractContextManager[Callable[[int, int], None]]]


def _no_progress(_label: str, **_: bool) -> AbstractContextManager[Callable[[int, int], None]]:
    return nullcontext(lambda done, total: None)


def prepare(
    kind: str,
    source: Path,
    out: Path,
    options: Options | None = None,
    *,
    seed: int | None = None,
    as_standard: bool = False,
    about: About | None = None,
    workers: int | None = None,
    progress: Progress = _no_progress,
) -> dict[str, Any]:
    """Write `out`/public and `out`/private. Returns the content of private/preparation.json."""
    rules, options = KINDS[kind], options or Options()
    if as_standard:
        options, seed = standard.options_with(options), standard.SEED
    seed = secrets.randbits(SEED_BITS) if seed is None else seed
    workers = workers or min(usable_cores(), MOST_DEFAULT_WORKERS)
    min_activity = rules.min_activity if options.min_activity is None else options.min_activity
    store = FrameStore(Workspace.beside(out).frames, rules, options)
    found, skipped = find_recordings(kind, source, store.readable)
    found = with_groups(source, found, options.group)
    store.check_read_options(found)

    with working_towards(out) as work:
        with progress("Reading recordings", in_bytes=True) as advance:
            decoded = store.fill(found, workers, advance)
        shortfall = standard.shortfall(kind, found, decoded) if as_standard else ""
        name = standard.name_for(kind) * (not shortfall)
        origin = Origin(name, True) if as_standard else Origin()
        if as_standard:
            decoded = standard.by_content(kind, decoded)
        kept, unusable = usable(decoded)
        with progress("Comparing recordings"):
            # Overlaps come first, because their delays are exact.
            links = list(find_overlaps(decoded))
            links += find_links(kept, slices_anywhere=not rules.names_its_files)
        kept, places, simultaneous = join(kept, links)
        skipped += unusable + simultaneous
        splits = assign_splits(kept, seed)
        cutter = Cutter(seed, rules.cropped, min_activity, options.clips_per_recording, places)
        cuts: dict[str, list[Cut]] = {split: [] for split in SPLITS}
        with progress("Choosing clips") as advance:
            for done, split in enumerate(reversed(SPLITS), 1):
                cuts[split] = cutter.choose(split, splits[split], options.most_clips(split))
                require_events(split, cuts[split])
                advance(done, len(SPLITS))
        note = note_on_short(decoded)
        if not cuts["test"]:
            raise InputError(
                _why_no_test_clips(source, found, splits["test"], skipped, min_activity, note)
            )
        with progress("Checking for leaks"):
            require_secret_answers(cuts)
        published, manifest = arrange_test_set(splits, cuts, options.private_share, seed)

        with progress("Writing files") as advance:
            write_arrays(work, cuts | {"test": published}, workers, advance)
        (work.private / "test_manifest.json").write_text(replace(manifest, origin=origin).to_json())
        if cuts["val"]:
            # As bytes, so that its checksum is the same on every system.
            (work.public / "val_manifest.json").write_bytes(
                replace(validation_manifest(cuts["val"]), origin=origin).to_json().encode()
            )
        parameters = {
            "kind": kind,
            "protocol": VERSION,
            **options.as_json(),
            "min_activity": min_activity,
            "crop": CROP if rules.cropped else None,
        }
        _write_json(
            work.public / "dataset.json",
            **asdict(about or rules.about),
            parameters=parameters,
            command=options.command(kind) + " --standard" * as_standard,
            files=describe_files(work.public),
        )
        private_files = describe_files(work.private)
        draw_contact_sheet(work.private / "contact_sheet.png", cuts)
        return _write_json(
            work.private / "preparation.json",
            seed=seed,
            files=private_files,
            splits={
                split: {"recordings": len(splits[split]), "clips": len(cuts[split])}
                for split in SPLITS
            },
            roles=dict(Counter(clip.role.value for clip in manifest.clips)),
            recordings=_describe_recordings(splits, cuts, cutter),
            note=note,
            **asdict(origin),
            shortfall=shortfall,
            skipped=[{"name": name, "reason": reason} for name, reason in skipped],
        )


def _write_json(path: Path, **content: Any) -> dict[str, Any]:
    document = {"format": FORMAT, **content}
    path.write_text(json.dumps(document, indent=1))
    return document


def _describe_recordings(
    splits: Mapping[str, Sequence[Frames]], cuts: Mapping[str, Sequence[Cut]], cutter: Cutter
) -> list[dict[str, Any]]:
    clips = Counter(cut.frames.recording.name for chosen in cuts.values() for cut in chosen)
    return [
        {
            "name": frames.recording.name,
            "split": split,
            "group": frames.recording.group,
            "timeline": cutter.places[frames.recording.name].timeline,
            "first_time_us": frames.first_time_us,
            "sensor_size": str(frames.sensor),
            "events": frames.tally.events,
            "frames": frames.tally.frames,
            "clips": clips[frames.recording.name],
            "idle_clips": cutter.idle[frames.recording.name],
            "clips_too_close": cutter.too_close[frames.recording.name],
            "events_outside_sensor": frames.tally.outside,
            "events_before_start": frames.tally.before_start,
        }
        for split, members in splits.items()
        for frames in members
    ]


def _why_no_test_clips(
    source: Path,
    found: Sequence[Recording],
    recordings: Sequence[Frames],
    skipped: Skipped,
    min_activity: float,
    note: str,
) -> str:
    if recordings:
        return (
            f"Every test clip in {source} is nearly idle: under {min_activity:.2%} of its input "
            "cells are set. Lower --min-activity."
        )
    cause = f"{source} has no usable test recording, and a benchmark needs one. {note}"
    if all(recording.split in ("train", "val") for recording in found):
        cause = (
            f"{cause.strip()} Every recording is declared as train or val, such as "
            f"{found[0].name}. Add a test recording, or rename one to begin with test_."
        )
    return cause.strip() + listed(skipped[::-1])
