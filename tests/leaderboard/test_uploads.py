import errno
import hashlib
import os
import time
import uuid
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Blob, Dataset, Submission, Upload
from leaderboard.services import blobs, jobs, orphans, retention, setbacks, uploads
from leaderboard.web.bodies import TUS_CONTENT_TYPE
from tests.leaderboard.site import TRUTH, TUS, b64, work
from tests.support import make_logits, npy, saved

LOGITS = make_logits(TRUTH)
CONTENT = npy(LOGITS)
pytestmark = pytest.mark.usefixtures("bench")


def offset_of(person, address):
    return int(person.api.head(address, headers=TUS)["Upload-Offset"])


def stored_files(tmp_path, address):
    return list(tmp_path.glob(f"files/{address.rpartition('/')[2].replace('-', '')}/*"))


def check(person, content):
    """Ask as the browser does. Returns the last answer and how many bytes were needed."""
    pieces = {0: content[:65536]}
    while True:
        files = [SimpleUploadedFile(str(at), piece) for at, piece in pieces.items() if piece]
        response = person.api.post(
            "/api/v1/benchmarks/bench/check", {"size": len(content), "pieces": files}
        )
        if not (need := response.json().get("need")):
            return response, sum(map(len, pieces.values()))
        pieces[need[0]] = content[need[0] :][: need[1]]


def test_it_describes_itself_and_insists_on_its_version(owner):
    assert "checksum" in Client().options("/api/v1/uploads")["Tus-Extension"]
    assert owner.api.post("/api/v1/uploads").status_code == 412
    assert Client().post("/api/v1/uploads", headers=TUS).status_code == 401


def test_a_damaged_chunk_is_not_kept(owner, tmp_path):
    address = owner.begin(len(CONTENT))["Location"]
    assert owner.patch(address, 0, CONTENT[:999] + b"!", CONTENT[:1000]).status_code == 460
    assert offset_of(owner, address) == 0
    assert stored_files(tmp_path, address) == []


def test_chunks_must_continue_the_upload_and_stay_within_it(owner):
    address = owner.begin(len(CONTENT))["Location"]
    assert owner.patch(address, 0, CONTENT[:1000]).status_code == 204
    assert owner.patch(address, 0, CONTENT[:1000]).status_code == 409
    assert owner.patch(address, 1000, CONTENT).status_code == 413
    assert offset_of(owner, address) == 1000


def test_of_two_racing_chunks_one_counts(owner, tmp_path):
    address = owner.begin(len(CONTENT))["Location"]
    first, second = (Upload.objects.select_related("blob").get() for _ in range(2))
    uploads.append(first, 0, ContentFile(CONTENT[:500]), None)
    with pytest.raises(RefusalError, match="moved this upload on"):
        uploads.append(second, 0, ContentFile(CONTENT[:900]), None)
    assert offset_of(owner, address) == 500
    assert len(stored_files(tmp_path, address)) == 1


def test_the_same_resume_key_continues_only_ones_own_upload(owner, mate):
    address = owner.begin(len(CONTENT), resume_key="k")["Location"]
    assert owner.begin(len(CONTENT), resume_key="k")["Location"] == address
    assert mate.begin(len(CONTENT), resume_key="k")["Location"] != address
    assert mate.patch(address, 0, CONTENT[:9]).status_code == 404


def test_an_unfinished_upload_cannot_be_submitted(owner):
    upload = owner.begin(len(CONTENT))["Location"].rpartition("/")[2]
    assert "Only 0 of" in owner.call("post", "submissions", upload=upload, name="M").text


def test_submitting_twice_makes_one_entry(owner):
    upload = owner.upload(CONTENT)
    answers = [owner.call("post", "submissions", upload=upload, name="M").json() for _ in range(2)]
    assert answers[0]["id"] == answers[1]["id"] == Submission.objects.get().key
    assert answers[0]["visibility"] == "private"


@pytest.mark.parametrize(
    "bad",
    [
        {"name": " "},
        {"name": "two\nlines"},
        {"paper_url": "javascript:alert(1)"},
        {"code_url": "ftp://example.org/x"},
        {"description": "\0"},
        {"name": "half \ud83d"},
        {"description": "half \ud83d"},
        {"extra_data": "half \ud83d"},
        {"paper_url": "https://example.org/\ud83d"},
        {"latency_ms": "NaN"},
        {"values": "probs"},
        {"visibility": "anon"},
        {"parameters_millions": -1},
    ],
)
def test_a_bad_detail_costs_no_upload(owner, bad):
    upload = owner.upload(CONTENT)
    refused = owner.call("post", "submissions", **{"upload": upload, "name": "M"} | bad)
    assert (refused.status_code, f"{next(iter(bad))}: " in refused.json()["detail"]) == (422, True)
    assert owner.call("post", "submissions", upload=upload, name="M").status_code == 201


