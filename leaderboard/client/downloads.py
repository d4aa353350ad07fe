import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from leaderboard.client.errors import ServerError
from leaderboard.client.server import Server
from scoring.arrays.atomic import write_atomically
from scoring.compatibility import sha256_of
from scoring.errors import InputError


def download_files(
    server: Server, slug: str, folder: Path, patterns: Sequence[str], bar: Callable[..., Any]
) -> list[Path]:
    """Fetch the files that the folder lacks, and check all of them against their checksums."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder with --out.")
    benchmark = server.benchmark(slug)
    listing = server.fetch(f"benchmarks/{slug}/downloads")
    if not listing["files"]:
        raise InputError(f"The organisers have not published the files of {slug}.")
    names = [file["name"] for file in listing["files"]]
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in names):
            raise InputError(f"No file is named like {pattern!r}. There are: {', '.join(names)}.")
    files = [file for file in listing["files"] if any(fnmatch(file["name"], p) for p in patterns)]

    paths = [folder / Path(file["name"]).name for file in files]
    for file, path in zip(files, paths, strict=True):
        if path.exists():
            if sha256_of(path) != file["sha256"]:
                raise InputError(
                    f"{path} is not the benchmark's file. Move it, or use another --out."
                )
            with suppress(OSError):  # a read-only copy can still be checked
                _get_partial_path(path).unlink()
        elif file["url"] is None:
            raise InputError(
                f"This benchmark publishes its seed, not its files. Make them from your own copy "
                f"of the data with `{listing['prepare_command']}`, then check them by running this "
                "command with `--out DIR/public`."
            )
        else:
            folder.mkdir(parents=True, exist_ok=True)
            with bar(path.name, in_bytes=True) as progress:
                _fetch(server, file, path, progress)
    # `etide compare` takes its captions and references from this.
    if not (about := folder / "dataset.json").exists():
        facts = {key: benchmark[key] for key in ("name", "credit", "licence", "simulated")}
        with suppress(OSError), write_atomically(about) as about_file:
            about_file.write(json.dumps(facts, indent=2).encode())
    return paths


def _get_partial_path(path: Path) -> Path:
    """An interrupted download keeps this file, and the next one resumes from it."""
    return path.with_name(f"{path.name}.part")


def _fetch(server: Server, file: dict[str, Any], path: Path, progress: Any) -> None:
    draft = _get_partial_path(path)
    draft.touch()

    def fetch_rest(offset: int) -> None:
        headers = {"Range": f"bytes={offset}-"}
        with server.stream("GET", server.site + file["url"], headers=headers) as response:
            resumed = server.checked(response).status_code == 206
            with draft.open("ab" if resumed else "wb") as out:
                for data in response.iter_bytes():
                    out.write(data)
                    if progress:
                        progress(out.tell(), file["bytes"])

    def step() -> None:
        if (offset := draft.stat().st_size) < file["bytes"]:
            fetch_rest(offset)

    server.persist(step)
    if sha256_of(draft) != file["sha256"]:
        draft.unlink()
        raise ServerError(f"{path.name} arrived damaged. Run the command again.")
    draft.rename(path)
