"""The elements that static/charts.js and static/player.js fill, for pages and the report."""

import json
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from scoring.results.metrics import METRICS, RANKING
from scoring.results.stages import DIAGNOSTICS, RANK


def curves(first: str = RANKING.key, **settings: Any) -> str:
    metrics = [
        {"key": m.key, "label": m.label, "format": m.number_format.lstrip("#")}
        for m in METRICS.values()
    ]
    return _figure("curves", "The chart", {"metrics": metrics, "first": first, **settings})


def player(truth: str, entries: Iterable[Mapping[str, Any]], **settings: Any) -> str:
    shown = [
        {"name": entry["name"], "sheet": sheets[RANK.key], "outlines": sheets.get(DIAGNOSTICS.key)}
        for entry in entries
        if (sheets := entry["pictures"])
    ]
    return _figure("player", "The player", {"truth": truth, "entries": shown, **settings})


def _figure(kind: str, name: str, settings: dict[str, Any]) -> str:
    return (
        f'<figure class="{kind}" data-{kind}="{escape(json.dumps(settings))}">'
        f"<noscript>{name} needs JavaScript.</noscript></figure>"
    )
