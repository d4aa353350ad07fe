"""`etide compare`, and the tables that it shares with the site."""

import csv
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import scoring
from leaderboard.cli import app
from leaderboard.report import results, text
from leaderboard.report.methods import Method, Run, gap
from leaderboard.report.references import Source
from leaderboard.report.style import Style, Width
from scoring.errors import InputError
from scoring.results.metrics import METRICS, Group
from tests import onnx_models
from tests.support import ROOT, compile_latex, make_logits, make_manifest, make_scenes, program

TRUTH, INPUTS = make_scenes(6), make_scenes(6, noise_seed=1)
NOISE = {"ours": 1.5, "k=3": 2.5}


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("val_truth.npz", truth=TRUTH)
    np.savez("val_inputs.npz", inputs=INPUTS)
    (tmp_path / "val_manifest.json").write_text(make_manifest(["public"] * 6, 3).to_json())
    for name, noise in NOISE.items():
        for seed in range(3):
            np.save(f"{name}_{seed}.npy", make_logits(TRUTH, seed, noise))

    def compare(*arguments):
        options = ["--truth", "val_truth.npz", "--out", "paper"]
        return CliRunner().invoke(app, ["compare", *arguments, *options], catch_exceptions=False)

    return compare


def test_it_writes_a_results_section_that_compiles(compare, tmp_path):
    printed = compare("_Ours $1=ours_*.npy", "=k=3=k=3_*.npy", "--clip", "2").output
    with (tmp_path / "paper/table.csv").open(encoding="utf-8-sig") as file:
        ours, other, persistence, *_ = csv.DictReader(file)
    runs = [scoring.score(f"ours_{seed}.npy", "val_truth.npz") for seed in range(3)]
    for key in ("aiou", "lpips", "tracking"):
        values = [run["metrics"][key] for run in runs]
        assert ours[key] == f"{np.mean(values):.4f}"
        assert ours[f"{key}_sd"] == f"{np.std(values, ddof=1):.4f}"
    assert runs[0]["interval"] and ours["signature"] == runs[0]["signature"]
    baselines = scoring.score_baselines(INPUTS, TRUTH, lpips=None)
    assert persistence["aiou"] == f"{baselines['Persistence']['metrics']['aiou']:.4f}"
    assert other["method"] == "'=k=3" and float(other["aiou_gap_high_over_seeds"]) < 0
    assert re.search(r"over seeds -0.\d+ to -0.\d+ \*", printed)

    body = r"\input{paper/table}\input{paper/diagnostics}\par" + "".join(
        rf"\noindent\includegraphics[width=\linewidth]{{paper/{name}}}\par"
        for name in ("curves", "frames")
    )
    compile_latex(body, tmp_path, "twocolumn", "booktabs,graphicx")
    assert b"/Image" not in re.sub(
        rb"/ProcSet.*?]", b"", (tmp_path / "paper/curves.pdf").read_bytes()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ours_0.npy"], "NAME=FILES"),
        (["A=nothing_*.npy"], "No file matches"),
        (["A=*_0.npy", "B=ours_*.npy"], "ours_0.npy is named twice"),
        (["A=ours_*.npy", "--probabilities", "A"], "ours_0.npy: .* not probabilities"),
        (["A=ours_*.npy", "--clip", "6"], "from 0 to 5"),
        (["A=ours_*.npy", "--columns", "aiou,psnr"], "no column 'psnr'"),
        (["A=ours_*.npy", "--label", "a}b"], "A label may have"),
    ],
)
def test_mistakes_are_named(compare, arguments, message):
    with pytest.raises(InputError, match=message):
        compare(*arguments, "--lpips", "none")


def method(name, *aious, **more):
    return Method(name, [Run(dict.fromkeys(METRICS, aiou), None) for aiou in aious], **more)


def test_another_programs_manifest_beside_the_truth_is_left_alone(tmp_path):
    np.savez(truth := tmp_path / "test_truth.npz", truth=TRUTH)
    (tmp_path / "test_manifest.json").write_text('{"videos": []}')
    assert scoring.score(make_logits(TRUTH), truth, lpips=None)["clips"] == 6


def test_only_its_own_unedited_files_are_replaced(compare, tmp_path, monkeypatch):
    (directory := tmp_path / "paper").mkdir()
    (directory / "costs.pdf").write_text("The user's figure, which these runs do not replace")
    compare("First=ours_0.npy", "--lpips", "none")
    arguments = ["Second=ours_1.npy", "--lpips", "none", "--no-diagnostics"]
    printed = compare(*arguments).output
    assert "Second" in (directory / "table.tex").read_text()
    assert "diagnostics.tex there is from an earlier" in printed and printed.count("earlier") == 1

    def assert_rejected(message):
        before = {path: path.read_bytes() for path in directory.iterdir()}
        with pytest.raises(InputError, match=message):
            compare(*arguments)
        assert {path: path.read_bytes() for path in directory.iterdir()} == before

    monkeypatch.setattr("scoring.local.score_entries", lambda *_: pytest.fail("It scored first"))
    (directory / "table.tex").write_text("Edited")
    assert_rejected(r"already has table\.tex\. ")
    (directory / ".etide-checksums.json").unlink()  # as release 0.3.0 left a directory
    assert_rejected(r"already has curves\.pdf, .*0\.3\.0")


