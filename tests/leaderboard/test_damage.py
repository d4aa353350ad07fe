"""Damage in storage never gives a score and never costs quota, and it can be mended."""

import hashlib
import io

import numpy as np
import pytest
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from leaderboard.models import Benchmark, Blob, Chunk, Damage, Job, Submission
from leaderboard.services import blobs
from leaderboard.storage import StorageError
from leaderboard.storage.checksums import BLOCK
from tests import onnx_models
from tests.leaderboard.site import (
    INPUTS,
    TRUTH,
    b64,
    make_benchmark,
    material,
    names,
    time_passes,
    work,
)
from tests.support import make_logits, make_truth, npy, saved

LOGITS = make_logits(TRUTH)
FILES = {
    "npy": npy(LOGITS),
    "npz": saved(np.savez_compressed, predictions=LOGITS),
    "model": onnx_models.model(),
}
RELEASES = pytest.mark.parametrize("release", ["this", "earlier"])


@pytest.fixture
def bench(db):
    made = make_benchmark(content=material(inputs=INPUTS), takes="both")
    Job.objects.all().delete()
    made.submissions.exclude(baseline="persistence").delete()
    return made


@pytest.fixture
def spoil(tmp_path):
    def spoil(blob, release="this", offset=None):
        """Returns a function that puts the file back."""
        if release == "earlier":
            Chunk.objects.update(checksums=None)
        offset = blob.size // 3 if offset is None else offset
        chunk = blob.chunks.filter(offset__lte=offset).latest("offset")
        path = tmp_path / "files" / chunk.name
        damaged = bytearray(sound := path.read_bytes())
        damaged[offset - chunk.offset] ^= 1
        path.write_bytes(damaged)
        return lambda: path.write_bytes(sound)

    return spoil


def work_all():
    for _ in range(2):
        time_passes()
        work("rank", "models", "lpips")


def status(admin):
    return admin.browser.get("/admin/leaderboard/worker/").text


def test_the_reader_gives_sound_bytes_or_none(db, spoil):
    sizes, blob = [BLOCK + 5, 7, 3 * BLOCK, BLOCK - 1], Blob.objects.create(size=5 * BLOCK + 11)
    content, start = np.random.default_rng(0).bytes(blob.size), 0
    for size in sizes:
        blobs.save_chunk(blob, start, ContentFile(content[start : (start := start + size)])).save()
    bad = range(2 * BLOCK + 12, 3 * BLOCK + 12)  # the third chunk's second block
    spoil(blob, offset=bad[99])
    near_an_edge = st.builds(lambda a, b: a * BLOCK + b, st.integers(0, 5), st.integers(0, 14))

    @given(st.lists(st.tuples(near_an_edge, near_an_edge), max_size=4))
    def read(reads):
        with blob.open() as file:
            for offset, length in reads:
                file.seek(offset)
                if length and offset < bad.stop and offset + length > bad.start:
                    with pytest.raises(StorageError, match="is damaged"):
                        file.read(length)
                else:
                    assert file.read(length) == content[offset : offset + length]

    read()
    assert Damage.objects.exists()


@pytest.mark.parametrize("kind", FILES)
def test_damage_before_the_first_score_is_ours_and_the_same_file_mends_it(
    kind, bench, owner, admin, spoil
):
    entry = owner.send(array=FILES[kind], filename="mine")
    spoil(entry.predictions)
    work_all()
    found = owner.entry(entry)
    assert (found["status"], found["metrics"], owner.remaining()) == ("failed", None, 100)
    assert "stored file is damaged" in found["message"] and found["file_damaged"]
    assert f"The file of {entry}" in status(admin)

    again = owner.send("Again", FILES[kind])
    work_all()
    assert (owner.entry(again)["duplicate_of"], names()) == (entry.key, [(1, "Method")])
    assert owner.remaining() == 99 and "Damaged files" not in status(admin)


