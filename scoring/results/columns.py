"""Every column that a board can show: the metrics, the costs, and a slice."""

from scoring.results.costs import COSTS
from scoring.results.metrics import METRICS, Column, Group, columns

SLICE = Column("slice", "aIoU in a slice", "aIoU on some of the clips, such as those at night.")
COLUMNS: dict[str, Column] = {**METRICS, **COSTS, SLICE.key: SLICE}


def columns_in(group: Group) -> list[Column]:
    return [*COSTS.values()] if group is Group.EFFICIENCY else [*columns(group)]
