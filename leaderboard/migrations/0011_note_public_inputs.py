from typing import Any

from django.db import migrations
from django.db.models import Q


def note_public_inputs(apps: Any, _: Any) -> None:
    """Files that were taken back again show only in the audit log."""
    log = apps.get_model("leaderboard", "AuditEntry").objects
    published = log.filter(action__in=["published files", "published seed"]).values("benchmark")
    apps.get_model("leaderboard", "Benchmark").objects.filter(
        Q(files_published=True) | Q(seed_published=True) | Q(pk__in=published)
    ).update(inputs_were_public=True)


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0010_models_as_entries")]
    operations = [migrations.RunPython(note_public_inputs, migrations.RunPython.noop)]
