"""Applying the invariant of `publication_state` to benchmarks that an earlier release stored."""

from collections.abc import Iterator

from leaderboard.models import Benchmark
from leaderboard.services import audit, leak_checks, moderation
from leaderboard.services.leak_checks import Comparison
from leaderboard.services.locking import writing
from leaderboard.services.publication_state import list_required_comparisons
from leaderboard.storage import StorageError
from scoring.clips.leaks import Leak
from scoring.errors import InputError


def label_leaked_benchmarks() -> Iterator[str]:
    """Unseal or label each benchmark whose secret clips have been public. Yield messages.

    This reads no file once all comparisons have stored results.
    """
    required = list_required_comparisons()
    for benchmark in dict.fromkeys(required.values()):
        comparisons = [comparison for comparison, owner in required.items() if owner == benchmark]
        if len(leak_checks.load_results(comparisons)) < len(comparisons):
            yield f"Comparing the test clips of {benchmark.slug} with all published clips."
            yield from _run_readable_comparisons(comparisons)
        for comparison, leak in leak_checks.load_results(comparisons).items():
            if leak:
                yield from _repair_benchmark(benchmark, comparison, leak)


def _run_readable_comparisons(comparisons: list[Comparison]) -> Iterator[str]:
    """An unreadable file must neither stop the site nor hide a leak in another file."""
    try:
        leak_checks.run_comparisons(comparisons)
    except (StorageError, InputError) as error:
        if len(comparisons) == 1:
            yield f"One comparison is postponed until the next start: {error}"
        else:
            for comparison in comparisons:
                yield from _run_readable_comparisons([comparison])


@writing()
def _repair_benchmark(benchmark: Benchmark, comparison: Comparison, leak: Leak) -> list[str]:
    benchmark.refresh_from_db()
    actions = []
    if benchmark.sealed:
        moderation.set_takes(benchmark, Benchmark.Takes.MODELS)
        benchmark.refresh_from_db()
        actions.append("unsealed")
    if comparison.secret.is_truth and benchmark.requires_secret_truth:
        moderation.update_benchmark(benchmark, {"labelled_open": True})
        actions.append("labelled as open answers")
    reason = f"Its test clips have been public, in {leak.source} of {comparison.public.benchmark}."
    for action in actions:
        audit.record(None, action, benchmark, reason)
    return [f"The benchmark {benchmark.slug} is now {action}. {reason}" for action in actions]
