"""The protocol as a plain scikit-image and lpips loop: the tests' oracle and the speed baseline."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import label
from skimage.metrics import structural_similarity

from scoring.kernels.weights import load_trunk
from scoring.protocol import Backbone


@cache
def lpips_model(backbone: str) -> Any:
    import lpips

    with warnings.catch_warnings(action="ignore"):
        model = lpips.LPIPS(net=backbone, version="0.1", pnet_rand=True, verbose=False)
    # The package would download the same tensors; ours may come from a local folder.
    trunk = load_trunk(Backbone(backbone))
    names = model.net.state_dict()
    model.net.load_state_dict({name: trunk["features." + name.split(".", 1)[1]] for name in names})
    return model.eval().requires_grad_(False)


def picture(frames: np.ndarray) -> Any:
    import torch

    on, off = torch.from_numpy(frames.astype(np.float32)).unbind(1)
    return torch.stack([on, torch.zeros_like(on), off], 1) * 2 - 1


def otsu_mask(frame: np.ndarray) -> np.ndarray:
    try:
        return frame > threshold_otsu(frame, nbins=256)
    except ValueError:  # too narrow for 256 bins
        return np.zeros(frame.shape, bool)


def overlap(frame: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(intersection, union) for ON or OFF, for ON and for OFF."""
    mask = otsu_mask(frame)
    pairs = [(mask.any(0), truth.any(0)), (mask[0], truth[0]), (mask[1], truth[1])]
    return np.array([(np.count_nonzero(a & b), np.count_nonzero(a | b)) for a, b in pairs])


def ssim(p: np.ndarray, truth: np.ndarray) -> float:
    return structural_similarity(
        p,
        truth.astype(np.float64),
        win_size=7,
        data_range=1,
        channel_axis=0,
        gaussian_weights=False,
        use_sample_covariance=True,
        K1=0.01,
        K2=0.03,
    )


def to_probabilities(raw: np.ndarray, values: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-raw)) if values == "logits" else raw.clip(0, 1)


def plain_loop(
    predictions: np.ndarray,
    truth: np.ndarray,
    values: str = "logits",
    lpips: str | None = None,
) -> dict[str, Any]:
    clips, frames = truth.shape[:2]
    counts, recipe_counts = np.zeros((2, clips, frames, 3, 2))
    mse, recipe_mse, similarity, distance = np.zeros((4, clips, frames))
    for at in np.ndindex(clips, frames):
        raw, actual = predictions[at].astype(np.float64), truth[at].astype(bool)
        p = to_probabilities(raw, values)
        counts[at] = overlap(p, actual)
        mse[at] = np.mean((p - actual) ** 2)
        similarity[at] = ssim(p, actual)
        if values == "logits":
            recipe_counts[at] = overlap(raw, actual)
            recipe_mse[at] = np.mean((raw - actual) ** 2)
        if lpips:
            distance[at] = lpips_model(lpips)(picture(p[None]), picture(actual[None])).item()

    def iou(pairs: np.ndarray) -> np.ndarray:
        ones = np.ones(pairs.shape[:-1])
        return np.divide(pairs[..., 0], pairs[..., 1], out=ones, where=pairs[..., 1] > 0)

    def figures(axis: Any) -> dict[str, Any]:
        either, on, off = iou(counts.sum(axis)).T
        return {
            "aiou": either.tolist(),
            "miou": ((on + off) / 2).tolist(),
            "iou_on": on.tolist(),
            "iou_off": off.tolist(),
            "mse": mse.mean(axis).tolist(),
            "ssim": similarity.mean(axis).tolist(),
            "lpips": distance.mean(axis).tolist() if lpips else None,
        }

    per_frame = iou(recipe_counts)
    recipe = {
        "aiou": per_frame[..., 0].mean(),
        "miou": per_frame[..., 1:].mean(),
        "mse": recipe_mse.mean(),
    }
    return {
        "clips": clips,
        "metrics": figures((0, 1)),
        "horizon": figures(0),
        "recipe": recipe if values == "logits" else None,
    }


def window_counts(cells: np.ndarray, window: int) -> np.ndarray:
    means = ndimage.uniform_filter(cells.astype(float), window, mode="constant", axes=(-2, -1))
    return np.rint(means * window**2)


def tracks(clip: np.ndarray) -> np.ndarray:
    labels = label(window_counts(clip.max(1), 7) >= 8, connectivity=1)
    return np.where(np.bincount(labels.ravel())[labels] >= 100, labels, 0)


def summed_precision(strength: np.ndarray, active: np.ndarray) -> float:
    def at_least_as_strong(cells: np.ndarray) -> np.ndarray:
        return cells.size - np.searchsorted(np.sort(cells, axis=None), strength[active])

    return np.sum(at_least_as_strong(strength[active]) / at_least_as_strong(strength))


def plain_diagnostics(
    predictions: np.ndarray, truth: np.ndarray, values: str = "logits"
) -> dict[str, Any]:
    keys = ("ap", "structure", "segmentation", "tracking", "change")
    sums = np.zeros((len(keys), truth.shape[1], 2))
    for sent, actual in zip(predictions, truth.astype(bool), strict=True):
        raw = sent.astype(np.float64)
        p = to_probabilities(raw, values)
        mask = np.array([otsu_mask(frame) for frame in p])
        ours, theirs = tracks(mask), tracks(actual)
        shared = np.zeros((ours.max() + 1, theirs.max() + 1))
        np.add.at(shared, (ours, theirs), 1)
        iou = shared / np.maximum(shared.sum(1, keepdims=True) + shared.sum(0) - shared, 1)
        found, real = ours > 0, theirs > 0
        for frame, strength in enumerate((raw if values == "logits" else p).max(1)):
            active, both = actual[frame].any(0), found[frame] & real[frame]
            a, b = window_counts(mask[frame], 5), window_counts(actual[frame], 5)
            before = max(frame - 1, 0)
            sums[:, frame] += [
                (summed_precision(strength, active), active.sum()),
                ((2 * a * b).sum(), (a**2 + b**2).sum()),
                (both.sum(), (found[frame] | real[frame]).sum()),
                (iou[ours[frame][both], theirs[frame][both]].sum(), real[frame].sum()),
                ((found[frame] ^ found[before]).sum(), (real[frame] ^ real[before]).sum()),
            ]

    def ratio(pair: np.ndarray) -> float | None:
        return pair[0] / pair[1] if pair[1] else None

    by_key = dict(zip(keys, sums, strict=True))
    return {
        "metrics": {key: ratio(pairs.sum(0)) for key, pairs in by_key.items()},
        "horizon": {key: [ratio(pair) for pair in pairs] for key, pairs in by_key.items()},
    }
