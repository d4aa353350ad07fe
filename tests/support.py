"""Made-up clips, and the files and programs that some tests need."""

import io
import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from scoring.clips.manifest import Clip, Manifest
from scoring.protocol import CLIP_SHAPE, Role

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
GOLDEN_CASES = ["blur", "persistence", "probabilities", "edges", "traps", "quantised"]


def skip_unless_ci(reason):
    """Skip the test. CI has everything that the tests need, so there it fails instead."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(name):
    if not (SHARED / name).exists():
        skip_unless_ci(f"needs ../shared/{name}")
    return SHARED / name


def golden(case):
    expected = json.loads(shared("golden/expected.json").read_text())[case]
    return shared(f"golden/{case}.predictions.npz"), shared(f"golden/{case}.truth.npz"), expected


def program(name, *more_folders):
    folders = [os.environ["PATH"], *map(str, more_folders)]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if not path:
        skip_unless_ci(f"{name} is not installed")
    return path


def make_truth(clips, seed=0, density=0.1):
    return (np.random.default_rng(seed).random((clips, *CLIP_SHAPE), "f4") < density).view("u1")


def make_scenes(clips, seed=0, noise_seed=0):
    """Events in a few places that stay the same throughout a clip."""
    places = np.random.default_rng([seed, 2]).random((clips, 1, 1, 16, 16)) < 0.1
    return make_truth(clips, noise_seed, 0.5) & places.repeat(8, 3).repeat(8, 4)


def make_logits(truth, seed=0, noise=2.0):
    jitter = np.random.default_rng([seed, 1]).standard_normal(truth.shape, "f4")
    return truth * np.float32(5) - np.float32(3) + jitter * np.float32(noise)


def make_manifest(roles, groups=2, tags=lambda number: ()):
    clips = []
    for number, role in enumerate(map(Role, roles)):
        group = f"secret-recording-{role}-{number % groups}"
        clips.append(Clip(group, 30 * number, None, role, group, tags(number)))
    return Manifest(clips)


def saved(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def npy(array):
    return saved(np.save, array)


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def assert_same_figures(found, expected, parts=("clips", "metrics", "horizon", "recipe")):
    for part in parts:
        if not isinstance(expected[part], dict):
            assert found[part] == expected[part], part
            continue
        assert found[part].keys() == expected[part].keys()
        for key, value in expected[part].items():
            # As floats, null is NaN.
            ours, theirs = np.array(found[part][key], float), np.array(value, float)
            assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-5, nan_ok=True), f"{part}.{key}"


def compile_latex(body, folder, options="", packages="booktabs", least_points=7):
    """In a plain article. Fails if anything does not fit or is too small. Returns the pages."""
    preamble = rf"\pdfcompresslevel=0\documentclass[{options}]{{article}}\usepackage{{{packages}}}"
    (folder / "paper.tex").write_text(
        f"{preamble}\\begin{{document}}Text.\n{body}\n\\end{{document}}"
    )
    command = [program("pdflatex"), "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-1500:]
    faults = re.findall(r"Overfull.*|Float too large.*|Missing character.*", log)
    assert not faults, faults
    sizes = re.findall(rb"/F\d+ ([\d.]+) Tf", (folder / "paper.pdf").read_bytes())
    assert min(map(float, sizes)) * 72.27 / 72 > least_points - 0.01  # from PDF's points to TeX's
    return int(re.search(r"\((\d+) pages?", log)[1])
