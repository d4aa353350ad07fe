"""From a metric's ratios to its figures, and to 95% intervals.

The intervals come from a jackknife that leaves out one group of clips at a time. Clips of one
recording are correlated, so intervals over clips would be far too narrow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np

from scoring.results.metrics import Metric
from scoring.results.statistics import Statistics
from scoring.results.student import margin_95

FEW_GROUPS = 10
Interval = list[float]


@dataclass(frozen=True)
class GroupSums:
    """The methods give a value for all frames pooled, and then one for each frame."""

    metric: Metric
    # By numerator or denominator, ratio, group and frame.
    sums: np.ndarray

    @classmethod
    def of(
        cls, metric: Metric, statistics: Statistics, groups: Sequence[str] | None = None
    ) -> "GroupSums":
        ratios = np.array(
            [np.broadcast_arrays(*ratio) for ratio in metric.ratios(statistics)], float
        )
        by_clip = ratios.swapaxes(0, 1)
        if groups is None:
            return cls(metric, by_clip.sum(2, keepdims=True))
        order = np.argsort(groups, kind="stable")
        _, starts = np.unique(np.array(groups)[order], return_index=True)
        return cls(metric, np.add.reduceat(by_clip[:, :, order], starts, axis=2))

    def figures(self) -> list[float | None]:
        return [None if np.isnan(value) else value for value in self._estimates()[0].tolist()]

    def intervals(self) -> list[Interval | None]:
        return _listed(_jackknife(self._estimates()).clip(*self.metric.limits))

    def minus(self, other: "GroupSums") -> list[Interval | None]:
        """Intervals of the difference, paired by group."""
        return gap_between([self], [other])

    def minus_each(self, others: "Sequence[GroupSums]") -> list[Interval | None]:
        """For all frames pooled. The others stand in for the frames, to be done in one go."""
        side_by_side = np.stack([other.sums for other in others], axis=3).sum(4)
        theirs = GroupSums(self.metric, side_by_side)._estimates()[:, 1:]
        return _listed(_jackknife(self._estimates()[:, :1] - theirs))

    def _estimates(self) -> np.ndarray:
        """A row with all groups, then a row without each."""
        sums = np.concatenate([self.sums.sum(3, keepdims=True), self.sums], axis=3)
        total = sums.sum(2, keepdims=True)
        numerators, denominators = np.concatenate([total, total - sums], axis=2)
        empty = np.full(
            numerators.shape,
            np.nan if self.metric.if_empty is None else self.metric.if_empty,
            float,
        )
        return np.divide(numerators, denominators, out=empty, where=denominators > 0).mean(0)


def gap_between(ours: Sequence[GroupSums], theirs: Sequence[GroupSums]) -> list[Interval | None]:
    """The same for the means of several runs."""
    first, second = (sum(run._estimates() for run in side) / len(side) for side in (ours, theirs))
    return _listed(_jackknife(np.asarray(first - second)))


def _jackknife(estimates: np.ndarray) -> np.ndarray:
    whole, left_out = estimates[0], estimates[1:]
    groups = len(left_out)
    if groups < 2:
        return np.full((len(whole), 2), np.nan)
    margin = margin_95(groups - 1) * np.sqrt((groups - 1) * left_out.var(axis=0))
    return np.stack([whole - margin, whole + margin], axis=1)


def _listed(bounds: np.ndarray) -> list[Interval | None]:
    return [None if isnan(low) else [low, high] for low, high in bounds.tolist()]
