import csv
import io

from django.test import Client

import scoring
from leaderboard.models import Evaluation, Job, Mail, Submission
from leaderboard.services import catching_up
from leaderboard.worker.runner import Runner
from tests.leaderboard.site import (
    INPUTS,
    TRUTH,
    board,
    download,
    make_benchmark,
    material,
    names,
    work,
)
from tests.support import make_logits

VIEW = "/boards/bench/?metrics=diagnostics"


def score_without_diagnostics(owner, *args, **options):
    submission = owner.score(*args, **options)
    Job.objects.filter(kind="diagnostics").delete()
    return submission


def test_they_follow_the_rank_and_count_public_clips_only(bench, owner):
    submission = owner.score()
    assert board()["entries"][0]["metrics"]["ap"] is None
    assert ">waiting<" in Client().get(VIEW).text
    work("lpips")

    expected = scoring.score(make_logits(TRUTH)[:3], TRUTH[:3], lpips=None)["metrics"]
    entry = owner.entry(submission)
    (row,) = csv.DictReader(io.StringIO(download("/boards/bench/export.csv")))
    pages = [Client().get(address).text for address in (VIEW, entry["url"])]
    pages.append(download("/boards/bench/export.tex?metrics=diagnostics"))
    for key in ("ap", "structure", "segmentation", "tracking", "change"):
        assert entry["metrics"][key] == float(row[key]) == round(expected[key], 4)
        assert [float(row[f"{key}_low"]), float(row[f"{key}_high"])] == entry["intervals"][key]
        assert all(f"{expected[key]:.4f}" in page for page in pages)
    assert entry["final"] is None


def test_change_sorts_by_its_distance_from_one(bench, owner):
    frozen, flickering = TRUTH[:, :1].repeat(10, axis=1), TRUTH.copy()
    flickering[:, ::2] = 0
    flickering[:, 1::2, :, 1:] = 1
    for name, array in {"Frozen": frozen, "Flickering": flickering, "Right": TRUTH}.items():
        owner.score(name, array, values="probabilities")
    work("lpips")
    change = {entry["name"]: entry["metrics"]["change"] for entry in board()["entries"]}
    assert change["Frozen"] == 0 and change["Right"] == 1 and change["Flickering"] > 2
    assert [name for _, name in names("?sort=change")] == ["Right", "Frozen", "Flickering"]


def test_an_entry_without_them_is_not_measured_on_any_page(bench, owner):
    old = score_without_diagnostics(owner, "Old", noise=3)
    new = owner.score("New")
    work("lpips")
    compare = f"/boards/bench/compare/?e={old.key}&e={new.key}"
    for address in (VIEW + "&sort=tracking", old.get_absolute_url(), compare):
        assert "not measured" in Client().get(address).text.lower()
    assert names("?sort=tracking&order=worst")[-1] == (2, "Old")


def test_older_entries_catch_up_last_and_nothing_else_changes(bench, owner):
    old = score_without_diagnostics(owner, "Old", noise=3)
    work("lpips")
    catching_up.add_missing_stages()
    catching_up.add_missing_stages()
    owner.score("New")
    before = names(), owner.remaining(), board()["signature"], Mail.objects.count()

    waiting = Job.objects.filter(state="queued")
    assert waiting.filter(evaluation__submission=old).count() == 1
    runner = Runner("lpips")
    assert runner.run_next() and runner.run_next()
    assert waiting.get().evaluation.submission == old
    work("lpips")

    assert owner.entry(old)["metrics"]["tracking"] > 0
    assert before == (names(), owner.remaining(), board()["signature"], Mail.objects.count())
    assert Evaluation.objects.count() == 2


def test_an_older_board_gets_the_new_baseline_once(db):
    make_benchmark(content=material(inputs=INPUTS))
    Submission.objects.filter(baseline="always-empty").delete()
    catching_up.add_missing_baselines()
    catching_up.add_missing_baselines()
    work()
    assert names()[3:] == [(4, "Always empty")]


def test_they_do_not_wait_for_the_lpips_of_earlier_entries(bench, owner):
    owner.score(noise=1), owner.score(noise=2)
    assert Runner("lpips").run_next()
    assert [job.kind for job in Job.objects.filter(state="queued")] == ["lpips", "lpips"]
