"""Fills the new columns, so that boards, histories and the audit log stay as they were."""

from typing import Any

from django.db import migrations
from django.db.models import F


def keep_revealed_boards(apps: Any, _: Any) -> None:
    benchmarks = apps.get_model("leaderboard", "Benchmark").objects
    submissions = apps.get_model("leaderboard", "Submission").objects
    # Finalists were also fixed where there was nothing to reveal.
    revealed = benchmarks.filter(
        revealed_at__gte=F("closes_at"), edition__dataset__private_clips__gt=0
    )
    benchmarks.exclude(pk__in=revealed).update(revealed_at=None)
    submissions.filter(benchmark__revealed_at=None).update(finalist=False)
    shown = submissions.filter(finalist=True, withdrawn=False).exclude(visibility="private")
    shown.update(holds_place=True)
    # Larger values made dates overflow.
    benchmarks.filter(quota_hours__gt=1_000_000).update(quota_hours=1_000_000)
    benchmarks.filter(keep_days__gt=30_000).update(keep_days=30_000)


def link_the_audit_log(apps: Any, _: Any) -> None:
    kinds = {
        "benchmark": ("benchmark", "slug"),
        "re-score": ("rescore", "pk"),
        "entry": ("submission", "key"),
        "team": ("team", "pk"),
        "user": ("user", "pk"),
    }
    moments = {"published": "published_at", "rolled back": "rolled_back_at"}
    for entry in apps.get_model("leaderboard", "AuditEntry").objects.all():
        kind, _, label = entry.subject.partition(" ")
        model, key = kinds[kind]
        subject = apps.get_model("leaderboard", model).objects.filter(**{key: label})
        setattr(entry, model, subject.first())
        entry.save()
        if model == "rescore" and entry.action in moments:
            subject.update(**{moments[entry.action]: entry.at})


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0004_final_places_and_leavers")]
    operations = [
        migrations.RunPython(keep_revealed_boards),
        migrations.RunPython(link_the_audit_log),
    ]
