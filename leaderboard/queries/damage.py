"""Stored files that readers have found damaged or missing."""

from typing import NamedTuple

from django.db.models import F, Q, QuerySet

from leaderboard.models import (
    Benchmark,
    Blob,
    Damage,
    Evaluation,
    FinishedStage,
    Job,
    Rescore,
    Submission,
)

_PUT_BACK = "Put it back from a backup."
_SEND_AGAIN = "Its team can send the same file again. Or put it back, and re-score the entry."
_RESCORE = "Re-score the entry."
# What a benchmark's file can be, by the lookup that leads to it.
_BENCHMARK_FILES = {
    "datasets__truth": "The truth",
    "datasets__layout": "The layout",
    "datasets__showcase": "The showcase",
    "inputs": "The inputs",
    "downloads__blob": "A download",
    "publications__blob": "A formerly published download",
}


class FileUse(NamedTuple):
    description: str
    remedy: str


def damaged_entries(team_id: int, benchmark: Benchmark) -> QuerySet[Submission]:
    """Those that their team can mend."""
    return benchmark.submissions.filter(
        ~Q(state=Submission.State.REFUSED),
        team=team_id,
        withdrawn=False,
        predictions__damage__isnull=False,
    ).select_related("predictions")


def find_use(blob: Blob) -> FileUse | None:
    """Return what `blob` is and how to repair it, or None if nothing needs it any more."""
    for lookup, name in _BENCHMARK_FILES.items():
        if benchmark := Benchmark.objects.filter(**{lookup: blob}).first():
            return FileUse(f"{name} of {benchmark}", _PUT_BACK)
    if submission := Submission.objects.filter(predictions=blob).first():
        return None if submission.withdrawn else FileUse(f"The file of {submission}", _SEND_AGAIN)
    if stage := FinishedStage.objects.filter(Q(statistics=blob) | Q(pictures=blob)).first():
        name = "The statistics" if stage.statistics_id == blob.pk else "The pictures"
        return _describe_result_file(name, stage.evaluation)
    if evaluation := Evaluation.objects.filter(forecast=blob).first():
        return _describe_result_file("The output", evaluation)
    if evaluation := Evaluation.objects.filter(run__showcase=blob).first():
        return _describe_result_file("The trial's output", evaluation)
    # Every other owner keeps its blob by clearing `expires_at`.
    return None if blob.expires_at else FileUse("A file that the site keeps", _PUT_BACK)


def _describe_result_file(name: str, evaluation: Evaluation) -> FileUse | None:
    """Return None if `evaluation` is superseded, or its submission is withdrawn."""
    submission = evaluation.submission
    is_in_use = Q(jobs__state__in=Job.OPEN) | Q(current=True) & (
        Q(edition=F("submission__benchmark__edition")) | Q(rescore__state=Rescore.State.STAGED)
    )
    if submission.withdrawn or not Evaluation.objects.filter(is_in_use, pk=evaluation.pk).exists():
        return None
    return FileUse(f"{name} of {submission}", _RESCORE if submission.can_be_scored else _PUT_BACK)


def listing() -> list[tuple[Damage, str, str]]:
    """Of the files that are still in use: each with what it is, and the remedy."""
    return [
        (damage, *use)
        for damage in Damage.objects.select_related("blob").order_by("-found_at")[:200]
        if (use := find_use(damage.blob))
    ]
