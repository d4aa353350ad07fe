from pathlib import Path
from typing import Any

from django.conf import settings

from leaderboard.management.backup_command import BackupCommand
from leaderboard.services import backups


class Command(BackupCommand):
    help = "Restore a backup into an empty ETIDE_DATA_DIR, or an empty PostgreSQL database."

    def handle(self, *, directory: Path, **_: Any) -> None:
        bad_files = backups.restore(directory)
        self.stdout.write(
            f"Restored the site. Its secret key is in {settings.DATA_DIR}/secret_key."
        )
        if settings.CONFIGURED_SECRET_KEY not in ("", backups.read_secret_key(directory)):
            self.stderr.write(
                "ETIDE_SECRET_KEY overrides that key with another. Set it to that key."
            )
        self.report_bad_files(bad_files)
