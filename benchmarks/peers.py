"""Seconds per frame of the libraries that do the same job, on clips already in memory."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torchmetrics.functional import mean_squared_error
from torchmetrics.functional.image import structural_similarity_index_measure

from benchmarks import reference
from benchmarks.workload import Clips, seconds
from scoring.protocol import FRAME_SHAPE, FRAMES

CLIPS = 16
_FRAMES = CLIPS * FRAMES


@cache
def plain_loop(lpips: str | None) -> float:
    logits, truth = Clips(CLIPS).array(), Clips(CLIPS, truth=True).array()
    reference.plain_loop(logits[:1], truth[:1], lpips=lpips)
    return seconds(lambda: reference.plain_loop(logits, truth, lpips=lpips), 9) / _FRAMES


@cache
def plain_diagnostics() -> float:
    logits, truth = Clips(CLIPS).array(), Clips(CLIPS, truth=True).array()
    return seconds(lambda: reference.plain_diagnostics(logits, truth), 9) / _FRAMES


@cache
def batched_libraries(device: str) -> dict[str, float]:
    """Each metric by the faster of scikit-image and torchmetrics; lpips at its best batch size."""
    raw = Clips(CLIPS).array().reshape(-1, *FRAME_SHAPE).astype(np.float64)
    truth = Clips(CLIPS, truth=True).array().reshape(-1, *FRAME_SHAPE).astype(bool)
    p = reference.to_probabilities(raw, "logits")
    model = reference.lpips_model("alex").to(device)

    def on_device(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(device, torch.float32)

    def torch_ssim() -> str:
        pair = on_device(p), on_device(truth)
        return str(structural_similarity_index_measure(*pair, False, kernel_size=7, data_range=1.0))

    def torch_mse() -> list[float]:
        target = on_device(truth)
        return [mean_squared_error(on_device(x), target).item() for x in (p, raw)]

    @torch.inference_mode()
    def lpips(batch: int) -> None:
        for start in range(0, _FRAMES, batch):
            pair = (reference.picture(x[start : start + batch]).to(device) for x in (p, truth))
            model(*pair).sum().item()

    ways: dict[str, list[Callable[[], object]]] = {
        "sigmoid": [
            lambda: reference.to_probabilities(raw, "logits"),
            lambda: on_device(raw).sigmoid().cpu(),
        ],
        # torchmetrics has no Otsu, and counting the masks is the lesser part.
        "masks and IoU": [lambda: [list(map(reference.overlap, x, truth)) for x in (p, raw)]],
        "MSE": [lambda: [np.mean((x - truth) ** 2) for x in (p, raw)], torch_mse],
        "SSIM": [lambda: list(map(reference.ssim, p, truth)), torch_ssim],
        "LPIPS": [partial(lpips, batch) for batch in (5, 10, 20, 40, 80, 160)],
    }
    found = {name: min(map(seconds, options)) / _FRAMES for name, options in ways.items()}
    model.cpu()
    return found
