"""What each viewer gets from pages, the API and exports, and what the rules say that they get.

Every `check_` function reads one address. A format is compared on all the facts that it states.
"""

import csv
import json
import re
from dataclasses import dataclass

from django.test import Client

from tests.leaderboard.rules import Team, rank

SIGNATURE = r"protocol:\d+\|truth:\w+\|lpips:\w+"
NOT_FOUND = "404"
FORMATS = ["page", "api"]
BOARD_FORMATS = [*FORMATS, "csv", "json", "tex"]
# A revealed benchmark's page opens on its final board, so each of these names its board.
VIEWS = {"public": "?board=public", "final": "?board=final", "best": "?board=public&show=best"}


@dataclass
class Viewer:
    label: str
    browser: Client
    api: Client
    team: Team | None = None
    is_admin: bool = False

    def sees(self, benchmark):
        return benchmark.listed or self.is_admin

    def is_insider(self, entry):
        return self.is_admin or entry.team is self.team

    def expect(self, address, expected, read):
        """`read` turns the answer into the shape of `expected`."""
        response = (self.api if address.startswith("/api/") else self.browser).get(address)
        found = read(response) if response.status_code == 200 else str(response.status_code)
        assert found == expected, f"{self.label} at {address}\ngets {found}\nnot  {expected}"


def _find(pattern, text):
    found = re.search(pattern, text, re.DOTALL)
    return found and found[1]


def _number(text):
    return float(text) if text else None


def _only(rows, *facts):
    return [{fact: row[fact] for fact in facts} for row in rows]


def _described(entry, role="public", insider=False):
    scored = entry.version is not None
    return {
        "name": entry.name,
        "team": entry.team.name if insider or entry.visibility != "anonymous" else None,
        "aiou": round(entry.aiou(role), 4) if scored else None,
        "signature": entry.benchmark.signatures[entry.version] if scored else None,
    }


def _described_in_json(found):
    aiou = found["metrics"] and found["metrics"]["aiou"]
    return {"aiou": aiou} | {fact: found[fact] for fact in ("name", "team", "signature", "rank")}


def _expected_board(benchmark, view):
    role = "private" if view == "final" else "public"
    rivals = benchmark.best_of_each_team() if view == "best" else benchmark.competing(role)
    ranks = {entry: rank(entry, rivals, role) for entry in rivals}
    return {
        "signature": benchmark.signatures[benchmark.live],
        "rows": [_described(e, role) | {"rank": ranks[e]} for e in rivals if e.on_board],
        "held": [ranks[e] for e in rivals if not e.on_board and ranks[e]],
    }


def _board_in_json(response):
    found = json.loads(response.getvalue())
    rows = [_described_in_json(entry) for entry in found["entries"]]
    return {"signature": found["signature"], "rows": rows, "held": found["held_places"]}


def _board_in_html(html):
    signature = _find(rf"<code>({SIGNATURE})</code>", html)
    rows = [
        {
            "name": _find(r'href="/entries/[^>]*>(.*?)<', row),
            "team": _find(r'<span class="team">(.*?)<', row),
            "aiou": _number(_find(r'<td class="number">(?:<[^>]*>)?([\d.]+)', row)),
            "signature": _find(rf"Unranked: ({SIGNATURE})", row) or signature,
            "rank": _number(_find(r'<td class="rank">(\d+)', row)),
        }
        for row in re.findall(r"<tr>.*?</tr>", html, re.DOTALL)
        if 'href="/entries/' in row
    ]
    held = _find(r"withdrawn it: places? ([\d, ]+)", html) or ""
    return {"signature": signature, "rows": rows, "held": [*map(int, re.findall(r"\d+", held))]}


def _rows_in_csv(response):
    return [
        {
            "name": row["name"],
            "team": None if row["team"] == "Anonymous" else row["team"],
            "aiou": _number(row["aiou"]),
            "signature": row["signature"],
            "rank": _number(row["rank"]),
        }
        for row in csv.DictReader(response.getvalue().decode("utf-8-sig").splitlines())
    ]


def _board_in_latex(response):
    text = response.getvalue().decode()
    rows = re.findall(r"^(\d+) & .*?(Method\d+) \((\w+)\).*? & .*?(\d\.\d{4})", text, re.MULTILINE)
    return _find(f"({SIGNATURE})", text), [(int(r), n, t, float(a)) for r, n, t, a in rows]


def check_board(viewer, benchmark, view, form):
    slug, board = benchmark.slug, _expected_board(benchmark, view)
    address, expected, read = f"/boards/{slug}/export.{form}", board, _board_in_json
    if form == "page":
        address, read = f"/boards/{slug}/", lambda response: _board_in_html(response.text)
    elif form == "api":
        address = f"/api/v1/benchmarks/{slug}/leaderboard"
    elif form == "csv":
        expected, read = board["rows"], _rows_in_csv
    elif form == "tex":
        rows = [(r["rank"], r["name"], r["team"] or "anonymous", r["aiou"]) for r in board["rows"]]
        expected, read = (board["signature"], [row for row in rows if row[0]]), _board_in_latex
    exists = viewer.sees(benchmark) and (view != "final" or benchmark.revealed)
    viewer.expect(address + VIEWS[view], expected if exists else NOT_FOUND, read)