def test_only_idleness_expires_an_upload(owner, tmp_path):
    idle, moving = (owner.begin(len(CONTENT))["Location"] for _ in range(2))
    owner.patch(idle, 0, CONTENT[:1000])
    Blob.objects.filter(upload__isnull=False).update(expires_at=timezone.now())
    owner.patch(moving, 0, CONTENT[:1000])

    blobs.delete_expired()

    assert owner.api.head(idle, headers=TUS).status_code == 404
    assert stored_files(tmp_path, idle) == []
    assert offset_of(owner, moving) == 1000


def test_a_submitted_file_never_expires_and_loses_its_strays(owner, tmp_path):
    submission = owner.send()
    stray = tmp_path / "files" / submission.predictions.folder / "left-by-a-crash"
    stray.touch()
    work()
    assert Blob.objects.get(submission=submission).expires_at is None
    assert not stray.exists()


def test_open_uploads_count_against_the_teams_limit(owner, mate, settings):
    settings.TEAM_UPLOAD_BYTES = len(CONTENT) + 5
    address = owner.begin(len(CONTENT))["Location"]
    assert mate.begin(len(CONTENT)).status_code == 413
    mate.press("/team/", "discard", id=address.rpartition("/")[2])
    assert mate.begin(len(CONTENT)).status_code == 201


@pytest.fixture
def disk(monkeypatch):
    usage = SimpleNamespace(free=10**12)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    return usage


def test_an_upload_holds_back_no_more_room_than_it_has_filled(owner, outsider, disk):
    disk.free = len(CONTENT) + 5
    announced = [owner.begin(len(CONTENT))["Location"] for _ in range(17)]
    assert outsider.begin(len(CONTENT)).status_code == 201
    owner.patch(announced[0], 0, CONTENT[:1000])
    assert outsider.begin(len(CONTENT)).status_code == 507


def test_a_resumed_upload_needs_room_too(owner, disk, settings):
    address = owner.begin(len(CONTENT), resume_key="k")["Location"]
    owner.patch(address, 0, CONTENT[:1000])
    disk.free = len(CONTENT) - 1000
    assert owner.begin(len(CONTENT), resume_key="k").status_code == 201
    settings.SPARE_DISK_BYTES = len(CONTENT)
    assert owner.begin(len(CONTENT), resume_key="k").status_code == 507
    assert owner.patch(address, 1000, CONTENT[1000:2000]).status_code == 507


def test_an_empty_chunk_leaves_no_file_and_tiny_ones_are_limited(owner, tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "_MOST_TINY_CHUNKS", 2)
    address = owner.begin(len(CONTENT))["Location"]
    empty = owner.api.generic(
        "PATCH", address, headers=TUS | {"Upload-Offset": "0"}, CONTENT_TYPE=TUS_CONTENT_TYPE
    )
    assert (empty.status_code, stored_files(tmp_path, address)) == (204, [])
    answers = [owner.patch(address, at, CONTENT[at : at + 1]) for at in range(4)]
    assert [answer.status_code for answer in answers] == [204, 204, 204, 400]


def test_only_bytes_that_match_are_kept_and_the_other_sender_is_stopped(owner, tmp_path):
    address = owner.begin(len(CONTENT))["Location"]
    for offset in (0, 1000, 2000):
        owner.patch(address, offset, CONTENT[offset : offset + 1000])

    def match(offset, data):
        part = {"offset": offset, "length": len(data), "sha256": b64(hashlib.sha256(data).digest())}
        return owner.api.post(f"{address}/match", part, "application/json")

    assert match(0, CONTENT[:1500])["Upload-Offset"] == "3000"
    assert match(2500, CONTENT[2500:3001]).status_code == 409
    assert match(1500, b"another file")["Upload-Offset"] == "1000"
    assert (Upload.objects.get().blob.read(), len(stored_files(tmp_path, address))) == (
        CONTENT[:1000],
        1,
    )
    assert owner.api.head(address, headers=TUS | {"Upload-Revision": "0"}).status_code == 410


