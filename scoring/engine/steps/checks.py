"""What tells whether a whole file is acceptable, and which file it is."""

import numpy as np

from scoring.arrays import ClipSource
from scoring.clips import order
from scoring.clips.truth import clip_digests
from scoring.clips.values import Survey
from scoring.engine import loop
from scoring.engine.batches import Batch, Setting
from scoring.engine.pipeline import Progress
from scoring.protocol import Values
from scoring.results.statistics import Statistics


def survey(batch: Batch) -> Statistics:
    """The fields of a `Survey`."""
    return vars(Survey.of(batch.on_host, batch.low, batch.high))


def survey_of(clips: ClipSource, values: Values, progress: Progress | None = None) -> Survey:
    """For those who have no truth."""
    (found,) = loop.measure([loop.Forecast(clips, values)], None, [survey], Setting(), progress)
    return Survey(**found[survey])


def sketches(batch: Batch) -> Statistics:
    """Of each clip's first frame."""
    sketch = batch.setting.device_kernels.block_counts if batch.setting.on_device else order.sketch
    return {
        "predicted": sketch(batch.paper.masks[:, 0]),
        "reference": sketch(batch.truth.cells[:, 0]),
    }


def truth_digests(batch: Batch) -> Statistics:
    digests = batch.truth.shared_on_bits(clip_digests)
    return {"digests": np.frombuffer(b"".join(digests), np.uint8).reshape(len(digests), -1)}
