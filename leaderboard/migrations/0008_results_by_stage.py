import io
from typing import Any

import numpy as np
from django.db import migrations


def split_results(apps: Any, _: Any) -> None:
    Evaluation, FinishedStage, StoredSums = (
        apps.get_model("leaderboard", name)
        for name in ("Evaluation", "FinishedStage", "StoredSums")
    )
    for pk in list(
        Evaluation.objects.filter(statistics__isnull=False).values_list("pk", flat=True)
    ):
        evaluation = Evaluation.objects.get(pk=pk)
        both = {"evaluation": evaluation, "statistics_id": evaluation.statistics_id}
        FinishedStage.objects.create(stage="rank", pictures_id=evaluation.pictures_id, **both)
        if evaluation.has_lpips:
            FinishedStage.objects.create(stage="lpips", **both)
        for role, result in evaluation.analysis.items():
            if counts := result.pop("group_counts"):
                np.save(file := io.BytesIO(), np.array(counts, float)[:, None])
                StoredSums.objects.create(
                    evaluation=evaluation, role=role, metric="aiou", npy=file.getvalue()
                )
            result["intervals"] = {"aiou": result.pop("interval")}
            by_frame = result.pop("horizon_interval")
            result["horizon_intervals"] = {"aiou": by_frame} if by_frame else {}
            if not evaluation.has_lpips:
                headline = evaluation.headline[role]
                for figures in (result["metrics"], result["horizon"], headline["metrics"]):
                    del figures["lpips"]
        evaluation.save()


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0007_stages_and_sums")]
    operations = [migrations.RunPython(split_results)]
