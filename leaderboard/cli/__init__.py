"""The `etide` command. Each verb imports what it needs only when it runs."""

import atexit
import gc
import os
import sys
from typing import Any, cast

import typer

from leaderboard.cli import compare, console, host, prepare, remote, score
from leaderboard.cli.options import StrictCommand, expand_path_arguments
from leaderboard.client.errors import ServerError
from scoring.errors import InputError, UnavailableError

app = typer.Typer(
    help="Score event-camera forecasts, submit them, or host a leaderboard.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for verb in (
    score.score,
    compare.compare,
    remote.login,
    remote.download,
    remote.submit,
    remote.status,
):
    app.command(rich_help_panel="Take part", cls=StrictCommand)(expand_path_arguments(verb))
for verb in (prepare.prepare, host.serve, host.run):  # type: ignore[assignment]
    app.command(rich_help_panel="Host", cls=StrictCommand)(expand_path_arguments(verb))
app.command(
    rich_help_panel="Host",
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(host.manage)


def main() -> None:
    # Imports make many objects and no garbage. Collecting less often, and not at all at the end,
    # saves a fifth of a short run, and a third of a large export.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # torch's threads would spin while they wait for each other. If another program has one of the
    # cores, that makes LPIPS up to four times as slow.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Figures are only saved to files. A notebook exports the name of its own backend, and importing
    # matplotlib fails if this environment lacks that.
    os.environ.pop("MPLBACKEND", None)
    # numba looks for scipy's BLAS, which takes a fifth of a short run. Our kernels do not use it.
    if sys.argv[1:2] in (["score"], ["compare"]):
        sys.modules.setdefault("scipy.linalg", cast(Any, None))
    try:
        app(prog_name="etide")
    except (InputError, UnavailableError, ServerError, OSError) as error:
        console.err.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
