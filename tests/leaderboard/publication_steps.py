"""The steps that import benchmarks and publish their data, and the check by downloading."""

import io
import re
from dataclasses import replace

import numpy as np
from django.core.management import CommandError, call_command
from django.test import Client

from leaderboard.models import Benchmark
from tests.leaderboard import publication_rules as rules
from tests.leaderboard.prepared_directories import make_clip, write_prepared_directory
from tests.leaderboard.publication_rules import Catalog, ClipNames, ImportedBenchmark
from tests.leaderboard.step_registry import step

FILE_NAMES = ["test_inputs.npz", "test_truth.npz", "val_inputs.npz", "val_truth.npz"]
MAX_BENCHMARKS = 8


def make_clip_names(index):
    """The validation files of each directory are the test clips of the one before."""
    return ClipNames(f"truth{index}", f"inputs{index}", f"truth{index - 1}", f"inputs{index - 1}")


def list_imports(world):
    """A new directory, or one that has been imported under another slug."""
    count = len(world.catalog.benchmarks)
    if count >= MAX_BENCHMARKS:
        return []
    imported = [benchmark.clips for benchmark in world.catalog.benchmarks.values()]
    directories = dict.fromkeys([*imported, make_clip_names(count)])
    return [(world.catalog, ImportedBenchmark(f"imported{count}", clips)) for clips in directories]


def list_targets(condition=lambda before: True, **changes):
    def list_world_targets(world):
        catalog = world.catalog
        altered = catalog.list_changes(**changes)
        return [(catalog, after) for after in altered if condition(catalog.benchmarks[after.slug])]

    return list_world_targets


def reject_as(reason):
    return lambda catalog, changed: None if catalog.is_allowed(changed) else reason


class PublicationSteps:
    """A part of `World`. Each step gets the catalog, and a benchmark as it would be afterwards."""

    def start_catalog(self, directory):
        self.catalog, self.directory = Catalog(), directory
        # What a visitor has obtained from the site so far, as the bytes of each clip.
        self.downloaded_clips = set()
        for index in range(2):
            benchmark = ImportedBenchmark(f"imported{index}", make_clip_names(index))
            self.import_benchmark(self.catalog, benchmark)

    @step(3, list_imports, reject_as(rules.IMPORTING_PUBLIC_TRUTH))
    def import_benchmark(self, catalog, benchmark):
        directory = self.directory / benchmark.clips.truth
        if not directory.exists():
            write_prepared_directory(directory, *benchmark.clips)
        try:
            call_command("import_benchmark", directory, slug=benchmark.slug, stdout=io.StringIO())
        except CommandError:
            assert self.refusal
        else:
            assert not self.refusal
            catalog.save(benchmark)

    def submit_form(self, benchmark, tool, **fields):
        row = Benchmark.objects.get(slug=benchmark.slug)
        save = self.admin.open_form(f"/admin/leaderboard/benchmark/{row.pk}/{tool}/")
        if self.page_agrees(save(**fields)):
            self.catalog.save(benchmark)

    @step(5, list_targets(files_published=True), reject_as(rules.WOULD_LEAK))
    def publish_files(self, _, benchmark):
        self.submit_form(benchmark, "publish", what="files", allowed="on")

    @step(1, list_targets(seed_published=True, files_published=False), reject_as(rules.WOULD_LEAK))
    def publish_seed(self, _, benchmark):
        self.submit_form(benchmark, "publish", what="seed", allowed="on")

    @step(3, list_targets(files_published=False))
    def unpublish_files(self, _, benchmark):
        self.submit_form(benchmark, "publish", what="nothing")

    @step(2, list_targets(sealed=True), reject_as(rules.SEALING_PUBLIC_CLIPS))
    def seal(self, _, benchmark):
        self.submit_form(benchmark, "change", takes="sealed")

    @step(3, list_targets(lambda before: before.sealed, sealed=False))
    def unseal(self, _, benchmark):
        self.submit_form(replace(benchmark, files_published=False), "change", takes="both")

    @step(0.7, list_targets(lambda b: not b.sealed and not b.has_open_answers, labelled=True))
    def label_as_open(self, _, benchmark):
        self.submit_form(benchmark, "change", labelled_open="on")

    @step(5, list_targets(closed=True))
    def close_imported(self, _, benchmark):
        self.submit_form(benchmark, "change", closes_at_0="2001-01-01", closes_at_1="12:00")

    @step(1.5, list_targets(closed=False), reject_as(rules.REOPENING_PUBLIC_TRUTH))
    def reopen_imported(self, _, benchmark):
        self.submit_form(benchmark, "change", closes_at_0="", closes_at_1="")

    def check_downloads(self):
        """Download all that the site gives out. It must not contain what the site calls secret."""
        visitor = Client()
        for slug, benchmark in self.catalog.benchmarks.items():
            for name in FILE_NAMES:
                response = visitor.get(f"/boards/{slug}/data/{name}")
                if response.status_code == 200:
                    arrays = np.load(io.BytesIO(response.getvalue()))
                    self.downloaded_clips |= {array.tobytes() for array in arrays.values()}
            if re.search(r"--seed \w", visitor.get(f"/api/v1/benchmarks/{slug}/downloads").text):
                self.downloaded_clips |= {make_clip(name).tobytes() for name in benchmark.clips}
        expected = {make_clip(name).tobytes() for name in self.catalog.public_clips}
        assert len(self.downloaded_clips ^ expected) == 0

        for slug, benchmark in self.catalog.benchmarks.items():
            claims = visitor.get(f"/api/v1/benchmarks/{slug}").json()
            has_truth, has_inputs = (
                make_clip(name).tobytes() in self.downloaded_clips for name in benchmark.clips[:2]
            )
            assert not has_truth or claims["closed"] or claims["open_answers"], slug
            assert not (has_inputs and claims["sealed"]), slug
            assert claims["open_answers"] == benchmark.has_open_answers
