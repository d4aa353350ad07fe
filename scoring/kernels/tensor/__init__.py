"""Plain torch operators, for a GPU. They run on CPU tensors too, which is how they are tested.

No function's number of operator calls, or of waits for the device, grows with the number of clips.
"""

import torch

from scoring.kernels.tensor.masks import block_counts, counts, reading, ssim
from scoring.kernels.tensor.precision import precisions
from scoring.kernels.tensor.shapes import regions, structure, tracks, window_counts
from scoring.kernels.tensor.transfers import fetch, is_out_of_memory, load, unpack, working_on


def ratio(numerators: torch.Tensor, denominators: torch.Tensor) -> torch.Tensor:
    return torch.stack([numerators.double(), denominators.double()], 2)
