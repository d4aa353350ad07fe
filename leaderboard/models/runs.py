"""A model's run on the test inputs. These rows last only until the entry is ranked."""

from django.db import models

from leaderboard.models.blobs import Blob
from leaderboard.models.evaluations import Evaluation
from scoring.protocol import CLIP_CELLS
from scoring.results.costs import Trial, Usage


class Run(models.Model):
    evaluation = models.OneToOneField(Evaluation, models.CASCADE, related_name="run")
    trial: "models.JSONField[Trial, Trial]" = models.JSONField()
    # The trial's forecasts of the showcase clips, as a .npy file.
    showcase = models.ForeignKey(Blob, models.SET_NULL, null=True, related_name="+")
    # The clips on which FLOPs are counted.
    counted = models.JSONField()
    # Its inputs were never published, so nothing may tell how far it is.
    hidden = models.BooleanField()
    clips_left = models.PositiveIntegerField()
    # The size of one clip's output. The default is for float32, the largest type.
    clip_bytes = models.PositiveIntegerField(default=4 * CLIP_CELLS)
    # For one clip on one core, as last seen. It sizes the next piece.
    clip_seconds = models.FloatField()
    due_at = models.DateTimeField()


class Piece(models.Model):
    """Some clips in a row that are done. Their forecasts are chunks of the evaluation's."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="pieces")
    first_clip = models.PositiveIntegerField()
    # What ranking has found in them, as an .npz file.
    measured = models.BinaryField()
    usage: "models.JSONField[Usage, Usage]" = models.JSONField()

    class Meta:
        ordering = ["first_clip"]
        constraints = [models.UniqueConstraint(fields=["run", "first_clip"], name="run_once")]
