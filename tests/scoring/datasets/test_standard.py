"""`etide prepare --standard`, and the random choices of every seed."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import scoring
from leaderboard.cli import app
from scoring.datasets import standard
from scoring.datasets.options import KINDS, SensorSize
from scoring.datasets.randomness import Draws, bits_for
from scoring.errors import InputError
from tests.scoring.datasets.recordings import DAVIS, EVENT, HD, load, manifest_of, save


def events(number, size=DAVIS, frames=95):
    """From a hash, so that they too are the same in every version of numpy."""
    words = np.frombuffer(hashlib.shake_128(bytes([number])).digest(frames * 4800), "<u4")
    found = np.empty(frames * 300, EVENT)
    for name, limit, column in zip(
        "txyp", (frames * 33_333, *size, 2), words.reshape(4, -1), strict=True
    ):
        found[name] = column % limit
    return np.sort(found)


def prepare(kind, source, out, *options):
    arguments = ["prepare", kind, str(source), "--out", str(out), *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def digest(out):
    """Of every clip, role and group."""
    found = hashlib.sha256(repr([(c.role.value, c.group) for c in manifest_of(out).clips]).encode())
    for path in sorted(out.rglob("*.npz")):
        for array in load(path.parent, path.stem).values():
            found.update(array.tobytes())
    return found.hexdigest()[:16]


def test_names_folders_and_formats_change_nothing(tmp_path):
    for number in range(8):
        save(tmp_path / f"ours/take_{number}.npz", events(number))
        other = f"{9 - number}/events.npy" if number % 2 else f"deep/er/{'zyxwvuts'[number]}.raw"
        save(tmp_path / "theirs" / other, events(number))
    save(tmp_path / "theirs/a copy.h5", events(3))
    printed = prepare("events", tmp_path / "ours", tmp_path / "a", "--standard")
    options = ["--standard", "--sensor-size", "346x260", "--workers", "1"]
    prepare("events", tmp_path / "theirs", tmp_path / "b", *options)

    # If this changes, so must the standard's version.
    assert digest(tmp_path / "a") == digest(tmp_path / "b") == "9c3718252f89352a"
    assert "events-standard-2: our standard, not E-TIDE's" in printed and "secret" not in printed
    for split, folder in (("val", "public"), ("test", "private")):
        inputs = load(tmp_path / "a/public", f"{split}_inputs")["inputs"]
        truth = tmp_path / "a" / folder / f"{split}_truth.npz"
        found = scoring.score(inputs, truth, values="probabilities", lpips=None)
        assert found["preparation"] == "events-standard-2"
    assert found["clips"] == len(inputs) - 3  # the showcase clips do not count


def test_a_directory_of_an_earlier_version_keeps_its_name(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(standard, "VERSION", 1)
        prepare("events", save(tmp_path / "a.npz", events(0)), tmp_path / "out", "--standard")
    inputs = load(tmp_path / "out", "public/test_inputs")["inputs"]
    truth = tmp_path / "out/private/test_truth.npz"
    result = scoring.score(inputs, truth, values="probabilities", lpips=None)
    assert result["preparation"] == "events-standard-1"


def test_a_known_data_set_must_be_whole(tmp_path, monkeypatch):
    names = ["train_day_001", "val_day_002", "test_day_003", "test_night_004"]
    for number, name in enumerate(names):
        save(tmp_path / f"raw/{name}.raw", events(number, HD), HD)
        save(tmp_path / f"hdf5/{number}/{name}_td.h5", events(number, HD), HD)

    printed = prepare("etram", tmp_path / "raw", tmp_path / "part", "--standard")
    assert "167 recordings, 30 of them for testing. Here there are 4 and 2" in printed
    origin = manifest_of(tmp_path / "part").origin
    assert origin.open_answers and not origin.preparation and "standard-2" not in printed

    monkeypatch.setitem(KINDS, "etram", replace(KINDS["etram"], recordings=(4, 2)))
    assert "etram-standard-2" in prepare("etram", tmp_path / "hdf5", tmp_path / "all", "--standard")
    assert digest(tmp_path / "all") == digest(tmp_path / "part") == "ed6d0da446479323"

    monkeypatch.setitem(KINDS, "etram", replace(KINDS["etram"], sensor_size=SensorSize(1280, 800)))
    printed = prepare("etram", tmp_path / "raw", tmp_path / "other", "--standard")
    assert "1280x800 pixels, not 1280x720" in printed and "standard-2" not in printed


@pytest.mark.parametrize(
    "option",
    "--seed=1 --test-clips=2000 --private-share=0.3 --group=a=* --min-activity=0 "  # noqa: SIM905
    "--clips-per-recording=1".split(),
)
def test_options_that_choose_clips_are_refused(option, tmp_path):
    with pytest.raises(InputError, match=f"{option.partition('=')[0]} would choose other clips"):
        prepare("events", tmp_path, tmp_path / "out", "--standard", option)


def test_a_seed_keeps_the_clips_and_the_manifest_of_the_last_release(tmp_path):
    for number, name in enumerate(["train_day_1", "train_day_2", "train_day_3", "test_day_4"]):
        save(tmp_path / f"raw/{name}.raw", events(number, HD), HD)
    prepare("etram", tmp_path / "raw", out := tmp_path / "out", "--seed", "5")
    manifest = hashlib.sha256((out / "public/val_manifest.json").read_bytes()).hexdigest()[:16]
    assert (digest(out), manifest) == ("c57ce12c46e5eb7b", "c15e5e7d16bdf228")


def test_the_draws_are_those_of_the_numpy_that_seeds_were_first_used_with():
    ours, theirs = Draws(7, "purpose"), np.random.Generator(bits_for(7, "purpose"))
    for count in [*range(1, 70), 1000, 20_000]:
        assert ours.below(count) == theirs.integers(count)
        assert ours.shuffled(range(count)) == theirs.permutation(count).tolist()
        assert ours.fraction() == theirs.random()
        assert ours.below(3 * 2**30 + count) == theirs.integers(3 * 2**30 + count)
