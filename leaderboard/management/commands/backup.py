from pathlib import Path
from typing import Any

from leaderboard.management.backup_command import BackupCommand
from leaderboard.services import backups


class Command(BackupCommand):
    help = "Copy the database, the stored files and the secret key into a new directory."

    def handle(self, *, directory: Path, **_: Any) -> None:
        bad_files = backups.back_up(directory)
        self.stdout.write(f"Saved the backup in {directory}. Keep it secret.")
        self.report_bad_files(bad_files)
