from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StaticFiles(BuildHookInterface):
    """For the report. They lie inside an installed site's package, and beside it in a checkout."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        package = Path(self.root).parent
        home = package if (package / "static").is_dir() else package.parent
        build_data["force_include"][str(home / "static")] = "leaderboard/static"
