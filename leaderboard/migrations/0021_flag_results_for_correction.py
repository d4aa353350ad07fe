"""Flag the results that 0.1.0 or 0.2.0 computed, whose masks may be wrong on CPUs with AVX-512.

Those were ranked before the last migration of 0.3.0 was applied. On a site that skips 0.3.0, that
was a moment ago, so all results are flagged.
"""

from typing import Any

from django.db import migrations
from django.db.migrations.recorder import MigrationRecorder


def flag_old_results(apps: Any, schema_editor: Any) -> None:
    applied = MigrationRecorder(schema_editor.connection).applied_migrations()
    upgraded_at = applied["leaderboard", "0019_rules_and_standard_clips"].applied
    apps.get_model("leaderboard", "Evaluation").objects.filter(
        ranked_at__lt=upgraded_at, submission__is_model=False
    ).update(needs_correction=True)


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0020_reservations_and_corrections")]
    operations = [migrations.RunPython(flag_old_results, migrations.RunPython.noop)]
