"""Find the recordings in a folder, with the split, group and tags that their names declare."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from scoring.datasets.readers import NOT_READ, READERS
from scoring.errors import InputError

WORK_SUFFIX = ".etide-partial"
ETRAM_NAME = re.compile(r"(train|val|test)_(day|night)_\d+(_td)?", re.IGNORECASE)
_ETRAM_NAME_ADVICE = (
    "not named like an eTraM recording. Restore its name, which declares its split, or use "
    "`etide prepare events` for other recordings."
)
E3DTRACK_LEFT_CAMERA = "events_680.npy"
# The directories of a recording after RVT's preprocessing, which eTraM's own code uses.
RVT_DIRECTORY = re.compile(r"(event_representations|labels)_v\d+")
RVT_WINDOW = re.compile(r"_dt[=_](\d+)")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
TAGS = ("day", "night")
REASONS_SHOWN = 5


@dataclass(frozen=True)
class Recording:
    name: str
    path: Path
    group: str
    split: str | None = None
    tags: tuple[str, ...] = ()
    # The digest of its frames, if it is known by that and not by its name.
    content: str = ""

    @property
    def key(self) -> str:
        """The same for a recording's RAW and HDF5 file, so that both give the same clips."""
        return self.content or self.name.removesuffix("_td")


# What is left out, as (file or recording, reason).
Skipped = list[tuple[str, str]]
Sieve = Callable[[Sequence[Recording]], tuple[list[Recording], Skipped]]


def find_recordings(
    kind: str, source: Path, readable: Sieve = lambda found: (list(found), [])
) -> tuple[list[Recording], Skipped]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    skipped: Skipped = []
    find = {"etram": _etram, "e3dtrack": _e3dtrack, "events": _own}[kind]
    # Side files go before names are compared, as theirs declare nothing.
    recordings, unread = readable(find(source, skipped))
    skipped += unread
    if kind == "events":
        recordings = _named(
            source, _best_copies(recordings, skipped, across_folders=False), skipped
        )
    return sorted(recordings, key=lambda recording: recording.key), skipped


def with_groups(
    source: Path, recordings: Sequence[Recording], named: Sequence[str]
) -> list[Recording]:
    """Apply each NAME=PATTERN to the recordings whose name, or path below the source, fits it."""
    groups: dict[Recording, str] = {}
    for name, _, pattern in (text.partition("=") for text in named):
        members = [
            r
            for r in recordings
            if any(fnmatch(n, pattern) for n in (r.name, _below(source, r.path).as_posix()))
        ]
        if not members:
            raise InputError(f"--group {name}: no recording's name or path fits {pattern!r}.")
        for member in members:
            if groups.setdefault(member, name) != name:
                raise InputError(f"{member.path} fits both --group {groups[member]} and {name}.")
    first_of: dict[str, Recording] = {}
    for member, name in groups.items():
        if (first := first_of.setdefault(name, member)).split != member.split:
            raise InputError(
                f"--group {name} has {first.name} in the {first.split} split and {member.name} in "
                f"the {member.split} split. A group belongs to one split."
            )
    return [replace(each, group=groups.get(each, each.group)) for each in recordings]


def listed(skipped: Skipped) -> str:
    """For an error's message."""
    reasons = "".join(f"\n  {name}: {reason}" for name, reason in skipped[:REASONS_SHOWN])
    return f" Skipped {len(skipped)}:{reasons}" if skipped else ""


def _below(source: Path, path: Path) -> Path:
    return path.relative_to(source.parent if source.is_file() else source)


