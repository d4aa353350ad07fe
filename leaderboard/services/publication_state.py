"""The invariant that keeps test clips secret, and the transaction that enforces it.

Every change to a benchmark, its data or its files goes through `run_publication_change`.
"""

from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from django.db import transaction

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Blob, Publication
from leaderboard.services import leak_checks
from leaderboard.services.leak_checks import Comparison, Content, SecretClips
from leaderboard.services.locking import writing
from scoring.clips.leaks import Leak

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_inside_change = ContextVar("inside_publication_change", default=False)


class _MissingResultsError(Exception):
    def __init__(self, comparisons: Collection[Comparison]) -> None:
        self.comparisons = comparisons


def run_publication_change(change: Callable[[], Result], *, dry_run: bool = False) -> Result:
    """Call `change` in a write transaction, which commits only if the invariant still holds.

    Comparing clips is too slow for the write lock. If the new state needs comparisons that have
    not been run, the transaction is rolled back, they are run, and `change` is called again. So
    `change` must have no effect outside the database. Nested changes are validated together, at
    the end of the outermost one. `dry_run` validates the change and then rolls it back.
    """
    if _inside_change.get():
        return change()
    while True:
        token = _inside_change.set(True)
        try:
            with writing():
                previous_comparisons = list_required_comparisons()
                previous_publications = set(Publication.objects.all())
                result = change()
                _record_publications()
                validate_publication_state(previous_comparisons, previous_publications)
                if dry_run:
                    transaction.set_rollback(True)
                return result
        except _MissingResultsError as error:
            leak_checks.run_comparisons(error.comparisons)
        finally:
            _inside_change.reset(token)


def publication_change(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorate `function` so that it runs through `run_publication_change`."""

    @wraps(function)
    def run_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return run_publication_change(partial(function, *args, **kwargs))

    return run_function


def validate_publication_state(
    previous_comparisons: Collection[Comparison], previous_publications: Collection[Publication]
) -> None:
    """Raise `RefusalError` unless the invariant holds.

    The invariant: no clips that the site has ever made public contain the ground truth of a
    benchmark that `requires_secret_truth`, or the test inputs of a sealed benchmark.

    The arguments describe the state before the transaction. Its comparisons were validated when
    they became necessary, so a file that has been lost since then blocks no unrelated change.
    """
    for benchmark in Benchmark.objects.filter(takes=Benchmark.Takes.SEALED):
        if benchmark.open_answers:
            raise RefusalError(
                f"{benchmark} cannot be sealed and have open answers, as a public seed, standard "
                "clips or the \u201cOpen answers\u201d label would give it."
            )
        if benchmark.inputs_were_public:
            raise RefusalError(
                f"The test inputs of {benchmark} have been public. Prepare a new benchmark to seal."
            )

    required = list_required_comparisons()
    new_comparisons = [
        comparison for comparison in required if comparison not in previous_comparisons
    ]
    results = leak_checks.load_results(new_comparisons)
    for comparison, leak in results.items():
        if leak:
            was_public = comparison.public in previous_publications
            raise RefusalError(_explain_leak(required[comparison], comparison, leak, was_public))
    if len(results) < len(new_comparisons):
        raise _MissingResultsError(new_comparisons)


def list_required_comparisons() -> Mapping[Comparison, Benchmark]:
    """Return each comparison that must find no leak, with the benchmark that it protects."""
    publications = list(Publication.objects.select_related("benchmark", "blob", "layout"))
    if not publications:
        return {}
    return {
        Comparison(secret, public, across_benchmarks=public.benchmark != benchmark): benchmark
        for benchmark in _load_benchmarks()
        for secret in list_secret_clips(benchmark)
        for public in publications
    }


def list_secret_clips(benchmark: Benchmark) -> list[SecretClips]:
    secrets = [SecretClips.from_inputs(benchmark)] if benchmark.sealed else []
    if benchmark.requires_secret_truth:
        secrets += [SecretClips.from_truth(dataset) for dataset in benchmark.datasets.all()]
    return secrets


def _load_benchmarks() -> list[Benchmark]:
    benchmarks = Benchmark.objects.select_related("inputs", "edition__dataset")
    return list(benchmarks.prefetch_related("datasets__truth", "datasets__layout"))


def _record_publications() -> None:
    """Add a `Publication` for everything that is public now."""
    for benchmark in _load_benchmarks():
        publications = _list_public_clips(benchmark)
        for publication in publications:
            publication.benchmark = benchmark
        Publication.objects.bulk_create(publications, ignore_conflicts=True)
        if benchmark.publishes_inputs and not benchmark.inputs_were_public:
            benchmark.inputs_were_public = True
            benchmark.save(update_fields=["inputs_were_public"])
    # Later benchmarks are compared with a published file even after it has been replaced.
    Blob.objects.filter(publications__isnull=False).exclude(expires_at=None).update(expires_at=None)


def _list_public_clips(benchmark: Benchmark) -> list[Publication]:
    publications, datasets = [], benchmark.datasets.all()
    if benchmark.files_published or (benchmark.has_public_seed and benchmark.prepare_command):
        downloads = benchmark.offered_files().select_related("blob")
        publications += leak_checks.describe_downloads(list(downloads))
    if benchmark.publishes_inputs and benchmark.inputs:
        publications.append(Publication(content=Content.TEST_INPUTS, blob=benchmark.inputs))
    if benchmark.has_public_seed:
        publications += [Publication(content=Content.TEST_TRUTH, blob=d.truth) for d in datasets]
    elif benchmark.shows_pictures:
        # A re-score can switch the pictures to any version of the ground truth.
        for blob in filter(None, [benchmark.inputs, *(dataset.truth for dataset in datasets)]):
            layout = datasets[0].layout
            publications.append(Publication(content=Content.SHOWCASE, blob=blob, layout=layout))
    return publications


def _explain_leak(
    benchmark: Benchmark, comparison: Comparison, leak: Leak, was_public: bool
) -> str:
    source = f"{leak.source} of {comparison.public.benchmark}"
    if benchmark.sealed and was_public:
        return (
            f"Test clips of {benchmark} have been public, in {source}, so it cannot be sealed. "
            "Prepare clips from other recordings to seal."
        )
    if benchmark.sealed:
        return (
            f"Publishing {source} would leak test clips of {benchmark}, which is sealed. Unseal it "
            "first, or publish other clips."
        )
    if was_public:
        return (
            f"Ground truth of {benchmark} has been public, in {source}. So it can accept "
            "submissions only with the \u201cOpen answers\u201d label: tick that in the admin, or "
            "import with --open-answers. Otherwise, prepare clips from other recordings."
        )
    return (
        f"Publishing {source} would leak ground truth of {benchmark}. Wait until that benchmark "
        "has closed and has revealed any final leaderboard, or tick \u201cOpen answers\u201d on "
        "its admin page."
    )
