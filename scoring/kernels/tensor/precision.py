import torch
from torch import Tensor


def precisions(exact: Tensor, truth: Tensor, *, clipped: bool) -> tuple[Tensor, Tensor]:
    """The sum of the precisions at the truly active cells, and their number."""
    strengths = torch.maximum(exact[:, :, 0], exact[:, :, 1]).flatten(2)
    strengths, order = (strengths.clamp_(0, 1) if clipped else strengths).sort()
    active = (truth[:, :, 0] | truth[:, :, 1]).flatten(2).gather(2, order)
    up_to = active.cumsum(2, dtype=torch.int32)
    # Equal strengths share the precision of the first of them.
    weaker = torch.searchsorted(strengths, strengths)
    hits = (up_to[..., -1:] - up_to + active).gather(2, weaker) * active
    return (hits.double() / (strengths.shape[2] - weaker)).sum(2), up_to[..., -1]