def test_a_notebooks_matplotlib_backend_is_not_needed(compare, tmp_path):
    arguments = "compare A=ours_0.npy --truth val_truth.npz --lpips none --no-diagnostics --out out"
    environment = os.environ | {"MPLBACKEND": "inline", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "leaderboard.cli", *arguments.split()]
    subprocess.run(command, env=environment, check=True)
    assert (tmp_path / "out/curves.pdf").read_bytes().startswith(b"%PDF")


def test_among_several_benchmarks_the_caption_says_which_is_standard():
    methods = [Method("A", [Run({"aiou": 0.5}, None)])]
    sections = [
        results.Results(title, Source("key", title, "signature", preparation), methods)
        for title, preparation in (("Mine", ""), ("Theirs", "etram-standard-1"))
    ]
    assert "Clips of part 2: etram" in results.as_latex(sections, Style())


def test_standard_clips_name_their_data_set_without_the_command():
    source = Source("key", "Title", "signature", preparation="etram-standard-1")
    assert "verma2024etram" in source.data_entry()


def test_the_interval_over_seeds_is_welchs():
    ours, theirs = (0.31, 0.33, 0.32, 0.35), (0.21, 0.23, 0.22, 0.25)
    found = gap(method("A", *ours), method("B", *theirs))
    expected = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert found.over_seeds == pytest.approx(expected) and not found.clear
    against_baseline = gap(method("A", *ours), method("B", 0.2, is_baseline=True)).over_seeds
    assert against_baseline == pytest.approx(
        stats.ttest_1samp(np.array(ours) - 0.2, 0).confidence_interval()
    )
    assert gap(method("A", *ours), method("B", 0.2)).over_seeds is None
    assert gap(method("A", *ours), method("Copies", 0.2, 0.2)).over_seeds is None


def test_models_get_costs_and_the_author_chooses_the_rest(compare, tmp_path):
    (tmp_path / "model.onnx").write_bytes(onnx_models.convolving())
    methods = ["SimVP_gSTA=model.onnx", "A file=ours_*.npy", "--lpips", "none"]
    compare(*methods)
    facts = scoring.score("model.onnx", TRUTH, inputs=INPUTS, lpips=None)["model"]
    table = (tmp_path / "paper/table.tex").read_text()
    assert all(word in table for word in ("weights", "FLOPs", "Latency", r"\label{tab:results}"))
    assert f"& {facts['parameters']} &" in table and (tmp_path / "paper/costs.pdf").exists()

    chosen = ["--caption", "50% & more", "--label", "tab:ours", "--columns", "FLOPs, aiou"]
    compare(*methods, *chosen, "--width", "column")
    table = (tmp_path / "paper/table.tex").read_text()
    assert re.search(r"Method & Runs & FLOPs\S* & aIoU\S* \\\\", table) and "{tab:ours}" in table
    compile_latex(r"\input{paper/table}\input{paper/diagnostics}", tmp_path, "twocolumn")
    words = subprocess.check_output([program("pdftotext"), "paper.pdf", "-"], text=True)
    assert "50% & more" in words and "Segmentation" in words and "gSTA" in words


def test_a_starred_gap_that_ap_does_not_share_is_named(compare, tmp_path):
    for seed in range(3):
        np.save(f"scaled_{seed}.npy", np.load(f"ours_{seed}.npy") / 8)
    methods = ["Ours=ours_*.npy", "Scaled=scaled_*.npy", "Worse=k=3_*.npy", "--values=logits"]
    assert compare(*methods, "--lpips", "none").output.count("only calibration") == 1
    table = (tmp_path / "paper/table.tex").read_text()
    assert r"Scaled\,*\ddag{} &" in table and r"Worse\,* &" in table
    assert (
        results.CALIBRATION in table
        and "\n### Calibration\n" in (ROOT / "docs/protocol.md").read_text()
    )
    compile_latex(table, tmp_path)


@pytest.mark.parametrize(
    ("width", "options"),
    [("page", ""), ("page", "12pt"), ("column", "twocolumn"), ("wide", "twocolumn")],
)
def test_any_names_compile_and_fit(width, options, tmp_path):
    every = "".join(sorted(text.TYPESET)) + "".join(map(chr, range(32, 127)))
    names = [every[at : at + 80] for at in range(0, len(every), 80)]
    names += [
        "W" * 80,
        "[1] *",
        "\u5317\u4eac" * 40,
        "\u041f\u0440\u0438\u0432\u0435\u0442",
        "\U0001f680",
    ]
    source = Source(
        "key", "Title", "protocol:1|truth:0123456789abcdef|lpips:alex", "events-standard-1"
    )
    section = results.Results(
        "M" * 100, source, [method(name, 0.000123, 0.000234) for name in names]
    )
    tables = [
        results.as_latex([section, section], Style(width=Width(width)), group)
        for group in (Group.PAPER, Group.DIAGNOSTICS)
    ]
    # Some of those characters are raised ones, and so smaller.
    compile_latex(r"\clearpage".join(tables), tmp_path, options, least_points=5)
    assert "\nPrivet &" in tables[0] and f"% {names[-2]}\n" in tables[0]
