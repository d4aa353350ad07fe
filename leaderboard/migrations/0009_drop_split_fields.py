from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0008_results_by_stage")]
    operations = [
        migrations.RemoveField(model_name="evaluation", name="has_lpips"),
        migrations.RemoveField(model_name="evaluation", name="pictures"),
        migrations.RemoveField(model_name="evaluation", name="statistics"),
    ]
