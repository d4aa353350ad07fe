"""Every file that a job reads is opened here, so that no stage can score damaged data.

The reader checks each block. A file of an earlier release has no checksums for that. It is first
checked whole, by the digest that it has, and gets them then.
"""

from collections.abc import Callable
from typing import cast

from leaderboard.models import Benchmark, Blob, Dataset, Submission
from leaderboard.models.blobs import Blame, called
from leaderboard.services import blobs
from leaderboard.storage import StorageError
from leaderboard.storage.chunked import ChunkedFile, Fault
from scoring.arrays import read_clips
from scoring.clips.truth import digest_of, digests_in
from scoring.engine.steps.checks import survey_of
from scoring.errors import InputError
from scoring.protocol import Values
from scoring.sandbox.files import ModelFiles


class EntryFileError(StorageError):
    """The entry's own file cannot be read just now, although the benchmark's files can."""


class LostEntryError(Exception):
    """The entry's file is gone or damaged, so no other try can score it."""


def open_truth(dataset: Dataset) -> ChunkedFile:
    def is_sound(file: ChunkedFile) -> bool:
        return digest_of(digests_in(file), dataset.manifest()) == dataset.digest

    return _open(dataset.truth, called("The benchmark's stored truth"), is_sound, dataset.layout)


def open_inputs(benchmark: Benchmark) -> ChunkedFile:
    def is_sound(file: ChunkedFile) -> bool:
        return digest_of(digests_in(file)) == benchmark.inputs_digest

    return _open(cast(Blob, benchmark.inputs), called("The benchmark's file of inputs"), is_sound)


def open_sent(entry: Submission) -> ChunkedFile:
    """The predictions or the model that were sent."""

    def is_sound(file: ChunkedFile) -> bool:
        # It has a fingerprint only from its first score on.
        return not entry.fingerprint or fingerprint_of(entry, file) == entry.fingerprint

    blame = _on_entry("The entry's stored file", "Sending the same file again mends the entry.")
    return _open(_kept(entry.predictions), blame, is_sound)


def open_made(blob: Blob | None) -> ChunkedFile:
    """What an earlier job of the entry has stored: statistics, or a model's output."""
    return _kept(blob).open(_on_entry("A stored result", "The organisers can re-score the entry."))


def _read_model(entry: Submission, file: ChunkedFile) -> ModelFiles:
    graph, weights = file.read(file.size - entry.weights_bytes), file.read(entry.weights_bytes)
    return ModelFiles(graph, weights, entry.filename or ModelFiles.name)


def sent_model(entry: Submission) -> ModelFiles:
    with open_sent(entry) as file:
        return _read_model(entry, file)


def fingerprint_of(entry: Submission, file: ChunkedFile) -> str | None:
    """None if the file cannot be scored."""
    if entry.is_model:
        return _read_model(entry, file).fingerprint
    try:
        clips = read_clips(file, entry.benchmark.clips)
        return survey_of(clips, Values(entry.values)).fingerprint
    except InputError:
        return None


def _kept(blob: Blob | None) -> Blob:
    if blob is None:
        raise LostEntryError("The entry's file has expired.")
    return blob


def _on_entry(name: str, remedy: str) -> Blame:
    def blame(fault: Fault) -> Exception:
        return (LostEntryError if fault.changed else EntryFileError)(
            f"{name} {fault.cause}. {remedy}"
        )

    return blame


def _open(
    blob: Blob, blame: Blame, is_sound: Callable[[ChunkedFile], bool], *covered_too: Blob
) -> ChunkedFile:
    if blob.chunks.filter(checksums=None).exists():
        with blob.open(blame) as file:
            if not is_sound(file):
                blob.note(fault := Fault(0, 0, "is damaged", changed=True))
                raise blame(fault)
        for each in (*covered_too, blob):
            blobs.add_checksums(each, blame)
    return blob.open(blame)
