"""A model's jobs: its trial, the pieces of its run, and its rank from those."""

import io
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from math import inf
from typing import cast

import numpy as np
from django.conf import settings

from leaderboard.models import Blob, Evaluation, Job, Run
from leaderboard.services import blobs, forecasts, outcomes, reservations, runs, setbacks
from leaderboard.services.jobs import Claim
from leaderboard.worker import files, scorer
from leaderboard.worker.sandboxes import Sandboxes
from scoring.arrays.local import SlicedArray
from scoring.arrays.writing import npy_head
from scoring.clips.truth import PackedClips
from scoring.clips.values import Survey
from scoring.engine import loop
from scoring.engine.batches import Setting
from scoring.engine.pipeline import Progress
from scoring.engine.steps import checks, step_of
from scoring.errors import InputError
from scoring.protocol import CLIP_CELLS, Role, Values
from scoring.results import statistics
from scoring.results.costs import facts_of
from scoring.results.stages import RANK
from scoring.sandbox.parent import ChildKilledError
from scoring.sandbox.running import AHEAD, Made, Meter, Model, clips_to_count, stand_in_clips

FAILED_ON_HIDDEN_CLIPS = (
    "The model passed its trial, but failed on a hidden clip. The cause is not shown, as it could "
    "reveal that clip. Check the model on the validation clips with `etide score`."
)
_STEPS = scorer.steps_for([RANK])
# These are stored in `Piece.measured`, so they must not change.
_STEP_KEYS: dict[loop.Step, str] = {
    step_of(RANK): "measure",
    checks.survey: "survey",
    checks.sketches: "sketches",
}


def work(sandboxes: Sandboxes, claim: Claim, setting: Setting, progress: Progress) -> None:
    job, began = claim.jobs[0], time.monotonic()
    # A piece that is slower than expected ends early, so that no other team waits for long.
    deadline = began + 1.5 * settings.PIECE_SECONDS
    try:
        if not job.is_piece:
            if not _pass_trial(sandboxes, claim, progress):
                return
            if time.monotonic() > began + settings.PIECE_SECONDS / 2:
                setbacks.give_back(claim.held())
                return
        run = Run.objects.select_related("evaluation").get(evaluation=job.evaluation_id)
        with _telling_nothing_if(run.hidden, job):
            if not run.clips_left or _do_piece(sandboxes, claim, run, setting, progress, deadline):
                _rank(claim, run)
    except Exception:
        sandboxes.unload()  # a child may be in the middle of an answer
        raise
    finally:
        runs.charge(job, (time.monotonic() - began) * sandboxes.cores)


def _pass_trial(sandboxes: Sandboxes, claim: Claim, progress: Progress) -> bool:
    """False if the entry turns out to be a repeat."""
    evaluation = claim.jobs[0].evaluation
    submission, layout = evaluation.submission, scorer.layout_of(evaluation.edition)
    # A model is known by its bytes. By its output, a repeat would be a free look at hidden clips.
    sent = files.sent_model(submission)
    if outcomes.end_if_repeated(claim, sent.fingerprint):
        return False
    model = sandboxes.loaded(evaluation, lambda: sent)
    with files.open_inputs(submission.benchmark) as file:
        inputs = PackedClips(file)
        clips = inputs.pick(layout.showcase) if layout.showcase else stand_in_clips()
        total = inputs.clips
    values = Values(submission.values) if scorer.needs_acceptance_checks(submission) else None
    trial, predictions = model.try_on(clips, values, progress)
    clip_bytes = predictions[0].nbytes
    reservations.require_space_to_start(total * clip_bytes)
    np.save(saved := io.BytesIO(), predictions)
    showcase = blobs.store(saved) if layout.showcase else None
    counted = clips_to_count(trial, layout.parts[Role.PUBLIC].clips)
    forecast = blobs.store_bytes(npy_head(total, model.type))
    runs.begin(claim, trial, counted, forecast, showcase, clip_bytes)
    return True


