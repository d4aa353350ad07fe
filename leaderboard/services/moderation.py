"""What admins do to entries, teams and a benchmark's files. All of it is audited."""

from collections.abc import Mapping
from typing import Any

from django.db.models import QuerySet

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Submission, Team, User
from leaderboard.services import audit, finals, submissions
from leaderboard.services.locking import writing
from leaderboard.services.publication_state import publication_change


@writing()
def set_flag(
    actor: User, rows: QuerySet[Submission] | QuerySet[Team], flag: str, value: bool
) -> None:
    for row in rows.all():
        setattr(row, flag, value)
        row.save(update_fields=[flag])
        audit.record(actor, flag if value else f"no longer {flag}", row)


@writing()
def requeue(actor: User, chosen: QuerySet[Submission]) -> list[Submission]:
    """Run entries again, whatever their state. Returns those that cannot be."""
    skipped = []
    for submission in chosen.all():
        if submission.withdrawn or not submission.can_be_scored:
            skipped.append(submission)
        else:
            submissions.queue_for_scoring(submission)
            audit.record(actor, "re-queued", submission)
    return skipped


@publication_change
def publish_data(actor: User | None, benchmark: Benchmark, what: str) -> None:
    """Publish the "files" or the "seed", or take the files back with "nothing"."""
    benchmark.refresh_from_db()
    if what == "seed":
        if benchmark.sealed:
            raise RefusalError("The seed would give away the test inputs, which are sealed.")
        if not benchmark.seed:
            raise RefusalError("This benchmark was not imported with a secret seed.")
        if benchmark.awaits_reveal:
            raise RefusalError(
                "The seed would give away the private clips. Reveal the final board first."
            )
        benchmark.seed_published = True
    elif what == "files" and not benchmark.offered_files().exists():
        raise RefusalError("This benchmark has no files to publish.")
    benchmark.files_published = what == "files"
    benchmark.save(update_fields=["files_published", "seed_published"])
    audit.record(actor, f"published {what}", benchmark, benchmark.licence)


def sealing_warning(benchmark: Benchmark) -> str:
    """For anyone who is about to publish its data."""
    if benchmark.sealed or benchmark.inputs_were_public:
        return ""
    return "Once its test inputs or its seed have been public, the benchmark can never be sealed."


@publication_change
def set_takes(benchmark: Benchmark, takes: str) -> None:
    """Breaking the seal takes the files back, so that publishing the inputs is its own decision."""
    benchmark = Benchmark.objects.get(pk=benchmark.pk)
    if takes != Benchmark.Takes.FILES and benchmark.inputs_id is None:
        raise RefusalError("Models run on the test inputs, so the benchmark needs those first.")
    was_sealed, benchmark.takes = benchmark.sealed, takes
    if was_sealed and not benchmark.sealed:
        benchmark.files_published = False
    benchmark.save(update_fields=["takes", "files_published"])


@publication_change
def update_benchmark(benchmark: Benchmark, changes: Mapping[str, Any]) -> None:
    """Set the fields in `changes` on the stored `benchmark`, with the effects of each."""
    if "closes_at" in changes:
        finals.move_closing(benchmark, changes["closes_at"])
    if "takes" in changes:
        set_takes(benchmark, changes["takes"])
    stored = Benchmark.objects.get(pk=benchmark.pk)
    for name, value in changes.items():
        setattr(stored, name, value)
    stored.save(update_fields=changes)
