"""No figure, mark or order tells more of the hidden truth than the rounded scores do."""

import csv
import io

import numpy as np
import pytest

from leaderboard.figures import rounded_result
from leaderboard.models import Evaluation
from leaderboard.services import jobs
from tests.leaderboard.site import TRUTH, board, download, work
from tests.support import make_logits

pytestmark = pytest.mark.usefixtures("bench")


def table(person, entries, wanted):
    query = {"e": [entry.key for entry in entries], "format": wanted}
    return person.browser.get("/team/table/", query).content.decode("utf-8-sig")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def probes(person, names, better):
    """Two entries that differ in one cell of each clip. The later one is `better`, or worse."""
    first = make_logits(TRUTH) * 8  # so that the recipe's MSE has only one decimal
    second = first.copy()
    for clip, truth in zip(second, TRUTH, strict=True):
        cell = np.flatnonzero((abs(clip - 2) < 0.5) & (truth == 1))[0]
        clip.flat[cell] += 0.3 if better else -0.3
    made = [person.score(name, each) for name, each in zip(names, (first, second), strict=True)]
    work("lpips")
    exact = [each.evaluations.get().headline["public"]["metrics"] for each in made]
    shown = [person.entry(each)["metrics"] for each in made]
    assert exact[0]["mse"] != exact[1]["mse"] and shown[0] == shown[1]
    return made


def test_a_deviation_tells_no_single_cell(owner):
    seeds = probes(owner, "AA", better=True)
    (row,) = rows_of(table(owner, seeds, "csv"))
    assert {float(value) for key, value in row.items() if key.endswith("_sd")} == {0}
    assert len(row["mse_sd"]) == len(row["mse"])


@pytest.mark.parametrize("better", [True, False])
def test_equal_figures_are_marked_ordered_and_compared_as_equal(owner, better):
    made = probes(owner, "AB", better)
    for query in ("", "reading=recipe&", "metrics=diagnostics&"):
        first, second = board(f"?{query}")["entries"]
        assert first["best_in"] == second["best_in"] != []
    for sort in ("mse", "ssim", "lpips", "ap", "mse&reading=recipe", "mse&order=worst"):
        assert [entry["name"] for entry in board(f"?sort={sort}")["entries"]] == ["A", "B"]
    for wanted in ("tex", "diagnostics"):
        lines = table(owner, made, wanted).splitlines()
        assert len({line[1:] for line in lines if line[:3] in ("A &", "B &")}) == 1
    assert "-0.0000" not in table(owner, made, "csv")

    for reading in ("paper", "recipe"):
        query = {"e": [entry.key for entry in made], "reading": reading}
        page = owner.browser.get("/boards/bench/compare/", query)
        gaps = [gap for _, (gap,) in page.context["by_metric"] + page.context["by_frame"]]
        assert {(gap["gap"], gap["clear"]) for gap in gaps} <= {(0, False), (None, False)}


def test_an_interval_has_no_more_decimals_than_its_score(owner):
    result = Evaluation.objects.get(submission=owner.score()).analysis["public"]
    result["metrics"]["mse"], result["intervals"]["mse"] = 0.0123456, [1.23456e-05, 0.0246789]
    assert rounded_result(result)["intervals"]["mse"] == [0.00001, 0.02468]


def test_a_column_has_no_best_while_an_entry_waits_for_it(owner):
    worse = owner.score("Worse", noise=4)
    work("lpips")
    better = owner.score("Better", noise=1)
    lpips = f"{owner.entry(worse)['metrics']['lpips']:.4f}"

    def marked():
        pages = [download(f"/boards/bench/{each}") for each in ("", "export.tex")]
        pages.append(table(owner, [worse, better], "tex"))
        bold = [f'"best">{lpips}' in page or rf"textbf{{{lpips}}}" in page for page in pages]
        return bold, ["still wait for LPIPS" in page for page in pages]

    assert marked() == ([False] * 3, [True] * 3)
    assert "lpips" in board()["awaited"] and "aiou" in board()["entries"][0]["best_in"]
    for text in (download("/boards/bench/export.csv"), table(owner, [worse, better], "csv")):
        assert "lpips" in rows_of(text)[0]["awaited"].split()

    jobs.cancel(evaluation__submission=better)  # now nothing is to come
    assert marked() == ([True] * 3, [False] * 3)
