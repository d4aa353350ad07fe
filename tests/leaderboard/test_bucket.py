"""The bucket, against a small stand-in for an S3-compatible store that drops connections."""

import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from leaderboard.services import blobs
from leaderboard.storage import StorageAwayError

CONTENT = np.random.default_rng(0).bytes(1_000_000)


class Store(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.objects[self.path] = body
        self.answer(200, b"")

    def do_GET(self):
        start = int(re.match(r"bytes=(\d+)-", self.headers["Range"])[1])
        self.server.starts.append(start)
        self.answer(206, self.server.objects[self.path][start:])

    def answer(self, status, body):
        if any("checksum" in name.lower() for name in self.headers):
            status, body = 400, b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.most_bytes])
        self.close_connection = True


@pytest.fixture
def store(db, settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.objects, server.starts, server.most_bytes = {}, [], 300_000
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = {
            "bucket_name": "etide",
            "endpoint_url": f"http://127.0.0.1:{server.server_port}",
            "access_key": "test",
            "secret_key": "test",
            "region_name": "us-east-1",
        }
        bucket = {"BACKEND": "leaderboard.storage.s3.Bucket", "OPTIONS": options}
        settings.STORAGES = settings.STORAGES | {"default": bucket}
        yield server
        server.shutdown()


def test_a_read_that_breaks_off_continues_at_its_offset(store):
    assert blobs.store(io.BytesIO(CONTENT)).read() == CONTENT
    assert store.starts == [0, 300_000, 600_000, 900_000]


def test_a_bucket_that_sends_nothing_is_given_up_on(store):
    blob, store.most_bytes = blobs.store(io.BytesIO(CONTENT)), 0
    with pytest.raises(StorageAwayError):
        blob.read()
