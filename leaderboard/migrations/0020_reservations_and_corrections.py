from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0019_rules_and_standard_clips"),
    ]

    operations = [
        migrations.CreateModel(
            name="StorageNamespace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prefix", models.CharField(max_length=10)),
            ],
        ),
        migrations.AddField(
            model_name="evaluation",
            name="needs_correction",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="clip_bytes",
            field=models.PositiveIntegerField(default=1310720),
        ),
        migrations.AddField(
            model_name="submission",
            name="quota_exempt",
            field=models.BooleanField(default=False),
        ),
    ]
