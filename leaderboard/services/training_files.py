"""Training and validation files for a benchmark that was made from arrays."""

import io
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Download, User
from leaderboard.services import audit, benchmarks, blobs, leak_checks
from leaderboard.services.leak_checks import SecretClips
from leaderboard.services.publication_state import publication_change
from scoring.arrays import ClipSource
from scoring.arrays.writing import write_npz
from scoring.clips.manifest import Clip, Manifest
from scoring.clips.truth import BinaryClips, check_manifest_fits
from scoring.protocol import Role


@dataclass(frozen=True)
class Pair:
    # For messages.
    name: str
    inputs: ClipSource
    truth: ClipSource


def store(
    benchmark: Benchmark, train: Sequence[Pair], val: Pair | None, manifest: Manifest | None
) -> list[Download]:
    """The slow half. Each file is written anew, as an upload may hold other arrays too."""
    if benchmark.prepare_command:
        raise RefusalError("A prepared benchmark keeps the files that it was prepared with.")
    if benchmark.inputs is None:
        raise RefusalError(
            "Add the test inputs first, so that these files can be checked for them."
        )
    for pair in [*train, *filter(None, [val])]:
        if all(map(np.array_equal, pair.inputs.batches(8), pair.truth.batches(8))):
            raise RefusalError(f"In {pair.name}, the inputs equal the truth.")

    files = {
        f"train_{at:03}.npz": {"inputs": p.inputs, "truth": p.truth} for at, p in enumerate(train)
    }
    if val:
        files |= {"val_inputs.npz": {"inputs": val.inputs}, "val_truth.npz": {"truth": val.truth}}
    downloads = [_written(name, arrays) for name, arrays in files.items()]
    if val and manifest:
        check_manifest_fits(manifest, val.truth.clips)
        downloads.append(benchmarks.store_download("val_manifest.json", _public_part(manifest)))
    secrets = [SecretClips.from_truth(dataset) for dataset in benchmark.datasets.all()]
    if benchmark.sealed:
        secrets.append(SecretClips.from_inputs(benchmark))
    candidates = leak_checks.describe_downloads(downloads)
    for candidate, pair in zip(candidates, [*train, *filter(None, [val, val])], strict=True):
        candidate.file_name += f" (from {pair.name})"
    leak_checks.require_no_leak(secrets, candidates)
    return downloads


def _written(name: str, arrays: Mapping[str, ClipSource]) -> Download:
    with tempfile.TemporaryFile() as file:
        write_npz(file, **{key: BinaryClips(clips) for key, clips in arrays.items()})
        return benchmarks.store_download(name, file)


def _public_part(manifest: Manifest) -> io.BytesIO:
    """Without names of recordings, times or splits."""
    groups = list(dict.fromkeys(clip.group for clip in manifest.clips))
    clips = [
        Clip(None, None, None, Role.PUBLIC, f"group-{groups.index(clip.group) + 1}", clip.tags)
        for clip in manifest.clips
    ]
    return io.BytesIO(Manifest(clips).to_json().encode())


@publication_change
def offer(actor: User | None, benchmark: Benchmark, downloads: Sequence[Download]) -> None:
    """They replace all earlier files of their split."""
    for split in {each.name.partition("_")[0] for each in downloads}:
        earlier = benchmark.downloads.filter(name__startswith=f"{split}_")
        blobs.discard(*earlier.values_list("blob", flat=True))
        earlier.delete()
    benchmarks.keep_downloads(benchmark, downloads)
    audit.record(actor, "added files", benchmark, ", ".join(each.name for each in downloads))
