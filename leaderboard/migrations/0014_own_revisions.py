import uuid
from typing import Any

from django.db import migrations, models


def renew(apps: Any, _: Any) -> None:
    benchmarks = apps.get_model("leaderboard", "Benchmark").objects
    for pk in list(benchmarks.values_list("pk", flat=True)):
        benchmarks.filter(pk=pk).update(revision=uuid.uuid4())


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0013_fill_brief_results")]
    operations = [
        migrations.RunPython(renew, migrations.RunPython.noop),
        migrations.AlterField(
            model_name="benchmark",
            name="revision",
            field=models.UUIDField(default=uuid.uuid4, unique=True),
        ),
    ]
