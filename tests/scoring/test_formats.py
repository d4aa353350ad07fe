"""Files as people really save them give the same scores, or a message that names the cause."""

import io
import json
import pickle
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save as safetensors_bytes

import scoring
from scoring.arrays import members, read_clips, stored
from scoring.arrays.streams import MissingBytesError, PartialFile
from scoring.engine.steps.checks import survey_of
from scoring.errors import ConvertibleError, InputError
from scoring.protocol import Values
from tests.support import make_logits, make_truth, npy, saved, zipped

CLIPS = 3
TRUTH = make_truth(CLIPS)
# Exact in bfloat16 and in float16, so that every type holds the same numbers.
LOGITS = (np.round(make_logits(TRUTH) * 8) / 8 + 0.0).astype("f4")
MASK = LOGITS > 0


def per_clip(name, first=0, clips=LOGITS):
    return {name.format(first + n): npy(clips[n]) for n in reversed(range(len(clips)))}


def hdf5(file, **arrays):
    with h5py.File(file, "w") as opened:
        opened.update(arrays)


def pt(content):
    return saved(lambda file: torch.save(content, file))


def claiming(shape, dtype="<f4"):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header)


MAC_JUNK = {"run/": b"", "run/.DS_Store": b"\0" * 400_000, "__MACOSX/run/._0.npy": b"junk"}
TENSOR = torch.from_numpy(LOGITS)
ACCEPTED = {
    "npz": lambda: saved(np.savez, LOGITS),
    "npz deflated": lambda: saved(np.savez_compressed, anything=LOGITS),
    "npz beside others": lambda: saved(
        np.savez, ids=np.arange(3), one=LOGITS[0], few=LOGITS[:2], notes={"a": 1}, preds=LOGITS
    ),
    "safetensors": lambda: safetensors_bytes({"ids": torch.arange(3), "p": TENSOR}),
    "bfloat16": lambda: safetensors_bytes({"p": TENSOR.bfloat16()}, {"by": "me"}),
    "float16": lambda: npy(LOGITS.astype("f2")),
    "float64": lambda: npy(LOGITS.astype("f8")),
    "big-endian": lambda: npy(LOGITS.astype(">f4")),
    "big-endian float16": lambda: npy(LOGITS.astype(">f2")),
    "big-endian float64": lambda: npy(LOGITS.astype(">f8")),
    "fortran": lambda: npy(np.asfortranarray(LOGITS)),
    "fortran deflated": lambda: saved(np.savez_compressed, np.asfortranarray(LOGITS)),
    "fortran channels last": lambda: npy(np.asfortranarray(np.moveaxis(LOGITS, 2, 4), ">f8")),
    "channels last": lambda: npy(np.moveaxis(LOGITS, 2, 4)),
    "channels last float16": lambda: npy(np.moveaxis(LOGITS, 2, 4).astype("f2", order="C")),
    "channels first": lambda: npy(LOGITS.swapaxes(1, 2)),
    "zip of npy": lambda: zipped({**MAC_JUNK, "run/P.NPY": npy(LOGITS), "README": b"hello"}),
    "zip of npz": lambda: zipped({**MAC_JUNK, "run/p.npz": saved(np.savez_compressed, LOGITS)}),
    "zip of npz with others": lambda: zipped({"p.npz": saved(np.savez, LOGITS, ids=[1])}),
    "zip of safetensors": lambda: zipped({"p.bin": safetensors_bytes({"p": TENSOR})}),
    "clips from 0": lambda: zipped({**MAC_JUNK, **per_clip("run/{}.npy")}),
    "clips from 1, padded": lambda: zipped(
        per_clip("v2\\clip_{:04}_x7.NPY", 1), zipfile.ZIP_STORED
    ),
    "clips in folders": lambda: zipped(per_clip("{}/pred.npy")),
    "clips with a batch axis": lambda: zipped(per_clip("{}.npy", clips=LOGITS[:, None])),
    "clips in fortran order": lambda: zipped(
        per_clip("{}.npy", clips=list(map(np.asfortranarray, LOGITS)))
    ),
    "pt": lambda: pt(TENSOR.bfloat16().requires_grad_()),
    "pt dictionary": lambda: pt({"epoch": 3, "out": {"logits": TENSOR}}),
    "h5": lambda: saved(hdf5, **{"group/preds": LOGITS, "ids": np.arange(3)}),
}

