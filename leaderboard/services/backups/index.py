"""backup.json, which lists the size and the CRC-32 of each file of a backup."""

import json
from functools import partial
from pathlib import Path
from typing import NamedTuple

from leaderboard.errors import RefusalError
from leaderboard.storage.checksums import BLOCK, checksums_of, crc32_of_all

FORMAT = 2
INDEX_NAME = "backup.json"


class FileRecord(NamedTuple):
    size: int
    # In hexadecimal. Format 1 has none.
    crc32: str | None

    def matches(self, actual: "FileRecord") -> bool:
        return self.size == actual.size and self.crc32 in (None, actual.crc32)


def scan_file(path: Path) -> tuple[FileRecord, bytes]:
    """Read the file at `path`. Return its record, and the checksums of its blocks."""
    with path.open("rb") as file:
        checksums = checksums_of(iter(partial(file.read, BLOCK), b""))
        return FileRecord(file.tell(), crc32_of_all(checksums).hex()), checksums


def write_index(directory: Path, records: dict[str, FileRecord]) -> None:
    files = {name: record._asdict() for name, record in records.items()}
    (directory / INDEX_NAME).write_text(json.dumps({"format": FORMAT, "files": files}))


def read_index(directory: Path) -> dict[str, FileRecord]:
    path = directory / INDEX_NAME
    try:
        index = json.loads(path.read_bytes())
        if index["format"] == 1:
            return {name: FileRecord(size, None) for name, size in index["files"].items()}
        if index["format"] == FORMAT:
            return {name: FileRecord(**record) for name, record in index["files"].items()}
    except (FileNotFoundError, NotADirectoryError) as error:
        raise RefusalError(f"{directory} is not a backup: it has no {INDEX_NAME}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RefusalError(f"{path} is corrupt. Restore another backup.") from error
    raise RefusalError(
        f"The backup has format {index['format']}, and this release reads up to {FORMAT}."
    )
