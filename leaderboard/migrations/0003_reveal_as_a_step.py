from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0002_job_setbacks")]
    operations = [migrations.RenameField("benchmark", "finalists_fixed_at", "revealed_at")]