NAN = LOGITS.copy()
NAN[1, 4, 0, 5, 5], NAN[2, 0, 0, 0, 0] = np.nan, np.inf
REFUSED = {
    "expected 3, found 2": lambda: npy(LOGITS[:2]),
    "Wrong number of clips": lambda: zipped(per_clip("{}.npy", clips=LOGITS[:2])),
    r"found \(3, 10, 2, 64, 64\). The resolution": lambda: npy(LOGITS[..., :64, :64]),
    "without the input frames": lambda: npy(np.concatenate([LOGITS, LOGITS], 1)),
    "Clip 2 is missing": lambda: zipped({f"{n}.npy": npy(LOGITS[0]) for n in (0, 1, 3)}),
    "Clip 1 is in the archive twice": lambda: zipped(
        per_clip("{}.npy") | {"01.npy": npy(LOGITS[1])}
    ),
    r"not clear from names like .* '1 \(1\).npy'": lambda: zipped(
        per_clip("{}.npy") | {"1 (1).npy": npy(LOGITS[1])}
    ),
    "'preds' and 'trues'": lambda: saved(np.savez, preds=LOGITS, trues=LOGITS),
    "'a.npz' and 'b.npz'": lambda: zipped({f"{n}.npz": saved(np.savez, LOGITS) for n in "ab"}),
    "'first' and 'second'": lambda: zipped(
        {"p.npz": saved(np.savez_compressed, first=LOGITS, second=0 * TRUTH)}
    ),
    r"Clip 1, frame 4 .* NaN": lambda: npy(NAN),
    "Clip 0, frame 0 .* infinity": lambda: npy(NAN[::-1]),
    "float32's range": lambda: npy(LOGITS.astype("f8") * 1e300),
    "Declare them as probabilities": lambda: npy(MASK),
    "integers must be 0 or 1": lambda: npy(MASK.astype("u1") * 255),
    "a mask saved as a picture": lambda: npy(MASK.astype("f4") * 255),
    "The axes are": lambda: npy(LOGITS.reshape(3, 20, 128, 128)),
    "pickled Python objects": lambda: npy(np.array([{"a": 1}])),
    "pickled objects other than tensors": lambda: pickle.dumps(LOGITS),
    "type 'complex64'": lambda: npy(LOGITS.astype("c8")),
    "look like bfloat16": lambda: npy(LOGITS.astype("f2").view("V2")),
    "is truncated: it has 2,000,000 of": lambda: npy(LOGITS)[:2_000_000],
    "truncated: it has 9,000 of": lambda: safetensors_bytes({"p": TENSOR})[:9000],
    "archive is truncated": lambda: saved(np.savez, LOGITS)[:-500],
    "in the archive is damaged": lambda: saved(np.savez, LOGITS).replace(
        LOGITS.tobytes()[-64:], bytes(64)
    ),
    "bytes after its array": lambda: npy(LOGITS) + bytes(3),
    "is empty": lambda: b"",
    "holds no arrays": lambda: zipped({}),
    "HTML page": lambda: b"\n<!DOCTYPE html><title>Sign in</title>",
    "not in an accepted format": lambda: b"0.1,0.2\n",
    "other than deflate": lambda: zipped({"p.npy": npy(LOGITS)}, zipfile.ZIP_BZIP2),
}


