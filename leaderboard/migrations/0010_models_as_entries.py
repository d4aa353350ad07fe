import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0009_drop_split_fields"),
    ]

    operations = [
        migrations.AddField(
            model_name="benchmark",
            name="inputs_were_public",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="benchmark",
            name="model_megabytes",
            field=models.PositiveIntegerField(
                default=500,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(2000),
                ],
                verbose_name="a model's size, in MB",
            ),
        ),
        migrations.AddField(
            model_name="benchmark",
            name="model_memory_gb",
            field=models.FloatField(
                default=4.0,
                help_text="Loading takes about five times the model's size.",
                validators=[
                    django.core.validators.MinValueValidator(0.1),
                    django.core.validators.MaxValueValidator(1000),
                ],
                verbose_name="a model's memory, in GB",
            ),
        ),
        migrations.AddField(
            model_name="benchmark",
            name="model_seconds",
            field=models.FloatField(
                default=1.0,
                help_text="On one CPU thread.",
                validators=[
                    django.core.validators.MinValueValidator(0.001),
                    django.core.validators.MaxValueValidator(20),
                ],
                verbose_name="a model's time for one clip, in s",
            ),
        ),
        migrations.AddField(
            model_name="benchmark",
            name="takes",
            field=models.CharField(
                choices=[
                    ("files", "Files of predictions"),
                    ("both", "Files or models"),
                    ("models", "Models only"),
                    ("sealed", "Models only, and sealed: the test inputs are never published"),
                ],
                default="files",
                max_length=6,
                verbose_name="entries",
            ),
        ),
        migrations.AddField(
            model_name="evaluation",
            name="forecast",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="leaderboard.blob",
            ),
        ),
        migrations.AddField(
            model_name="evaluation",
            name="model",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="submission",
            name="is_model",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="submission",
            name="saw_hidden_clips",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="submission",
            name="weights_bytes",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="upload",
            name="is_model",
            field=models.BooleanField(default=False),
        ),
    ]
