from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.urls import reverse

from leaderboard.errors import RefusalError
from leaderboard.management.base import PlainCommand
from leaderboard.models import Benchmark
from leaderboard.services import prepared
from scoring.protocol import Backbone


class Command(PlainCommand):
    help = "Make a benchmark from the output of `etide prepare`, or add corrected truth to one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, help="The folder with public/ and private/.")
        parser.add_argument("--slug", required=True, help="Its name in addresses, such as etram.")
        parser.add_argument("--name", help="Its title, if not the prepared one.")
        parser.add_argument(
            "--lpips", choices=[b.value for b in Backbone], help="Its backbone (default: alex)."
        )
        parser.add_argument(
            "--takes",
            choices=Benchmark.Takes.values,
            help="Its entries (default: files). `sealed` takes models, and hides the test inputs.",
        )
        parser.add_argument(
            "--listed",
            action=BooleanOptionalAction,
            help="Show it to everyone at once. The default, unless it has private clips.",
        )
        parser.add_argument(
            "--open-answers",
            dest="labelled_open",
            action="store_const",
            const=True,
            help="Label it so, as is required if its ground truth has been public. "
            "This cannot be undone.",
        )

        parser.add_argument(
            "--publish",
            choices=["files", "seed"],
            help="Publish the data too. The seed gives away the answers, and cannot be taken back.",
        )
        parser.add_argument(
            "--licence-allows",
            action="store_true",
            help="Confirm that the data's licence allows publishing it.",
        )

    def handle(self, *, folder: Path, slug: str, lpips: str | None, **options: Any) -> None:
        if options["licence_allows"] and not options["publish"]:
            raise RefusalError("--licence-allows needs --publish files or --publish seed.")
        if options["publish"] and not options["licence_allows"]:
            licence = (
                prepared.read_about(folder)["licence"] or "none is recorded. Ask the data's owners."
            )
            raise RefusalError(
                f"Licence: {licence}\nIf it allows publishing, add --licence-allows. A benchmark "
                "whose test inputs or seed have been public can never be sealed."
            )
        call_command("setup", stdout=self.stdout)
        field_names = ("name", "listed", "takes", "labelled_open")
        fields = {name: options[name] for name in field_names if options[name] is not None}
        benchmark, added = prepared.import_folder(
            folder, slug, lpips, None, options["publish"], **fields
        )
        admin = settings.SITE_URL + reverse(
            "admin:leaderboard_benchmark_change", args=[benchmark.pk]
        )
        board = settings.SITE_URL + benchmark.get_absolute_url()
        self.stdout.write(added or f"The board is at {board}, with its baselines queued.")
        if options["publish"]:
            self.stdout.write(f"Published the {options['publish']}.")
        elif not benchmark.files_published and not benchmark.seed_published:
            self.stdout.write("Its files stay unpublished until you choose Publish data.")
        self.stdout.write(f"Its admin page is {admin}")
        if not benchmark.listed:
            self.stdout.write("Only admins see the board. Set its rules there, then tick Listed.")
