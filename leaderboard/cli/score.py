import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from leaderboard.cli import console
from leaderboard.cli.options import reject_options
from scoring import extras
from scoring.compatibility import StrEnum
from scoring.engine.devices import Device
from scoring.errors import LpipsUnavailableError, UnavailableError
from scoring.protocol import Values
from scoring.sandbox.files import AT_HOME, Limits, is_model_file

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Predictions = Annotated[
    Path, typer.Argument(help="(clips, 10, 2, 128, 128), in any accepted format, or an ONNX model.")
]
DeclaredValues = Annotated[Values, typer.Option(help="What the predictions hold.")]


class Lpips(StrEnum):
    ALEX = "alex"
    VGG = "vgg"
    NONE = "none"


Truth = Annotated[Path, typer.Option(help="The true frames, such as val_truth.npz.")]
GuessedValues = Annotated[
    Values | None,
    typer.Option(help="What the predictions hold.", show_default="logits, if they look so"),
]
LpipsChoice = Annotated[Lpips, typer.Option(help="Its backbone; `none` is much faster.")]
Diagnostics = Annotated[bool, typer.Option(help="AP, structure, tracking and more.")]
DeviceChoice = Annotated[Device, typer.Option(help="`auto` takes a GPU if there is one.")]
ManifestPath = Annotated[
    Path | None,
    typer.Option(
        help="Each clip's recording and tags, for intervals and slices.",
        show_default="val_manifest.json, beside val_truth.npz",
    ),
]


@contextmanager
def lpips_is_optional() -> Iterator[None]:
    try:
        yield
    except LpipsUnavailableError as error:
        raise UnavailableError(f"{error}\nOr add `--lpips none` for the other scores.") from error


def score(
    context: typer.Context,
    predictions: Predictions,
    truth: Truth,
    values: GuessedValues = None,
    lpips: LpipsChoice = Lpips.ALEX,
    diagnostics: Diagnostics = True,
    device: DeviceChoice = Device.AUTO,
    manifest: ManifestPath = None,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, typer.Option(help="Write curves and a player to this HTML file.")
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(help="Input frames: for a model, slices and the player.")
    ] = None,
    clips: Annotated[
        str | None, typer.Option(help="The player's clips, such as 0,7,12.", show_default="first 4")
    ] = None,
    memory_gb: Annotated[
        float, typer.Option(min=0.1, max=1e4, help="The most that a model may use.")
    ] = Limits.memory_gb,
    seconds_per_clip: Annotated[
        float,
        typer.Option(min=0.001, help="The most that a model may take.", show_default="no limit"),
    ] = AT_HOME.seconds_per_clip,
) -> None:
    """Score predictions or a model against truth that you have."""
    if report is None:
        reject_options(context, "clips", reason="without --report")
    if predictions.is_file() and not is_model_file(predictions):
        reason = f"on {predictions}, which is not an ONNX model"
        reject_options(context, "memory_gb", "seconds_per_clip", reason=reason)
    from leaderboard.report import terminal
    from scoring import local

    limits = Limits(memory_gb=memory_gb, seconds_per_clip=seconds_per_clip)
    choices = replace(local.Choices.named(values, lpips, device, diagnostics), limits=limits)
    if inputs is None and is_model_file(predictions):
        inputs = local.beside(truth, "{}_inputs.npz")
    with (
        local.open_as("truth", truth) as actual,
        local.open_inputs(inputs, actual.clips) as given,
        ExitStack() as stack,
    ):
        roles = local.manifest_for(truth, actual.clips, manifest)
        page = None
        if report:
            extras.require("report")
            from leaderboard.report.page import Report

            page = Report(report, predictions.name, actual, given, clips)
        entry = stack.enter_context(
            local.open_entry(predictions, actual.clips, given, choices, console.progress_bar)
        )
        with lpips_is_optional():
            (scored,) = local.score_entries(
                [entry], actual, choices, roles, given, console.progress_bar
            )
        if page:
            page.write(entry.predictions, choices, scored)
            console.err.print(f"Wrote {report}")
    if as_json:
        print(json.dumps(scored.figures, indent=2))
    else:
        console.out.print(
            f"{predictions.name}: {scored.figures['clips']} clips of {scored.figures['values']}"
        )
        terminal.print_figures(console.out, scored.figures)
    for obstacle in terminal.past_a_sites_limits(scored.figures.get("model")):
        console.err.print(obstacle)
