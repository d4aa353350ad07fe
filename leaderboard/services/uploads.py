"""Receiving predictions or a model in chunks, and checking it before its bulk is sent."""

import hashlib
from collections.abc import Mapping
from datetime import datetime, timedelta
from http import HTTPStatus

from django.conf import settings
from django.core.files import File
from django.db.models import F
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Blob, Damage, Team, Upload, User
from leaderboard.queries.quota import require_may_send
from leaderboard.services import blobs, deletion_lock, reservations
from leaderboard.services.locking import writing
from leaderboard.storage import StorageAwayError, StorageError
from leaderboard.storage.checksums import BLOCK, checksums_of, crc32_of_all
from leaderboard.storage.chunked import storage
from leaderboard.storage.incoming import Incoming
from scoring.arrays import largest_file, read_clips
from scoring.arrays.budget import PARSING
from scoring.arrays.layout import require_not_named_inputs
from scoring.arrays.streams import MissingBytesError, PartialFile, read_at
from scoring.errors import InputError, TooCostlyError
from scoring.protocol import starts_like_model

CHECKSUMS = ("sha256", "sha1", "crc32")
CHECKSUM_MISMATCH = 460
_MOST_OPEN_UPLOADS = 50
_MOST_PIECES = 24
# Each chunk is a file and a row, and a worker opens every one.
_MOST_TINY_CHUNKS, _TINY_CHUNK = 1000, 1 << 15
_HEAD_BYTES = 1 << 16
_LEAST_CHECKING = 4 << 20


def require_taken(benchmark: Benchmark, size: int, *, is_model: bool) -> None:
    if is_model and not benchmark.takes_models:
        raise InputError(
            "This is an ONNX model, and the benchmark takes only predictions. Run the model on the "
            "test inputs, and send its output."
        )
    if not is_model and not benchmark.takes_files:
        raise InputError(
            "The benchmark takes only ONNX models, and this file is not one. Send the .onnx file "
            "that `torch.onnx.export` writes, not zipped."
        )
    if is_model:
        benchmark.model_limits.require_size(size)
    elif size > largest_file(benchmark.clips):
        raise InputError(_too_large(benchmark, size))


def _too_large(benchmark: Benchmark, size: int) -> str:
    return (
        f"The file has {size:,} bytes, more than {benchmark.clips} clips can need "
        f"({largest_file(benchmark.clips):,}). Save the predictions alone."
    )


def check_pieces(
    benchmark: Benchmark, size: int, pieces: Mapping[int, bytes]
) -> tuple[int, int] | None:
    """The worker's own header checks. Returns the offset and length of a further piece to send."""
    if size and not pieces.get(0):
        return 0, min(_HEAD_BYTES, size)
    is_model = starts_like_model(pieces.get(0, b""))
    require_taken(benchmark, size, is_model=is_model)
    if is_model:
        return None
    most_work = _LEAST_CHECKING + PARSING * sum(map(len, pieces.values()))
    try:
        found = read_clips(PartialFile(size, pieces), benchmark.clips, most_work=most_work)
        require_not_named_inputs(found)
    except TooCostlyError:
        pass  # for a web process; a worker may still read it
    except MissingBytesError as missing:
        # Reading on from a piece means inflating a whole inner archive: leave that to the worker.
        reading_on = any(start + len(piece) == missing.offset for start, piece in pieces.items())
        if not reading_on and len(pieces) < _MOST_PIECES:
            return missing.offset, min(max(missing.length, _HEAD_BYTES), size - missing.offset)
    return None