def test_the_address_may_end_in_a_slash_and_the_method_may_be_overridden(owner):
    assert Client().options("/api/v1/uploads/")["Tus-Version"] == "1.0.0"
    headers = TUS | {
        "Upload-Length": str(len(CONTENT)),
        "Upload-Metadata": f"benchmark {b64('bench')}",
    }
    address = owner.api.post("/api/v1/uploads/", headers=headers)["Location"]
    headers = TUS | {"X-HTTP-Method-Override": "PATCH", "Upload-Offset": "0"}
    owner.api.post(address, CONTENT[:1000], TUS_CONTENT_TYPE, headers=headers)
    assert offset_of(owner, address) == 1000


@pytest.mark.parametrize(("private_clips", "days"), [(0, 30), (2, None)])
def test_a_failed_entrys_file_expires_unless_a_final_board_may_need_it(owner, private_clips, days):
    Dataset.objects.update(private_clips=private_clips)
    submission = owner.send()
    setbacks.fail(jobs.claim("rank", "unlucky").held(), "It broke.")
    retention.expire_failed()
    expiry = Blob.objects.get(submission=submission).expires_at
    assert (expiry and round((expiry - timezone.now()) / timedelta(days=1))) == days


def test_a_full_disk_loses_no_part_of_an_upload(owner, monkeypatch):
    address = owner.begin(len(CONTENT))["Location"]
    owner.patch(address, 0, CONTENT[:1000])

    def full(_):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert owner.patch(address, 1000, CONTENT[1000:]).status_code == 507
    assert owner.patch(address, 1000, CONTENT[1000:]).status_code == 204
    assert Upload.objects.get().blob.read() == CONTENT


def test_more_than_the_shape_allows_is_refused_at_once(owner):
    assert owner.begin(10**12).status_code == 413


def test_a_closed_benchmark_is_refused_before_any_byte(owner):
    Benchmark.objects.update(closes_at=timezone.now() - timedelta(seconds=1))
    assert "closed at" in owner.begin(len(CONTENT)).text
    assert "closed at" in check(owner, CONTENT)[0].text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: npy(LOGITS[:4]), "expected 6, found 4"),
        (lambda: saved(np.savez, LOGITS[..., :100]), "resolution"),
        (lambda: saved(np.savez_compressed, a=LOGITS, b=LOGITS), "'a' and 'b'"),
        (lambda: saved(np.savez, *LOGITS[:5]), "expected 6, found 5"),
        (lambda: npy(LOGITS.astype("c8")), "complex64"),
        (lambda: CONTENT[:-1], "truncated"),
        (lambda: saved(np.savez_compressed, inputs=TRUTH), "the benchmark's inputs"),
        (lambda: b"", "empty"),
        (lambda: saved(lambda file: torch.save(torch.from_numpy(LOGITS), file)), "etide submit"),
    ],
)
def test_a_wrong_file_is_refused_from_its_headers(owner, make, message):
    response, sent = check(owner, make())
    assert (response.status_code, message in response.json()["detail"]) == (422, True)
    assert sent < 600_000


def test_a_sound_file_passes_the_check(owner):
    response, _ = check(owner, saved(np.savez_compressed, ids=np.arange(6), p=LOGITS))
    assert response.json() == {"need": None, "duplicate_of": None}


def test_a_client_that_skips_the_check_is_stopped_at_its_first_chunk(owner):
    wrong = npy(LOGITS[:4])
    response = owner.patch(owner.begin(len(wrong))["Location"], 0, wrong[:5000])
    assert "expected 6, found 4" in response.text
    assert not Upload.objects.exists()


def test_only_old_files_of_this_site_that_can_get_no_row_are_orphans(owner, tmp_path):
    def create_file(directory, name="0123456789abcdef", age_seconds=86_400):
        path = tmp_path / "files" / directory / name
        path.parent.mkdir(exist_ok=True)
        path.touch()
        os.utime(path, (time.time() - age_seconds,) * 2)
        return path

    complete_blob = owner.send().predictions
    deleted_blob = blobs.create_blob(timezone.now())
    deleted_directory = deleted_blob.folder
    deleted_blob.delete()
    owner.begin(len(CONTENT))
    orphan_paths = [create_file(complete_blob.folder), create_file(deleted_directory)]
    kept_paths = [
        create_file(Upload.objects.get().blob.folder),
        create_file(deleted_directory, "f" * 16, age_seconds=0),
        create_file(deleted_directory, "notes.txt"),
        create_file(uuid.uuid4().hex),  # of another site
        *(create_file(*chunk.name.split("/")) for chunk in complete_blob.chunks.all()),
    ]
    orphans.delete_orphan_files()
    assert [path for path in orphan_paths + kept_paths if path.exists()] == kept_paths
