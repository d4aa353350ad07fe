"""From statistics to a result. Local scoring and the site both make theirs here."""

from collections.abc import Collection
from typing import cast

import numpy as np
from typing_extensions import NotRequired, TypedDict

from scoring.clips.layout import Part
from scoring.protocol import EITHER, FRAME_CELLS, OFF, ON
from scoring.results import statistics as tables
from scoring.results.metrics import METRICS, RANKING
from scoring.results.statistics import Statistics
from scoring.results.sums import GroupSums, Interval

Scores = dict[str, float | None]


class Slice(TypedDict):
    name: str
    clips: int
    aiou: float


class Headline(TypedDict):
    """What a board sorts by."""

    metrics: Scores
    recipe: dict[str, float] | None


class Result(Headline):
    """Unrounded, and by metric where it is a dict. A metric that is not measured is absent."""

    clips: int
    horizon: dict[str, list[float | None]]
    intervals: dict[str, Interval | None]
    horizon_intervals: dict[str, list[Interval | None]]
    precision: dict[str, float]
    recall: dict[str, float]
    # A list, as a database may reorder an object's keys.
    slices: list[Slice]


def analyse(
    statistics: Statistics, stages: Collection[str], part: Part
) -> tuple[Result, list[GroupSums]]:
    """The metrics of these stages on one board's clips, and the sums that pair them with others."""
    counted = tables.of_clips(statistics, part.clips)
    sums = {
        key: GroupSums.of(metric, counted, part.groups)
        for key, metric in METRICS.items()
        if metric.stage in stages
    }
    figures = {key: each.figures() for key, each in sums.items()}
    intervals = {key: each.intervals() for key, each in sums.items()}
    result = Result(
        clips=len(part.clips),
        metrics={key: found[0] for key, found in figures.items()},
        horizon={key: found[1:] for key, found in figures.items()},
        intervals={key: found[0] for key, found in intervals.items()},
        horizon_intervals={key: found[1:] for key, found in intervals.items() if found[0]},
        recipe=_recipe(counted),
        precision=_hits_among(counted, "predicted"),
        recall=_hits_among(counted, "actual"),
        slices=[
            Slice(
                name=name,
                clips=len(members),
                aiou=GroupSums.of(RANKING, tables.of_clips(statistics, members)).figures()[0]
                or 0.0,
            )
            for name, members in part.slices.items()
        ],
    )
    return result, list(sums.values()) if part.groups else []


def merged(earlier: Result, later: Result) -> Result:
    """Stages may finish in any order, and each adds its own metrics."""
    return {
        **later,
        "metrics": earlier["metrics"] | later["metrics"],
        "horizon": earlier["horizon"] | later["horizon"],
        "intervals": earlier["intervals"] | later["intervals"],
        "horizon_intervals": earlier["horizon_intervals"] | later["horizon_intervals"],
    }


class Figures(TypedDict):
    """A result as it is handed out, with every metric named. Null is what is not measured."""

    metrics: Scores | None
    horizon: dict[str, list[float | None] | None] | None
    recipe: dict[str, float] | None
    # These two are aIoU's. The next two have the 95% intervals of all metrics.
    interval: Interval | None
    horizon_interval: list[Interval | None] | None
    intervals: dict[str, Interval | None] | None
    horizon_intervals: NotRequired[dict[str, list[Interval | None]]]
    precision: dict[str, float] | None
    recall: dict[str, float] | None
    slices: list[Slice] | None


def figures_of(result: Result | None, keys: Collection[str] = METRICS) -> Figures:
    if result is None:
        return cast(Figures, dict.fromkeys(Figures.__required_keys__))
    return Figures(
        metrics={key: result["metrics"].get(key) for key in keys},
        horizon={key: result["horizon"].get(key) for key in keys},
        recipe=result["recipe"],
        interval=result["intervals"][RANKING.key],
        horizon_interval=result["horizon_intervals"].get(RANKING.key),
        intervals={key: result["intervals"].get(key) for key in keys},
        horizon_intervals=result["horizon_intervals"],
        precision=result["precision"],
        recall=result["recall"],
        slices=result["slices"],
    )


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """1 where there is nothing to find."""
    return np.where(whole == 0, 1.0, part / np.maximum(whole, 1))


def _hits_among(statistics: Statistics, name: str) -> dict[str, float]:
    shares = _share(*(statistics[each].sum((0, 1), np.int64) for each in ("hits", name)))
    return {"either": shares[EITHER].item(), "on": shares[ON].item(), "off": shares[OFF].item()}


def _recipe(statistics: Statistics) -> dict[str, float] | None:
    if "recipe_squared_error" not in statistics:
        return None
    hits = statistics["recipe_hits"]
    iou = _share(hits, statistics["recipe_predicted"] + statistics["actual"] - hits)
    return {
        "aiou": float(iou[..., EITHER].mean()),
        "miou": float(iou[..., [ON, OFF]].mean()),
        "mse": float(statistics["recipe_squared_error"].mean() / FRAME_CELLS),
    }
