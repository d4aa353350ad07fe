"""Runs the tests that depend on the database or the cache again, on PostgreSQL and Redis."""

import os
import shutil
import subprocess
import sys

from benchmarks.stack import POSTGRES_FOLDERS, ROOT, Stack

SUBJECTS = (
    *("boards", "every_url", "finals", "jobs", "models", "paper_table", "people", "quota"),
    *("rescoring", "snapshots", "uploads", "views_of_a_board", "damage", "double_clicks"),
    *("random_use", "runs", "opening", "wording", "backups", "corrections", "publication"),
)

if __name__ == "__main__":
    if not (shutil.which("redis-server") and (POSTGRES_FOLDERS or shutil.which("initdb"))):
        print("Skipped: this needs PostgreSQL and Redis.")
        sys.exit(1 if os.environ.get("CI") else 0)
    with Stack() as stack:
        stack.add_postgres()
        stack.add_redis()
        urls = {f"ETIDE_TEST_{n}": stack.environment[n] for n in ("DATABASE_URL", "REDIS_URL")}
        files = [f"tests/leaderboard/test_{subject}.py" for subject in SUBJECTS]
        command = [sys.executable, "-m", "pytest", "-q", *files, *sys.argv[1:]]
        status = subprocess.run(command, cwd=ROOT, env=os.environ | urls).returncode
    sys.exit(status)