@writing()
def begin(
    user: User,
    benchmark: Benchmark,
    length: int,
    filename: str = "",
    resume_key: str = "",
    metadata: str = "",
) -> Upload:
    team = require_may_send(user, benchmark, length).team
    if length < 1:
        raise RefusalError("The file is empty. Check that saving it finished.", 422)
    # Which kind of file it is shows with its first chunk.
    if not benchmark.takes_files:
        benchmark.model_limits.require_size(length)
    largest_model = benchmark.model_megabytes * 10**6 if benchmark.takes_models else 0
    if length > max(largest_file(benchmark.clips), largest_model):
        raise RefusalError(_too_large(benchmark, length), HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    filename, resume_key = (
        "".join(filter(str.isprintable, t))[:200] for t in (filename, resume_key)
    )
    same = user.uploads.filter(benchmark=benchmark, length=length, resume_key=resume_key)
    if resume_key and (upload := same.first()):
        if remaining_bytes := length - upload.blob.size:
            reservations.require_space_to_start(remaining_bytes, resumed_upload=upload)
        blobs.expire_at(_idle_limit(), upload.pk)
        same.update(filename=filename)
        return upload
    _require_team_allowance(team, length)
    reservations.require_space_to_start(length)
    return Upload.objects.create(
        blob=blobs.create_blob(expires_at=_idle_limit()),
        user=user,
        team=team,
        benchmark=benchmark,
        length=length,
        filename=filename,
        resume_key=resume_key,
        metadata=metadata,
    )


def require_fit(upload: Upload, offset: int, length: int, *, is_on_disk: bool = False) -> int:
    """Reject a chunk of `length` bytes that may not come next. Return the longest that may.

    With `is_on_disk`, the chunk has already reduced the free disk space.
    """
    blob = upload.blob
    if offset != blob.size:
        raise RefusalError(f"The upload is at byte {blob.size}, not {offset}.")
    if offset + length > upload.length:
        raise RefusalError("The chunk goes past the upload's length.", 413)
    if blob.chunks.count() > _MOST_TINY_CHUNKS + blob.size // _TINY_CHUNK:
        raise RefusalError("The chunks are too small. Start again with 256 kB or more.", 400)
    reservations.require_space_for_chunk(0 if is_on_disk else length)
    return upload.length - offset


def append(upload: Upload, offset: int, chunk: File, checksum: tuple[str, bytes] | None) -> None:
    """Save one chunk. Without a checksum, the part of a broken request that arrived is kept."""
    blob, size = upload.blob, chunk.size
    require_fit(upload, offset, size, is_on_disk=isinstance(chunk, Incoming))
    checksums = checksums_of(chunk.chunks(BLOCK))
    if checksum and _digest(chunk, checksum[0], checksums) != checksum[1]:
        raise RefusalError("The chunk was damaged on its way. Send it again.", CHECKSUM_MISMATCH)
    if not size:
        return
    if head := next(chunk.chunks(_HEAD_BYTES)) if offset == 0 else b"":
        _check_head(upload, head)
    stored = blobs.save_chunk(blob, offset, chunk, checksums)
    try:
        with writing():
            _move_on(upload, offset + size)
            stored.save()
            if head:
                Upload.objects.filter(pk=upload.pk).update(is_model=starts_like_model(head))
    except RefusalError:
        storage.delete(stored.name)
        raise


def keep_if_equal(upload: Upload, offset: int, length: int, sha256: bytes) -> None:
    """If these bytes differ from the client's, drop the chunk that they start in and all later."""
    blob = upload.blob
    if offset + length > blob.size:
        raise RefusalError(f"The upload is at byte {blob.size}, not {offset + length}.")
    try:
        with blob.open() as file:
            if hashlib.sha256(read_at(file, offset, length)).digest() == sha256:
                return
    except StorageAwayError:
        raise
    except StorageError:
        pass  # our copy is damaged, so the client sends that part again
    with deletion_lock.allow_deletion():
        with writing():
            dropped = list(blob.chunks.filter(offset__gt=offset - F("size")).order_by("offset"))
            _move_on(upload, dropped[0].offset if dropped else 0)
            blob.chunks.filter(offset__gte=blob.size).delete()
            Damage.objects.filter(blob=blob, offset__gte=blob.size).delete()
            upload.revision += 1
            upload.save(update_fields=["revision"])
        for chunk in dropped:
            storage.delete(chunk.name)


def _move_on(upload: Upload, size: int) -> None:
    """Conditional, as a retry may race the request that it replaces."""
    blob = upload.blob
    as_it_was = Blob.objects.filter(pk=blob.pk, size=blob.size, upload__revision=upload.revision)
    if not as_it_was.update(size=size, expires_at=_idle_limit()):
        raise RefusalError("Another request has moved this upload on.")
    blob.refresh_from_db()


def _digest(chunk: File, algorithm: str, checksums: bytes) -> bytes:
    if algorithm == "crc32":
        return crc32_of_all(checksums)
    hashed = hashlib.new(algorithm)
    for piece in chunk.chunks(1 << 20):
        hashed.update(piece)
    return hashed.digest()


@writing()
def abandon(upload: Upload) -> None:
    # If it was submitted meanwhile, the row is gone and the blob is the entry's.
    if Upload.objects.filter(pk=upload.pk).delete()[0]:
        blobs.discard(upload.pk)


def discard_for_team(user: User, upload_id: str) -> None:
    """Any member may, as unfinished uploads count against the whole team's limit."""
    for upload in Upload.objects.filter(blob__id=upload_id, team__memberships__user=user):
        abandon(upload)


def _idle_limit() -> datetime:
    return timezone.now() + timedelta(hours=settings.UPLOAD_IDLE_HOURS)


def _require_team_allowance(team: Team, length: int) -> None:
    lengths = list(team.uploads.values_list("length", flat=True))
    over = sum(lengths) + length > settings.TEAM_UPLOAD_BYTES
    if lengths and (over or len(lengths) >= _MOST_OPEN_UPLOADS):
        raise RefusalError(
            f"Your team has {len(lengths)} unfinished uploads, of {filesizeformat(sum(lengths))}, "
            "and no room for another. Finish one, or discard one on the team page.",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )


def _check_head(upload: Upload, head: bytes) -> None:
    """Spares clients that skipped the early check the rest of a hopeless upload."""
    try:
        check_pieces(upload.benchmark, upload.length, {0: head})
    except InputError as error:
        abandon(upload)
        raise RefusalError(str(error), HTTPStatus.UNPROCESSABLE_ENTITY) from error
