"""What a participant is told to install."""

import tomllib

import pytest
from packaging.requirements import Requirement

from scoring import extras
from scoring.errors import UnavailableError
from tests.support import ROOT


def test_the_hints_agree_with_the_package():
    project = tomllib.loads((ROOT / "leaderboard/participant/pyproject.toml").read_text())
    declared = {
        extra: [
            each.partition(";")[0]
            for each in listed
            if not (marker := Requirement(each).marker) or marker.evaluate()
        ]
        for extra, listed in project["project"]["optional-dependencies"].items()
    }
    assert {extra: listed for extra, (_, listed) in extras.EXTRAS.items()} == declared


@pytest.mark.parametrize(
    ("extra", "installed", "hint"),
    [
        (
            "lpips",
            {"numpy": "1.24.0", "torch": "2.10.0+cu128", "huggingface_hub": "1.0"},
            '"lpips==0.1.4" "safetensors>=0.4" "numpy==1.24.0" "torch==2.10.0+cu128"',
        ),
        ("torch", {"numpy": "2.0.1"}, '"torch>=2.1" "numpy==2.0.1"'),
        (
            "prepare",
            {"numpy": "1.24.4"} | dict.fromkeys(["filelock", "h5py", "hdf5plugin", "scipy"], "9"),
            '"faery>=0.7.1,<0.8" "numpy==1.26.*"',
        ),
    ],
)
def test_a_hint_names_what_is_missing_and_holds_the_rest(monkeypatch, extra, installed, hint):
    monkeypatch.setattr(extras, "find_spec", installed.get)
    monkeypatch.setattr("importlib.metadata.version", installed.get)
    with pytest.raises(UnavailableError) as refusal:
        extras.require(extra)
    assert str(refusal.value).partition("pip install ")[2] == hint