def score(tmp_path, content, values="logits"):
    (tmp_path / "Any Name.BIN").write_bytes(content)
    return scoring.score(tmp_path / "Any Name.BIN", TRUTH, values=values, lpips=None)


@pytest.mark.parametrize("kind", ACCEPTED)
def test_every_ordinary_file_scores_the_same(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_SLAB_BYTES", 500_000)
    monkeypatch.setattr(members, "_CHECKPOINT_BYTES", 100_000)
    assert score(tmp_path, ACCEPTED[kind]()) == score(tmp_path, npy(LOGITS))


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">i4", "i8", "f2"])
def test_masks_of_any_type_score_the_same_and_are_marked(dtype, tmp_path):
    found = score(tmp_path, npy(MASK.astype(dtype)), "probabilities")
    assert found == score(tmp_path, npy(MASK.astype("f4")), "probabilities")
    assert found["prethresholded"]


@pytest.mark.parametrize(("odd_cells", "marked"), [(1, True), (300, True), (30_000, False)])
def test_a_few_odd_cells_keep_the_mark(tmp_path, odd_cells, marked):
    almost, rng = MASK.astype("f4"), np.random.default_rng(0)
    almost.flat[rng.choice(almost.size, odd_cells)] = rng.random(odd_cells)
    assert score(tmp_path, npy(almost), "probabilities")["prethresholded"] == marked


