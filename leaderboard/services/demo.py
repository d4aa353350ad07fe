"""Two small simulated benchmarks, made the way that real ones are."""

import io
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import httpx

from leaderboard.details import Visibility
from leaderboard.models import Benchmark, Submission
from leaderboard.services import blobs, prepared, submissions
from leaderboard.services.locking import writing
from scoring.datasets import demo
from scoring.datasets.demo_model import samples_for
from scoring.engine.processes import pool_of
from scoring.kernels import weights
from scoring.protocol import Backbone


def create_missing(announce: Callable[[str], None]) -> None:
    missing = [s for s in demo.SCENES if not Benchmark.objects.filter(slug=f"demo-{s}").exists()]
    if not missing:
        return
    announce(f"Simulating the {' and '.join(missing)} demo")
    with tempfile.TemporaryDirectory() as scratch, pool_of(1) as helper:
        sources = {scene: Path(scratch, f"{scene}-events") for scene in missing}
        simulated = {
            scene: helper.submit(demo.simulate_all, scene, sources[scene]) for scene in missing
        }
        import_module("scoring.datasets.prepare")  # which compiles meanwhile
        backbone, samples = _obtainable_backbone(), {}
        for scene in missing:
            simulated[scene].result()
            demo.prepare_simulated(scene, sources[scene], Path(scratch, scene))
            samples[scene] = helper.submit(samples_for, Path(scratch, scene, "public"))
        for scene in missing:
            files, model = samples[scene].result()
            offered = {name: io.BytesIO(content) for name, content in files.items()}
            benchmark, _ = prepared.import_folder(
                Path(scratch, scene),
                f"demo-{scene}",
                backbone,
                offered,
                publish="files",
                quota=50,
                takes=Benchmark.Takes.BOTH,
            )
            _enter_model(benchmark, model)


@writing()
def _enter_model(benchmark: Benchmark, model: bytes) -> None:
    entry = Submission(
        benchmark=benchmark,
        baseline="linear-model",
        name="Linear model",
        description="One 3\u00d73 convolution, fitted to the training clips and sent as ONNX.",
        visibility=Visibility.PUBLIC,
        is_model=True,
        predictions=blobs.store_bytes(model),
    )
    submissions.queue_for_scoring(entry)


def _obtainable_backbone() -> Backbone:
    if local := [backbone for backbone in Backbone if weights.local_file(backbone)]:
        return local[0]
    try:
        httpx.head(weights.ALEX_URL, timeout=3, follow_redirects=True).raise_for_status()
    except httpx.HTTPError:
        return Backbone.VGG
    return Backbone.ALEX
