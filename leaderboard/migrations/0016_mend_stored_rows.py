from typing import Any

from django.db import migrations

from leaderboard.figures import abridged


def round_intervals(apps: Any, _: Any) -> None:
    evaluations = apps.get_model("leaderboard", "Evaluation").objects
    for pk in list(evaluations.values_list("pk", flat=True)):
        one = evaluations.filter(pk=pk)
        one.update(brief=abridged(one.values_list("analysis", flat=True).get()))


def end_entries_without_a_job(apps: Any, _: Any) -> None:
    jobs = apps.get_model("leaderboard", "Job").objects.filter(state__in=["queued", "running"])
    entries = apps.get_model("leaderboard", "Submission").objects
    entries.filter(state="pending", withdrawn=False).exclude(
        pk__in=jobs.values("evaluation__submission")
    ).update(
        state="failed",
        message="Its re-score was cancelled. The organisers can run it again.",
    )


def forget_deleted_members(apps: Any, _: Any) -> None:
    """The entries whose other details went with their sender's account."""
    apps.get_model("leaderboard", "Submission").objects.filter(
        submitted_by=None,
        team__isnull=False,
        team__memberships=None,
        team__invitations=None,
        description="",
        paper_url="",
        code_url="",
    ).update(extra_data="")


def break_false_seals(apps: Any, _: Any) -> None:
    benchmarks = apps.get_model("leaderboard", "Benchmark").objects
    public = list(
        benchmarks.filter(inputs_were_public=True).values_list("inputs_digest", flat=True)
    )
    benchmarks.filter(takes="sealed", inputs_digest__in=public).update(
        takes="models", files_published=False
    )


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0015_checksums_and_sent_forms")]
    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (
            round_intervals,
            end_entries_without_a_job,
            forget_deleted_members,
            break_false_seals,
        )
    ]
