"""Files that were split, appended to or renamed, and errors about ground truth and inputs."""

import gzip
import io
import re
import tarfile
import zipfile

import numpy as np
import pytest
import torch
from safetensors.numpy import save as safetensors_bytes

import scoring
from scoring.arrays import read_clips
from scoring.arrays.streams import MissingBytesError, PartialFile
from scoring.clips.truth import write_packed
from scoring.errors import InputError
from tests import onnx_models
from tests.scoring.test_formats import hdf5, pt
from tests.support import make_logits, make_truth, npy, saved, zipped

TRUTH = make_truth(4)
LOGITS = make_logits(TRUTH).astype("f2")
BATCHES = np.split(LOGITS, 2)
NAMED_BATCHES = {f"batch_{index}": batch for index, batch in enumerate(BATCHES)}


def make_tar():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("predictions.npy"))
    return file.getvalue()


SPLIT_FILES = {
    "appended npy": (lambda: b"".join(map(npy, BATCHES)), "further arrays.*concatenate"),
    "appended single clips": (lambda: b"".join(map(npy, LOGITS)), "further arrays"),
    "zip of appended npy": (
        lambda: zipped({"p.npy": b"".join(map(npy, BATCHES))}),
        "appended to.*concatenate",
    ),
    "appended raw bytes": (lambda: npy(BATCHES[0]) + BATCHES[1].tobytes(), "appended to"),
    "appended npz": (lambda: b"".join(saved(np.savez, b) for b in BATCHES), "several archives"),
    "appended pt": (lambda: b"".join(pt(torch.tensor(b)) for b in BATCHES), "several archives"),
    "npz of batches": (lambda: saved(np.savez, *BATCHES), "found 4 in 2 arrays.*concatenate"),
    "npz of named halves": (
        lambda: saved(np.savez, day=BATCHES[0], night=BATCHES[1]),
        "'day' and 'night'",
    ),
    "zip of ranks": (
        lambda: zipped({"rank0.npy": npy(LOGITS[:3]), "rank1.npy": npy(LOGITS[2:])}),
        "found 5 in 2 arrays",
    ),
    "safetensors of batches": (lambda: safetensors_bytes(NAMED_BATCHES), "in 2 arrays"),
    "h5 of batches": (lambda: saved(hdf5, **NAMED_BATCHES), "in 2 arrays"),
    "pt with a list": (lambda: pt({"preds": list(map(torch.tensor, BATCHES))}), "Found a list"),
    "stacked batches": (lambda: npy(np.stack(BATCHES)), "Batches were stacked"),
    "concatenated clips": (lambda: npy(np.concatenate(LOGITS)), "clips were concatenated"),
    "time first": (lambda: npy(LOGITS.swapaxes(0, 1)), "swapaxes"),
    "first part": (lambda: npy(LOGITS)[:1_000_000], "join the parts"),
    "no header": (lambda: np.zeros_like(LOGITS).tobytes(), "write no header"),
    "gzip": (lambda: gzip.compress(npy(LOGITS)[:1000]), "gzip format"),
    "tar": (make_tar, "tar format"),
    "split zip": (lambda: b"PK\x07\x08" + zipped({"p.npy": b""}), "first volume"),
    "git lfs": (lambda: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


@pytest.mark.parametrize("kind", SPLIT_FILES)
def test_a_split_file_is_not_attributed_to_multi_gpu_sampling(kind, tmp_path):
    make_content, message = SPLIT_FILES[kind]
    (path := tmp_path / "predictions.npy").write_bytes(make_content())
    with pytest.raises(InputError, match=message) as error:
        scoring.score(path, TRUTH, lpips=None)
    assert "GPU" not in str(error.value)


def test_appended_batches_are_detected_before_the_upload():
    content, pieces = b"".join(map(npy, BATCHES)), {}
    with pytest.raises(InputError, match="further arrays"):
        while True:
            try:
                read_clips(PartialFile(len(content), pieces), 4)
            except MissingBytesError as missing:
                pieces[missing.offset] = content[missing.offset :][: missing.length]
    assert sum(map(len, pieces.values())) < 10_000


def test_a_missing_file_names_the_one_that_numpy_wrote(tmp_path):
    np.savez(tmp_path / "predictions.npy", LOGITS)
    with pytest.raises(InputError, match=r"There is predictions\.npy\.npz"):
        scoring.score(tmp_path / "predictions.npy", TRUTH, lpips=None)
    with pytest.raises(InputError, match="zip the directory"):
        scoring.score(tmp_path, TRUTH, lpips=None)


BAD_FILES = {
    "half of the clips": lambda: npy(TRUTH[:2]),
    "too few clip files": lambda: zipped({f"{n}.npy": npy(TRUTH[n]) for n in range(2)}),
    "twenty frames": lambda: npy(np.concatenate([TRUTH, TRUTH], 1)),
    "pt": lambda: pt(torch.tensor(TRUTH)),
    "h5": lambda: saved(hdf5, truth=TRUTH),
    "weights": lambda: saved(np.savez, weight=np.ones(3)),
    "onnx": onnx_models.model,
    "bzip2": lambda: zipped({"t.npy": b"\x93NUMPY"}, zipfile.ZIP_BZIP2),
    "counts": lambda: npy(TRUTH * 3),
    "normalised counts": lambda: npy(TRUTH / np.float32(3)),
}


@pytest.mark.parametrize("key", ["truth", "inputs"])
@pytest.mark.parametrize("kind", BAD_FILES)
def test_errors_about_ground_truth_and_inputs_give_no_advice_for_predictions(kind, key):
    with pytest.raises(InputError) as error:
        write_packed(read_clips(io.BytesIO(BAD_FILES[kind]()), 4, key), io.BytesIO())
    assert not re.search(r"(?i)predict|GPU|submit|export|swapped|send|entry", str(error.value))


@pytest.mark.parametrize("factor", [np.uint8(3), np.float32(3), np.int8(-1)])
def test_histogram_ground_truth_is_not_attributed_to_swapped_arguments(factor):
    with pytest.raises(InputError, match=r"event counts.*frames != 0") as error:
        scoring.score(LOGITS, TRUTH * factor, lpips=None)
    assert "swapped" not in str(error.value)
