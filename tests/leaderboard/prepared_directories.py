"""Minimal directories in the format of `etide prepare`, with one synthetic clip in each array."""

import json

import numpy as np

from scoring.datasets.checksums import describe_files
from tests.support import make_manifest, make_truth


def make_clip(name):
    """Return a random clip of shape (1, 10, 2, 128, 128) that depends only on `name`."""
    return make_truth(1, seed=list(name.encode()), density=0.01)


def write_prepared_directory(directory, truth, inputs, val_truth="val truth", val_inputs="val"):
    """The arguments after `directory` are names for `make_clip`. `truth` is also the seed."""
    public, private = directory / "public", directory / "private"
    public.mkdir(parents=True)
    private.mkdir()
    np.savez_compressed(public / "test_inputs.npz", inputs=make_clip(inputs))
    np.savez_compressed(public / "val_inputs.npz", inputs=make_clip(val_inputs))
    np.savez_compressed(public / "val_truth.npz", truth=make_clip(val_truth))
    np.savez_compressed(private / "test_truth.npz", truth=make_clip(truth))
    (private / "test_manifest.json").write_text(make_manifest(["public"]).to_json())
    metadata = dict.fromkeys(["description", "credit", "licence"], "")
    metadata |= {"name": directory.name, "simulated": True, "command": "etide prepare"}
    for path, content in (
        (public / "dataset.json", metadata),
        (private / "preparation.json", {"seed": truth}),
    ):
        path.write_text(json.dumps({"format": 1, "files": describe_files(path.parent), **content}))
    return directory