def _do_piece(
    sandboxes: Sandboxes,
    claim: Claim,
    run: Run,
    setting: Setting,
    progress: Progress,
    deadline: float,
) -> bool:
    """It ranks the output as it comes, and stores it for the later stages. True if it was last."""
    evaluation = claim.jobs[0].evaluation
    submission, layout = evaluation.submission, scorer.layout_of(evaluation.edition)
    reservations.require_space_for_shard(run)
    model = sandboxes.loaded(evaluation, lambda: files.sent_model(submission))
    clips = runs.take_piece(claim, len(model.children), run.clip_seconds)
    head = len(npy_head(submission.benchmark.clips, model.type))
    offset = head + clips.start * CLIP_CELLS * np.dtype(model.type).itemsize
    meter, parts, end = Meter(set(layout.parts[Role.PUBLIC].clips)), [], clips.start
    with (
        closing(forecasts.Writer(cast(Blob, run.evaluation.forecast), offset)) as output,
        files.open_truth(evaluation.edition.dataset) as truth,
        closing(_forecasts(model, evaluation, run, layout.showcase, clips, deadline)) as made,
    ):

        def stored(each: Made) -> np.ndarray:
            meter.add(each)
            output.write(each.values.data)
            progress(0, 1)
            return each.values

        while batch := list(map(stored, islice(made, AHEAD))):
            first, end = end, end + len(batch)
            ours = loop.Forecast(SlicedArray("", np.stack(batch)), Values(submission.values))
            true = PackedClips(truth, range(first, end))
            parts += loop.measure([ours], true, _STEPS, setting, first_clip=first)
        chunks = output.finish()
    return runs.save_piece(claim, range(clips.start, end), chunks, _saved(parts), meter.usage)


def _forecasts(
    model: Model,
    evaluation: Evaluation,
    run: Run,
    showcase: list[int],
    clips: range,
    deadline: float,
) -> Generator[Made, None, None]:
    # The pictures are of the trial, which came before the model had seen any other clip.
    known = dict(zip(showcase, _showcase_of(run), strict=True)) if showcase else {}

    def may_start(clip: int) -> bool:
        return time.monotonic() < (inf if clip in clips[: len(model.children)] else deadline)

    with files.open_inputs(evaluation.submission.benchmark) as file:
        bits = zip(clips, PackedClips(file, clips).bits(1), strict=True)
        yield from model.forecasts(bits, run.counted, may_start, known)


def _rank(claim: Claim, run: Run) -> None:
    evaluation = claim.jobs[0].evaluation
    layout, values = scorer.layout_of(evaluation.edition), Values(evaluation.submission.values)
    pieces, shown = list(run.pieces.all()), None
    if layout.showcase:
        with files.open_truth(evaluation.edition.dataset) as file:
            shown = _showcase_of(run), values, PackedClips(file).pick(layout.showcase)
    measured = _joined([_loaded(piece.measured) for piece in pieces])
    done = scorer.Pass(evaluation, layout, [RANK], measured, shown)
    if scorer.needs_acceptance_checks(evaluation.submission):
        done.survey.check(values)
    facts = facts_of(run.trial, [piece.usage for piece in pieces], hidden=run.hidden)
    fingerprint = files.sent_model(evaluation.submission).fingerprint
    outcomes.save_rank(claim, done.store(), fingerprint, done.survey.prethresholded, {}, facts)


@contextmanager
def _telling_nothing_if(hidden: bool, job: Job) -> Iterator[None]:
    try:
        yield
    except (InputError, ChildKilledError) as error:
        # A model that the system kills every time is the cause, by the memory that it takes.
        last_attempt = job.attempts + 1 >= Job.MOST_ATTEMPTS
        if hidden and (isinstance(error, InputError) or last_attempt):
            raise InputError(FAILED_ON_HIDDEN_CLIPS) from None
        raise


def _showcase_of(run: Run) -> np.ndarray:
    with files.open_made(run.showcase) as file:
        return np.load(io.BytesIO(file.read(file.size)))


def _joined(parts: list[loop.Measured]) -> loop.Measured:
    return {
        step: {name: np.concatenate([part[step][name] for part in parts]) for name in found}
        for step, found in parts[0].items()
    }


def _saved(parts: list[loop.Measured]) -> bytes:
    whole = _joined(parts)
    flat = {
        f"{_STEP_KEYS[step]}/{name}": whole[step][name] for step in whole for name in whole[step]
    }
    statistics.save(flat, file := io.BytesIO())
    return file.getvalue()


def _loaded(saved: bytes | memoryview) -> loop.Measured:
    steps = {key: step for step, key in _STEP_KEYS.items()}
    measured: loop.Measured = {step: {} for step in _STEPS}
    for key, values in statistics.load(io.BytesIO(saved)).items():
        step, name = key.split("/")
        measured[steps[step]][name] = values
    measured[checks.survey] = vars(Survey.from_stored(measured[checks.survey]))
    return measured
