"""The participants' package in a lab's environment: Python 3.10, numpy 1.26 and torch 2.1."""

import json
import os
import re
import shlex
import subprocess
import tomllib

import h5py
import hdf5plugin
import numpy as np
import pytest
import torch
from django.test import Client
from django.urls import reverse
from packaging.version import Version

import scoring
from scoring.datasets.demo import simulate
from tests.scoring.datasets.recordings import make_events, save
from tests.support import (
    ROOT,
    SHARED,
    assert_same_figures,
    make_logits,
    make_scenes,
    program,
    skip_unless_ci,
)

OLD = ROOT / ".venv-old"
PROJECT = tomllib.loads((ROOT / "leaderboard/participant/pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
TRUTH, INPUTS = make_scenes(4), make_scenes(4, noise_seed=1)
LOGITS = make_logits(TRUTH)
DATA = "--truth val_truth.npy --inputs val_inputs.npy"
IN_A_LOOP = """
import numpy, torch
from scoring.training import Scores
scores = Scores()
scores.update(*(torch.from_numpy(numpy.load(name)) for name in ("mine.npy", "val_truth.npy")))
print(scores.compute()["aiou"].item())
"""
# Root writes anywhere. This user has no name, and reads what root can, as Python may lie in /root.
NOT_ROOT = (
    "setpriv --reuid=54321 --regid=54321 --clear-groups "
    "--inh-caps=+dac_read_search --ambient-caps=+dac_read_search env -i"
)

pytestmark = pytest.mark.django_db


class Lab:
    """A new environment that has the old one's packages, and cannot change them for later runs."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "lab"
        self.environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        subprocess.run([OLD / "bin/python", "-m", "venv", self.home], check=True)
        packages = "lib/python3.10/site-packages"
        (self.home / packages / "old.pth").write_text(str(OLD / packages))
        self.wheel = folder / reverse("wheel").rpartition("/")[2]
        self.wheel.write_bytes(Client().get(reverse("wheel")).content)
        for name, array in (("val_truth", TRUTH), ("val_inputs", INPUTS), ("mine", LOGITS)):
            np.save(folder / name, array)

    def run(self, program, *arguments, fails=False, through=()):
        command = [*through, self.home / "bin" / program, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        assert bool(done.returncode) == fails and "Traceback" not in done.stderr, done.stderr
        return done.stderr if fails else done.stdout

    def etide(self, arguments, **options):
        return self.run("etide", *arguments.split(), **options)

    def etide_read_only(self, arguments):
        """As a user with no home folder, who can write only to results/."""
        (results := self.folder / "results").mkdir(exist_ok=True)
        results.chmod(0o777)
        self.folder.chmod(0o755)
        user = NOT_ROOT if os.geteuid() == 0 else "env -i HOME=/nonexistent"
        subprocess.run(["chmod", "-R", "a-w", self.home], check=True)
        try:
            return self.etide(arguments, through=user.split())
        finally:
            subprocess.run(["chmod", "-R", "u+w", self.home], check=True)

    def install(self, *arguments):
        self.run("pip", "install", "--no-compile", *arguments)

    def follow_the_advice(self, message):
        self.install(*shlex.split(re.search(r"pip install (.*)", message)[1]))


@pytest.fixture
def lab(tmp_path):
    if not OLD.exists():
        skip_unless_ci("needs `make .venv-old`")
    return Lab(tmp_path)


def floors(*extras):
    """Pins for the package with those extras. Where it gives two floors, the higher counts."""
    listed = PROJECT["dependencies"] + [each for extra in extras for each in EXTRAS[extra]]
    found = [re.match(r"([\w-]+)[>=]=([\d.]+)", each) for each in listed]
    assert all(found), "Every requirement needs a floor."
    highest = dict(sorted((each[1], Version(each[2])) for each in found))
    return [f"{name}=={version}" for name, version in highest.items()]


def test_it_changes_nothing_scores_the_same_and_gets_from_recordings_to_a_paper(lab):
    before = set(lab.run("pip", "freeze").split())
    assert "numpy==1.26.4" in before and any(each.startswith("torch==2.1.") for each in before)
    lab.install(lab.wheel)

    score = f"score mine.npy {DATA} --json"
    lab.follow_the_advice(lab.etide(score, fails=True))
    expected = scoring.score(LOGITS, TRUTH, inputs=INPUTS)
    assert_same_figures(json.loads(lab.etide(score)), expected)

    lab.install(f"{lab.wheel}[training]")
    assert float(lab.run("python", "-c", IN_A_LOOP)) == pytest.approx(expected["metrics"]["aiou"])
    follow_the_first_lines(lab)
    assert "participants' package" in lab.etide("serve", fails=True)
    after = set(lab.run("pip", "freeze").split())
    assert before <= after and "django" not in str(after).lower()


A_MODULE = """
import torch
model = torch.nn.Sequential(
    torch.nn.Flatten(1, 2), torch.nn.Conv2d(20, 20, 3, padding=1), torch.nn.Unflatten(1, (10, 2))
)
torch.nn.init.constant_(model[1].bias, -3)
"""


def follow_the_first_lines(lab):
    """Those of docs/daily-use.md, installing whatever they ask for."""
    opening = (ROOT / "docs/daily-use.md").read_text().partition("\n## ")[0]
    blocks = re.findall(r"```(\w+)\n(.*?)```", opening, re.DOTALL)
    assert sum(bool(line) for _, code in blocks for line in code.splitlines()) <= 10
    program("latexmk")
    (recordings := lab.folder / "recordings").mkdir()
    for split, count in {"train": 3, "val": 1, "test": 2}.items():
        simulate("traffic", split, count, 1.8, recordings)
    if (real := SHARED / "recordings").exists():
        (recordings / "test").mkdir()
        for name in ("ros_evt3.raw", "test_day_001_td.h5", "ros_ecf.hdf5", "boxes_davis240.npz"):
            (recordings / "test" / name).symlink_to(real / name)

    environment = lab.environment | {"PATH": f"{lab.home}/bin:{os.environ['PATH']}"}
    for language, code in blocks:
        command = ["python", "-c", A_MODULE + code] if language == "python" else ["sh", "-ec", code]
        options = {"cwd": lab.folder, "env": environment, "capture_output": True, "text": True}
        while (done := subprocess.run(command, **options, input="")).returncode:
            assert "pip install" in done.stderr, done.stdout[-2000:] + done.stderr
            lab.follow_the_advice(done.stderr.rpartition("needs more packages")[2])

    read = [program("pdftotext"), lab.folder / "paper/preview.pdf", "-"]
    words = " ".join(subprocess.check_output(read, text=True).split())
    clips = 8 if real.exists() else 4
    for expected in ("FLOPs", "3.62 k", "events-standard-2", "arXiv:2603.27757", "Persistence"):
        assert expected in words
    assert f"{clips} test clips" in words


def test_it_works_at_every_floor_and_from_a_read_only_install(lab):
    lab.install(lab.wheel, *floors(*set(EXTRAS) - {"prepare"}))
    assert "--truth" in lab.etide("score --help")
    assert "Missing option" in lab.etide("score mine.npy", fails=True)

    with h5py.File(lab.folder / "mine.h5", "w") as file:
        file["logits"] = LOGITS
    expected = scoring.score(LOGITS, TRUTH, inputs=INPUTS)
    found = lab.etide(f"score mine.h5 {DATA} --json --report report.html")
    assert_same_figures(json.loads(found), expected)
    assert "plotly.js" in (lab.folder / "report.html").read_text()
    assert float(lab.run("python", "-c", IN_A_LOOP)) == pytest.approx(expected["metrics"]["aiou"])

    # As the newest torch exports it, in its IR version.
    layer, clip = torch.nn.Conv3d(10, 10, 1).eval(), torch.zeros(1, *TRUTH.shape[1:])
    torch.onnx.export(layer, (clip,), lab.folder / "model.onnx", verbose=False)
    assert "aIoU" in lab.etide(f"score model.onnx {DATA} --lpips none")

    torch.save(torch.from_numpy(LOGITS), lab.folder / "mine.pt")
    lab.etide_read_only(
        f"compare Ü=mine.pt {DATA} --lpips none --no-diagnostics --out results/paper"
    )
    written = {path.suffix for path in (lab.folder / "results/paper").iterdir()}
    assert {".tex", ".pdf"} <= written

    # This extra alone needs a newer numpy.
    lab.install(*floors(*EXTRAS))
    for seed, name in enumerate(["a.raw", "b.aedat4", "c.h5"]):
        save(lab.folder / "recordings" / name, make_events(seed))
    with h5py.File(lab.folder / "recordings/c.h5", "a") as file:
        times = file.pop("events/t")[:]
        file.create_dataset("events/t", data=times, **hdf5plugin.Blosc())
    assert "Skipped" not in lab.etide_read_only("prepare events recordings --out results/clips")
    assert (lab.folder / "results/clips/public/test_inputs.npz").exists()
