"""What all commands share in handling their options. No option is ignored silently."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from scoring.compatibility import expand_path
from scoring.errors import InputError


class StrictCommand(TyperCommand):
    """Rejects a repeated single-value option, of which the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(occurrences).items():
            if count > 1 and not parameter.multiple:
                names = " / ".join([*parameter.opts, *parameter.secondary_opts])
                ctx.fail(f"{names} was given {count} times. Give it once.")
        return super().parse_args(ctx, args)


def expand_path_arguments(command: Callable[..., None]) -> Callable[..., None]:
    """A shell does not expand the `~` in `--out=~/paper`."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        paths = {k: expand_path(value) for k, value in arguments.items() if isinstance(value, Path)}
        command(**arguments | paths)

    return run_command


def reject_options(context: typer.Context, *names: str, reason: str) -> None:
    """Raise InputError if any of these parameters is on the command line, even as its default."""
    for name in names:
        source = context.get_parameter_source(name)
        if source is not None and source.name == "COMMANDLINE":
            raise InputError(f"--{name.replace('_', '-')} has no effect {reason}.")
