"""One HTML file with the site's own curves and player, which opens with no server."""

import base64
from html import escape
from pathlib import Path
from string import Template

from leaderboard import paths
from leaderboard.figures import rounded
from leaderboard.report import widgets
from leaderboard.report.cells import cell, cost_cell
from scoring import local
from scoring.arrays import ClipSource
from scoring.arrays.source import pick
from scoring.engine import pictures, steps
from scoring.errors import InputError
from scoring.results.costs import COSTS
from scoring.results.metrics import METRICS


class Report:
    """Checks its arguments when it is made, so that a mistake shows before the scoring."""

    def __init__(
        self, path: Path, name: str, truth: ClipSource, inputs: ClipSource | None, clips: str | None
    ) -> None:
        if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir():
            raise InputError(f"--report needs an .html file in a folder that exists, not {path}.")
        self._path, self._name = path, name
        self._numbers = _clip_numbers(clips, truth.clips)
        self._truth = pick(truth, self._numbers)
        self._inputs = pick(inputs, self._numbers) if inputs else None

    def write(self, predictions: ClipSource, choices: local.Choices, scored: local.Scored) -> None:
        shown = pick(predictions, self._numbers)
        sheets = steps.sheets(choices.stages, shown, choices.values, self._truth)
        entry = rounded(scored.figures) | {"name": self._name, "slot": 0}
        drawn = {key: _data_url(sheet) for key, sheet in sheets.items()}
        truth = _data_url(pictures.truth_sheet(self._inputs, self._truth))
        static = paths.ASSETS / "static"
        page = Template(Path(__file__).with_suffix(".html").read_text("utf-8")).substitute(
            {key: escape(str(entry[key])) for key in ("name", "clips", "values", "signature")},
            rows=_rows(scored.figures),
            curves=widgets.curves(data={"entries": [entry]}),
            player=widgets.player(
                truth,
                [entry | {"pictures": drawn}],
                clips=self._numbers,
                withoutInputs=self._inputs is None,
            ),
            style=(static / "site.css").read_text("utf-8"),
            page=_data_url((static / "page.js").read_bytes(), "text/javascript"),
            plotly=paths.plotly_script().read_text("utf-8"),
            charts=(static / "charts.js").read_text("utf-8"),
            playing=(static / "player.js").read_text("utf-8"),
        )
        self._path.write_text(page, "utf-8")


def _rows(figures: local.LocalFigures) -> str:
    scores, intervals = figures["metrics"], figures["intervals"] or {}
    cells = [cell(METRICS[key], scores, intervals, {}) for key in scores]
    if model := figures.get("model"):
        cells += [cost_cell(cost, model, None) for cost in COSTS.values()]
    return "".join(
        f'<tr><th scope="row">{each.metric.label}<small>{each.metric.best}</small></th>'
        f'<td class="number">{each.value or each.note}<small>{escape(each.detail)}</small></td>'
        f"<td>{escape(each.metric.meaning)}</td></tr>"
        for each in cells
    )


def _clip_numbers(text: str | None, clips: int) -> list[int]:
    if text is None:
        return list(range(min(4, clips)))
    words = text.replace(",", " ").split()
    if not 0 < len(words) <= 100 or not all(w.isdecimal() and int(w) < clips for w in words):
        raise InputError(f"--clips takes up to 100 numbers from 0 to {clips - 1}, such as 0,2.")
    return [int(word) for word in words]


def _data_url(content: bytes, kind: str = "image/png") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
