import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0021_flag_results_for_correction"),
    ]

    operations = [
        migrations.CreateModel(
            name="LeakCheck",
            fields=[
                ("key", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("leak", models.JSONField(null=True)),
            ],
        ),
        migrations.RemoveField(
            model_name="download",
            name="shows_test_inputs",
        ),
        migrations.AddField(
            model_name="benchmark",
            name="labelled_open",
            field=models.BooleanField(
                default=False,
                help_text="Tells participants that the ground truth may be known, which allows other benchmarks to publish it. It publishes nothing itself. This cannot be undone.",
                verbose_name="open answers",
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="salt",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.CreateModel(
            name="Publication",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content",
                    models.CharField(
                        choices=[
                            ("download", "download"),
                            ("test_inputs", "the test inputs"),
                            ("test_truth", "the test ground truth"),
                            ("showcase", "the showcase clips"),
                        ],
                        max_length=11,
                    ),
                ),
                ("file_name", models.CharField(blank=True, max_length=100)),
                (
                    "benchmark",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="publications",
                        to="leaderboard.benchmark",
                    ),
                ),
                (
                    "blob",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="publications",
                        to="leaderboard.blob",
                    ),
                ),
                (
                    "layout",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="leaderboard.blob",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "constraints": [
                    models.UniqueConstraint(fields=("blob", "content"), name="published_once")
                ],
            },
        ),
    ]
