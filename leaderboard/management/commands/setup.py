import sys
from typing import Any

from django.core.management import call_command

from leaderboard.management.base import PlainCommand
from leaderboard.services import accounts, publication_upgrade


class Command(PlainCommand):
    help = "Create or upgrade the database, and make the first admin if there is none."

    def handle(self, **_: Any) -> None:
        call_command("migrate", verbosity=0)
        for message in publication_upgrade.label_leaked_benchmarks():
            self.stdout.write(message)
        if password := accounts.create_first_admin():
            self.stdout.write(f"Admin login, shown only this once: admin / {password}")
            sys.stdout.flush()
