"""An entry's figures under the columns of a board, for pages and LaTeX tables alike."""

from collections.abc import Collection, Iterable

from leaderboard.figures import claimed_costs, scores_in
from leaderboard.queries.shapes import Described
from leaderboard.report.cells import Cell, as_text, cell, cost_cell
from scoring.results.columns import SLICE
from scoring.results.costs import Cost
from scoring.results.metrics import METRICS, Column


def aiou_in(entry: Described, slice_name: str) -> float | None:
    return next((s["aiou"] for s in entry["slices"] or [] if s["name"] == slice_name), None)


def cells_of(
    entry: Described,
    columns: Iterable[Column],
    *,
    recipe: bool = False,
    in_slice: str = "",
    with_intervals: Collection[str] = METRICS,
    best_in: Collection[str] = (),
) -> list[Cell]:
    scores, stated = scores_in(entry, recipe=recipe), entry["self_reported"]
    claimed = claimed_costs(stated["parameters_millions"], stated["latency_ms"])
    intervals = {key: (entry["intervals"] or {}).get(key) for key in with_intervals if not recipe}

    def cell_under(column: Column) -> Cell:
        if isinstance(column, Cost):
            return cost_cell(column, entry["model"], claimed.get(column.key), best_in)
        if column.key == SLICE.key:
            return Cell(column, as_text(aiou_in(entry, in_slice)), "", "", column.key in best_in)
        return cell(METRICS[column.key], scores, intervals, entry["stages"], best_in)

    return list(map(cell_under, columns))
