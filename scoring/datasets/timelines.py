"""Recordings that are linked in time share a group, a split and one line of time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from scoring.datasets.frames import Frames
from scoring.datasets.moments import Link
from scoring.datasets.sources import Skipped

# Of two recordings of the same moments, the one in the higher split stays.
_SECRECY = {None: 0, "train": 0, "val": 1, "test": 2}


@dataclass(frozen=True)
class Place:
    timeline: str
    # When the recording begins on that line, in microseconds.
    begins: int


def join(
    recordings: Sequence[Frames], links: Sequence[Link]
) -> tuple[list[Frames], dict[str, Place], Skipped]:
    """Return the recordings with their final groups, their positions by name, and those skipped.

    Of two `links` that disagree, the earlier one applies. A link may involve a file that is not in
    `recordings`, such as one too short for a clip, which then only connects the others.
    """
    names = [
        name for _, name in sorted((f.recording.content, f.recording.name) for f in recordings)
    ]
    left_out: dict[str, str] = {}
    for link in links:
        lower, higher = sorted(
            (link.first.recording, link.second.recording), key=lambda each: _SECRECY[each.split]
        )
        if (
            link.overlapping
            and lower.split != higher.split
            and {lower.name, higher.name} <= {*names}
        ):
            left_out[lower.name] = (
                f"shows the same moments as {higher.name}, which is in the {higher.split} split"
            )
    linked_names = [frames.recording.name for link in links for frames in (link.first, link.second)]
    places = _connect(
        names + linked_names,
        ((k.first.recording.name, k.second.recording.name, k.delay) for k in links),
    )
    # The files of one timeline and split form one group, even if another split lies between them.
    first_groups: dict[tuple[str, str | None], str] = {}
    group_edges = []
    for recording in (frames.recording for frames in recordings):
        key = places[recording.name].timeline, recording.split
        group_edges.append((first_groups.setdefault(key, recording.group), recording.group, 0))
    groups = _connect(sorted(frames.recording.group for frames in recordings), group_edges)
    kept = [
        replace(
            each, recording=replace(each.recording, group=groups[each.recording.group].timeline)
        )
        for each in recordings
        if each.recording.name not in left_out
    ]
    return kept, places, list(left_out.items())


def _connect(names: Iterable[str], edges: Iterable[tuple[str, str, int]]) -> dict[str, Place]:
    """Merge `names` along `edges` of (first, second, delay), ignoring edges that close a cycle.

    Each connected component takes the name that comes first in `names`.
    """
    places = {name: Place(name, 0) for name in names}
    ranks = {name: rank for rank, name in enumerate(places)}
    members = {name: [name] for name in places}
    for first, second, delay in edges:
        target, merged = places[first].timeline, places[second].timeline
        if target == merged:
            continue
        offset = places[first].begins + delay - places[second].begins
        if ranks[merged] < ranks[target]:
            target, merged, offset = merged, target, -offset
        for name in members.pop(merged):
            places[name] = Place(target, places[name].begins + offset)
            members[target].append(name)
    return places
