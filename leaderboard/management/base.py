import sys
from typing import Any

from django.core.management import BaseCommand, CommandError

from leaderboard.errors import USER_FACING, explain


class PlainCommand(BaseCommand):
    """Bad input exits 2 with its message, and no traceback."""

    requires_system_checks: list[str] = []

    def run_from_argv(self, argv: list[str]) -> None:
        """Reject a repeated option, of which argparse would keep only the last value."""
        arguments = [argument.partition("=")[0].replace("--no-", "--") for argument in argv]
        for argument in arguments:
            if argument.startswith("--") and arguments.count(argument) > 1:
                self.stderr.write(f"{argument} is given more than once. Give it once.")
                sys.exit(2)
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except USER_FACING as error:
            raise CommandError(explain(error), returncode=2) from error
