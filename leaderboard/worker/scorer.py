"""The jobs that score stored clips: ranking an entry, and later stages for ranked entries."""

import io
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np

from leaderboard.models import Benchmark, Edition, Evaluation, Submission
from leaderboard.queries import turns
from leaderboard.services import blobs, outcomes
from leaderboard.services.jobs import Claim
from leaderboard.worker import files
from scoring import protocol
from scoring.arrays import ClipSource, read_clips
from scoring.arrays.layout import these_are_the_inputs
from scoring.arrays.source import Recorder
from scoring.clips import order
from scoring.clips.baselines import BASELINES, BaselineForecasts
from scoring.clips.layout import Layout
from scoring.clips.truth import PackedClips
from scoring.clips.values import Survey
from scoring.engine import loop, steps
from scoring.engine.batches import Setting
from scoring.engine.pipeline import Progress
from scoring.engine.steps import checks
from scoring.errors import UnavailableError
from scoring.protocol import Backbone, Values
from scoring.results import analysis, statistics
from scoring.results.stages import DIAGNOSTICS, LPIPS, RANK, Stage


@dataclass(frozen=True)
class Pass:
    """What one pass has found of one entry."""

    evaluation: Evaluation
    layout: Layout
    stages: Sequence[Stage]
    measured: loop.Measured
    # The showcase clips, as `steps.sheets` takes them.
    shown: tuple[np.ndarray, Values, np.ndarray] | None

    @property
    def survey(self) -> Survey:
        return Survey(**self.measured[checks.survey])

    def store(self, stages: Sequence[Stage] = ()) -> dict[Stage, outcomes.Findings]:
        """With earlier stages' metrics too, which an older release may have analysed less fully."""
        known: statistics.Statistics = {}
        earlier = []
        for each in self.evaluation.finished.all():
            with files.open_made(each.statistics) as file:
                known |= statistics.load(io.BytesIO(file.read(file.size)))
            earlier.append(each.stage)
        stages, findings = stages or self.stages, {}
        sheets = steps.sheets(stages, *self.shown) if self.shown else {}
        for stage in stages:
            known |= (found := self.measured[steps.step_of(stage)])
            statistics.save(found, saved := io.BytesIO())
            findings[stage] = outcomes.Findings(
                blobs.store(saved),
                blobs.store_bytes(sheets[stage.key]) if stage.key in sheets else None,
                {
                    role: analysis.analyse(known, [*earlier, stage.key], part)
                    for role, part in self.layout.parts.items()
                },
            )
        return findings


def steps_for(stages: Sequence[Stage]) -> list[loop.Step]:
    """With the rank come the checks of whether an entry is acceptable."""
    return [*map(steps.step_of, stages), *[checks.survey, checks.sketches] * (RANK in stages)]


def _measure(
    entries: dict[Evaluation, ClipSource],
    stages: Sequence[Stage],
    setting: Setting,
    progress: Progress,
) -> list[Pass]:
    """They all have one signature."""
    edition = next(iter(entries)).edition
    layout = layout_of(edition)
    recorders = [Recorder(clips, layout.showcase) for clips in entries.values()]
    values = [Values(each.submission.values) for each in entries]
    with files.open_truth(edition.dataset) as file:
        truth, forecasts = PackedClips(file), list(map(loop.Forecast, recorders, values))
        measured = loop.measure(forecasts, truth, steps_for(stages), setting, progress)
        true = truth.pick(layout.showcase) if layout.showcase else None
    return [
        Pass(each, layout, stages, found, None if true is None else (kept.recorded(), kind, true))
        for each, found, kept, kind in zip(entries, measured, recorders, values, strict=True)
    ]


def rank(claim: Claim, setting: Setting, progress: Progress) -> None:
    """The setting has a network if the worker has a GPU, and has had time to load one."""
    evaluation = claim.jobs[0].evaluation
    submission, stages = evaluation.submission, _stages_with_rank(evaluation.edition, setting)
    network = setting.network if LPIPS in stages else None
    with ExitStack() as stack:
        entries = {evaluation: _predictions(evaluation, stack)}
        (done,) = _measure(entries, stages, Setting(setting.device, network), progress)
    if needs_acceptance_checks(submission):
        _require_acceptable(submission, done)
    survey, weights = done.survey, _weights_of(network)
    outcomes.save_rank(claim, done.store(), survey.fingerprint, survey.prethresholded, weights)
    if submission.predictions:
        blobs.delete_strays(submission.predictions)


