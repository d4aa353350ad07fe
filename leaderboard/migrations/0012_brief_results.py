from django.db import migrations, models

import leaderboard.models.evaluations


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0011_note_public_inputs"),
    ]

    operations = [
        migrations.AddField(
            model_name="evaluation",
            name="brief",
            field=models.JSONField(
                decoder=leaderboard.models.evaluations.FastDecoder, default=dict
            ),
        ),
        migrations.AlterField(
            model_name="evaluation",
            name="analysis",
            field=models.JSONField(
                decoder=leaderboard.models.evaluations.FastDecoder, default=dict
            ),
        ),
        migrations.AlterField(
            model_name="evaluation",
            name="headline",
            field=models.JSONField(
                decoder=leaderboard.models.evaluations.FastDecoder, default=dict
            ),
        ),
    ]
