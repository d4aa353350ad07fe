from typing import Any

from django.db import migrations

from leaderboard.figures import abridged


def fill(apps: Any, _: Any) -> None:
    evaluations = apps.get_model("leaderboard", "Evaluation").objects
    for pk in list(evaluations.values_list("pk", flat=True)):
        one = evaluations.filter(pk=pk)
        one.update(brief=abridged(one.values_list("analysis", flat=True).get()))


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0012_brief_results")]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
