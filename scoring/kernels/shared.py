"""What the kernels of both kinds share."""

from typing import Any, NamedTuple

from scoring.protocol import SSIM_C1, SSIM_C2, SSIM_WINDOW

STRUCTURE_WINDOW = 5
DENSE_WINDOW, LEAST_DENSE_CELLS, LEAST_TRACK_CELLS = 7, 8, 100
AREA = float(SSIM_WINDOW**2)
# SSIM's constants, for sums in place of means.
C1, C2 = SSIM_C1 * AREA * AREA, SSIM_C2 * AREA * (AREA - 1)


class Reading(NamedTuple):
    # The probabilities, or for the recipe the logits.
    values: Any
    thresholds: Any
    masks: Any
    # The cells that are set in mask and truth, and in the mask: in either channel, ON and OFF.
    hits: Any
    predicted: Any
    squared_error: Any


def window_ssim(p: Any, t: Any, pp: Any, pt: Any, area: Any, c1: Any, c2: Any) -> Any:
    """From a window's sums of p, truth, p^2 and p * truth. Truth is its own square.

    The constants are arguments, and none is written here, so that they set the precision.
    """
    product, squares = (p + p) * t, p * p + t * t
    return ((product + c1) * ((area + area) * pt - product + c2)) / (
        (squares + c1) * (area * (pp + t) - squares + c2)
    )
