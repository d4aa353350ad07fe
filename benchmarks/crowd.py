"""Slow peers by the hundred, and large exports, on a real site on loopback without a proxy."""

import base64
import resource
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np

from benchmarks.stack import Stack, wait_for
from benchmarks.workload import Clips, seconds, table
from leaderboard import client
from scoring.clips.manifest import Clip, Manifest
from scoring.protocol import Role

UPLOAD_BYTES = 9_999_999
_UPLOADS_FOR_A_TEAM = 50


def begin_upload(stack: Stack, token: str, slug: str, length: int = UPLOAD_BYTES) -> str:
    """Returns its path."""
    headers = {
        "Authorization": f"Bearer {token}",
        "Tus-Resumable": "1.0.0",
        "Upload-Length": str(length),
        "Upload-Metadata": f"benchmark {base64.b64encode(slug.encode()).decode()}",
    }
    created = httpx.post(f"{stack.url}/api/v1/uploads", headers=headers, verify=False)
    return httpx.URL(created.raise_for_status().headers["Location"]).path


def patch_head(path: str, token: str, length: int = UPLOAD_BYTES) -> str:
    return (
        f"PATCH {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
        f"Tus-Resumable: 1.0.0\r\nUpload-Offset: 0\r\nContent-Length: {length}\r\n"
        "Content-Type: application/offset+octet-stream\r\n\r\n"
    )


def connect(stack: Stack, text: str) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", stack.port), timeout=60)
    connection.sendall(text.encode())
    return connection


@contextmanager
def slow_peers(stack: Stack, tokens: list[str], slug: str, count: int) -> Iterator[None]:
    """So many each of uploads at 2 kB a second, unread downloads, and unfinished headers."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as sockets:
        uploads, ended = list[socket.socket](), threading.Event()

        def trickle() -> None:
            while not ended.wait(1):
                for upload in list(uploads):
                    upload.sendall(bytes(2000))

        (thread := threading.Thread(target=trickle)).start()
        try:
            for number in range(count):
                token = tokens[number // _UPLOADS_FOR_A_TEAM]
                head = patch_head(begin_upload(stack, token, slug), token)
                uploads.append(sockets.enter_context(connect(stack, head)))
                download = f"GET /boards/{slug}/data/zeros.bin HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
                for request in (download, "GET / HTTP/1.1\r\nHo"):
                    sockets.enter_context(connect(stack, request))
            wait_for(lambda: len(list(stack.data_dir.glob("incoming/*"))) == count)
            yield
        finally:
            ended.set()
            thread.join()


@contextmanager
def _board(folder: Path, recordings: int, entries: int) -> Iterator[tuple[Stack, list[str]]]:
    clips = max(60, recordings)
    groups = [f"r{number % recordings}" for number in range(clips)]
    with Stack() as stack:
        manifest = Manifest([Clip(None, None, None, Role.PUBLIC, group) for group in groups])
        (stack.folder / "manifest.json").write_text(manifest.to_json())
        truth = str(Clips(clips, truth=True).save(folder))
        stack.seed("benchmark", slug="board", truth=truth, manifest="manifest.json")
        stack.seed("download", slug="board", megabytes=200)
        tokens = stack.seed("members", count=10)
        stack.serve()
        login = {"site": stack.url, "token": tokens[0]}
        key = client.submit(Clips(clips).save(folder), benchmark="board", name="M", **login)["id"]
        with client.connect(**login) as server:
            wait_for(lambda: server.entry(key)["lpips_status"] == "done", 300)
        stack.seed("fill_board", slug="board", total=entries)
        yield stack, tokens


def slow(folder: Path) -> None:
    heads = "Board, median", "Board, 99th percentile", "/healthz, 99th percentile", "Web memory"
    row = table("500 each of slow uploads, unread downloads and unfinished headers", "", *heads)
    with _board(folder, 30, 300) as (stack, tokens), httpx.Client(base_url=stack.url) as visitor:

        def measure(label: str) -> None:
            board, health, end = list[float](), list[float](), time.monotonic() + 30
            while time.monotonic() < end:
                for address, times in (("/boards/board/", board), ("/healthz", health)):
                    # On a new connection each time, as a new visitor would.
                    began = time.perf_counter()
                    visitor.get(address, headers={"Connection": "close"}).raise_for_status()
                    times.append(1e3 * (time.perf_counter() - began))
                time.sleep(0.01)
            found = np.median(board), np.percentile(board, 99), np.percentile(health, 99)
            row(label, *(f"{ms:.1f} ms" for ms in found), f"{sum(stack.web_megabytes()):.0f} MB")

        measure("Without them")
        with slow_peers(stack, tokens, "board", 500):
            for label in ("First 30 s", "Next 30 s", "Last 30 s"):
                measure(label)


def exports(folder: Path) -> None:
    row = table("Exports", "Board", "Format", "Seconds", "Growth of a web process's peak memory")
    for entries, recordings in ((5000, 30), (2000, 1000)):
        with _board(folder, recordings, entries) as (stack, _):
            before = stack.web_megabytes("VmHWM")
            for extension in ("csv", "json"):
                address = f"{stack.url}/boards/board/export.{extension}"
                took = seconds(lambda: httpx.get(address, timeout=120).raise_for_status(), 2)  # noqa: B023
                growth = max(np.subtract(stack.web_megabytes("VmHWM"), before))
                board = f"{entries:,} entries, {recordings:,} recordings"
                row(board, extension.upper(), f"{took:.1f}", f"{growth:.0f} MB")
