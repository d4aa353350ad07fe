"""IoU, MSE and SSIM, in both readings."""

from scoring.engine import pictures
from scoring.engine.batches import Batch
from scoring.protocol import Values
from scoring.results.statistics import Statistics


def measure(batch: Batch) -> Statistics:
    paper = batch.paper
    found = {
        "hits": paper.hits,
        "predicted": paper.predicted,
        "actual": batch.truth.shared(batch.kernels.counts),
        "threshold": paper.thresholds,
        "squared_error": paper.squared_error,
        "ssim": batch.kernels.ssim(paper.values, batch.truth.cells),
    }
    if batch.values is Values.PROBABILITIES or batch.setting.in_training:
        return found | {"recipe_hits": 0 * paper.hits, "recipe_predicted": 0 * paper.hits}
    return found | {
        "recipe_hits": batch.recipe.hits,
        "recipe_predicted": batch.recipe.predicted,
        "recipe_squared_error": batch.recipe.squared_error,
    }


def draw(batch: Batch) -> bytes:
    return pictures.prediction_sheet(batch.paper.masks, batch.truth.cells)
