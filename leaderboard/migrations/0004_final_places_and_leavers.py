import datetime

import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0003_reveal_as_a_step"),
    ]

    operations = [
        migrations.AddField(
            model_name="auditentry",
            name="benchmark",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="leaderboard.benchmark",
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="rescore",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="leaderboard.rescore",
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="submission",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="audit",
                to="leaderboard.submission",
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="team",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="leaderboard.team",
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="user",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="rescore",
            name="published_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="rescore",
            name="rolled_back_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="submission",
            name="holds_place",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="submission",
            name="sender_digest",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="submission",
            name="visibility_at_closing",
            field=models.CharField(
                blank=True,
                choices=[("private", "Private"), ("public", "Public"), ("anonymous", "Anonymous")],
                max_length=9,
            ),
        ),
        migrations.AlterField(
            model_name="benchmark",
            name="closes_at",
            field=models.DateTimeField(
                blank=True,
                help_text="In UTC. Nobody can submit later. Private scores show when you reveal them.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(
                        datetime.datetime(2000, 1, 1, 0, 0, tzinfo=datetime.UTC)
                    ),
                    django.core.validators.MaxValueValidator(
                        datetime.datetime(3000, 1, 1, 0, 0, tzinfo=datetime.UTC)
                    ),
                ],
            ),
        ),
        migrations.AlterField(
            model_name="benchmark",
            name="keep_days",
            field=models.PositiveSmallIntegerField(
                blank=True,
                help_text="Empty keeps them for ever. Scores stay, but cannot be re-scored without a file.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(30000),
                ],
                verbose_name="days to keep the files of private and withdrawn entries",
            ),
        ),
        migrations.AlterField(
            model_name="benchmark",
            name="name",
            field=models.CharField(
                max_length=100,
                validators=[
                    django.core.validators.RegexValidator(
                        "[\\x00-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]",
                        "Use one line of text, without control characters or broken ones.",
                        inverse_match=True,
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="benchmark",
            name="quota",
            field=models.PositiveIntegerField(
                default=5,
                help_text="Scores for each team, and for each person, within the window below.",
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(1000000),
                ],
            ),
        ),
        migrations.AlterField(
            model_name="benchmark",
            name="quota_hours",
            field=models.PositiveIntegerField(
                default=24,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(1000000),
                ],
            ),
        ),
        migrations.AlterField(
            model_name="rescore",
            name="reason",
            field=models.CharField(
                max_length=200,
                validators=[
                    django.core.validators.RegexValidator(
                        "[\\x00-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]",
                        "Use one line of text, without control characters or broken ones.",
                        inverse_match=True,
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="code_url",
            field=models.CharField(
                blank=True,
                max_length=300,
                validators=[
                    django.core.validators.URLValidator(
                        ["http", "https"], message="Give an http or https address."
                    ),
                    django.core.validators.RegexValidator(
                        "[\\x00-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]",
                        "Use one line of text, without control characters or broken ones.",
                        inverse_match=True,
                    ),
                ],
                verbose_name="code link",
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="description",
            field=models.TextField(
                blank=True,
                max_length=2000,
                validators=[
                    django.core.validators.MaxLengthValidator(2000),
                    django.core.validators.RegexValidator(
                        "[\\x00\\ud800-\\udfff]",
                        "Remove the NUL or broken characters.",
                        inverse_match=True,
                    ),
                ],
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="extra_data",
            field=models.CharField(
                blank=True,
                max_length=200,
                validators=[
                    django.core.validators.RegexValidator(
                        "[\\x00-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]",
                        "Use one line of text, without control characters or broken ones.",
                        inverse_match=True,
                    )
                ],
                verbose_name="extra training data",
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="name",
            field=models.CharField(
                max_length=80,
                validators=[
                    django.core.validators.RegexValidator(
                        "[\\x00-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]",
                        "Use one line of text, without control characters or broken ones.",
                        inverse_match=True,
                    )
                ],
                verbose_name="method name",
            ),
        ),
        migrations.AlterField(
            model_name="submission",
            name="paper_url",
            field=models.CharField(
                blank=True,
                max_length=300,
                validators=[
                    django.core.validators.URLValidator(
                        ["http", "https"], message="Give an http or https address."
                    ),
                    django.core.validators.RegexValidator(
                        "[\\x00-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]",
                        "Use one line of text, without control characters or broken ones.",
                        inverse_match=True,
                    ),
                ],
                verbose_name="paper link",
            ),
        ),
        migrations.AlterField(
            model_name="team",
            name="name",
            field=models.CharField(
                max_length=60,
                validators=[
                    django.core.validators.RegexValidator(
                        "[\\x00-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]",
                        "Use one line of text, without control characters or broken ones.",
                        inverse_match=True,
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="team",
            name="suspended",
            field=models.BooleanField(
                default=False, help_text="Its members cannot submit, not even if they leave it."
            ),
        ),
        migrations.AlterField(
            model_name="token",
            name="name",
            field=models.CharField(
                max_length=60,
                validators=[
                    django.core.validators.RegexValidator(
                        "[\\x00-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]",
                        "Use one line of text, without control characters or broken ones.",
                        inverse_match=True,
                    )
                ],
            ),
        ),
        migrations.CreateModel(
            name="Leaver",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address_digest", models.CharField(max_length=64)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="leavers",
                        to="leaderboard.team",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
    ]