@RELEASES
def test_later_stages_score_no_damaged_file_and_it_is_mended_even_after_closing(
    release, bench, owner, outsider, spoil
):
    sound, entry = outsider.score("Sound", LOGITS), owner.score(array=LOGITS)
    spoil(entry.predictions, release)
    work_all()
    assert owner.entry(entry)["stages"] == {
        "rank": "done",
        "diagnostics": "failed",
        "lpips": "failed",
    }
    assert outsider.entry(sound)["metrics"]["lpips"]

    Benchmark.objects.update(closes_at=entry.created_at, quota=1)
    assert owner.begin(5000).status_code == outsider.begin(len(FILES["npy"])).status_code == 403
    assert "to mend that entry" in owner.browser.get("/boards/bench/submit/").text
    check = {"fingerprint": entry.fingerprint, "values": "logits"}
    assert owner.api.post("/api/v1/benchmarks/bench/check", check).json()["duplicate_of"] is None
    late = owner.score("Late", noise=1)
    assert late.state == "refused" and "does not mend" in late.message

    owner.send("Again", LOGITS)
    work_all()
    assert owner.entry(entry)["metrics"] == outsider.entry(sound)["metrics"]
    assert names() == [(1, "Sound"), (1, "Method")]
    assert owner.begin(len(FILES["npy"])).status_code == 403


@RELEASES
def test_no_stage_scores_against_damaged_truth(release, bench, owner, admin, spoil):
    ranked, queued = owner.score(), owner.send(noise=3)
    put_back = spoil(bench.live.dataset.truth, release)
    work_all()
    scores = owner.entry(ranked)["metrics"]
    assert (scores["ap"], scores["lpips"], owner.entry(queued)["metrics"]) == (None, None, None)
    blobs.forget_mended_damage()
    assert "The truth of Bench" in status(admin)

    put_back()
    work_all()
    blobs.forget_mended_damage()
    assert all(owner.entry(entry)["metrics"]["lpips"] for entry in (ranked, queued))
    assert "Damaged files" not in status(admin)


@RELEASES
def test_no_model_and_no_baseline_runs_on_damaged_inputs(release, bench, owner, admin, spoil):
    baseline, model = bench.submissions.get(), owner.send("Model", FILES["model"])
    admin.press("/admin/leaderboard/submission/", "requeue", _selected_action=baseline.pk)
    put_back = spoil(bench.inputs, release)
    work_all()
    assert names() == [] and "The inputs of Bench" in status(admin)
    assert not Submission.objects.get(pk=model.pk).saw_hidden_clips
    put_back()
    work_all()
    assert {name for _, name in names()} == {"Model", "Persistence"}


def test_an_admin_who_adds_files_is_told_of_damage(bench, admin, spoil):
    spoil(bench.live.dataset.truth)
    content = saved(np.savez, inputs=make_truth(2, 20), truth=make_truth(2, 21))
    files = {"train": SimpleUploadedFile("train.npz", content)}
    page = admin.open_form(f"/admin/leaderboard/benchmark/{bench.pk}/training/")(**files)
    assert "is damaged" in page and "The truth of Bench" in status(admin)


def test_a_damaged_download_breaks_off_and_is_reported(db, admin, spoil):
    files = {"zeros.bin": io.BytesIO(bytes(3 * BLOCK))}
    bench = make_benchmark(content=material(files=files), files_published=True)
    spoil(bench.downloads.get().blob)
    with pytest.raises(StorageError):
        admin.browser.get("/boards/bench/data/zeros.bin").getvalue()
    assert "A download of Bench" in status(admin)


def test_a_damaged_part_of_an_unfinished_upload_is_asked_for_again(bench, owner, spoil):
    upload, part = owner.upload(FILES["npy"]), FILES["npy"][4_000_000:4_001_000]
    spoil(Blob.objects.get(pk=upload), offset=4_000_500)
    sha256 = b64(hashlib.sha256(part).digest())
    answer = owner.call(
        "post", f"uploads/{upload}/match", offset=4_000_000, length=1000, sha256=sha256
    )
    assert answer["Upload-Offset"] == "3000001" and not Damage.objects.exists()
