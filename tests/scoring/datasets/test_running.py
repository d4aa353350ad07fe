"""The command, and runs that are parallel, interrupted or in each other's way."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext

import pytest
import typer
from typer.testing import CliRunner

from leaderboard.cli.prepare import prepare as command
from scoring.datasets import frames
from scoring.datasets import prepare as prepare_module
from scoring.datasets.options import DEFAULT_COLUMNS, Options
from scoring.datasets.prepare import prepare
from scoring.datasets.workspace import working_towards
from scoring.errors import InputError
from tests.scoring.datasets.recordings import as_table, dataset_of, make_events, save


@pytest.fixture
def source(tmp_path):
    for seed in range(4):
        save(tmp_path / f"source/{seed}.h5", make_events(seed, frames=25))
    return tmp_path / "source"


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one for each recording that is decoded."""
    calls, real = [], frames.bin_events
    monkeypatch.setattr(frames, "bin_events", lambda *given: calls.append(1) or real(*given))
    return calls


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "200"})


def interrupt_after_two(_label, **_):
    def advance(done, total):
        if done >= total / 2:
            raise KeyboardInterrupt

    return nullcontext(advance)


def test_an_interrupted_run_continues(source, tmp_path, decoded):
    with pytest.raises(KeyboardInterrupt):
        prepare("events", source, tmp_path / "out", seed=1, progress=interrupt_after_two)
    assert len(decoded) == 2 and not (tmp_path / "out").exists()
    resumed = prepare("events", source, tmp_path / "out", seed=1)
    assert len(decoded) == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]
    assert resumed == prepare("events", source, tmp_path / "whole", seed=1)


def test_a_file_changed_since_the_interruption_is_read_again(source, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        prepare("events", source, tmp_path / "out", progress=interrupt_after_two)
    save(source / "0.h5", make_events(frames=40))
    report = prepare("events", source, tmp_path / "out")
    assert sorted(recording["frames"] for recording in report["recordings"]) == [25, 25, 25, 40]


def test_a_file_replaced_with_the_same_size_and_mtime_is_read_again(source, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        prepare("events", source, tmp_path / "out", progress=interrupt_after_two)
    status = (source / "0.h5").stat()
    save(source / "0.h5", make_events(9, frames=25))
    os.utime(source / "0.h5", ns=(status.st_atime_ns, status.st_mtime_ns))
    resumed = prepare("events", source, tmp_path / "out", seed=1)
    assert resumed == prepare("events", source, tmp_path / "fresh", seed=1)


def test_an_incomplete_cache_entry_is_decoded_again(source, tmp_path, decoded):
    with pytest.raises(KeyboardInterrupt):
        prepare("events", source, tmp_path / "out", progress=interrupt_after_two)
    next(tmp_path.glob("out.etide-partial/frames/*.fingerprints")).unlink()
    prepare("events", source, tmp_path / "out")
    assert len(decoded) == 5


def test_a_file_added_after_an_interruption_is_matched_with_cached_ones(tmp_path, decoded):
    events = make_events(frames=70)
    save(tmp_path / "source/a.h5", events[:11_000])
    with pytest.raises(KeyboardInterrupt):
        prepare("events", tmp_path / "source", tmp_path / "out", progress=interrupt_after_two)
    events["t"] -= events["t"][10_000]
    save(tmp_path / "source/b.h5", events[10_000:])
    report = prepare("events", tmp_path / "source", tmp_path / "out")
    assert [recording["group"] for recording in report["recordings"]] == ["a", "a"]
    assert len(decoded) == 2


@pytest.mark.parametrize(
    ("module", "function_name", "directory_name", "is_published"),
    [
        (prepare_module, "describe_files", "public", False),
        (shutil, "move", "public", False),
        (shutil, "rmtree", "frames", True),
    ],
)
def test_sigterm_leaves_only_the_cache_or_the_complete_output(
    source, tmp_path, decoded, monkeypatch, module, function_name, directory_name, is_published
):
    original = getattr(module, function_name)

    def send_sigterm(path, *arguments, **options):
        if path.name == directory_name:
            assert callable(signal.getsignal(signal.SIGTERM))  # otherwise pytest would be killed
            signal.raise_signal(signal.SIGTERM)
        return original(path, *arguments, **options)

    arguments = "events", source, "--out", tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(module, function_name, send_sigterm)
        assert run(*arguments).exit_code == 128 + signal.SIGTERM
    if not is_published:
        assert not [*tmp_path.glob("out*/public"), *tmp_path.glob("out*/private")]
        assert run(*arguments).exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]
    assert dataset_of(tmp_path / "out")["files"] and len(decoded) == 4


def test_a_bad_header_stops_the_run_before_any_decoding(source, tmp_path, decoded):
    save(source / "9.h5", make_events(), None)
    with pytest.raises(InputError, match=r"9\.h5"):
        prepare("events", source, tmp_path / "out")
    assert decoded == []


def test_workers_give_the_same_files_and_the_same_errors(source, tmp_path, decoded, monkeypatch):
    monkeypatch.setattr(frames, "BYTES_PER_WORKER", 1)
    prepare("events", source, tmp_path / "two", seed=1, workers=2)
    assert decoded == []
    prepare("events", source, tmp_path / "one", seed=1, workers=1)
    assert dataset_of(tmp_path / "two") == dataset_of(tmp_path / "one")
    save(source / "bad.h5", make_events()[:0])
    with pytest.raises(InputError, match=r"bad\.h5: it holds no events"):
        prepare("events", source, tmp_path / "failed", workers=2)


def test_an_existing_output_is_never_overwritten(source, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes").write_text("mine")
    for out in (tmp_path / "out", tmp_path / "out/notes"):
        with pytest.raises(InputError, match="already exists"):
            prepare("events", source, out)
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]


def test_a_second_run_leaves_the_first_alone(source, tmp_path):
    with working_towards(tmp_path / "out") as work:
        (work.public / "first").touch()
        with pytest.raises(InputError, match="Another `etide prepare`"):
            prepare("events", source, tmp_path / "out")
    assert (tmp_path / "out/public/first").exists()


def test_the_recorded_command_repeats_the_run(tmp_path):
    for seed, length in enumerate((80, 80, 80, 5)):
        table = as_table(make_events(seed, length), "xytp") * [1, 1, 1e-6, 1]
        save(tmp_path / f"source/{seed}.npy", table)
    options = "--sensor-size 346x260 --time-unit s --columns xytp --train-clips 3 --val-clips 2 "
    options += "--test-clips 1 --clips-per-recording 4 --min-activity 0.002"
    paths = tmp_path / "source", "--out", tmp_path / "out"
    result = run("events", *paths, "--name", "Our lab", *options.split())
    assert result.exit_code == 0, result.output
    assert "1 public, 2 showcase" in result.output and "3: too short" in result.output
    dataset = dataset_of(tmp_path / "out")
    assert dataset["command"] == f"etide prepare events SOURCE --out DIR {options}"
    assert (dataset["name"], dataset["simulated"]) == ("Our lab", False)


def test_the_help_states_the_real_defaults():
    text, defaults = run("--help").output, Options()
    for value in (defaults.train_clips, defaults.val_clips, defaults.test_clips, DEFAULT_COLUMNS):
        assert f"({value})" in text


def test_the_verb_imports_nothing_heavy():
    code = "import sys, leaderboard.cli.prepare, scoring.datasets; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
