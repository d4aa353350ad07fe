"""A reference model of which clips may be published. Nothing here imports the product."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

WOULD_LEAK = "would leak"
SEALING_PUBLIC_CLIPS = "sealing public clips"
REOPENING_PUBLIC_TRUTH = "reopening with public ground truth"
IMPORTING_PUBLIC_TRUTH = "importing public ground truth"


class ClipNames(NamedTuple):
    """The content of one prepared directory."""

    truth: str
    inputs: str
    val_truth: str
    val_inputs: str


@dataclass(frozen=True)
class ImportedBenchmark:
    slug: str
    clips: ClipNames
    sealed: bool = False
    closed: bool = False
    labelled: bool = False
    files_published: bool = False
    seed_published: bool = False

    def list_public_clips(self):
        if self.seed_published:
            return set(self.clips)
        if not self.files_published:
            return set()
        validation = {self.clips.val_truth, self.clips.val_inputs}
        return validation if self.sealed else validation | {self.clips.inputs}

    def list_secret_clips(self):
        if self.sealed:
            return {self.clips.truth, self.clips.inputs}
        return set() if self.closed or self.has_open_answers else {self.clips.truth}

    @property
    def has_open_answers(self):
        return self.labelled or self.seed_published


@dataclass
class Catalog:
    benchmarks: dict[str, ImportedBenchmark] = field(default_factory=dict)
    # It only grows: taking files back does not make them secret.
    public_clips: set[str] = field(default_factory=set)

    def __repr__(self):
        return f"public clips: {sorted(self.public_clips)}"

    def is_allowed(self, changed):
        public_clips = self.public_clips | changed.list_public_clips()
        benchmarks = (self.benchmarks | {changed.slug: changed}).values()
        if changed.sealed and changed.has_open_answers:
            return False
        return not any(public_clips & benchmark.list_secret_clips() for benchmark in benchmarks)

    def save(self, changed):
        self.benchmarks[changed.slug] = changed
        self.public_clips |= changed.list_public_clips()

    def list_changes(self, **changes):
        """Return each benchmark that `changes` would alter, as it would be afterwards."""
        altered = [replace(benchmark, **changes) for benchmark in self.benchmarks.values()]
        return [benchmark for benchmark in altered if benchmark != self.benchmarks[benchmark.slug]]
