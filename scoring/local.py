"""Scoring on one's own machine: what `scoring.score` and `etide score` do."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from typing_extensions import NotRequired

from scoring import extras
from scoring.arrays import ClipSource
from scoring.arrays.layout import require_not_named_inputs
from scoring.arrays.local import open_local
from scoring.arrays.source import spans
from scoring.clips import order
from scoring.clips.baselines import BASELINES, BaselineForecasts
from scoring.clips.layout import Layout, Part
from scoring.clips.manifest import Manifest
from scoring.clips.truth import check_manifest_fits, digest_of
from scoring.clips.values import Survey
from scoring.compatibility import expand_path
from scoring.engine import devices, first_run, loop
from scoring.engine.batches import Setting
from scoring.engine.pipeline import Progress
from scoring.engine.steps import checks, step_of
from scoring.errors import InputError, LpipsUnavailableError
from scoring.protocol import FRAMES, Backbone, Role, Values
from scoring.results import analysis
from scoring.results.analysis import Figures, Scores
from scoring.results.costs import ModelFacts
from scoring.results.metrics import METRICS, RANKING, Group
from scoring.results.signature import signature
from scoring.results.stages import DIAGNOSTICS, LPIPS, RANK, STAGES, Stage
from scoring.results.statistics import Statistics
from scoring.results.sums import GroupSums
from scoring.sandbox.files import AT_HOME, Limits, is_model_file

ProgressBar = Callable[[str], AbstractContextManager[Progress | None]]
_CHECKS: list[loop.Step] = [checks.survey, checks.sketches, checks.truth_digests]
# In one pass. Each has a file open, and a few batches in memory.
_MOST_TOGETHER = 20


class LocalFigures(Figures):
    metrics: Scores  # type: ignore[misc]  # never null here
    signature: str
    values: str
    prethresholded: bool
    clips: int
    model: NotRequired[ModelFacts]
    # The name of the standard preparation, for its clips.
    preparation: NotRequired[str]


@dataclass(frozen=True)
class Choices:
    declared: Values | None
    backbone: Backbone | None
    device: devices.Device
    diagnostics: bool = True
    limits: Limits = AT_HOME

    @classmethod
    def named(
        cls, values: str | None, lpips: str | None, device: str, diagnostics: bool
    ) -> "Choices":
        backbone = Backbone(lpips) if lpips and lpips != "none" else None
        return cls(
            Values(values) if values else None, backbone, devices.Device(device), diagnostics
        )

    def require_packages(self) -> None:
        if self.backbone:
            extras.require("lpips", LpipsUnavailableError)

    @property
    def values(self) -> Values:
        return self.declared or Values.LOGITS

    @property
    def stages(self) -> list[Stage]:
        wanted = {LPIPS: self.backbone is not None, DIAGNOSTICS: self.diagnostics}
        return [stage for stage in STAGES.values() if wanted.get(stage, True)]

    def passes(self, device: str) -> list[list[Stage]]:
        """On a CPU, LPIPS has its own. Bad input is then refused before that long wait."""
        if device != "cpu" or LPIPS not in self.stages:
            return [self.stages]
        return [[stage for stage in self.stages if stage is not LPIPS], [LPIPS]]

    def network_for(self, stages: Sequence[Stage], device: str) -> Any:
        if LPIPS not in stages or self.backbone is None:
            return None
        from scoring.kernels.perceptual import load_network

        return load_network(self.backbone, device)


@dataclass(frozen=True)
class Scored:
    figures: LocalFigures
    statistics: Statistics
    # aIoU's, if the clips have groups.
    sums: GroupSums | None


@contextmanager
def open_as(role: str, clips: Any, expected: int | None = None) -> Iterator[ClipSource]:
    """Open the "predictions", "truth" or "inputs", and say which of them an error is about."""
    opened = False
    try:
        with open_local(clips, expected, None if role == "predictions" else role) as source:
            opened = True
            yield source
    except InputError as error:
        if opened:
            raise
        path = f" ({os.fspath(clips)})" if isinstance(clips, str | os.PathLike) else ""
        raise InputError(f"{role.capitalize()}{path}: {error}") from error


def open_inputs(inputs: Any, clips: int) -> AbstractContextManager[ClipSource | None]:
    return nullcontext() if inputs is None else open_as("inputs", inputs, clips)


@dataclass(frozen=True)
class Entry:
    predictions: ClipSource
    # With nothing declared, the values are taken for logits if they look like logits.
    declared: Values | None
    model: ModelFacts | None = None
    # For messages, where there are several.
    name: str = ""
    is_baseline: bool = False

    @property
    def values(self) -> Values:
        return self.declared or Values.LOGITS


def baseline_entries(inputs: ClipSource) -> list[Entry]:
    return [
        Entry(BaselineForecasts(each, inputs), each.values, name=each.name, is_baseline=True)
        for each in BASELINES.values()
    ]


@contextmanager
def open_entry(
    entry: Any,
    clips: int,
    inputs: ClipSource | None,
    choices: Choices,
    progress_bar: ProgressBar = lambda _: nullcontext(),
) -> Iterator[Entry]:
    """Predictions in any form, or a model, which is then run on the inputs."""
    with ExitStack() as stack:
        if not is_model_file(entry):
            yield Entry(stack.enter_context(open_as("predictions", entry, clips)), choices.declared)
            return
        if inputs is None:
            raise InputError("A model needs the inputs too, such as `--inputs val_inputs.npz`.")
        extras.require("models")
        from scoring.sandbox.local import predictions_of

        with progress_bar("Running the model") as progress:
            trusted = choices.declared is not None
            made = predictions_of(
                entry, inputs, choices.values, choices.limits, progress, trusted=trusted
            )
            predictions, facts = stack.enter_context(made)
        yield Entry(predictions, choices.declared, facts)


def read_manifest(path: str | os.PathLike[str]) -> Manifest:
    try:
        return Manifest.from_json(expand_path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error


def manifest_for(truth: Any, clips: int, given: "str | os.PathLike[str] | None") -> Manifest | None:
    """The one that is given, or else that of prepared clips."""
    if given:
        return read_manifest(given)
    path = beside(truth, "{}_manifest.json")
    found = read_manifest(path) if path else None
    return found if found and len(found.clips) == clips else None


def beside(truth: Any, name: str) -> Path | None:
    """Another prepared file, if the truth is one that anyone may have. {} stands for its split."""
    if not isinstance(truth, (str, os.PathLike)):
        return None
    path = expand_path(truth).absolute()
    split, is_open = path.stem.removesuffix("_truth"), False
    if split == "test":
        with suppress(InputError):  # there is none, or it is another program's
            is_open = read_manifest(path.with_name("test_manifest.json")).origin.open_answers
    if not path.stem.endswith("_truth") or not (split == "val" or is_open):
        return None
    folders = path.parent, path.parent.parent / "public"
    places = [folder / name.format(split) for folder in folders[: 1 + is_open]]
    return next(filter(Path.is_file, places), None)


def score_entries(
    entries: Sequence[Entry],
    truth: ClipSource,
    choices: Choices,
    manifest: Manifest | None = None,
    inputs: ClipSource | None = None,
    progress_bar: ProgressBar = lambda _: nullcontext(),
) -> list[Scored]:
    """They share all work on the truth."""
    for entry in entries:
        try:
            if entry.values is Values.LOGITS:
                require_not_named_inputs(entry.predictions)
        except InputError as error:
            raise error.about(entry.name) from None
    check_manifest_fits(manifest, truth.clips)
    if manifest and not manifest.numbers(Role.PUBLIC):
        raise InputError("The manifest has no public clips, so there is nothing to score.")
    choices.require_packages()
    frames = len(entries) * truth.clips * FRAMES
    device = devices.choose(choices.device, choices.stages, frames).device

    if device == "cpu" and DIAGNOSTICS in choices.stages:
        first_run.compile_on_two_cores()

    measured: list[loop.Measured] = [{} for _ in entries]
    for stages in choices.passes(device):
        setting = Setting(device, choices.network_for(stages, device))
        steps = [*map(step_of, stages), *_CHECKS * (RANK in stages)]
        for start, stop in spans(len(entries), _MOST_TOGETHER):
            group = entries[start:stop]
            forecasts = [loop.Forecast(each.predictions, each.values, each.name) for each in group]
            with progress_bar("Scoring" if RANK in stages else stages[0].label) as progress:
                found = loop.measure(forecasts, truth, steps, setting, progress)
            for entry, known, more in zip(group, measured[start:stop], found, strict=True):
                known.update(more)
                if RANK in stages and not entry.is_baseline:
                    _require_acceptable(entry, known)
    devices.give_memory_back(device)

    part = Layout.of(truth.clips, manifest, inputs).parts[Role.PUBLIC]
    digest = digest_of(measured[0][checks.truth_digests]["digests"], manifest)
    named = {"signature": signature(digest, choices.backbone)}
    if manifest and manifest.origin.preparation:
        named["preparation"] = manifest.origin.preparation
    return [
        _scored(entry, each, choices, part, named)
        for entry, each in zip(entries, measured, strict=True)
    ]


def _require_acceptable(entry: Entry, measured: loop.Measured) -> None:
    try:
        Survey(**measured[checks.survey]).check(entry.values, trusted=entry.declared is not None)
        order.require_own_order(**measured[checks.sketches])
    except InputError as error:
        raise error.about(entry.name) from None


def _scored(
    entry: Entry, measured: loop.Measured, choices: Choices, part: Part, named: dict[str, str]
) -> Scored:
    stages = [stage.key for stage in choices.stages]
    found = {k: v for stage in choices.stages for k, v in measured[step_of(stage)].items()}
    result, sums = analysis.analyse(found, stages, part)
    # The paper's metrics are always named, so that `lpips` is there also if it is null.
    keys = [key for key, m in METRICS.items() if m.stage in stages or m.group is Group.PAPER]
    figures = {
        **named,
        "values": entry.values.value,
        "prethresholded": Survey(**measured[checks.survey]).prethresholded,
        "clips": result["clips"],
        **analysis.figures_of(result, keys),
        **({"model": entry.model} if entry.model else {}),
    }
    ranking = next((each for each in sums if each.metric is RANKING), None)
    return Scored(cast(LocalFigures, figures), found, ranking)
