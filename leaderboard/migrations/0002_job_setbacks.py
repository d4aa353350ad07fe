from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="setbacks",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="worker",
            name="device",
            field=models.TextField(),
        ),
    ]
