"""Copying stored files into and out of a backup. Both directions verify the backup's copy."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from uuid import UUID

from django.core.files import File
from django.db.backends.base.base import BaseDatabaseWrapper

from leaderboard.services.backups import database
from leaderboard.services.backups.index import FileRecord, scan_file
from leaderboard.storage import StorageError
from leaderboard.storage.checksums import BLOCK, find_first_mismatch
from leaderboard.storage.chunked import ChunkedFile, Fault, StoredChunk, storage
from leaderboard.storage.disk import sync_paths


class _UnreadableChunkError(StorageError):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def save_files(
    snapshot: BaseDatabaseWrapper, directory: Path
) -> tuple[dict[str, FileRecord], dict[UUID, Fault]]:
    """Copy every byte that can be read. Return the records by name, and the faults by blob id."""
    records: dict[str, FileRecord] = {}
    faults: dict[UUID, Fault] = {}
    for blob_id, chunk in _list_chunks(snapshot):
        path = directory / (name := f"files/{chunk.name}")
        read_fault = _download_chunk(chunk, path)
        record, content_fault = _verify_copy(chunk, path)
        if record:
            records[name] = record
        if fault := read_fault or content_fault:
            faults.setdefault(blob_id, fault)
    return records, faults


def restore_files(
    snapshot: BaseDatabaseWrapper, directory: Path, records: dict[str, FileRecord]
) -> dict[UUID, Fault]:
    """Copy the files of the backup in `directory` into storage. Return the faults by blob id."""
    faults: dict[UUID, Fault] = {}
    for blob_id, chunk in _list_chunks(snapshot):
        path = directory / (name := f"files/{chunk.name}")
        record, fault = _verify_copy(chunk, path, records.get(name))
        if fault:
            faults.setdefault(blob_id, fault)
        # If only the database was lost, the storage may still have an intact copy.
        if record and not (fault and storage.exists(chunk.name)):
            with path.open("rb") as file:
                storage.save(chunk.name, File(file))
    return faults


def _list_chunks(snapshot: BaseDatabaseWrapper) -> Iterator[tuple[UUID, StoredChunk]]:
    model = database.load_historical_apps(snapshot).get_model("leaderboard", "Chunk")
    for row in model.objects.using(snapshot.alias).order_by("blob", "offset").iterator():
        checksums = getattr(row, "checksums", None)  # the column exists since 0.3.0
        yield row.blob_id, StoredChunk(row.offset, row.size, row.name, checksums)


def _download_chunk(chunk: StoredChunk, path: Path) -> Fault | None:
    """Copy without checksums, so that the intact blocks of a corrupt chunk are saved too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        unchecked_chunk = chunk._replace(offset=0, checksums=None)
        with (
            ChunkedFile([unchecked_chunk], _UnreadableChunkError) as source,
            path.open("wb") as copy,
        ):
            shutil.copyfileobj(source, copy, BLOCK)
    except _UnreadableChunkError as error:
        if not path.stat().st_size:
            path.unlink()
        return error.fault._replace(offset=chunk.offset + error.fault.offset)
    sync_paths(path, path.parent)
    return None


def _verify_copy(
    chunk: StoredChunk, path: Path, expected: FileRecord | None = None
) -> tuple[FileRecord | None, Fault | None]:
    """Return the record of the file at `path` if it is readable, and its first fault if any."""
    try:
        record, checksums = scan_file(path)
    except PermissionError:
        raise  # the file may well be intact
    except OSError as error:
        return None, Fault(chunk.offset, 1, f"cannot be read: {error.strerror}")
    if record.size < chunk.size:
        return record, Fault(chunk.offset + record.size, 1, "is shorter than when it was saved")
    if (start := find_first_mismatch(checksums, chunk.checksums or b"")) is not None:
        length = min(BLOCK, chunk.size - start)
        return record, Fault(chunk.offset + start, length, "is damaged", changed=True)
    if not chunk.checksums and expected and not expected.matches(record):
        return record, Fault(0, 0, "is damaged", changed=True)
    return record, None
