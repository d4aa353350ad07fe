import signal
import sys
from argparse import ArgumentParser
from pathlib import Path

from django.core.management import CommandError

from leaderboard.management.base import PlainCommand
from leaderboard.services.backups import BadFile


class BackupCommand(PlainCommand):
    """The base of `backup` and `restore`."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("directory", type=Path)

    def run_from_argv(self, argv: list[str]) -> None:
        """Exit through an exception on a signal, so that partial output is deleted."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda received, _: sys.exit(128 + received))
        super().run_from_argv(argv)

    def report_bad_files(self, bad_files: list[BadFile]) -> None:
        """Name each of `bad_files`, and exit with status 1 if any is still needed."""
        for blob_id, fault, use in bad_files:
            problem = f"(files/{blob_id.hex}) {fault.cause}."
            if use:
                self.stderr.write(f"{use.description} {problem} {use.remedy}")
            else:
                self.stdout.write(f"A file that nothing needs any more {problem}")
        if needed_count := sum(bad_file.use is not None for bad_file in bad_files):
            raise CommandError(
                f"Corrupt or missing files: {needed_count}. Everything else was copied."
            )
