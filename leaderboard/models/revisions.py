"""Saving anything that a board shows gives its benchmark a new revision.

`QuerySet.update` sends no signal: use `save` on these models, or call `touch`. `Job` and its
queryset call `touch` themselves.
"""

import uuid
from typing import Any

from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from leaderboard.models.benchmarks import Benchmark
from leaderboard.models.evaluations import Evaluation
from leaderboard.models.notices import Notice
from leaderboard.models.people import Team
from leaderboard.models.submissions import Submission


def touch(**benchmarks: Any) -> None:
    for pk in Benchmark.objects.filter(**benchmarks).values_list("pk", flat=True).distinct():
        Benchmark.objects.filter(pk=pk).update(revision=uuid.uuid4())


@receiver(post_save, sender=Benchmark)
@receiver([post_save, post_delete], sender=Notice)
@receiver(post_save, sender=Team)
@receiver(post_save, sender=Submission)
@receiver(post_save, sender=Evaluation)
def _touch_boards(instance: Any, **_: Any) -> None:
    match instance:
        case Benchmark():
            touch(pk=instance.pk)
        case Notice():
            touch()
        case Team():
            touch(submissions__team=instance)
        case Submission():
            touch(pk=instance.benchmark_id)
        case Evaluation(current=True):
            touch(pk=instance.submission.benchmark_id)
