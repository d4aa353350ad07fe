"""The verbs that talk to a leaderboard."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from leaderboard import client
from leaderboard.cli import console
from leaderboard.cli.score import AsJson, DeclaredValues, Predictions
from leaderboard.client import credentials
from leaderboard.details import Visibility
from leaderboard.report.cells import as_text
from scoring.protocol import Values
from scoring.results.stages import LATER_STAGES

if TYPE_CHECKING:
    from scoring.local import LocalFigures

Site = Annotated[
    str | None, typer.Option(help="The leaderboard's address.", show_default="as logged in")
]


def login(
    site: Annotated[str, typer.Argument(help="The leaderboard's address.")],
    token: Annotated[str | None, typer.Option(help="Asked for if not given.")] = None,
    as_json: AsJson = False,
) -> None:
    """Remember a leaderboard and your personal token for it."""
    site = credentials.normalised(site)
    if token is None:
        prompt = f"Paste a token from {site}/account/"
        token = (
            typer.prompt(prompt, hide_input=True, err=True)
            if sys.stdin.isatty()
            else sys.stdin.readline()
        )
    with client.connect(site, token.strip()) as server:
        me = server.fetch("me")
    credentials.save(site, token.strip())
    team = f"team {me['team']}" if me["team"] else f"with no team yet: create one at {site}/team/"
    _show(me, as_json, f"Logged in to {site} as {me['username']}, {team}")


def download(
    benchmark: Annotated[str, typer.Argument(help="Its slug, as in the board's address.")],
    out: Annotated[Path | None, typer.Option(help="The folder.", show_default="the slug")] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="File names to get, such as 'test_*'. Can be repeated."),
    ] = None,
    site: Site = None,
    as_json: AsJson = False,
) -> None:
    """Get a benchmark's files and check them. Run it again to resume."""
    from leaderboard.client.downloads import download_files

    folder = out or Path(benchmark)
    with client.connect(site, notify=console.err.print) as server:
        files = download_files(server, benchmark, folder, only or ["*"], console.progress_bar)
    _show({"files": [str(path) for path in files]}, as_json, *(f"OK {path}" for path in files))


def submit(
    predictions: Predictions,
    benchmark: Annotated[str, typer.Option(help="Its slug, as in the board's address.")],
    name: Annotated[str, typer.Option(help="The method's name.")],
    values: DeclaredValues = Values.LOGITS,
    visibility: Annotated[Visibility, typer.Option(help="Who sees it.")] = Visibility.PRIVATE,
    description: str = "",
    paper_url: str = "",
    code_url: str = "",
    parameters_millions: float | None = None,
    latency_ms: Annotated[float | None, typer.Option(help="For one clip.")] = None,
    extra_data: Annotated[str, typer.Option(help="Training data beyond the benchmark's.")] = "",
    wait: Annotated[bool, typer.Option(help="Wait for the rank.")] = True,
    site: Site = None,
    as_json: AsJson = False,
) -> None:
    """Send predictions or a model, and print the rank. Run it again to resume."""
    entry = client.submit(
        predictions,
        benchmark=benchmark,
        name=name,
        values=values,
        visibility=visibility,
        description=description,
        paper_url=paper_url,
        code_url=code_url,
        parameters_millions=parameters_millions,
        latency_ms=latency_ms,
        extra_data=extra_data,
        wait=wait,
        site=site,
        progress_bar=console.progress_bar,
        notify=console.err.print,
    )
    _show_entry(entry, as_json)


def status(
    entry: Annotated[str | None, typer.Argument(help="An entry's id or address.")] = None,
    site: Site = None,
    as_json: AsJson = False,
) -> None:
    """Show your team's latest entries, or one entry in full."""
    with client.connect(site, notify=console.err.print) as server:
        if entry:
            return _show_entry(server.entry(entry.rstrip("/").rpartition("/")[2]), as_json)
        entries = server.fetch("submissions")
    lines = [
        f"{e['id']}  {e['benchmark']}  {e['status']:<9}  {e['visibility']:<9}  "
        f"aIoU {as_text((e['metrics'] or {}).get('aiou'), missing='-'):<6}  "
        f"rank {e['rank'] or '-':<3}  {e['name']}"
        for e in entries
    ]
    return _show(entries, as_json, *lines or ["Your team has no entries yet."])


def _show(data: Any, as_json: bool, *lines: str) -> None:
    if as_json:
        print(json.dumps(data, indent=2))
    else:
        console.out.print("\n".join(lines))


def _show_entry(entry: dict[str, Any], as_json: bool) -> None:
    from leaderboard.report import terminal

    if not entry["rank"]:
        standing = f"{entry['status']}. {entry['message']}"
    elif entry["on_board"]:
        standing = f"rank {entry['rank']}"
    else:
        why = "hidden by the organisers" if entry["hidden"] else entry["visibility"]
        standing = f"{why}; on the board it would have rank {entry['rank']}"
    _show(entry, as_json, f"{entry['name']} on {entry['benchmark']}: {standing}")
    if not as_json:
        if entry["metrics"]:
            terminal.print_figures(console.out, cast("LocalFigures", entry))
        stages = entry.get("stages", {})
        if due := [s.label for s in LATER_STAGES if stages.get(s.key) in ("pending", "waiting")]:
            console.out.print(f"{' and '.join(due)} will follow: etide status {entry['id']}")
        console.out.print(entry["url"])
