"""gunicorn keeps the processes, and uvicorn runs an event loop in each."""

import gc
import resource
import socket
from typing import Any

import httptools
from celery.platforms import set_pdeathsig
from django import db
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn_worker import UvicornWorker

from leaderboard.web.gateway import Gateway

# Longer than a proxy keeps its connections, or a reuse could race a close.
_SILENT_SECONDS = 150
_LONGEST_HEAD = 1 << 16


class Connection(HttpToolsProtocol):
    """Adds what uvicorn leaves to a proxy: an end for silent peers, and for endless headers.

    It also mends what uvicorn gets wrong with upgrades, HTTP/1.0, Expect and pipelining.
    """

    _head_bytes: int | None = None
    _answering: RequestResponseCycle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # The kernel then drops a peer that takes nothing of a response for so long.
        transport.get_extra_info("socket").setsockopt(
            socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * self.timeout_keep_alive
        )
        self._close_if_silent()

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the last request of a pipeline, and not the one being answered.
        self.cycle = self._answering or self.cycle
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP.")
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > _LONGEST_HEAD:
                self.send_400_response("The request's headers are too long.")
        if self.cycle is None or self.cycle.response_complete:
            self._close_if_silent()

    def _parse(self, data: bytes) -> None:
        """The parser skips the body after an offer to upgrade, so it gets the request again."""
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                data = self._head_without_upgrade() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn

    def _head_without_upgrade(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":  # an upgrade whatever its headers say
            raise httptools.HttpParserError
        kept = b"".join(b"%s: %s\r\n" % pair for pair in self.headers if pair[0] != b"upgrade")
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, kept)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        old_peer = cycle.scope["http_version"] == "1.0"
        if old_peer:
            cycle.waiting_for_100_continue = False  # it would take that for the answer

        async def send(message: Any) -> None:
            if cycle.waiting_for_100_continue:
                cycle.keep_alive = False  # what comes next may be the body, or a new request
            if old_peer:  # it knows no chunks, so the body ends with the connection
                cycle.chunked_encoding = False
                cycle.expected_content_length = len(message.get("body", b""))
            await cycle.send(message)

        super()._start_asgi_task(cycle, lambda scope, receive, _: app(scope, receive, send))

    def _close_if_silent(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )


class Worker(UvicornWorker):
    # Django reads a proxy's headers itself, as the settings say.
    CONFIG_KWARGS = {
        "http": Connection,
        "proxy_headers": False,
        "lifespan": "off",
        "ws": "none",
        "access_log": False,
    }


class Server(BaseApplication):
    def __init__(self, address: str, processes: int) -> None:
        self._options = {
            "bind": address,
            "workers": processes,
            "worker_class": Worker,
            "keepalive": _SILENT_SECONDS,
            "preload_app": True,
            "graceful_timeout": 5,
            "loglevel": "warning",
            "control_socket_disable": True,
            "post_fork": lambda _arbiter, _worker: set_pdeathsig("SIGKILL"),
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Gateway:
        from leaderboard.wsgi import application

        # Each transfer has a socket and a file open, and the usual limit is 1,024.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        get_resolver().check()  # imports every view once, before the fork
        db.connections.close_all()
        gc.freeze()  # so that collections during a request skip all that is loaded by now
        return Gateway(application)
