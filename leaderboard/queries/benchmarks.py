from typing import Any

from django.urls import reverse

from leaderboard.models import Benchmark
from scoring.protocol import CLIP_SHAPE


def describe(benchmark: Benchmark) -> dict[str, Any]:
    return {
        "slug": benchmark.slug,
        "url": benchmark.get_absolute_url(),
        "name": benchmark.name,
        "description": benchmark.description,
        "credit": benchmark.credit,
        "licence": benchmark.licence,
        "simulated": benchmark.simulated,
        "open_answers": benchmark.open_answers,
        "preparation": benchmark.live.dataset.preparation,
        "rules_url": reverse("rules", args=[benchmark.slug]) if benchmark.rules else None,
        "clips": benchmark.clips,
        "shape": [benchmark.clips, *CLIP_SHAPE],
        "signature": benchmark.live.signature,
        "closes_at": benchmark.closes_at,
        "closed": benchmark.closed,
        "has_final_board": benchmark.has_final_board,
        "quota": benchmark.quota,
        "quota_hours": benchmark.quota_hours,
        "takes_files": benchmark.takes_files,
        "takes_models": benchmark.takes_models,
        "sealed": benchmark.sealed,
        "model_limits": benchmark.model_limits,
    }


def downloads(benchmark: Benchmark) -> dict[str, Any]:
    """With only the seed published, files have checksums to compare with, but no addresses."""
    published = benchmark.files_published or benchmark.has_public_seed
    command = benchmark.prepare_command + f" --seed {benchmark.seed}" * bool(benchmark.seed)
    return {
        "prepare_command": command if command and benchmark.has_public_seed else None,
        "files": [
            {
                "name": download.name,
                "bytes": download.blob.size,
                "sha256": download.sha256,
                "url": reverse("download", args=[benchmark.slug, download.name])
                if benchmark.files_published
                else None,
            }
            for download in (benchmark.offered_files().select_related("blob") if published else [])
        ],
    }
