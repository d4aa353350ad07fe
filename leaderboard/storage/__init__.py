"""Django storages that can also read from the middle of a file."""


class StorageError(Exception):
    """A stored file cannot be read. Not an OSError, which readers would blame on the user."""


class StorageAwayError(StorageError):
    """The whole storage is full or unreachable; the same request may work later."""


class NoRoomError(StorageAwayError):
    def __init__(self) -> None:
        super().__init__("The server's disk is full. Try again later, or tell the organisers.")
