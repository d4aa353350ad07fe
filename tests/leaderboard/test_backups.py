import errno
import io
import sqlite3
from contextlib import closing

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from benchmarks.stack import Stack
from leaderboard.errors import RefusalError
from leaderboard.models import Blob, Chunk, Damage, Job
from leaderboard.services import backups, blobs, rescores
from tests.leaderboard.site import work

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _data_folder(settings, tmp_path):
    settings.DATA_DIR = tmp_path


def get_chunk_path(directory, blob):
    return directory / "files" / blob.chunks.latest("offset").name


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def run_backup(target):
    """Return the exit status and the standard error."""
    stderr = io.StringIO()
    try:
        call_command("backup", target, stderr=stderr)
    except CommandError as error:
        return error.returncode, stderr.getvalue()
    return 0, stderr.getvalue()


def test_a_backup_is_whole_although_files_expire_while_it_runs(bench, owner, tmp_path, monkeypatch):
    predictions = owner.score().predictions_id

    def download_slowly(chunk, path, download=backups.files._download_chunk):
        blobs.expire_at(timezone.now(), predictions)
        blobs.delete_expired()
        return download(chunk, path)

    monkeypatch.setattr(backups.files, "_download_chunk", download_slowly)
    saved = tmp_path / "saved"
    assert backups.back_up(saved) == []
    with closing(sqlite3.connect(saved / "db.sqlite3")) as snapshot:
        names = {name for (name,) in snapshot.execute("SELECT name FROM leaderboard_chunk")}
    assert all((saved / "files" / name).exists() for name in names)

    blobs.delete_expired()
    assert names - set(Chunk.objects.values_list("name", flat=True)), "nothing was due to go"


def test_bad_files_are_named_until_they_are_no_longer_needed(bench, owner, tmp_path):
    corrupt, truncated, scored = owner.score(noise=1), owner.score(noise=3), owner.score()
    Job.objects.all().delete()
    flip_last_bit(get_chunk_path(tmp_path, corrupt.predictions))
    get_chunk_path(tmp_path, truncated.predictions).write_bytes(b"")
    get_chunk_path(tmp_path, scored.evaluations.get().finished.get().statistics).unlink()

    status, errors = run_backup(tmp_path / "first")
    assert (status, Damage.objects.count()) == (1, 3)
    assert f"{corrupt} (files/{corrupt.predictions.folder}) is damaged. Its team can" in errors
    assert f"{truncated} (files/{truncated.predictions.folder}) is shorter" in errors
    assert f"The statistics of {scored}" in errors
    assert len(list(tmp_path.glob("first/files/*/*"))) == Chunk.objects.count() - 2

    owner.score("Again", noise=1)
    owner.call("delete", f"entries/{truncated.key}")
    rescores.start(None, bench, "Again", selection=bench.submissions.filter(pk=scored.pk))
    work()
    assert run_backup(tmp_path / "second") == (0, "")


def test_a_file_without_expiry_is_needed_whatever_its_owner(bench, tmp_path):
    blob = blobs.store_bytes(b"content")
    get_chunk_path(tmp_path, blob).unlink()
    assert run_backup(tmp_path / "first")[0] == 0
    blobs.keep(blob)
    assert run_backup(tmp_path / "second")[0] == 1


def test_a_failed_backup_leaves_no_directory(bench, tmp_path, monkeypatch):
    def fail_with_full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(backups.index, "write_index", fail_with_full_disk)
    with pytest.raises(RefusalError, match="No space left"):
        backups.back_up(tmp_path / "backups/saved")
    assert list((tmp_path / "backups").iterdir()) == []


def test_a_restore_verifies_every_file(bench, owner, tmp_path):
    submission = owner.send()
    submission.predictions.chunks.update(checksums=None)  # as before 0.3.0
    backups.back_up(saved := tmp_path / "saved")
    for blob in (Blob.objects.get(submission=submission), bench.live.dataset.truth):
        flip_last_bit(get_chunk_path(saved, blob))

    with Stack() as stack:
        flip_last_bit(saved / "db.sqlite3")
        rejected = stack.etide("manage", "restore", saved)
        assert (rejected.returncode, "db.sqlite3 is corrupt" in rejected.stderr) == (2, True)
        flip_last_bit(saved / "db.sqlite3")
        restored = stack.etide("manage", "restore", saved)
        assert restored.returncode == 1, restored.stderr
        assert f"The file of {submission}" in restored.stderr
        assert "The truth of Bench" in restored.stderr
        assert len(list(stack.data_dir.glob("files/*/*"))) == Chunk.objects.count()
