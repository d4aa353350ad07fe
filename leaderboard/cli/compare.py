"""`etide compare`: from many runs to the tables and figures of a paper."""

import glob
from pathlib import Path
from typing import Annotated

import typer

from leaderboard.cli import console
from leaderboard.cli.options import reject_options
from leaderboard.cli.score import (
    DeviceChoice,
    Diagnostics,
    GuessedValues,
    Lpips,
    LpipsChoice,
    ManifestPath,
    Truth,
    lpips_is_optional,
)
from leaderboard.report.style import OFFERED, Style, Width
from scoring import extras
from scoring.compatibility import expand_path
from scoring.engine.devices import Device
from scoring.errors import InputError
from scoring.protocol import Values


def compare(
    context: typer.Context,
    methods: Annotated[
        list[str],
        typer.Argument(
            metavar='"NAME=FILES"...',
            help='Such as "Ours=runs/ours_*.npy", with a file for each seed. The others are '
            "compared with the first.",
        ),
    ],
    truth: Truth,
    out: Annotated[Path, typer.Option(help="The folder for the tables and figures.")],
    inputs: Annotated[
        Path | None,
        typer.Option(
            help="Input frames, for the baselines and for models.",
            show_default="val_inputs.npz, beside val_truth.npz",
        ),
    ] = None,
    values: GuessedValues = None,
    probabilities: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A method that gives probabilities. Can be repeated."),
    ] = None,
    clip: Annotated[
        int | None,
        typer.Option(min=0, help="The clip to show, from 0.", show_default="of median activity"),
    ] = None,
    caption: Annotated[str, typer.Option(help="The table's, as plain text.")] = "",
    label: Annotated[str, typer.Option(help="The table's.", show_default="tab:results")] = "",
    width: Annotated[
        Width, typer.Option(help="`column` or `wide` take one or both columns of two.")
    ] = Width.PAGE,
    columns: Annotated[
        list[str] | None, typer.Option(help=f"Some of {', '.join(OFFERED)}, with commas between.")
    ] = None,
    lpips: LpipsChoice = Lpips.ALEX,
    diagnostics: Diagnostics = True,
    device: DeviceChoice = Device.AUTO,
    manifest: ManifestPath = None,
) -> None:
    """Score several methods and seeds, and write a paper's table and figures."""
    files, style = _files_by_method(methods), Style.named(caption, label, width, columns or [])
    if unknown := set(probabilities or ()) - set(files):
        raise InputError(f"--probabilities names {unknown.pop()!r}, which is not a method here.")
    if values is Values.LOGITS and set(probabilities or ()) == set(files):
        reject_options(context, "values", reason="when --probabilities names every method")
    extras.require("paper")
    from leaderboard.report.study import Study
    from scoring import local

    choices = local.Choices.named(values, lpips, device, diagnostics)
    inputs = inputs or local.beside(truth, "{}_inputs.npz")
    if inputs is None:
        console.err.print("There are no baselines, as they need --inputs.")
    study = Study(files, set(probabilities or ()), truth, inputs, manifest, choices, clip, style)
    with lpips_is_optional():
        lines = study.write(out, console.progress_bar)
    console.out.print("\n".join(lines))


def _files_by_method(methods: list[str]) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    seen: set[Path] = set()
    for method in methods:
        name, pattern = _split(method)
        literal = expand_path(pattern)
        found = [literal] if literal.is_file() else map(Path, sorted(glob.glob(str(literal))))  # noqa: PTH207
        paths = [path for path in found if not path.name.endswith((".onnx.data", ".onnx_data"))]
        if not paths:
            raise InputError(f"No file matches {pattern!r}, for the method {name!r}.")
        if twice := [path for path in paths if path.resolve() in seen]:
            raise InputError(f"{twice[0]} is named twice. Make the pattern of {name!r} narrower.")
        seen.update(path.resolve() for path in paths)
        files.setdefault(name, []).extend(paths)
    return files


def _split(method: str) -> tuple[str, str]:
    """Both sides may hold an equals sign, as in "k=3=runs/seed=*/out.npy"."""
    cuts = [
        (method[:at].strip(), method[at + 1 :]) for at, c in enumerate(method) if c == "=" and at
    ]
    if not cuts:
        raise InputError(f'Give each method as "NAME=FILES", in quotes. Found {method!r}.')
    matching = (cut for cut in cuts if glob.glob(str(expand_path(cut[1]))))  # noqa: PTH207
    return next(matching, cuts[0])
