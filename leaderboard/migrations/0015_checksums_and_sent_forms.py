import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0014_own_revisions"),
    ]

    operations = [
        migrations.CreateModel(
            name="Damage",
            fields=[
                (
                    "blob",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="leaderboard.blob",
                    ),
                ),
                ("offset", models.BigIntegerField()),
                ("length", models.BigIntegerField()),
                ("cause", models.TextField()),
                ("found_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="SentForm",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("location", models.TextField(blank=True)),
                ("cookies", models.TextField(blank=True)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="chunk",
            name="checksums",
            field=models.BinaryField(null=True),
        ),
        migrations.AddField(
            model_name="evaluation",
            name="entry_was",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="submission",
            name="only_mends",
            field=models.BooleanField(default=False),
        ),
    ]
