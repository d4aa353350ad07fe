import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.core.files.storage import FileSystemStorage

from leaderboard.storage import NoRoomError


@contextmanager
def full_disk_is_no_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise NoRoomError from error
        raise


def sync_paths(*paths: Path) -> None:
    """Flush files or directories to the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Disk(FileSystemStorage):
    def __init__(self, location: Path) -> None:
        # Like a bucket, it is private and saves under exactly the given name.
        super().__init__(
            location,
            file_permissions_mode=0o600,
            directory_permissions_mode=0o700,
            allow_overwrite=True,
        )

    @full_disk_is_no_room()
    def _save(self, name: str, content: Any) -> str:
        try:
            name = super()._save(name, content)  # type: ignore[misc]
            # The database is about to promise these bytes, also across a power cut.
            sync_paths(Path(self.path(name)), Path(self.path(name)).parent)
        except OSError:
            with suppress(OSError):
                self.delete(name)
            raise
        return name

    def open_at(self, name: str, offset: int) -> Any:
        file = Path(self.path(name)).open("rb", buffering=0)  # noqa: SIM115
        file.seek(offset)
        return file

    def names_in(self, folder: str) -> list[str]:
        return self.listdir(folder)[1] if self.exists(folder) else []

    def list_all_names(self) -> Iterator[str]:
        """Yield DIRECTORY/FILE for each file."""
        for path in Path(self.location).glob("*/*"):
            yield f"{path.parent.name}/{path.name}"

    def free_bytes(self) -> int | None:
        Path(self.location).mkdir(mode=0o700, exist_ok=True)
        return shutil.disk_usage(self.location).free