def _files(source: Path) -> Iterator[Path]:
    if source.is_file():
        yield source
    visited = set()
    for folder, subfolders, names in os.walk(source, followlinks=True):
        here = Path(folder)
        ours = here.name.endswith(WORK_SUFFIX) or (here / "public" / "dataset.json").exists()
        if ours or here.resolve() in visited:
            subfolders.clear()
            continue
        visited.add(here.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MAC")))
        yield from (here / name for name in sorted(names) if not name.startswith("."))


def _event_files(source: Path, skipped: Skipped) -> list[Path]:
    """Every other file is listed: by name if it may hold events, and else by its suffix."""
    paths, others = [], defaultdict(list)
    rvt_paths = []
    for path in _files(source):
        suffix = path.suffix.lower()
        if any(RVT_DIRECTORY.fullmatch(name) for name in path.absolute().parts[-3:-1]):
            rvt_paths.append(path)
        elif suffix in NOT_READ:
            skipped.append((str(path), NOT_READ[suffix]))
        elif suffix not in READERS:
            others[suffix].append(path)
        elif not path.stem.endswith("_bbox"):
            paths.append(path)
    if rvt_paths:
        skipped.insert(0, (_summarise_paths(rvt_paths), _explain_rvt_output(rvt_paths[0])))
    reason = f"its format is not read. Those that are: {' '.join(READERS)}"
    skipped += [(_summarise_paths(similar), reason) for similar in others.values()]
    return paths


def _summarise_paths(paths: Sequence[Path]) -> str:
    first, *more = paths
    return f"{first} and {len(more)} more like it" if more else str(first)


def _explain_rvt_output(path: Path) -> str:
    window = RVT_WINDOW.search(path.absolute().parent.name)
    histograms = f"{window[1]} ms histograms" if window else "histograms"
    return (
        f"it is the output of RVT's preprocessing, which holds {histograms} and no events. "
        "The original RAW or _td.h5 files are required."
    )


def _best_copies(
    recordings: Sequence[Recording], skipped: Skipped, *, across_folders: bool
) -> list[Recording]:
    """One file for each recording, in the format that is read best."""
    copies = defaultdict(list)
    for recording in recordings:
        stem = re.sub(r"_(td|cd)$", "", recording.path.stem.lower())
        copies[stem if across_folders else recording.path.with_name(stem)].append(recording)
    chosen = []
    for same in copies.values():
        best, *others = sorted(same, key=lambda r: list(READERS).index(r.path.suffix.lower()))
        for other in others:
            same_format = other.path.suffix.lower() == best.path.suffix.lower()
            if same_format and other.path.stat().st_size != best.path.stat().st_size:
                raise InputError(
                    f"{best.path} and {other.path} are named as one recording, but differ in size. "
                    "Remove one, or give each its own name if they are different parts."
                )
        chosen.append(best)
        skipped += [
            (str(other.path), f"the same recording as {best.path.name}") for other in others
        ]
    return chosen


def _etram(source: Path, skipped: Skipped) -> list[Recording]:
    recordings = []
    for path in _event_files(source, skipped):
        if match := ETRAM_NAME.fullmatch(path.stem):
            split, light = match[1].lower(), match[2].lower()
            recordings.append(Recording(path.stem, path, path.stem, split, (light,)))
        else:
            skipped.append((str(path), _ETRAM_NAME_ADVICE))
    if not recordings:
        raise InputError(
            f"{source} holds no file named like test_day_001_td.h5 or train_night_0040.raw."
            + (listed(skipped) or " Give the directory into which eTraM was unpacked.")
        )
    return _best_copies(recordings, skipped, across_folders=True)


def _e3dtrack(source: Path, skipped: Skipped) -> list[Recording]:
    files = list(_files(source))
    sequences = {
        "/".join(path.absolute().parts[-3:-1]): path
        for path in files
        if path.name == E3DTRACK_LEFT_CAMERA
    }
    in_lists: dict[str, Recording] = {}
    for split in ("train", "test"):
        lists = [path for path in files if path.name == f"{split}.txt"]
        if not lists:
            raise InputError(f"{source} has no {split}.txt, which lists E-3DTrack's sequences.")
        listing = min(lists, key=lambda path: len(path.parts))
        for number, name in _listed_sequences(listing):
            if name not in sequences:
                raise InputError(
                    f"{listing}, line {number}: there is no {name}/{E3DTRACK_LEFT_CAMERA} under "
                    f"{source}. Each line must end in <object>/<number>."
                )
            recording = Recording(name, sequences[name], name.split("/")[0], split)
            if in_lists.setdefault(name, recording).split != split:
                raise InputError(f"{listing}, line {number}: {name} is in train.txt too.")
    skipped += [(name, "in neither list") for name in sequences if name not in in_lists]
    return list(in_lists.values())


def _listed_sequences(listing: Path) -> Iterator[tuple[int, str]]:
    try:
        lines = listing.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{listing} is not UTF-8 text. Save it as UTF-8.") from error
    if not any(map(str.strip, lines)):
        raise InputError(f"{listing} lists no sequences.")
    for number, line in enumerate(lines, 1):
        if parts := re.findall(r"[^/\\]+", line.strip().strip('"')):
            yield number, "/".join(parts[-2:])


def _own(source: Path, skipped: Skipped) -> list[Recording]:
    return [Recording(path.stem, path, path.stem) for path in _event_files(source, skipped)]


def _named(source: Path, recordings: Sequence[Recording], skipped: Skipped) -> list[Recording]:
    """With the names, splits and tags that their paths give them."""
    if not recordings:
        raise InputError(f"{source} holds no recording that can be read.{listed(skipped)}")
    paths = [recording.path for recording in recordings]
    stems, named = Counter(path.stem for path in paths), []
    for path, split in zip(paths, _declared_splits(source, paths), strict=True):
        relative = _below(source, path).with_suffix("").as_posix()
        name = path.stem if stems[path.stem] == 1 else relative
        tags = tuple(tag for tag in TAGS if tag in _words(relative))
        named.append(Recording(name, path, name, split, tags))
    return named


def _declared_splits(source: Path, paths: Sequence[Path]) -> list[str | None]:
    """Either every recording declares its split or none does. Guessing could publish a test one."""
    parts = [_below(source, path).with_suffix("").parts for path in paths]
    declared = [_splits_in(re.split("[^a-z]", part.lower())[0] for part in p) for p in parts]
    anywhere = [_splits_in(_words(" ".join(p))) for p in parts]
    # A word inside a name counts only if the names speak of a test split and of another.
    if not any(declared) and {"test"} < set().union(*anywhere):
        declared = anywhere
    example = next((path for path, splits in zip(paths, declared, strict=True) if splits), None)
    for path, splits in zip(paths, declared, strict=True):
        if len(splits) > 1:
            raise InputError(
                f"{path} is named for both {' and '.join(sorted(splits))}. Rename or move it."
            )
        if example and not splits:
            raise InputError(
                f"{path} is in no train, val or test folder and has no such name, but {example} "
                "declares its split. Give every recording a split, or none; or move this one away."
            )
    return [min(splits, default=None) for splits in declared]


def _splits_in(words: Iterable[str]) -> set[str]:
    return {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())
