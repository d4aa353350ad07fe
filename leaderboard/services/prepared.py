"""Importing a folder that `etide prepare` wrote."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark
from leaderboard.services import audit, benchmarks, moderation
from leaderboard.services.publication_state import run_publication_change
from scoring.arrays import read_clips
from scoring.arrays.files import open_file
from scoring.clips.manifest import Manifest
from scoring.errors import InputError
from scoring.protocol import Backbone

FORMAT = 1


def import_folder(
    folder: Path,
    slug: str,
    backbone: str | None,
    more_files: Mapping[str, Any] | None = None,
    publish: str | None = None,
    **fields: Any,
) -> tuple[Benchmark, str]:
    """Make a benchmark; or, if the slug is taken, add to it and also return what was added.

    `fields` are set on the benchmark in both cases. `publish` is "files" or "seed". The import, the
    fields and the publication are one transaction.
    """
    about = read_about(folder)
    private = _read_json(folder / "private/preparation.json")
    existing = Benchmark.objects.filter(slug=slug).first()
    described = {
        key: about[key] for key in ("name", "description", "credit", "licence", "simulated")
    }
    # The standard seed is in the command already.
    seed = "" if private.get("open_answers") else str(private["seed"])
    benchmark = Benchmark(
        slug=slug, seed=seed, prepare_command=about["command"], **described | fields
    )
    benchmark.full_clean(exclude=["clips"], validate_unique=False)
    if existing and backbone not in (None, existing.live.backbone):
        raise RefusalError(
            f"{slug} uses --lpips {existing.live.backbone}. To change that, import without --lpips "
            "and choose the backbone when you re-score."
        )

    with ExitStack() as stack:
        public = _checked_files(folder / "public", about["files"], stack)
        secret = _checked_files(folder / "private", private["files"], stack)
        truth = read_clips(secret["test_truth.npz"], key="truth")
        material = benchmarks.Material(
            truth=truth,
            inputs=read_clips(public["test_inputs.npz"], truth.clips, "inputs"),
            manifest=Manifest.from_json((folder / "private/test_manifest.json").read_bytes()),
            files={} if existing and existing.inputs else public | dict(more_files or {}),
        )
        stored = benchmarks.store(material, existing)

    def save_import() -> str:
        message = ""
        if existing:
            message = benchmarks.add_version(None, existing, stored)
            if fields:
                moderation.update_benchmark(existing, fields)
                changes = "; ".join(f"{name}: {value}" for name, value in fields.items())
                audit.record(None, "edited", existing, changes)
        else:
            # A challenge needs its closing time before anyone enters.
            benchmark.listed = fields.get("listed", stored.dataset.private_clips == 0)
            benchmarks.create(None, benchmark, stored, backbone or Backbone.ALEX)
        if publish:
            moderation.publish_data(None, existing or benchmark, publish)
        return message

    message = run_publication_change(save_import)
    benchmark = Benchmark.objects.get(slug=slug)
    offered_digests = set(benchmark.downloads.values_list("sha256", flat=True))
    if any(file["sha256"] not in offered_digests for file in about["files"].values()):
        message += " The benchmark keeps its earlier downloads, although these files differ."
    return benchmark, message


def read_about(folder: Path) -> dict[str, Any]:
    return _read_json(folder / "public/dataset.json")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path}. Give the folder that `etide prepare` wrote, which holds public/ "
            "and private/."
        ) from error
    if document.get("format") != FORMAT:
        raise InputError(
            f"{path} has format {document.get('format')}; this release reads {FORMAT}."
        )
    return document


def _checked_files(folder: Path, listed: Mapping[str, Any], stack: ExitStack) -> dict[str, Any]:
    files: dict[str, Any] = {}
    for name, recorded in listed.items():
        if Path(name).name != name:
            raise InputError(f"{name!r} is listed, but is not a file of {folder}.")
        files[name] = stack.enter_context(open_file(folder / name))
        if hashlib.file_digest(files[name], "sha256").hexdigest() != recorded["sha256"]:
            raise InputError(
                f"{folder / name} does not match its checksum: it was changed, or copied "
                "incompletely. To use files that you have corrected, upload them in the admin."
            )
    return files
