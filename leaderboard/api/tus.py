"""Resumable uploads: tus 1.0.0, with creation, checksum, expiration and termination."""

import base64
from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django.core.files.base import ContentFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.http import http_date
from ninja import Body, File, Form, Router, UploadedFile
from ninja.decorators import decorate_view

from leaderboard.api import schemas
from leaderboard.api.auth import SIGNED_IN
from leaderboard.errors import RefusalError
from leaderboard.models import Upload
from leaderboard.queries import entries, quota, visibility
from leaderboard.services import uploads
from leaderboard.web import bodies

router = Router(auth=SIGNED_IN, tags=["uploads"])
VERSION = "1.0.0"


def _speak_tus(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def wrapped(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if request.method == "OPTIONS" or request.headers.get("Tus-Resumable") == VERSION:
            response = view(request, **arguments)
        else:
            response = HttpResponse(status=412, headers={"Tus-Version": VERSION})
        response["Tus-Resumable"] = VERSION
        return response

    return wrapped


tus = decorate_view(_speak_tus)


@router.post("/benchmarks/{slug}/check", response=schemas.Check)
def check_before_upload(
    request: Any,
    slug: str,
    size: Form[int | None] = None,
    pieces: File[list[UploadedFile]] = None,  # type: ignore[assignment]
    fingerprint: Form[str] = "",
    values: Form[str] = "",
) -> Any:
    """Hear of a closed benchmark, a spent quota or a wrong header before sending the bulk.

    Name each piece of the file by its offset. Start with its first and last 64 kB, and call again
    with each further piece that `need` asks for.
    """
    benchmark, team = visibility.benchmark_for(request.user, slug), visibility.team_of(request.user)
    known = fingerprint.isalnum() and values.isalpha()
    if team and known and (twin := entries.existing_twin(team.pk, benchmark, fingerprint, values)):
        return {"need": None, "duplicate_of": twin.key}
    quota.require_may_send(request.user, benchmark, size)
    by_offset = {_number(piece.name, "A piece's name"): piece.read() for piece in pieces or []}
    need = None
    if size is not None:
        need = uploads.check_pieces(benchmark, _number(str(size), "size"), by_offset)
    return {"need": need, "duplicate_of": None}


@router.api_operation(["OPTIONS"], "/uploads/", auth=None, include_in_schema=False)
@router.api_operation(["OPTIONS"], "/uploads", auth=None, response={204: None})
@tus
def describe_protocol(request: HttpRequest) -> HttpResponse:
    headers = {
        "Tus-Version": VERSION,
        "Tus-Extension": "creation,checksum,expiration,termination",
        "Tus-Checksum-Algorithm": ",".join(uploads.CHECKSUMS),
    }
    return HttpResponse(status=204, headers=headers)


@router.post("/uploads/", include_in_schema=False)  # as many tus clients are set up
@router.post("/uploads", response={201: None})
@tus
def create_upload(request: Any) -> HttpResponse:
    """`Upload-Metadata` names the `benchmark`, and optionally `filename` and `resume_key`.

    A `resume_key` that you have used for an unfinished upload gives that upload's address again.
    """
    header = request.headers.get("Upload-Metadata", "")
    pairs = (pair.strip().partition(" ") for pair in header.split(",") if pair.strip())
    metadata = {key: _decode(value).decode(errors="replace") for key, _, value in pairs}
    if not metadata.get("benchmark", "").isprintable() or "benchmark" not in metadata:
        raise RefusalError("Upload-Metadata must name the benchmark.", 400)
    upload = uploads.begin(
        request.user,
        visibility.benchmark_for(request.user, metadata["benchmark"]),
        _number(request.headers.get("Upload-Length"), "Upload-Length"),
        metadata.get("filename", ""),
        metadata.get("resume_key", ""),
        header,
    )
    address = reverse("api:get_upload_offset", args=[upload.pk])
    return _progress(upload, 201, Location=request.build_absolute_uri(address))


@router.api_operation(["HEAD"], "/uploads/{upload_id}", response={200: None})
@tus
def get_upload_offset(request: Any, upload_id: UUID) -> HttpResponse:
    upload = _own(request, upload_id)
    headers = {"Upload-Length": str(upload.length), "Upload-Metadata": upload.metadata}
    return _progress(upload, 200, **headers)


@router.patch("/uploads/{upload_id}", response={204: None})
@tus
def append_to_upload(request: Any, upload_id: UUID) -> HttpResponse:
    """Send `Upload-Checksum` with each chunk: a damaged one gets status 460, and is not kept."""
    upload = _own(request, upload_id)
    if request.content_type != bodies.TUS_CONTENT_TYPE:
        raise RefusalError(f"Content-Type must be {bodies.TUS_CONTENT_TYPE}.", 415)
    checksum = None
    if header := request.headers.get("Upload-Checksum"):
        algorithm, _, digest = header.partition(" ")
        if algorithm not in uploads.CHECKSUMS:
            raise RefusalError(f"Checksums are {', '.join(uploads.CHECKSUMS)}.", 400)
        checksum = algorithm, _decode(digest)
    offset = _number(request.headers.get("Upload-Offset"), "Upload-Offset")
    if bodies.is_asking(request):
        return bodies.go_on(uploads.require_fit(upload, offset, bodies.declared_length(request)))
    chunk = request.META.get(bodies.RECEIVED) or ContentFile(request.read())
    uploads.append(upload, offset, chunk, checksum)
    return _progress(upload, 204)


@router.post("/uploads/{upload_id}/match", response={204: None})
def match_upload(request: Any, upload_id: UUID, part: Body[schemas.Part]) -> HttpResponse:
    """Compare a part of your file with what has arrived. If they differ, the upload is cut back.

    That changes `Upload-Revision`. Send that header with later requests: they then get status 410
    if someone else has cut the upload back to continue with another file.
    """
    upload = _own(request, upload_id)
    uploads.keep_if_equal(upload, part.offset, part.length, _decode(part.sha256))
    return _progress(upload, 204)


@router.delete("/uploads/{upload_id}", response={204: None})
@tus
def discard_upload(request: Any, upload_id: UUID) -> HttpResponse:
    uploads.abandon(_own(request, upload_id))
    return HttpResponse(status=204)


@router.post("/uploads/{upload_id}", include_in_schema=False)
@tus
def override_method(request: Any, upload_id: UUID) -> HttpResponse:
    """tus's way round proxies and clients that cannot send PATCH or DELETE."""
    views = {"HEAD": get_upload_offset, "PATCH": append_to_upload, "DELETE": discard_upload}
    view = views.get(request.headers.get("X-HTTP-Method-Override", ""))
    return view(request, upload_id) if view else HttpResponse(status=405)


def _own(request: Any, upload_id: UUID) -> Upload:
    upload = get_object_or_404(
        request.user.uploads.select_related("blob", "benchmark"), pk=upload_id
    )
    if request.headers.get("Upload-Revision", str(upload.revision)) != str(upload.revision):
        raise RefusalError("This upload was continued elsewhere with another file.", 410)
    return upload


def _progress(upload: Upload, status: int, **headers: str) -> HttpResponse:
    headers |= {"Upload-Offset": str(upload.blob.size), "Upload-Revision": str(upload.revision)}
    if upload.blob.expires_at:
        headers["Upload-Expires"] = http_date(upload.blob.expires_at.timestamp())
    return HttpResponse(status=status, headers=headers)


def _number(text: str | None, name: str) -> int:
    if not text or not text.isdecimal() or len(text) > 18:
        raise RefusalError(f"{name} must be a number of bytes.", 400)
    return int(text)


def _decode(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError as error:
        raise RefusalError("A header's value is not Base64.", 400) from error