@pytest.mark.parametrize("values", [None, "logits", "probabilities"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_picture_gets_the_same_advice_whatever_is_declared(tmp_path, values, dtype):
    with pytest.raises(InputError, match="by 255, and declare them as probabilities"):
        score(tmp_path, npy(MASK.astype(dtype) * 255), values)


def test_small_logits_name_both_causes_and_are_scored_if_declared(tmp_path):
    with pytest.raises(InputError, match=r"look like probabilities.*logits of a network"):
        score(tmp_path, npy(LOGITS / 100), None)
    assert score(tmp_path, npy(LOGITS / 100), "logits")["recipe"]["aiou"] > 0


def test_the_inputs_are_not_sent_to_another_declaration(tmp_path):
    with pytest.raises(InputError, match="holds the benchmark's inputs"):
        score(tmp_path, saved(np.savez, inputs=TRUTH), None)


def test_many_clip_files_are_ordered_by_number_not_by_text():
    clips = np.zeros((20, *TRUTH.shape[1:]), "f2") + np.arange(20, dtype="f2").reshape(
        -1, 1, 1, 1, 1
    )
    source = read_clips(io.BytesIO(zipped(per_clip("{}.npy", 1, clips))), 20)
    assert [clip.max() for clip in source.batches(1)] == list(range(20))


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(message, tmp_path):
    with pytest.raises(InputError, match=message):
        score(tmp_path, REFUSED[message]())


def test_logits_declared_as_probabilities_are_refused(tmp_path):
    with pytest.raises(InputError, match="Declare them as logits"):
        score(tmp_path, npy(LOGITS), "probabilities")


def test_the_inputs_are_not_taken_for_the_truth(tmp_path):
    np.savez(tmp_path / "val_inputs.npz", inputs=TRUTH)
    with pytest.raises(InputError, match="holds the inputs, not the truth"):
        scoring.score(LOGITS, tmp_path / "val_inputs.npz", lpips=None)


def test_a_mistyped_option_lists_the_choices():
    with pytest.raises(InputError, match="'probs' is not one of: logits, probabilities"):
        scoring.score(LOGITS, TRUTH, values="probs")


def test_swapped_predictions_and_truth_are_refused():
    with pytest.raises(InputError, match="not swapped"):
        scoring.score(TRUTH, LOGITS, values="probabilities", lpips=None)


@pytest.mark.parametrize("kind", ["pt", "h5"])
def test_the_servers_reader_never_opens_pt_or_h5(kind):
    with pytest.raises(ConvertibleError, match="etide submit"):
        read_clips(io.BytesIO(ACCEPTED[kind]()), CLIPS)


def test_the_fingerprint_follows_the_values_not_the_file():
    def fingerprint(content):
        return survey_of(read_clips(io.BytesIO(content)), Values.LOGITS).fingerprint

    kinds = ["npz", "bfloat16", "float64", "fortran", "clips from 0"]
    assert {fingerprint(ACCEPTED[kind]()) for kind in kinds} == {fingerprint(npy(LOGITS))}
    assert fingerprint(npy(LOGITS[::-1])) != fingerprint(npy(LOGITS))


def safetensors_claiming(shape):
    tensor = {"dtype": "F32", "shape": shape, "data_offsets": [0, 4 * int(np.prod(shape))]}
    header = json.dumps({"p": tensor}).encode()
    return len(header).to_bytes(8, "little") + header


@pytest.mark.parametrize(
    "make",
    [
        lambda: claiming((10**9, 10, 2, 128, 128)),
        lambda: claiming((3, 10, 2, 128, 128), "<U1000000"),
        lambda: b"\x93NUMPY\x02\x00\xff\xff\xff\xff{",
        lambda: (1 << 39).to_bytes(8, "little") + b"{}",
        lambda: safetensors_claiming([10**6, 10, 2, 128, 128]),
        lambda: zipped({"p.npy": claiming((3, 10, 2, 128, 128)) + bytes(100 << 20)}),
        lambda: zipped({"p.npz": b"PK\x03\x04" + bytes(100 << 20)}),
        lambda: zipped({f"{n:060}.npy": b"" for n in range(20_000)}, zipfile.ZIP_STORED),
    ],
)
def test_a_huge_claim_is_refused_without_a_large_allocation(make):
    file = io.BytesIO(make())
    tracemalloc.start()
    with pytest.raises(InputError):
        read_clips(file, CLIPS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 << 20


SOUND = {kind: make() for kind, make in ACCEPTED.items() if kind[:2] not in ("pt", "h5")}


@settings(max_examples=1000)
@given(kind=st.sampled_from(sorted(SOUND)), seed=st.integers(0, 2**32))
def test_a_damaged_file_gives_a_result_or_a_clear_refusal(kind, seed):
    rng, content = np.random.default_rng(seed), bytearray(SOUND[kind])
    for _ in range(rng.integers(1, 4)):
        # Headers and directories are at the two ends.
        at = rng.choice([rng.integers(200), -rng.integers(1, 400), rng.integers(len(content))])
        content[at] = rng.integers(256)
    if rng.random() < 0.15:
        del content[rng.integers(len(content)) :]
    try:
        survey = survey_of(read_clips(io.BytesIO(content), CLIPS), Values.LOGITS)
    except InputError as error:
        assert len(str(error)) > 20
    else:
        assert len(survey.hashes) == CLIPS


@pytest.mark.parametrize("kind", sorted(set(SOUND) - {"zip of npz with others"}))
def test_headers_are_checked_from_a_few_pieces_of_the_file(kind):
    content, pieces = SOUND[kind], {}
    while True:
        try:
            assert read_clips(PartialFile(len(content), pieces), CLIPS).clips == CLIPS
            break
        except MissingBytesError as missing:
            pieces[missing.offset] = content[missing.offset :][: missing.length]
    assert sum(map(len, pieces.values())) < 100_000


def test_memory_does_not_grow_with_the_number_of_clips(tmp_path):
    def peak(copies):
        np.save(tmp_path / "p.npy", np.tile(LOGITS.astype("f2"), (copies, 1, 1, 1, 1)))
        np.savez(tmp_path / "t.npz", np.tile(TRUTH, (copies, 1, 1, 1, 1)))
        tracemalloc.start()
        scoring.score(tmp_path / "p.npy", tmp_path / "t.npz", lpips=None, device="cpu")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    # The larger file is 120 MB longer.
    assert peak(80) < peak(20) + (30 << 20)
