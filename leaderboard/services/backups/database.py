"""A backup's database. It is an SQLite file, whichever engine the site uses.

Rows are copied with the models of the source's own migrations, so a later release can read them.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.utils import ConnectionHandler

from leaderboard.errors import RefusalError
from leaderboard.snapshots import reading

_ALIAS = "backup"


@contextmanager
def open_snapshot(path: Path, *, writable: bool = False) -> Iterator[BaseDatabaseWrapper]:
    # With `immutable`, SQLite creates no journal, so the backup may be on a read-only disk.
    name = path.absolute().as_uri() + ("" if writable else "?immutable=1")
    handler = ConnectionHandler({"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": name}})
    connections[_ALIAS] = snapshot = handler["default"].copy(_ALIAS)
    try:
        yield snapshot
    finally:
        snapshot.close()
        del connections[_ALIAS]


def write_snapshot(path: Path) -> None:
    """Save the site's database, as it is at one instant, in a new file at `path`."""
    site = connections["default"]
    with open_snapshot(path, writable=True) as snapshot:
        if site.vendor == "sqlite":
            _copy_pages(site, snapshot)
            return
        with reading():
            models = _list_models(site)
            with snapshot.schema_editor() as editor:
                for model in models:
                    if not model._meta.auto_created:  # created with the model that declares it
                        editor.create_model(model)
            _copy_rows(models, site, snapshot)


def load_snapshot(snapshot: BaseDatabaseWrapper) -> None:
    """Fill the site's empty database in one transaction, with the schema of `snapshot`."""
    site = connections["default"]
    if site.vendor == "sqlite":
        _copy_pages(snapshot, site)
        return
    models = _list_models(snapshot)
    with transaction.atomic(), site.cursor() as cursor:
        MigrationExecutor(site).migrate(_list_last_migrations(MigrationLoader(snapshot)))
        tables = [model._meta.db_table for model in models]
        site.ops.execute_sql_flush(site.ops.sql_flush(no_style(), tables))
        cursor.execute("SET CONSTRAINTS ALL DEFERRED")  # migrations make some immediate
        _copy_rows(models, snapshot, site)
        for statement in site.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def is_intact(path: Path) -> bool:
    """Return whether the structure of the SQLite file at `path` is consistent."""
    uri = f"{path.absolute().as_uri()}?immutable=1"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as snapshot:
            return snapshot.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


def is_migrated() -> bool:
    """Return whether the site's database has all migrations of this release."""
    loader = MigrationLoader(connections["default"])
    return loader.graph.nodes.keys() <= loader.applied_migrations.keys()


def load_historical_apps(database: BaseDatabaseWrapper) -> Apps:
    loader = MigrationLoader(database)
    return loader.project_state(_list_last_migrations(loader)).apps


def _list_last_migrations(loader: MigrationLoader) -> list[tuple[str, str]]:
    """Return the last applied migration of each app."""
    last_migrations = list(dict(sorted(loader.applied_migrations)).items())
    for app, name in last_migrations:
        if (app, name) not in loader.graph.nodes:
            raise RefusalError(
                f"The database is from a later release: it has the migration {app}.{name}. "
                "Run this command with that release."
            )
    return last_migrations


def _list_models(database: BaseDatabaseWrapper) -> list[Any]:
    models = load_historical_apps(database).get_models(include_auto_created=True)
    # Data migrations read from `MigrationRecorder` when each release was installed.
    return [*models, MigrationRecorder.Migration]


def _copy_pages(source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> None:
    source.ensure_connection()
    target.ensure_connection()
    with target.wrap_database_errors:
        source.connection.backup(target.connection)


def _copy_rows(models: list[Any], source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> None:
    """Insert with SQL, as `bulk_create` would overwrite the fields that have `auto_now`."""
    quote_name = target.ops.quote_name
    with transaction.atomic(target.alias), target.cursor() as cursor:
        for model in models:
            fields = model._meta.concrete_fields
            columns = ", ".join(quote_name(field.column) for field in fields)
            placeholders = ", ".join(["%s"] * len(fields))
            rows = model._base_manager.using(source.alias).order_by("pk")
            parameters: Any = (
                [field.get_db_prep_save(getattr(row, field.attname), target) for field in fields]
                for row in rows.iterator(chunk_size=100)
            )
            table = quote_name(model._meta.db_table)
            cursor.executemany(
                f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", parameters
            )
