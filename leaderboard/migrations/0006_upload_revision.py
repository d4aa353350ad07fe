import re
from typing import Any

import django.core.validators
from django.db import migrations, models


def forget_file_times(apps: Any, _: Any) -> None:
    """A browser now finds its unfinished upload by the file's ends alone."""
    for upload in apps.get_model("leaderboard", "Upload").objects.all():
        upload.resume_key = re.sub(r"^\d+,(?=sha256 )", "", upload.resume_key)
        upload.save()


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0005_keep_revealed_boards"),
    ]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="revision",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="submission",
            name="code_url",
            field=models.CharField(
                blank=True,
                max_length=300,
                validators=[
                    django.core.validators.URLValidator(
                        ["http", "https"], message="Give a web address, an arXiv number or a DOI."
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
            name="paper_url",
            field=models.CharField(
                blank=True,
                max_length=300,
                validators=[
                    django.core.validators.URLValidator(
                        ["http", "https"], message="Give a web address, an arXiv number or a DOI."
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
        migrations.RunPython(forget_file_times),
    ]
