"""Order, structure, regions and tracks: a numerator and a denominator for each clip and frame."""

import numpy as np

from scoring.engine import pictures
from scoring.engine.batches import Batch
from scoring.protocol import Values
from scoring.results.statistics import Statistics


def measure(batch: Batch) -> Statistics:
    kernels, masks, truth = batch.kernels, batch.paper.masks, batch.truth
    counts = kernels.window_counts(masks), truth.shared(kernels.window_counts)
    ours, theirs = kernels.tracks(masks), truth.shared(kernels.tracks)
    both, weighted, cells, changes, true_cells, true_changes = kernels.regions(ours, theirs)
    clipped = batch.values is Values.PROBABILITIES
    return {
        "ap": kernels.ratio(*kernels.precisions(batch.exact, truth.cells, clipped=clipped)),
        "structure": kernels.ratio(*kernels.structure(*counts)),
        "segmentation": kernels.ratio(both, cells + true_cells - both),
        "tracking": kernels.ratio(weighted, true_cells),
        "change": kernels.ratio(changes, true_changes),
    }


def draw(batch: Batch) -> bytes:
    sides = (batch.kernels.tracks(clips) for clips in (batch.paper.masks, batch.truth.cells))
    return pictures.outline_sheet(*(np.stack([each.painted() for each in side]) for side in sides))
