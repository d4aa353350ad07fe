"""A killed writer leaves no partial file behind for long, and an active one is not disturbed."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from scoring.arrays.atomic import write_atomically
from tests.support import ROOT

WRITER = """
import sys
from pathlib import Path
from scoring.arrays.atomic import write_atomically
with write_atomically(Path(sys.argv[1])) as file:
    file.write(b"new")
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def start_writer(path):
    command = [sys.executable, "-c", WRITER, path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT
    ) as child:
        child.stdout.readline()
        yield child


def write_file(path, content=b"other", **options):
    with write_atomically(path, **options) as file:
        file.write(content)


def test_sigterm_deletes_the_partial_file_and_still_ends_the_process(tmp_path):
    (path := tmp_path / "out").write_bytes(b"old")
    with start_writer(path) as child:
        child.terminate()
        assert child.wait() == -signal.SIGTERM
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_the_next_writer_deletes_a_partial_file_only_after_its_process_is_killed(tmp_path):
    with start_writer(tmp_path / "out") as child:
        (partial_path,) = tmp_path.iterdir()
        os.utime(partial_path, (0, 0))
        write_file(tmp_path / "other")
        assert partial_path.exists()
        os.utime(partial_path)
        child.kill()
    write_file(tmp_path / "other")
    assert list(tmp_path.iterdir()) == [tmp_path / "other"]


@pytest.mark.parametrize("name", [".out.00000000-0123abcd.partial", ".out.0123abcd.partial"])
def test_a_partial_file_of_another_host_or_release_is_deleted_once_idle(tmp_path, name):
    (partial_path := tmp_path / name).touch()
    (users_file := tmp_path / ".notes.partial").touch()
    write_file(tmp_path / "out")
    assert partial_path.exists()
    for path in (partial_path, users_file):
        os.utime(path, (0, 0))
    write_file(tmp_path / "out")
    assert not partial_path.exists() and users_file.exists()


@pytest.mark.parametrize("handler", [signal.SIG_DFL, print])
def test_the_callers_sigterm_handler_is_kept(tmp_path, handler, request):
    previous = signal.signal(signal.SIGTERM, handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, previous))
    with write_atomically(tmp_path / "out"):
        assert (signal.getsignal(signal.SIGTERM) is print) == (handler is print)
    assert signal.getsignal(signal.SIGTERM) == handler


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_without_overwrite_the_first_writer_wins(tmp_path, monkeypatch, has_hard_links):
    def reject_link(*_):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(os, "link", reject_link)
    with write_atomically(path := tmp_path / "out", overwrite=False) as file:
        file.write(b"second")
        write_file(path, b"first", overwrite=False)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"first"]
