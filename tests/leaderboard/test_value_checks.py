"""The 99.9% rule on the site, for files and models, and for what was accepted before it."""

import io

import numpy as np
import pytest

from leaderboard.models import Piece, Submission
from leaderboard.services import submissions
from leaderboard.tasks import runner_for
from scoring.clips.values import Survey
from scoring.results import statistics
from tests import onnx_models
from tests.leaderboard.site import TRUTH, work
from tests.leaderboard.test_models import make

PREDICTIONS = 0.5 * TRUTH.astype("f4")
PREDICTIONS[0, 0, 0, 0, 0] = 2.3
# Probabilities, except for one pixel in each frame and channel.
MODEL = onnx_models.model("""
    peak = Constant <value = float[1,1] {2.3}> ()
    pads = Constant <value = int64[4] {0, 0, 127, 127}> ()
    outliers = Pad(peak, pads)
    probabilities = Sigmoid(plain)
    y = Add(probabilities, outliers)
""")
CONTENTS = pytest.mark.parametrize("content", [PREDICTIONS, MODEL], ids=["file", "model"])


@CONTENTS
def test_outliers_do_not_turn_probabilities_into_logits(owner, content):
    make("both")
    assert "look like probabilities" in owner.score("A", content).message
    assert owner.score("B", content, values="probabilities").state == Submission.State.SCORED


@CONTENTS
def test_a_submission_that_was_accepted_earlier_keeps_its_score(owner, content, monkeypatch):
    make("both")
    with monkeypatch.context() as patch:
        patch.setattr(Survey, "check", lambda *_, **__: None)
        submission = owner.score("A", content)
    expected = owner.entry(submission)["metrics"]["aiou"]
    submissions.queue_for_scoring(submission)
    work("rank", "models")
    first, second = submission.evaluations.order_by("pk")
    assert second.ranked_at > first.ranked_at
    assert owner.entry(submission)["metrics"]["aiou"] == expected


@pytest.mark.parametrize(
    ("model", "values"),
    [(onnx_models.model(), "logits"), (onnx_models.PROBABILITIES, "probabilities")],
    ids=["logits", "probabilities"],
)
def test_a_run_that_release_0_3_0_began_is_finished(owner, settings, model, values):
    make("both")
    settings.PIECE_SECONDS = 1e-6
    submission = owner.send("A", model, values=values)
    for _ in range(3):
        runner_for("models").run_next()
    *_, piece = Piece.objects.order_by("first_clip")
    assert piece.first_clip > 0
    stored = statistics.load(io.BytesIO(piece.measured))
    assert isinstance(stored.pop("survey/outlier_counts"), np.ndarray)
    statistics.save(stored, file := io.BytesIO())
    Piece.objects.filter(pk=piece.pk).update(measured=file.getvalue())
    work("models")
    assert owner.entry(submission)["status"] == "ranked"
