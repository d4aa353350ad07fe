"""The upload's peer: an endpoint that only writes the body to disk."""

import os
import tempfile
from typing import Any


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    handle, path = tempfile.mkstemp(dir=".")
    with open(handle, "wb") as file:  # noqa: PTH123
        message: dict[str, Any] = {"more_body": True}
        while message.get("more_body"):
            message = await receive()
            file.write(message["body"])
        if scope["path"] == "/durable":
            file.flush()
            os.fsync(handle)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": path.encode()})
