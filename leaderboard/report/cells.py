"""One figure as text."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from leaderboard.figures import rounded
from scoring.results.costs import FLOPS, LATENCY, Cost, ModelFacts, costs_of
from scoring.results.metrics import METRICS, RANKING, Column, Metric

# By the status of the metric's stage.
_NOTES = {"pending": "waiting", "waiting": "waiting", "failed": "failed"}
TRIAL_ONLY = "from a trial only"


def as_text(value: float | None, metric: str = RANKING.key, missing: str = "\N{EN DASH}") -> str:
    return missing if value is None else METRICS[metric].as_text(rounded(value, METRICS[metric]))


def awaited_in_words(keys: Collection[str]) -> str:
    """Why some columns have no mark for their best figure."""
    labels = ", ".join(metric.label for key, metric in METRICS.items() if key in keys)
    return f"Some entries still wait for {labels}, so no best is marked there." if keys else ""


class Cell(NamedTuple):
    """One figure on a page. Without a value, `note` says why."""

    metric: Column
    value: str
    # Shown below the value: its interval, a latency's hardware, or what a cost lacks.
    detail: str
    note: str
    best: bool
    self_reported: bool = False


def cell(
    metric: Metric,
    scores: Mapping[str, float | None],
    intervals: Mapping[str, list[float] | None],
    stages: Mapping[str, str],
    best_in: Collection[str] = (),
) -> Cell:
    value, bounds = scores.get(metric.key), intervals.get(metric.key) or []
    note = "" if value is not None else _NOTES.get(stages.get(metric.stage, ""), "not measured")
    interval = "\N{EN DASH}".join(map(metric.as_text, bounds))
    return Cell(metric, as_text(value, metric.key, ""), interval, note, metric.key in best_in)


def cost_cell(
    cost: Cost, model: ModelFacts | None, claimed: float | None, best_in: Collection[str] = ()
) -> Cell:
    if model and (value := costs_of(model).get(cost.key)) is not None:
        hardware = model["hardware"] if cost is LATENCY else ""
        return Cell(cost, cost.as_text(value), hardware, "", cost.key in best_in)
    if model and (old := dict[str, Any](model).get(cost.key)) is not None:
        return Cell(cost, cost.as_text(old), TRIAL_ONLY, "", False)
    if claimed is not None:
        return Cell(cost, cost.as_text(claimed), "", "", False, self_reported=True)
    if model and cost is FLOPS:
        return Cell(cost, "", model["flops_uncounted"], "not counted", False)
    return Cell(cost, "", "", "\N{EN DASH}", False)
