"""Pretrained weights for LPIPS. An untrained trunk is never used."""

import os
from pathlib import Path

from scoring.compatibility import expand_path
from scoring.errors import LpipsUnavailableError
from scoring.protocol import Backbone

ALEX_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
VGG_REPOSITORY = "timm/vgg16.tv_in1k"


def local_file(backbone: Backbone) -> Path | None:
    folder = os.environ.get("ETIDE_WEIGHTS_DIR")
    path = expand_path(folder or "") / f"{backbone}.safetensors"
    return path if folder and path.is_file() else None


def load_trunk(backbone: Backbone) -> dict:
    """The convolutions' tensors, under torchvision's `features.N.weight` names."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    try:
        path = local_file(backbone)
        if path is None and backbone is Backbone.ALEX:
            tensors = torch.hub.load_state_dict_from_url(
                ALEX_URL, check_hash=True, weights_only=True
            )
            return {name: value for name, value in tensors.items() if name.startswith("features.")}
        with safe_open(path or hf_hub_download(VGG_REPOSITORY, "model.safetensors"), "pt") as file:
            return {n: file.get_tensor(n) for n in file.keys() if n.startswith("features.")}  # noqa: SIM118
    except Exception as error:  # three libraries, each with its own network and format errors
        raise LpipsUnavailableError(
            f"The {backbone} weights for LPIPS could not be loaded ({type(error).__name__}). "
            f"Put a sound {backbone}.safetensors in the folder that ETIDE_WEIGHTS_DIR names, "
            "or allow the download."
        ) from error
