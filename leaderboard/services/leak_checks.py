"""Comparing secret test clips with public clips. It is slow, so each result is stored."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from io import BytesIO
from typing import cast

from leaderboard.models import Benchmark, Blob, Dataset, Download, LeakCheck, Publication
from leaderboard.models.benchmarks import read_layout
from leaderboard.models.blobs import called
from scoring.arrays import ClipSource, read_clips
from scoring.clips.leaks import Leak, find_leaks
from scoring.clips.truth import PackedClips, pack
from scoring.errors import InputError

Content = Publication.Content


@dataclass(frozen=True)
class SecretClips:
    """The public and private test clips in `blob`. Showcase clips are not secret."""

    blob: Blob
    layout: Blob
    is_truth: bool

    @classmethod
    def from_truth(cls, dataset: Dataset) -> "SecretClips":
        return cls(dataset.truth, dataset.layout, is_truth=True)

    @classmethod
    def from_inputs(cls, benchmark: Benchmark) -> "SecretClips":
        # All versions give a clip the same role. The first one keeps the comparisons' keys stable.
        first_version = benchmark.datasets.all()[0]
        return cls(cast(Blob, benchmark.inputs), first_version.layout, is_truth=False)


@dataclass(frozen=True)
class Comparison:
    secret: SecretClips
    # It need not be saved: data is also checked before it is published.
    public: Publication
    # Between two benchmarks, identical clips count even if they are static or nearly blank.
    across_benchmarks: bool = False

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Comparison) and self.key == other.key

    @property
    def key(self) -> str:
        return f"{self.secret.blob.pk}:{self.public.blob_id}:{self.public.content}"


def describe_downloads(downloads: Collection[Download]) -> list[Publication]:
    """Return an unsaved `Publication` for each training or validation file in `downloads`."""
    return [
        Publication(content=Content.DOWNLOAD, blob=download.blob, file_name=download.name)
        for download in downloads
        if _list_array_keys(download.name)
    ]


def _list_array_keys(file_name: str) -> list[str]:
    return [key for key in ("inputs", "truth") if file_name.startswith(("train_", f"val_{key}"))]


def load_results(comparisons: Collection[Comparison]) -> dict[Comparison, Leak | None]:
    """Return the result of each of `comparisons` that has been run."""
    by_key = {comparison.key: comparison for comparison in comparisons}
    results = LeakCheck.objects.in_bulk(by_key)
    return {
        comparison: Leak(**fields) if (fields := results[key].leak) else None
        for key, comparison in by_key.items()
        if key in results
    }


def run_comparisons(comparisons: Collection[Comparison]) -> None:
    """Run those of `comparisons` that have no stored result. Do not hold the write lock."""
    results, batches = load_results(comparisons), defaultdict(list)
    for comparison in comparisons:
        if comparison not in results:
            batches[comparison.secret, comparison.across_benchmarks].append(comparison)
    for batch in batches.values():
        _run_batch(batch)


def _run_batch(batch: Sequence[Comparison]) -> None:
    """All comparisons in `batch` have the same secret clips, which are indexed once."""
    secret = batch[0].secret
    parts = read_layout(secret.layout).parts.values()
    with ExitStack() as stack:
        file = stack.enter_context(secret.blob.open(called("A stored file of test clips")))
        leaks = find_leaks(
            PackedClips(file),
            [clip_index for part in parts for clip_index in part.clips],
            (_open_public_clips(comparison.public, stack) for comparison in batch),
            match_identical=batch[0].across_benchmarks,
        )
        for comparison, leak in zip(batch, leaks, strict=True):
            result = {"leak": asdict(leak) if leak else None}
            LeakCheck.objects.get_or_create(key=comparison.key, defaults=result)


def _open_public_clips(public: Publication, stack: ExitStack) -> dict[str, ClipSource]:
    """Return the arrays of `public`, by their names in messages."""
    file = stack.enter_context(public.blob.open(called(f"The stored copy of {public}")))
    if public.content == Content.DOWNLOAD:
        keys = _list_array_keys(public.file_name)
        return {f"the {key} of {public}": read_clips(file, key=key) for key in keys}
    clips = PackedClips(file)
    if public.layout:
        clips = PackedClips(BytesIO(pack(clips.pick(read_layout(public.layout).showcase)).data))
    return {str(public): clips}


def require_no_leak(secrets: Collection[SecretClips], candidates: Collection[Publication]) -> None:
    """Reject a benchmark's own data if publishing `candidates` would leak its `secrets`."""
    comparisons = [Comparison(secret, public) for secret in secrets for public in candidates]
    run_comparisons(comparisons)
    for comparison, leak in load_results(comparisons).items():
        if leak:
            half = "ground truth" if comparison.secret.is_truth else "inputs"
            raise InputError(
                f"Frame {leak.frame} of the {half} of test clip {leak.clip} is nearly the same as "
                f"frame {leak.source_frame} of clip {leak.source_clip} in {leak.source} (counting "
                "from 0), so publishing would leak it. Cut test clips at least ten frames apart, "
                "from recordings that no other split uses."
            )
