"""What goes through a child's pipes: a small JSON object, then any number of bytes."""

import json
import struct
from typing import IO, Any

_LENGTHS = struct.Struct("<IQ")
_LONGEST_OBJECT = 1 << 13


def send(pipe: IO[bytes], message: dict[str, Any], data: Any = b"") -> None:
    text, data = json.dumps(message).encode(), memoryview(data).cast("B")
    pipe.write(_LENGTHS.pack(len(text), len(data)) + text)
    pipe.write(data)
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[dict[str, Any], int]:
    """The object, and how many bytes follow it.

    Raises EOFError if the other end has gone, and ValueError if it sends nonsense.
    """
    text_length, data_length = _LENGTHS.unpack(fill(pipe, bytearray(_LENGTHS.size)))
    if text_length > _LONGEST_OBJECT:
        raise ValueError("The message is too long.")
    try:
        message = json.loads(fill(pipe, bytearray(text_length)))
    except RecursionError as error:
        raise ValueError("The message is nested too deeply.") from error
    if not isinstance(message, dict):
        raise ValueError("The message is not an object.")
    return message, data_length


def fill(pipe: Any, buffer: Any) -> Any:
    if pipe.readinto(buffer) < memoryview(buffer).nbytes:
        raise EOFError
    return buffer
