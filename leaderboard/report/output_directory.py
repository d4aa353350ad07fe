"""The output directory of `etide compare`, in which it replaces only its own, unedited files."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from scoring.arrays.atomic import write_atomically
from scoring.compatibility import sha256_of
from scoring.errors import InputError

_CHECKSUM_FILE = ".etide-checksums.json"


@dataclass(frozen=True)
class OutputDirectory:
    path: Path

    def require_writable(self, names: Iterable[str]) -> None:
        """Raise InputError unless the files with these names can be written without any loss."""
        existing = next(filter(Path.exists, (self.path, *self.path.absolute().parents)))
        if not existing.is_dir():
            raise InputError(f"{existing} is a file. Name a directory with --out.")
        try:
            tempfile.TemporaryFile(dir=existing).close()
        except OSError as error:
            raise InputError(f"{existing} is not writable. Choose another --out.") from error
        conflicts = [n for n in names if (self.path / n).exists() and not self.is_generated(n)]
        if conflicts:
            raise InputError(
                f"{self.path} already has {', '.join(sorted(conflicts))}. This command replaces "
                "only files that it wrote and that nobody has edited since; release 0.3.0 and "
                "earlier kept no record of theirs. Move or delete those files, or choose another "
                "--out."
            )

    def is_generated(self, name: str) -> bool:
        """Return whether the file exists, exactly as an earlier run wrote it."""
        path = self.path / name
        return path.is_file() and sha256_of(path) in self._read_checksums().get(name, [])

    def write_files(self, contents: Mapping[str, bytes]) -> None:
        self.require_writable(contents)  # a file may have been edited during the scoring
        checksums = self._read_checksums()
        for name, content in contents.items():
            # The current checksum stays valid, in case this run ends before it replaces the file.
            current = [sha256_of(self.path / name)] if (self.path / name).exists() else []
            checksums[name] = sorted({*current, hashlib.sha256(content).hexdigest()})
        record = json.dumps(checksums, indent=2, sort_keys=True).encode()
        for name, content in {_CHECKSUM_FILE: record, **contents}.items():
            with write_atomically((self.path / name).resolve()) as file:  # through a symbolic link
                file.write(content)

    def _read_checksums(self) -> dict[str, list[str]]:
        try:
            stored = json.loads((self.path / _CHECKSUM_FILE).read_bytes())
            return {name: list(digests) for name, digests in dict(stored).items()}
        except (OSError, ValueError, TypeError):
            return {}
