import io
import json
from functools import lru_cache
from typing import Any

import numpy as np
import pydantic_core
from django.db import models

from leaderboard.figures import abridged
from leaderboard.models.benchmarks import Edition, Rescore
from leaderboard.models.blobs import Blob
from leaderboard.models.submissions import Submission
from scoring.arrays.headers import npy_header
from scoring.results.analysis import Headline, Result
from scoring.results.costs import ModelFacts
from scoring.results.metrics import METRICS
from scoring.results.sums import GroupSums


class FastDecoder(json.JSONDecoder):
    """Several times as fast as Python's own, on results that are nearly all numbers."""

    def __init__(self) -> None:
        pass

    def decode(self, text: str, *_: Any) -> Any:
        return pydantic_core.from_json(text)


class Evaluation(models.Model):
    """One scoring of a submission. Re-scoring appends another; none is overwritten."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="evaluations")
    edition = models.ForeignKey(Edition, models.PROTECT, related_name="evaluations")
    rescore = models.ForeignKey(Rescore, models.PROTECT, null=True, related_name="evaluations")
    # The submission's result under this edition.
    current = models.BooleanField(default=False)
    ranked_at = models.DateTimeField(null=True)
    # A release with a scoring bug computed it. See `rescores.start_corrections`.
    needs_correction = models.BooleanField(default=False)
    # By role. `headline` repeats what a board sorts by, to be read for all entries.
    headline: "models.JSONField[dict[str, Headline], dict[str, Headline]]" = models.JSONField(
        default=dict, decoder=FastDecoder
    )
    analysis: "models.JSONField[dict[str, Result], dict[str, Result]]" = models.JSONField(
        default=dict, decoder=FastDecoder
    )
    # `analysis` as boards and exports show it. Saving keeps it up to date.
    brief: "models.JSONField[dict[str, Result], dict[str, Result]]" = models.JSONField(
        default=dict, decoder=FastDecoder
    )
    model: "models.JSONField[ModelFacts | None, ModelFacts | None]" = models.JSONField(null=True)
    # If a re-score put an entry without a score back in the queue: its fields as they were.
    entry_was = models.JSONField(null=True)
    # A model's output, kept only until every stage has read it.
    forecast = models.ForeignKey(Blob, models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["edition", "submission"],
                condition=models.Q(current=True),
                name="one_current_result",
            )
        ]

    def save(self, *args: Any, **options: Any) -> None:
        self.brief = abridged(self.analysis)
        super().save(*args, **options)


class FinishedStage(models.Model):
    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="finished")
    stage = models.CharField(max_length=30)
    statistics = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    pictures = models.ForeignKey(Blob, models.PROTECT, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["evaluation", "stage"], name="finished_once")
        ]


class StoredSums(models.Model):
    """A metric's sums for each group. They are large, and only paired differences need them."""

    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="sums")
    role = models.CharField(max_length=10)
    metric = models.CharField(max_length=30)
    npy = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["evaluation", "role", "metric"], name="summed_once")
        ]

    @classmethod
    def of(cls, evaluation: Evaluation, role: str, sums: GroupSums) -> "StoredSums":
        np.save(file := io.BytesIO(), sums.sums)
        return cls(evaluation=evaluation, role=role, metric=sums.metric.key, npy=file.getvalue())

    def load(self) -> GroupSums:
        return load_sums(self.metric, self.npy)


def load_sums(metric: str, npy: bytes | memoryview) -> GroupSums:
    start = 10 + int.from_bytes(npy[8:10], "little")
    shape, fortran_order, dtype = _header(bytes(npy[:start]))
    sums = np.frombuffer(npy, dtype, offset=start).reshape(
        shape, order="F" if fortran_order else "C"
    )
    return GroupSums(METRICS[metric], sums)


@lru_cache(maxsize=64)
def _header(head: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """A board's entries all have the same, and parsing it is most of the cost of numpy.load."""
    return npy_header(io.BytesIO(head))