def check_benchmarks(viewer, benchmarks, form):
    """The API's list, or the home page with each board's first three entries.

    `PublicationSteps` checks the imported benchmarks.
    """

    def omit_imported(by_slug):
        return {slug: row for slug, row in by_slug.items() if not slug.startswith("imported")}

    def leaders(board):
        return _only(board["rows"][:3], "rank", "name", "team", "aiou")

    def read_cards(response):
        cards = re.findall(r"<article.*?</article>", response.text, re.DOTALL)
        return omit_imported(
            {_find(r"/boards/(\w+)/", card): leaders(_board_in_html(card)) for card in cards}
        )

    def read_list(response):
        facts = ("signature", "closed", "has_final_board")
        return omit_imported(
            {each["slug"]: [each[fact] for fact in facts] for each in response.json()}
        )

    seen = list(filter(viewer.sees, benchmarks))
    if form == "page":
        boards = {b.slug: _expected_board(b, "final" if b.revealed else "public") for b in seen}
        viewer.expect("/", {slug: leaders(board) for slug, board in boards.items()}, read_cards)
    else:
        expected = {b.slug: [b.signatures[b.live], b.closed, b.revealed] for b in seen}
        viewer.expect("/api/v1/benchmarks", expected, read_list)


def _expected_entry(viewer, entry):
    benchmark = entry.benchmark
    finalists, has_final = benchmark.competing("private"), benchmark.revealed and not entry.outdated
    return _described(entry, insider=viewer.is_insider(entry)) | {
        "status": entry.status,
        "rank": None if entry.withdrawn else rank(entry, benchmark.competing("public"), "public"),
        "on_board": entry.on_board,
        "final_aiou": round(entry.aiou("private"), 4) if has_final else None,
        "final_rank": rank(entry, finalists, "private") if entry in finalists else None,
    }


def _entry_in_json(found):
    final = found["final"]
    return _described_in_json(found) | {
        "status": found["status"],
        "on_board": found["on_board"],
        "final_aiou": final and final["metrics"]["aiou"],
        "final_rank": final and final["rank"],
    }


def _entry_in_html(response):
    public, _, private = response.text.partition("<h2>On the private clips")
    return {
        "name": _find(r"<h1>(.*?)<", public),
        "team": _find(r'<span class="team">(.*?)<', _find(r"</h1>(.*?)</header>", public)),
        "aiou": _number(_find(r'data-metric="aiou">([\d.]+)', public)),
        "status": _find(r'data-status="(\w+)"', public),
        "rank": _number(_find(r'"standing">(?:Rank|Would rank) (\d+)', public)),
        "final_aiou": _number(_find(r'data-metric="aiou">([\d.]+)', private)),
        "final_rank": _number(_find(r"^: final rank (\d+)", private)),
    }


def check_entry(viewer, entry, form):
    expected = _expected_entry(viewer, entry)
    if form == "page":
        del expected["signature"], expected["on_board"]
        address, read = f"/entries/{entry.key}/", _entry_in_html
    else:
        address, read = f"/api/v1/entries/{entry.key}", lambda found: _entry_in_json(found.json())
    exists = viewer.sees(entry.benchmark) and (entry.on_board or viewer.is_insider(entry))
    viewer.expect(address, expected if exists else NOT_FOUND, read)


def check_own_entries(viewer, entries, form):
    def read_page(response):
        cells = r'/entries/[^>]*>(.*?)<.*?"number">([\d.]*).*?"number">(?:would be )?(\d*)'
        rows = re.findall(cells + r".*?<td>(\w+)", response.text, re.DOTALL)
        found = [(name, _number(aiou), _number(r), s.lower()) for name, aiou, r, s in rows]
        return _find(r"<h1>(.*?)<", response.text), "is suspended" in response.text, found

    own = [e for e in reversed(entries) if e.team is viewer.team and viewer.sees(e.benchmark)]
    expected = [_expected_entry(viewer, entry) for entry in own]
    if form == "page":
        rows = [(e["name"], e["aiou"], e["rank"], e["status"]) for e in expected]
        viewer.expect("/team/", (viewer.team.name, viewer.team.suspended, rows), read_page)
    else:
        viewer.expect("/api/v1/submissions", expected, lambda r: [*map(_entry_in_json, r.json())])


def check_quota(viewer, benchmark):
    expected = benchmark.remaining(viewer.team) if viewer.sees(benchmark) else NOT_FOUND
    address = f"/api/v1/benchmarks/{benchmark.slug}/quota"
    viewer.expect(address, expected, lambda response: response.json()["remaining"])
