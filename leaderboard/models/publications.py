"""The clips that the site has made public, and the results of comparing them with secret ones."""

from django.db import models

from leaderboard.models.benchmarks import Benchmark
from leaderboard.models.blobs import Blob


class Publication(models.Model):
    """Stored clips that are or were public. Neither the row nor its blob is ever deleted."""

    class Content(models.TextChoices):
        # The blob is a training or validation file.
        DOWNLOAD = "download", "download"
        # The blob holds packed clips.
        TEST_INPUTS = "test_inputs", "the test inputs"
        TEST_TRUTH = "test_truth", "the test ground truth"
        # The blob holds packed clips, of which only the showcase clips of `layout` are public.
        SHOWCASE = "showcase", "the showcase clips"

    benchmark = models.ForeignKey(Benchmark, models.PROTECT, related_name="publications")
    content = models.CharField(max_length=11, choices=Content)
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="publications")
    layout = models.ForeignKey(Blob, models.PROTECT, null=True, related_name="+")
    file_name = models.CharField(max_length=100, blank=True)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["blob", "content"], name="published_once")]

    def __str__(self) -> str:
        return self.file_name or self.get_content_display()


class LeakCheck(models.Model):
    """The result of one comparison. Blobs never change, so it stays valid."""

    # `leak_checks.Comparison.key`
    key = models.CharField(max_length=200, primary_key=True)
    # The fields of a `scoring.clips.leaks.Leak`, or null if the comparison found none.
    leak = models.JSONField(null=True)
