"""Backup and restore of the database, the stored files and the secret key, on every stack."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple
from uuid import UUID

from django import db
from django.conf import settings
from django.core.management import call_command

from leaderboard.errors import RefusalError
from leaderboard.models import Blob, Chunk, Damage, StorageNamespace
from leaderboard.queries.damage import FileUse, find_use
from leaderboard.services.backups import database, files, index
from leaderboard.services.deletion_lock import prevent_deletion
from leaderboard.storage.chunked import Fault
from leaderboard.storage.disk import sync_paths

_DATABASE = "db.sqlite3"
_SECRET_KEY = "secret_key"
_UNKNOWN_USE = FileUse("A stored file", "Run `etide manage setup` and back up again for details.")


class BadFile(NamedTuple):
    blob_id: UUID
    fault: Fault
    # None if nothing needs the file any more.
    use: FileUse | None


def back_up(target: Path) -> list[BadFile]:
    """Write a backup to the new directory `target`, while the site may be running."""
    with _explain_errors("The backup failed, and nothing was saved"):
        if Chunk._meta.db_table not in db.connection.introspection.table_names():
            raise RefusalError(
                f"There is no site in {_describe_database()}. Set ETIDE_DATA_DIR or DATABASE_URL."
            )
        with ExitStack() as cleanup:
            with prevent_deletion():
                if target.exists():
                    raise RefusalError(f"{target} exists already. Name a new directory.")
                target.parent.mkdir(parents=True, exist_ok=True)
                partial_directory = Path(mkdtemp(".partial", f"{target.name}.", target.parent))
                cleanup.callback(shutil.rmtree, partial_directory, ignore_errors=True)
                bad_files = _report_faults(_write_backup(partial_directory))
            # Only now is it certain that the lock was held throughout.
            partial_directory.rename(target)
        sync_paths(partial_directory.parent)
    return bad_files


def _write_backup(directory: Path) -> dict[UUID, Fault]:
    database.write_snapshot(directory / _DATABASE)
    if not database.is_intact(directory / _DATABASE):
        raise RefusalError(f"SQLite finds {_describe_database()} corrupt. Restore a backup.")
    # Chunks never change, so those that the snapshot names are consistent with it.
    with database.open_snapshot(directory / _DATABASE) as snapshot:
        records, faults = files.save_files(snapshot, directory)
    (directory / _SECRET_KEY).write_text(settings.SECRET_KEY)
    for name in (_DATABASE, _SECRET_KEY):
        records[name], _ = index.scan_file(directory / name)
    index.write_index(directory, records)
    sync_paths(*directory.iterdir(), directory)
    return faults


def restore(source: Path) -> list[BadFile]:
    """Restore the backup in `source` into an empty database, and migrate that."""
    with _explain_errors("The restore failed"):
        if db.connection.introspection.table_names():
            raise RefusalError(
                f"A site exists already in {_describe_database()}. Restore into an empty "
                "ETIDE_DATA_DIR or, with PostgreSQL, an empty database."
            )
        records = index.read_index(source)
        for name in (_DATABASE, _SECRET_KEY):
            actual, _ = index.scan_file(source / name)
            is_intact = name in records and records[name].matches(actual)
            if not is_intact or (name == _DATABASE and not database.is_intact(source / name)):
                raise RefusalError(f"{source / name} is corrupt. Restore another backup.")
        with database.open_snapshot(source / _DATABASE) as snapshot:
            faults = files.restore_files(snapshot, source, records)
            key_path = settings.DATA_DIR / _SECRET_KEY
            key_path.touch(mode=0o600)
            key_path.write_text(read_secret_key(source))
            sync_paths(key_path)
            # Last and atomically, so that an interrupted restore can be run again.
            database.load_snapshot(snapshot)
        call_command("migrate", verbosity=0)
        # The original site may still be running. Its new files are not orphans of this one.
        StorageNamespace.objects.all().delete()
        return _report_faults(faults)


def read_secret_key(source: Path) -> str:
    return (source / _SECRET_KEY).read_text()


def _report_faults(faults: dict[UUID, Fault]) -> list[BadFile]:
    """Record `faults` for the status page, and find out what needs each file."""
    if not database.is_migrated():
        return [BadFile(blob_id, fault, _UNKNOWN_USE) for blob_id, fault in faults.items()]
    # A file without checksums can be corrupt by its digest, which only a worker computes.
    digest_mismatches = {
        damage.blob_id: Fault(0, 0, damage.cause) for damage in Damage.objects.filter(length=0)
    }
    bad_files = []
    for blob_id, fault in (faults | digest_mismatches).items():
        blob = Blob.objects.get(pk=blob_id)
        with suppress(db.OperationalError):  # a site with a full disk still needs its backup
            blob.note(fault)
        bad_files.append(BadFile(blob_id, fault, find_use(blob)))
    return bad_files


def _describe_database() -> str:
    return f"the database {db.connection.settings_dict['NAME']}"


@contextmanager
def _explain_errors(summary: str) -> Iterator[None]:
    try:
        yield
    except (OSError, db.Error) as error:
        raise RefusalError(f"{summary}: {error}") from error
