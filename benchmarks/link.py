"""A loopback relay that limits what a client sends, as a slow uplink does."""

import socket
import threading
import time
from contextlib import suppress


def limited_link(port: int, megabits: float) -> int:
    """Returns the port that leads to `port`. It lasts as long as this process."""
    listener = socket.create_server(("127.0.0.1", 0))

    def copy(source: socket.socket, target: socket.socket, seconds_a_byte: float) -> None:
        due = 0.0
        with suppress(OSError), target:
            while data := source.recv(1 << 16):
                # A late wake-up is made good, but an idle link saves nothing up.
                due = max(due, time.monotonic() - 0.005) + len(data) * seconds_a_byte
                time.sleep(max(0, due - time.monotonic()))
                target.sendall(data)

    def accept() -> None:
        while True:
            near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for ends in ((near, far, 8 / (megabits * 1e6)), (far, near, 0)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return listener.getsockname()[1]
