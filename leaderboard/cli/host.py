"""The verbs that run a leaderboard."""

import os
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from leaderboard.cli.options import reject_options
from scoring.compatibility import StrEnum
from scoring.errors import InputError

Host = Annotated[
    str,
    typer.Option(
        help="Other than 127.0.0.1 or ::1 only behind a TLS proxy.",
        callback=lambda host: host.strip("[]"),
    ),
]
Port = Annotated[int, typer.Option(min=1, max=65535)]


class Part(StrEnum):
    WEB = "web"
    RANK = "rank"
    LPIPS = "lpips"
    MODELS = "models"
    SWEEPER = "sweeper"


def serve(
    demo: Annotated[bool, typer.Option("--demo", help="Add two simulated benchmarks.")] = False,
    port: Port = 8000,
    host: Host = "127.0.0.1",
) -> None:
    """Run the site, its workers and its sweeper. Their state is kept in ETIDE_DATA_DIR."""
    _set_up_for(host, port)
    from leaderboard.cli import supervisor

    supervisor.serve(host, port, demo=demo)


def run(context: typer.Context, part: Part, port: Port = 8000, host: Host = "127.0.0.1") -> None:
    """Run one part of a site that spans containers or machines."""
    # Without ETIDE_SITE_URL, the other parts build the links in their e-mails from these options.
    if part is not Part.WEB and os.environ.get("ETIDE_SITE_URL"):
        reason = f"on `etide run {part}`, which listens on no port"
        reject_options(context, "host", "port", reason=reason)
    _set_up_for(host, port)
    from leaderboard.cli import parts

    match part:
        case Part.WEB:
            parts.run_web(address_of(host, port))
        case Part.SWEEPER:
            parts.run_sweeper()
        case _:
            parts.run_worker(part.value)


def manage(context: typer.Context) -> None:
    """Django's commands and ours: import_benchmark, backup, restore, changepassword."""
    run_management_command(["etide manage", *context.args])


def run_management_command(arguments: list[str]) -> None:
    try:
        _set_up_django()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    from django.core.management import execute_from_command_line

    execute_from_command_line(arguments)


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _set_up_for(host: str, port: int) -> None:
    if host not in ("127.0.0.1", "::1", "localhost") and not os.environ.get("ETIDE_SITE_URL"):
        raise InputError(
            f"Listening on {host} makes the site public. Put it behind a TLS proxy, and set "
            "ETIDE_SITE_URL to its https address."
        )
    os.environ["ETIDE_LISTENING_ON"] = address_of(host, port)
    _set_up_django()


def _set_up_django() -> None:
    if not find_spec("leaderboard.settings"):
        raise InputError(
            "This is the participants' package. To host a site, install the whole project."
        )
    import django
    from django.core.exceptions import ImproperlyConfigured

    os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.settings"
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise InputError(str(error)) from error
