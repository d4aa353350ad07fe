"""A worker may finish while a request is being answered. The answer shows one moment."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from django.db import connection

from leaderboard.middleware import at_one_moment
from leaderboard.models import Benchmark, Damage
from leaderboard.storage import StorageError
from leaderboard.storage.chunked import storage
from tests.leaderboard.site import TRUTH, work
from tests.support import make_logits, npy

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("bench")]
MISDECLARED = 1 / (1 + np.exp(-make_logits(TRUTH)))


@contextmanager
def worker_finishing_before_jobs_are_read(queue):
    finished = []

    def work_elsewhere():
        work(queue)
        connection.close()

    def interrupt(execute, sql, *arguments):
        # A write also reads a job's status, but not whole rows.
        reads_jobs = sql.startswith('SELECT "leaderboard_job"."id", ') and '"percent"' in sql
        if reads_jobs and not finished:
            with ThreadPoolExecutor() as pool:
                finished.append(pool.submit(work_elsewhere).result())
        return execute(sql, *arguments)

    with connection.execute_wrapper(interrupt):
        yield
    assert finished


@pytest.mark.parametrize(
    "address", ["/entries/KEY/", "/team/", "/api/v1/entries/KEY", "/api/v1/submissions"]
)
def test_an_entry_that_is_being_refused_never_shows_as_failed(owner, address):
    address = address.replace("KEY", owner.send("Method", MISDECLARED).key)

    def statuses():
        text = owner.browser.get(address).text.lower()
        return set(re.findall(r'[">](queued|failed|refused)\b', text))

    with worker_finishing_before_jobs_are_read("rank"):
        assert statuses() == {"queued"}
    assert statuses() == {"refused"}


def test_the_answer_to_submitting_shows_one_moment_too(owner):
    upload = owner.upload(npy(MISDECLARED))
    with worker_finishing_before_jobs_are_read("rank"):
        answer = owner.call("post", "submissions", upload=upload, name="Method")
    assert answer.json()["status"] == "queued"


@pytest.mark.parametrize(
    "address",
    ["/api/v1/entries/KEY", "/api/v1/benchmarks/bench/leaderboard", "/boards/bench/export.json"],
)
def test_lpips_that_is_finishing_never_shows_as_failed(owner, address):
    address = address.replace("KEY", owner.score().key)

    def lpips_status():
        found = json.loads(owner.browser.get(address).getvalue())
        return found.get("entries", [found])[0]["lpips_status"]

    with worker_finishing_before_jobs_are_read("lpips"):
        assert lpips_status() == "pending"
    assert lpips_status() == "done"


def test_a_stale_login_ends_although_pages_only_read(owner):
    user = owner.user
    user.set_password("another secret")
    user.save()
    assert owner.browser.get("/boards/bench/").status_code == 200
    assert owner.browser.get("/team/").status_code == 302


def test_a_view_has_its_snapshot_without_asking_and_notes_damage_afterwards(rf):
    blob = Benchmark.objects.get().live.dataset.showcase
    storage.delete(blob.chunks.get().name)

    def view(request):
        with pytest.raises(StorageError):
            blob.read()
        return connection.in_atomic_block, Damage.objects.count()

    (request := rf.get("/any/new/page/")).user = None
    assert at_one_moment(view)(request) == (True, 0) and Damage.objects.count() == 1
