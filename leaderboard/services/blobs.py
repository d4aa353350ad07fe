"""Storing and deleting files. A new blob expires unless its owner is saved and keeps it."""

import io
import secrets
import uuid
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.core.files import File
from django.db import OperationalError
from django.utils import timezone

from leaderboard.models import Blob, Chunk, Damage, StorageNamespace
from leaderboard.models.blobs import Blame
from leaderboard.services.deletion_lock import BackupRunningError, allow_deletion
from leaderboard.services.locking import writing
from leaderboard.storage import StorageError, space
from leaderboard.storage.checksums import BLOCK, checksums_of
from leaderboard.storage.chunked import storage
from scoring.arrays.source import spans
from scoring.arrays.streams import Readable, read_at, size_of

_UNCLAIMED = timedelta(days=1)


class _Stream(File):
    """Django's default of 64 kB at a time costs more than the copying does."""

    DEFAULT_CHUNK_SIZE = 1 << 20


def save_chunk(blob: Blob, offset: int, content: File, checksums: bytes | None = None) -> Chunk:
    """Returns its row, still to be saved. `checksums` spares it a reading of the content."""
    size, checksums = content.size, checksums or checksums_of(content.chunks(BLOCK))
    name = storage.save(f"{blob.folder}/{secrets.token_hex(8)}", content)
    return Chunk(blob=blob, offset=offset, size=size, name=name, checksums=checksums)


def create_blob(expires_at: datetime, size: int = 0) -> Blob:
    prefix = StorageNamespace.get_prefix()
    blob_id = uuid.UUID(prefix + uuid.uuid4().hex[len(prefix) :])
    return Blob.objects.create(id=blob_id, size=size, expires_at=expires_at)


def store(file: Any) -> Blob:
    size = file.seek(0, io.SEEK_END)
    blob = create_blob(timezone.now() + _UNCLAIMED, size)
    content = _Stream(file)
    content.size = size
    save_chunk(blob, 0, content).save()
    return blob


def store_bytes(content: bytes) -> Blob:
    return store(io.BytesIO(content))


def add_checksums(blob: Blob, blame: Blame) -> None:
    """For a file of an earlier release, once it is known to be sound."""
    with blob.open(blame) as file:
        for chunk in blob.chunks.filter(checksums=None):
            blob.chunks.filter(pk=chunk.pk).update(checksums=_checksums_in(file, chunk))
    Damage.objects.filter(blob=blob).delete()


def was_stored_from(blob: Blob, file: Readable) -> bool:
    """By the blob's checksums alone, as its own bytes may be damaged."""
    return size_of(file) == blob.size and all(
        chunk.checksums == _checksums_in(file, chunk) for chunk in blob.chunks.all()
    )


def _checksums_in(file: Readable, chunk: Chunk) -> bytes:
    blocks = spans(chunk.size, BLOCK)
    return checksums_of(read_at(file, chunk.offset + start, stop - start) for start, stop in blocks)


def forget_mended_damage() -> None:
    """The organisers may have put a file back."""
    for damage in Damage.objects.filter(length__gt=0).select_related("blob"):
        with suppress(StorageError), damage.blob.open() as file:
            file.seek(damage.offset)
            file.read(damage.length)
            damage.delete()


def expire_at(when: datetime | None, *blob_ids: Any) -> None:
    Blob.objects.filter(pk__in=[pk for pk in blob_ids if pk]).update(expires_at=when)


def keep(*blobs: Blob | None) -> None:
    expire_at(None, *(blob.pk for blob in blobs if blob))


def discard(*blob_ids: Any) -> None:
    expire_at(timezone.now(), *blob_ids)


def delete_strays(blob: Blob) -> None:
    """Delete what a killed process saved but never recorded."""
    recorded = set(blob.chunks.values_list("name", flat=True))
    for name in storage.names_in(blob.folder):
        if f"{blob.folder}/{name}" not in recorded:
            storage.delete(f"{blob.folder}/{name}")


def delete_expired() -> None:
    expired = Blob.objects.filter(expires_at__lte=timezone.now()).order_by("-size")[:200]
    if not expired:
        return
    with suppress(BackupRunningError), allow_deletion():
        for blob in expired:
            try:
                _delete_if_expired(blob)
            except OperationalError:
                # On a full disk, this one freed too little to commit. The next may free more.
                if not space.is_full():
                    raise


def _delete_if_expired(blob: Blob) -> None:
    # The row goes first, so nothing can claim a blob whose bytes are half gone. An empty stand-in
    # remembers the folder until it is empty.
    with writing():
        if not Blob.objects.filter(pk=blob.pk, expires_at__lte=timezone.now()).delete()[0]:
            return
        Blob.objects.create(pk=blob.pk, expires_at=blob.expires_at)
        if space.is_full():
            delete_strays(blob)  # or there might be no room to commit
    delete_strays(blob)
    storage.delete(blob.folder)
    blob.delete()
