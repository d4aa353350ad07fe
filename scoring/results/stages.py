"""The stages of scoring, declared once for the command and for the site's workers.

A stage gives the statistics of the metrics that name it. Its step is registered in
`scoring.engine.steps`. Its key is stored, so it must not change.
"""

from dataclasses import dataclass, replace

from scoring.protocol import Choice


class Queue(Choice):
    """Each has its own workers, so that nothing delays a rank."""

    RANK = "rank"
    LATER = "lpips"  # as `etide run` calls it
    MODELS = "models"


@dataclass(frozen=True)
class Stage:
    key: str
    label: str
    queue: Queue
    # Roughly, for a frame on one core. It tells when a GPU is worth starting.
    cpu_seconds: float


RANK = Stage("rank", "Rank", Queue.RANK, 1.5e-4)
DIAGNOSTICS = Stage("diagnostics", "Diagnostics", Queue.LATER, 1e-4)
LPIPS = Stage("lpips", "LPIPS", Queue.LATER, 4e-3)
# The quickest first.
LATER_STAGES = (DIAGNOSTICS, LPIPS)
STAGES = {stage.key: stage for stage in (RANK, *LATER_STAGES)}
# For a model, this job makes the predictions and ranks them.
RANK_MODEL = replace(RANK, key="model", label="Model", queue=Queue.MODELS)
JOBS = STAGES | {RANK_MODEL.key: RANK_MODEL}
RANKING_JOBS = (RANK.key, RANK_MODEL.key)


def keys_in(queue: str) -> list[str]:
    return [key for key, stage in JOBS.items() if stage.queue == queue]
