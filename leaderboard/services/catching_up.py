"""After an upgrade, what a new release measures reaches the entries that were there before."""

from django.db.models import Exists, F, OuterRef, Q

from leaderboard.models import Benchmark, Evaluation, FinishedStage, Job
from leaderboard.services import benchmarks, jobs
from leaderboard.services.locking import writing
from scoring import protocol
from scoring.results.stages import LATER_STAGES


def add_missing_stages() -> None:
    shown = Evaluation.objects.filter(
        Q(submission__predictions__isnull=False) | ~Q(submission__baseline=""),
        current=True,
        edition=F("submission__benchmark__edition"),
        edition__protocol_version=protocol.VERSION,
        submission__withdrawn=False,
        # A model's output is not kept, so only a re-score can add to its figures.
        submission__is_model=False,
    )
    for stage in LATER_STAGES:
        finished = FinishedStage.objects.filter(evaluation=OuterRef("pk"), stage=stage.key)
        tried = Job.objects.filter(evaluation=OuterRef("pk"), kind=stage.key).exclude(
            state=Job.State.CANCELLED
        )
        lacking = shown.filter(~Exists(finished), ~Exists(tried)).only("edition")
        # The lock is taken only if there is something to do.
        if lacking.exists():
            with writing():
                jobs.add_jobs(list(lacking[:1000]), stage, Job.Priority.CATCH_UP)


@writing()
def add_missing_baselines() -> None:
    for benchmark in Benchmark.objects.all():
        if not benchmark.closed:
            benchmarks.add_missing_baselines(benchmark)
