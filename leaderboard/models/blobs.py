import secrets
import uuid
from collections.abc import Callable

from django.db import models

from leaderboard.snapshots import after_reading
from leaderboard.storage import StorageError
from leaderboard.storage.chunked import ChunkedFile, Fault, StoredChunk

# Gives the error that the reader of a file is to get.
Blame = Callable[[Fault], Exception]


def called(name: str) -> Blame:
    return lambda fault: StorageError(f"{name} {fault.cause}.")


_ANY_FILE = called("A stored file")


class StorageNamespace(models.Model):
    """The one row that identifies this site's files in a storage that others may use too."""

    # The first hexadecimal digits of each new blob's id, and so of its directory's name.
    prefix = models.CharField(max_length=10)

    @classmethod
    def get_prefix(cls) -> str:
        return cls.objects.get_or_create(pk=1, defaults={"prefix": secrets.token_hex(5)})[0].prefix


class Blob(models.Model):
    """A stored file. It stays in the chunks that it arrived in, so nothing is ever copied."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    size = models.BigIntegerField(default=0)
    # The sweeper deletes it then; never, if null.
    expires_at = models.DateTimeField(null=True, db_index=True)

    @property
    def folder(self) -> str:
        return self.id.hex

    def open(self, blame: Blame = _ANY_FILE) -> ChunkedFile:
        def error_for(fault: Fault) -> Exception:
            after_reading(lambda: self.note(fault))
            return blame(fault)

        chunks = self.chunks.order_by("offset").values_list(*StoredChunk._fields)
        return ChunkedFile([StoredChunk(*chunk) for chunk in chunks], error_for)

    def read(self, blame: Blame = _ANY_FILE) -> bytes:
        with self.open(blame) as file:
            return file.read(file.size)

    def note(self, fault: Fault) -> None:
        # It may have expired while it was being read.
        if Blob.objects.filter(pk=self.pk, size__gt=0).exists():
            found = {"offset": fault.offset, "length": fault.length, "cause": fault.cause}
            Damage.objects.update_or_create(blob=self, defaults=found)


class Chunk(models.Model):
    blob = models.ForeignKey(Blob, models.CASCADE, related_name="chunks")
    offset = models.BigIntegerField()
    size = models.BigIntegerField()
    name = models.CharField(max_length=100)
    # Null if an earlier release stored it, until a worker has checked the file by its digest.
    checksums = models.BinaryField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["blob", "offset"], name="one_chunk_there")]


class Damage(models.Model):
    """What a reader has found. It stands until the file is put back, replaced or deleted."""

    blob = models.OneToOneField(Blob, models.CASCADE, primary_key=True)
    # The bytes to read again to see if it still stands. 0 bytes if only a digest told.
    offset = models.BigIntegerField()
    length = models.BigIntegerField()
    cause = models.TextField()
    found_at = models.DateTimeField(auto_now_add=True)
