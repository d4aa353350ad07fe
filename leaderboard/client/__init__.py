"""Submitting from Python. Heavy imports wait until they are needed, for the command's sake."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from leaderboard.client import credentials

if TYPE_CHECKING:
    from leaderboard.client.server import Server


def connect(
    site: str | None = None,
    token: str | None = None,
    notify: Callable[[str], None] = lambda _: None,
) -> "Server":
    from leaderboard.client.server import Server

    return Server(*credentials.find(site, token), notify)


def submit(
    predictions: Any,
    *,
    benchmark: str,
    name: str,
    values: str = "logits",
    visibility: str = "private",
    wait: bool = True,
    site: str | None = None,
    token: str | None = None,
    progress_bar: Callable[..., Any] = lambda *_, **__: nullcontext(),
    notify: Callable[[str], None] = lambda _: None,
    **details: Any,
) -> dict[str, Any]:
    """Check and upload a path, array, tensor or ONNX file. Returns the entry, with its `rank`.

    `details` are `description`, `paper_url`, `code_url`, `parameters_millions`, `latency_ms` and
    `extra_data`. Raises `InputError` for what you can put right, and `ServerError` for the rest.
    """
    from leaderboard.client.submitting import send, wait_for_rank

    details |= {"name": name, "values": values, "visibility": visibility}
    with connect(site, token, notify) as server:
        key = send(server, predictions, benchmark, details, progress_bar)
        return wait_for_rank(server, key) if wait else server.entry(key)