def _stages_with_rank(edition: Edition, setting: Setting) -> list[Stage]:
    """On a GPU, the others cost less than reading the file again. But no other rank may wait."""
    if not setting.on_device or turns.new_jobs_in_turn(RANK.queue):
        return [RANK]
    network = setting.network
    fits = network and network.backbone == edition.backbone
    pinned = fits and outcomes.are_pinned_weights(edition, _weights_of(network))
    return [RANK, DIAGNOSTICS, *[LPIPS] * bool(pinned)]


def needs_acceptance_checks(submission: Submission) -> bool:
    """An accepted submission keeps its score in a re-score, even if the checks have changed."""
    return not submission.baseline and submission.state == Submission.State.PENDING


def _require_acceptable(submission: Submission, done: Pass) -> None:
    """Judged by the published inputs alone: a refusal is free, so it may not use the truth."""
    benchmark, predicted = submission.benchmark, done.measured[checks.sketches]["predicted"]
    given = _sketches_of_inputs(benchmark, benchmark.inputs_id) if benchmark.inputs_id else None
    if given is not None and np.array_equal(predicted, given[0]):
        with files.open_inputs(benchmark) as file:
            theirs = checks.survey_of(PackedClips(file), Values.PROBABILITIES)
        if theirs.fingerprint == done.survey.fingerprint:
            raise these_are_the_inputs()
    done.survey.check(Values(submission.values))
    if given is not None:
        order.require_own_order(predicted, given[1])


@lru_cache(maxsize=8)
def _sketches_of_inputs(benchmark: Benchmark, _: UUID) -> np.ndarray:
    """Of each clip's first frame, and of its last."""
    with files.open_inputs(benchmark) as file:
        return np.concatenate(
            [
                [order.sketch(batch[:, 0]), order.sketch(batch[:, -1])]
                for batch in PackedClips(file).batches(8)
            ],
            axis=1,
        )


def continue_scoring(claim: Claim, setting: Setting, progress: Progress) -> None:
    stages = list(dict.fromkeys(job.stage for job in claim.jobs))
    edition = claim.jobs[0].evaluation.edition
    network = _network_for(edition, setting.device) if LPIPS in stages else None
    with ExitStack() as stack:
        evaluations = dict.fromkeys(job.evaluation for job in claim.jobs)
        entries = {each: _predictions(each, stack) for each in evaluations}
        passes = _measure(entries, stages, Setting(setting.device, network), progress)
    by_entry = dict(zip(entries, passes, strict=True))
    for job in claim.jobs:
        findings = by_entry[job.evaluation].store([job.stage])
        outcomes.save_later_stage(claim, job, findings, _weights_of(network))


def _network_for(edition: Edition, device: str) -> Any:
    from scoring.kernels.perceptual import load_network

    network = load_network(Backbone(edition.backbone), device)
    if not outcomes.are_pinned_weights(edition, _weights_of(network)):
        load_network.cache_clear()  # the admin may replace the file
        raise outcomes.other_weights(edition)
    return network


def _weights_of(network: Any) -> dict[str, str]:
    return {network.backbone: network.digest} if network else {}


def layout_of(edition: Edition) -> Layout:
    if edition.protocol_version != protocol.VERSION:
        raise UnavailableError(
            f"The board uses protocol {edition.protocol_version} and this worker protocol "
            f"{protocol.VERSION}. The organisers must re-score the benchmark."
        )
    return edition.dataset.read_layout()


def _predictions(evaluation: Evaluation, stack: ExitStack) -> ClipSource:
    submission, benchmark = evaluation.submission, evaluation.submission.benchmark
    if submission.baseline in BASELINES and benchmark.inputs:
        inputs = PackedClips(stack.enter_context(files.open_inputs(benchmark)))
        return BaselineForecasts(BASELINES[submission.baseline], inputs)
    file = (
        files.open_made(evaluation.forecast) if submission.is_model else files.open_sent(submission)
    )
    return read_clips(stack.enter_context(file), benchmark.clips)
