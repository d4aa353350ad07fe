import base64
import hashlib
import io
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from typing import IO, Any

import httpx
from zlib_ng import zlib_ng

from leaderboard.client.errors import ServerError
from leaderboard.client.server import Server
from scoring.compatibility import expand_path
from scoring.engine.pipeline import Progress
from scoring.errors import InputError
from scoring.protocol import Values
from scoring.sandbox.files import Limits, ModelFiles, is_model_file

_TUS = {"Tus-Resumable": "1.0.0"}
# Chunks grow on a fast link and shrink on a slow one, so that a drop costs seconds at most.
_SMALLEST_CHUNK, _LARGEST_CHUNK, _CHUNK_SECONDS = 1 << 18, 32 << 20, 4


def send(
    server: Server, predictions: Any, slug: str, details: dict[str, Any], bar: Callable[..., Any]
) -> str:
    """Returns the entry's id."""
    for name, text in details.items():
        # Python hands on an argument's undecodable bytes as halves of surrogate pairs.
        if isinstance(text, str) and re.search(r"[\ud800-\udfff]", text):
            raise InputError(f"{name}: Remove the broken characters.")
    benchmark, values = server.benchmark(slug), Values(details["values"])
    if rules := benchmark.get("rules_url"):
        server.notify(f"The rules of {slug} are at {server.site}{rules}")
    server.call("POST", "submissions/check", json=details)
    with ExitStack() as stack:
        if is_model_file(predictions):
            files = ModelFiles.read(predictions, Limits(**benchmark["model_limits"]))
            fingerprint, details = (
                files.fingerprint,
                details | {"weights_bytes": len(files.weights)},
            )
            file: IO[bytes] = io.BytesIO(files.graph + files.weights)
        elif not benchmark["takes_files"]:
            raise InputError(f"{slug} takes only ONNX models. Give the path of an .onnx file.")
        else:
            file, fingerprint = _checked(predictions, benchmark["clips"], values, bar, stack)
        form = {"fingerprint": fingerprint, "values": values.value}
        check = server.call("POST", f"benchmarks/{slug}/check", data=form).json()
        if check["duplicate_of"]:
            server.notify("Your team has sent this before; that entry is unchanged.")
            return check["duplicate_of"]
        is_path = isinstance(predictions, str | os.PathLike)
        metadata = {
            "benchmark": slug,
            "filename": Path(predictions).name if is_path else "",
            "resume_key": _resume_key(file, fingerprint),
        }
        with bar("Uploading", in_bytes=True) as progress:
            upload = upload_file(server, file, metadata, progress)
    return server.call("POST", "submissions", json=details | {"upload": upload}).json()["id"]


def _checked(
    predictions: Any, clips: int, values: Values, bar: Callable[..., Any], stack: ExitStack
) -> tuple[IO[bytes], str]:
    """A file that the site can read, and the fingerprint of its values."""
    # Here, so that sending a model does not wait for numpy.
    from scoring.arrays.layout import require_not_named_inputs
    from scoring.arrays.local import SlicedArray
    from scoring.arrays.writing import write_npy
    from scoring.engine.steps.checks import survey_of
    from scoring.local import open_as

    source = stack.enter_context(open_as("predictions", predictions, clips))
    require_not_named_inputs(source)
    with bar("Checking") as progress:
        survey = survey_of(source, values, progress)
    survey.check(values)
    if not isinstance(source, SlicedArray):
        return stack.enter_context(expand_path(predictions).open("rb")), survey.fingerprint
    write_npy(source, file := stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
    return file, survey.fingerprint


def upload_file(
    server: Server, file: IO[bytes], metadata: dict[str, str], progress: Progress | None = None
) -> str:
    """Returns the upload's id."""
    size = file.seek(0, os.SEEK_END)
    pairs = (
        f"{key} {_base64(text.encode(errors='replace'))}" for key, text in metadata.items() if text
    )
    headers = _TUS | {"Upload-Length": str(size), "Upload-Metadata": ",".join(pairs)}
    created = server.call("POST", "uploads", headers=headers)
    upload = created.headers["Location"].rpartition("/")[2]
    offset: int | None = int(created.headers["Upload-Offset"])
    chunk = 4 * _SMALLEST_CHUNK
    if offset:
        server.notify(f"Resuming the upload at {100 * offset // size}%.")

    def reached(response: httpx.Response) -> int:
        return int(server.checked(response).headers["Upload-Offset"])

    def send_chunk() -> int:
        nonlocal offset, chunk
        # Until the server answers, we do not know what it has.
        start, offset = offset, None
        if start is None:
            chunk = max(_SMALLEST_CHUNK, chunk // 4)
            start = reached(server.head(f"uploads/{upload}", headers=_TUS))
        if start < size:
            length, began = min(chunk, size - start), time.monotonic()
            start = reached(_patch(server, upload, file, range(start, start + length)))
            fitting = int(length * _CHUNK_SECONDS / max(time.monotonic() - began, 1e-3))
            chunk = max(_SMALLEST_CHUNK, min(fitting, 4 * chunk, _LARGEST_CHUNK))
        offset = start
        return offset

    while offset != size:
        done = server.persist(send_chunk)
        if progress:
            progress(done, size)
    return upload


def _patch(server: Server, upload: str, file: IO[bytes], chunk: range) -> httpx.Response:
    def pieces() -> Iterator[bytes]:
        """Reading them twice is faster than holding them all."""
        file.seek(chunk.start)
        for at in chunk[::_SMALLEST_CHUNK]:
            if len(piece := file.read(count := min(_SMALLEST_CHUNK, chunk.stop - at))) < count:
                raise InputError("The file got shorter while it was being sent.")
            yield piece

    crc = reduce(lambda crc, piece: zlib_ng.crc32(piece, crc), pieces(), 0)
    headers = _TUS | {
        "Content-Type": "application/offset+octet-stream",
        "Content-Length": str(len(chunk)),
        "Upload-Offset": str(chunk.start),
        "Upload-Checksum": f"crc32 {_base64(crc.to_bytes(4, 'big'))}",
    }
    response = server.patch(f"uploads/{upload}", content=pieces(), headers=headers)
    if response.status_code == 409:
        raise ServerError("the upload has moved on")
    return response


def wait_for_rank(server: Server, key: str) -> dict[str, Any]:
    began, said = time.monotonic(), ""
    while (entry := server.entry(key))["status"] in ("queued", "scoring"):
        waited, queue = time.monotonic() - began, entry["queue"]
        news = (
            f"Queued, in place {queue['place']}. {queue['cause']}" if queue["place"] else "Scoring."
        )
        if due := queue.get("due_at"):
            news += f" It should be ranked by about {due[:10]} {due[11:16]} UTC."
        if not queue["worker_alive"]:
            news += " No worker is running. The entry is safe: you need not wait."
        if news != said and waited > 1:
            server.notify(said := news)
        time.sleep(min(2, 0.1 + waited / 40))
    if entry["status"] == "duplicate":
        server.notify(entry["message"])
        return wait_for_rank(server, entry["duplicate_of"])
    if entry["status"] in ("refused", "failed"):
        raise (InputError if entry["status"] == "refused" else ServerError)(
            f"{entry['message']} See {entry['url']}"
        )
    return entry


def _resume_key(file: IO[bytes], fingerprint: str) -> str:
    """The same values can be other bytes: in another layout, or zipped at another time."""
    size = file.seek(0, os.SEEK_END)
    digest = hashlib.sha256(fingerprint.encode())
    for offset in (0, max(0, size - (1 << 16))):
        file.seek(offset)
        digest.update(file.read(1 << 16))
    return digest.hexdigest()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
