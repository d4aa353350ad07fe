"""Creating a benchmark, and adding a corrected version of its truth."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Model

from leaderboard.details import Visibility
from leaderboard.errors import RefusalError
from leaderboard.models import (
    Benchmark,
    Blob,
    Dataset,
    Download,
    Edition,
    Publication,
    Submission,
    User,
)
from leaderboard.services import audit, blobs, leak_checks, moderation, submissions
from leaderboard.services.publication_state import publication_change
from scoring import protocol
from scoring.arrays import ClipSource
from scoring.arrays.source import pick
from scoring.clips.baselines import BASELINES
from scoring.clips.layout import Layout, Part
from scoring.clips.manifest import Manifest, Origin
from scoring.clips.truth import PackedClips, check_manifest_fits, digest_of, write_packed
from scoring.engine import pictures
from scoring.errors import InputError
from scoring.protocol import Role


@dataclass(frozen=True)
class Material:
    truth: ClipSource
    inputs: ClipSource | None = None
    manifest: Manifest | None = None
    # Open files to offer for download, by name.
    files: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Stored:
    """Checked and in storage, but part of no benchmark yet: it expires unless it becomes so."""

    clips: int
    dataset: Dataset
    inputs: Blob | None
    inputs_digest: str
    downloads: list[Download]
    open_answers: bool


def store(material: Material, correcting: Benchmark | None = None) -> Stored:
    """The slow half, which needs no lock."""
    manifest, clips = material.manifest, material.truth.clips
    check_manifest_fits(manifest, clips)
    origin = manifest.origin if manifest else Origin()
    if manifest:
        manifest.check_no_leaks()
        if not manifest.numbers(Role.PUBLIC):
            raise InputError("The manifest has no public clips, so there would be no board.")
        if origin.open_answers and manifest.numbers(Role.PRIVATE):
            raise InputError("These clips' answers are open to everyone, so none can be private.")

    with tempfile.TemporaryFile() as truth_bits, tempfile.TemporaryFile() as input_bits:
        truth_digests = write_packed(material.truth, truth_bits)
        input_digests = write_packed(material.inputs, input_bits) if material.inputs else []
        if truth_digests == input_digests:
            raise InputError("The inputs equal the truth: publishing them would give it away.")
        inputs = PackedClips(input_bits) if material.inputs else None
        layout = Layout.of(clips, manifest, inputs)
        showcase = layout.showcase
        dataset = Dataset(
            digest=digest_of(truth_digests, manifest),
            preparation=origin.preparation,
            truth=blobs.store(truth_bits),
            layout=blobs.store_bytes(layout.to_json().encode()),
            showcase_clips=len(showcase),
        )
        for role in (Role.PUBLIC, Role.PRIVATE):
            part = layout.parts.get(role, Part([], None, {}))
            setattr(dataset, f"{role}_clips", len(part.clips))
            setattr(dataset, f"{role}_groups", len(set(part.groups or [])))
        if showcase:
            shown = pick(inputs, showcase) if inputs else None
            sheet = pictures.truth_sheet(shown, pick(PackedClips(truth_bits), showcase))
            dataset.showcase = blobs.store_bytes(sheet)
        inputs_blob = blobs.store(input_bits) if inputs else None

    downloads = [store_download(name, file) for name, file in material.files.items()]
    existing_downloads = correcting.downloads.all() if correcting else []
    _require_publishable(dataset, inputs_blob, [*downloads, *existing_downloads])
    digest = digest_of(input_digests) if inputs else ""
    return Stored(clips, dataset, inputs_blob, digest, downloads, origin.open_answers)


def _require_publishable(
    dataset: Dataset, inputs: Blob | None, downloads: Sequence[Download]
) -> None:
    """Reject data whose own inputs, showcase clips or downloads would leak its ground truth."""
    content, candidates = Publication.Content, []
    if inputs:
        candidates.append(Publication(content=content.TEST_INPUTS, blob=inputs))
    if dataset.showcase:
        candidates.append(
            Publication(content=content.SHOWCASE, blob=dataset.truth, layout=dataset.layout)
        )
    candidates += leak_checks.describe_downloads(downloads)
    leak_checks.require_no_leak([leak_checks.SecretClips.from_truth(dataset)], candidates)


def store_download(name: str, file: Any) -> Download:
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Download(name=name, sha256=digest, blob=blobs.store(file))


def keep_downloads(benchmark: Benchmark, downloads: Sequence[Download]) -> None:
    blobs.keep(*(download.blob for download in downloads))
    for download in downloads:
        download.benchmark = benchmark
        _reset_for_insert(download)
        download.save()


def _reset_for_insert(row: Model) -> None:
    """Discard the primary key that a rolled-back `publication_change` may have given `row`."""
    row.pk, row._state.adding = None, True


@publication_change
def create(actor: User | None, benchmark: Benchmark, stored: Stored, backbone: str) -> None:
    _reset_for_insert(benchmark)
    benchmark.edition = None
    benchmark.clips, benchmark.prepared_openly = stored.clips, stored.open_answers
    benchmark.full_clean()
    benchmark.save()
    benchmark.edition = Edition.objects.create(
        dataset=_add_dataset(benchmark, stored.dataset),
        protocol_version=protocol.VERSION,
        backbone=backbone,
        published=True,
    )
    _adopt_inputs(benchmark, stored)
    moderation.set_takes(benchmark, benchmark.takes)  # rejects models if there are no inputs
    audit.record(actor, "created", benchmark, benchmark.live.signature)


def _adopt_inputs(benchmark: Benchmark, stored: Stored) -> None:
    """With them come the downloads and the baselines."""
    benchmark.inputs, benchmark.inputs_digest = stored.inputs, stored.inputs_digest
    benchmark.save()
    blobs.keep(stored.inputs)
    keep_downloads(benchmark, stored.downloads)
    add_missing_baselines(benchmark)


def add_missing_baselines(benchmark: Benchmark) -> None:
    present = set(benchmark.submissions.filter(team=None).values_list("baseline", flat=True))
    for key, baseline in BASELINES.items():
        if key in present or not benchmark.inputs_id:
            continue
        entry = Submission(
            benchmark=benchmark,
            baseline=key,
            name=baseline.name,
            description=baseline.description,
            values=baseline.values,
            visibility=Visibility.PUBLIC,
        )
        submissions.queue_for_scoring(entry)


@publication_change
def add_version(actor: User | None, benchmark: Benchmark, stored: Stored) -> str:
    """Add corrected truth, or inputs that were missing, or both. Returns what was done."""
    benchmark = Benchmark.objects.get(pk=benchmark.pk)
    if benchmark.inputs_digest and not stored.inputs_digest:
        raise RefusalError("Give the inputs too, so that they can be compared with the old ones.")
    other_inputs = benchmark.inputs_digest not in ("", stored.inputs_digest)
    if other_inputs or stored.clips != benchmark.clips:
        raise RefusalError(
            "The inputs differ, so existing entries do not answer them. Make it a new benchmark."
        )
    if _roles(stored.dataset) != _roles(benchmark.live.dataset):
        raise RefusalError(
            "The clips' roles differ, which would show or count clips that were held back. "
            "Keep each clip's role, or make it a new benchmark."
        )
    done = []
    if stored.inputs and not benchmark.inputs:
        _adopt_inputs(benchmark, stored)
        audit.record(actor, "added inputs", benchmark)
        done.append("The inputs are stored, with their baselines queued. Publish data offers them.")
    if stored.open_answers:
        moderation.update_benchmark(benchmark, {"prepared_openly": True})
    if not (same := benchmark.datasets.filter(digest=stored.dataset.digest).first()):
        dataset = _add_dataset(benchmark, stored.dataset)
        audit.record(actor, "added truth", benchmark, str(dataset))
        done.append(f"Version {dataset.version} is stored. Re-score to use it.")
    elif not done:
        raise RefusalError(f"This truth is already version {same.version} of the benchmark.")
    return " ".join(done)


def _roles(dataset: Dataset) -> list[Role]:
    manifest = dataset.manifest()
    return (
        [clip.role for clip in manifest.clips] if manifest else [Role.PUBLIC] * dataset.public_clips
    )


def _add_dataset(benchmark: Benchmark, dataset: Dataset) -> Dataset:
    dataset.benchmark, dataset.version = benchmark, benchmark.datasets.count() + 1
    _reset_for_insert(dataset)
    dataset.save()
    blobs.keep(dataset.truth, dataset.layout, dataset.showcase)
    return dataset
