"""Which clips of a truth make each board, each group and each slice."""

import json
from dataclasses import asdict, dataclass

import numpy as np

from scoring.arrays import ClipSource
from scoring.clips.baselines import estimate_motion
from scoring.clips.manifest import Manifest
from scoring.protocol import Role

FORMAT = 1
MOST_SHOWCASE_CLIPS = 8
# The score of a smaller slice would say too much about single clips.
SMALLEST_SLICE = 10
_LEVELS = ("low", "middle", "high")


@dataclass(frozen=True)
class Part:
    """The clips that make one board, by their numbers in the truth."""

    clips: list[int]
    groups: list[str] | None
    slices: dict[str, list[int]]


@dataclass(frozen=True)
class Layout:
    manifest: Manifest | None
    parts: dict[str, Part]  # by role
    showcase: list[int]

    @classmethod
    def of(cls, clips: int, manifest: Manifest | None, inputs: ClipSource | None) -> "Layout":
        parts = split_into_parts(clips, manifest, measure_traits(inputs) if inputs else {})
        showcase = manifest.numbers(Role.SHOWCASE)[:MOST_SHOWCASE_CLIPS] if manifest else []
        return cls(manifest, parts, showcase)

    def to_json(self) -> str:
        manifest = self.manifest and json.loads(self.manifest.to_json())
        parts = {role: asdict(part) for role, part in self.parts.items()}
        return json.dumps(
            {"format": FORMAT, "manifest": manifest, "parts": parts, "showcase": self.showcase}
        )

    @classmethod
    def from_json(cls, text: bytes) -> "Layout":
        stored = json.loads(text)
        if stored["format"] != FORMAT:
            raise ValueError(f"it has format {stored['format']}, and this release reads {FORMAT}")
        manifest = stored["manifest"] and Manifest.from_json(json.dumps(stored["manifest"]))
        parts = {role: Part(**part) for role, part in stored["parts"].items()}
        return cls(manifest, parts, stored["showcase"])


def measure_traits(inputs: ClipSource) -> dict[str, np.ndarray]:
    measured = [
        (batch.mean(axis=(1, 2, 3, 4)), estimate_motion(batch)) for batch in inputs.batches(8)
    ]
    activity, motion = np.concatenate(measured, axis=1)
    return {"activity": activity, "motion": motion}


def split_into_parts(
    clips: int, manifest: Manifest | None, traits: dict[str, np.ndarray]
) -> dict[str, Part]:
    """The public part, and the private one if there is any."""
    if manifest is None:
        return {
            Role.PUBLIC: Part(list(range(clips)), None, _slices(list(range(clips)), {}, traits))
        }
    parts: dict[str, Part] = {}
    for role in (Role.PUBLIC, Role.PRIVATE):
        if numbers := manifest.numbers(role):
            tags = {number: manifest.clips[number].tags for number in numbers}
            groups = [manifest.clips[number].group for number in numbers]
            parts[role] = Part(numbers, groups, _slices(numbers, tags, traits))
    return parts


def thirds(trait: str, values: np.ndarray, numbers: list[int]) -> dict[str, list[int]]:
    parts = np.array_split(np.array(numbers)[np.argsort(values[numbers], kind="stable")], 3)
    return {f"{level} {trait}": part.tolist() for level, part in zip(_LEVELS, parts, strict=True)}


def _place_of(tag: str) -> tuple[str, int, str]:
    """A validation manifest has the thirds as tags. They keep their order, after the others."""
    level, _, trait = tag.partition(" ")
    return (trait, _LEVELS.index(level), tag) if level in _LEVELS else ("", 0, tag)


def _slices(
    numbers: list[int], tags: dict[int, tuple[str, ...]], traits: dict[str, np.ndarray]
) -> dict[str, list[int]]:
    families = [
        {tag: [number for number in numbers if tag in tags[number]]}
        for tag in sorted(set().union(*tags.values()), key=_place_of)
    ]
    families += [thirds(trait, values, numbers) for trait, values in traits.items()]
    slices = {}
    for family in families:
        sizes = [len(members) for members in family.values()]
        # What a slice leaves out could be worked out from it and the total.
        rest = len(numbers) - sum(sizes)
        if min(sizes) >= SMALLEST_SLICE and not 0 < rest < SMALLEST_SLICE:
            slices.update(family)
    return slices
