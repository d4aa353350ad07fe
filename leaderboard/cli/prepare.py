"""`etide prepare`: turn a folder of recordings into a benchmark's files."""

import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from leaderboard.cli import console
from scoring import extras
from scoring.compatibility import StrEnum
from scoring.errors import InputError

SKIPS_SHOWN = 20


class Kind(StrEnum):
    ETRAM = "etram"
    E3DTRACK = "e3dtrack"
    EVENTS = "events"


def _option(panel: str, text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, **settings)


def _most_clips(split: str, default: str, least: int = 0) -> Any:
    return _option("Clips", f"Most {split} clips.", min=least, show_default=default)


def prepare(
    kind: Annotated[Kind, typer.Argument(help="The data set, or `events` for your own files.")],
    source: Annotated[Path, typer.Argument(help="The folder of recordings, at any depth.")],
    out: Annotated[Path, typer.Option(help="A new folder for public/ and private/.")],
    standard: Annotated[
        bool,
        typer.Option(
            "--standard", help="The same clips as in every other lab. Their answers are open."
        ),
    ] = False,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Repeats a run.", show_default="drawn in secret")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes.", show_default="one a core, up to 8")
    ] = None,
    sensor_size: Annotated[
        str | None, _option("Reading", "For files that state none.", metavar="WIDTHxHEIGHT")
    ] = None,
    time_unit: Annotated[
        str | None,
        _option(
            "Reading", "In HDF5, NumPy and text files.", metavar="s|ms|us|ns", show_default="us"
        ),
    ] = None,
    columns: Annotated[
        str | None, _option("Reading", "Their order in (N, 4) arrays.", show_default="txyp")
    ] = None,
    train_clips: Annotated[int | None, _most_clips("training", "20000")] = None,
    val_clips: Annotated[int | None, _most_clips("validation", "1000")] = None,
    test_clips: Annotated[int | None, _most_clips("test", "2000", least=1)] = None,
    clips_per_recording: Annotated[
        int | None, _option("Clips", "Most clips from one recording.", min=1)
    ] = None,
    min_activity: Annotated[
        float | None,
        _option("Clips", "Least share of input cells set.", show_default="0.001 for etram, else 0"),
    ] = None,
    private_share: Annotated[
        float | None,
        _option("Clips", "Share of test recordings kept for a final board.", show_default="0"),
    ] = None,
    group: Annotated[
        list[str] | None,
        _option(
            "Clips",
            "Recordings to keep in one split, such as 'park=park_*'. Can be repeated.",
            metavar="NAME=PATTERN",
        ),
    ] = None,
    name: Annotated[str | None, _option("Benchmark page", "Its title.")] = None,
    description: Annotated[str | None, _option("Benchmark page", "What the clips show.")] = None,
    credit: Annotated[str | None, _option("Benchmark page", "Who recorded the data.")] = None,
    licence: Annotated[str | None, _option("Benchmark page", "The data's licence.")] = None,
) -> None:
    """Cut event recordings into training, validation and test clips."""
    extras.require("prepare")
    from scoring.datasets.options import KINDS, Options, SensorSize
    from scoring.datasets.prepare import prepare as run
    from scoring.datasets.standard import DESCRIBING
    from scoring.datasets.workspace import Workspace

    given = _given(
        sensor_size=None if sensor_size is None else SensorSize.parse(sensor_size),
        time_unit=time_unit,
        columns=columns,
        train_clips=train_clips,
        val_clips=val_clips,
        test_clips=test_clips,
        clips_per_recording=clips_per_recording,
        min_activity=min_activity,
        private_share=private_share,
        group=tuple(group) if group else None,
    )
    choosing = [name for name in given | _given(seed=seed) if name not in DESCRIBING]
    if standard and choosing:
        raise InputError(
            f"--{choosing[0].replace('_', '-')} would choose other clips than the standard ones. "
            "Leave it out, or leave out --standard."
        )
    page = _given(name=name, description=description, credit=credit, licence=licence)
    about, work = replace(KINDS[kind].about, **page), Workspace.beside(out).root
    try:
        with _exit_on_sigterm():
            report = run(
                kind.value,
                source,
                out,
                Options(**given),
                seed=seed,
                as_standard=standard,
                about=about,
                workers=workers,
                progress=console.progress_bar,
            )
    except (InputError, KeyboardInterrupt, SystemExit):
        if work.exists():
            console.err.print(f"What was read so far is kept in {work} for the next run.")
        raise
    _print_summary(report, out)


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into SystemExit, so that the same cleanup runs as after Ctrl-C."""
    import multiprocessing

    def handle_sigterm(signal_number: int, _frame: object) -> None:
        signal.signal(signal_number, signal.SIG_IGN)  # a second one must not abort the cleanup
        # Otherwise the pool would wait until each worker has decoded its whole file.
        for worker in multiprocessing.active_children():
            worker.terminate()
        raise SystemExit(128 + signal_number)

    previous_handler = signal.signal(signal.SIGTERM, handle_sigterm)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _print_summary(report: dict[str, Any], out: Path) -> None:
    say = console.out.print
    say(f"{'Split':<6}{'Recordings':>12}{'Clips':>8}")
    for split, made in report["splits"].items():
        say(f"{split:<6}{made['recordings']:>12,}{made['clips']:>8,}")
    roles = ", ".join(f"{count:,} {role}" for role, count in sorted(report["roles"].items()))
    say(f"Clips in the test file: {roles}.")
    for split, missing in (("train", "training files"), ("val", "validation files or showcase")):
        if not report["splits"][split]["clips"]:
            say(f"The {split} split has no clips, so there are no {missing}.")
    for key, label in (
        ("idle_clips", "Clips left out as nearly idle"),
        ("clips_too_close", "Clips left out as too close in time to one from another file"),
        ("events_outside_sensor", "Events dropped outside the sensor"),
        ("events_before_start", "Events dropped as without a time, or before the first"),
    ):
        if count := sum(recording[key] for recording in report["recordings"]):
            say(f"{label}: {count:,}.")
    timelines = Counter(recording["timeline"] for recording in report["recordings"])
    if linked := [count for count in timelines.values() if count > 1]:
        say(
            f"{sum(linked)} recordings show the same moments as others, or continue them. "
            f"They form {len(linked)} groups."
        )
    if report["note"]:
        say(report["note"])
    if skipped := report["skipped"]:
        say(f"Skipped {len(skipped)}:")
        for entry in skipped[:SKIPS_SHOWN]:
            say(f"  {entry['name']}: {entry['reason']}")
        if len(skipped) > SKIPS_SHOWN:
            say(f"  and {len(skipped) - SKIPS_SHOWN} more, listed in private/preparation.json")
    say(f"Check {out / 'private' / 'contact_sheet.png'} before you publish {out / 'public'}.")
    if report["open_answers"]:
        say(
            report["shortfall"]
            or f"These are the clips of {report['preparation']}: our standard, not E-TIDE's own."
        )
        say("Their seed is public, so anyone with the recordings has the answers.")
    else:
        say(f"Keep {out / 'private'} secret: it holds the answers and the seed.")
