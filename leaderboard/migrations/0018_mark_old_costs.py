from typing import Any

from django.db import migrations


def raise_the_default_limit(apps: Any, _: Any) -> None:
    apps.get_model("leaderboard", "Benchmark").objects.filter(model_seconds=1).update(
        model_seconds=30
    )


def complete_costs(apps: Any, _: Any) -> None:
    evaluations = apps.get_model("leaderboard", "Evaluation").objects
    rows = evaluations.filter(submission__is_model=True).values_list(
        "pk", "model", "submission__predictions__size"
    )
    for pk, model, size in list(rows):
        if model:
            added = {"size_bytes": size, "flops_uncounted": "", "trial_only": True}
            evaluations.filter(pk=pk).update(model=model | added)


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0017_runs_in_pieces")]
    operations = [
        migrations.RunPython(raise_the_default_limit),
        migrations.RunPython(complete_costs),
    ]
